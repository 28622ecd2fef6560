// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Which libibverbs a program would load, and which providers that library is configured with. */
#include <dirent.h>
#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "doctor.h"

#define FOLDER_ENDING "/libibverbs.d"
/* A message that every libibverbs has, and no program that merely uses it. */
#define SIGNATURE "no userspace device-specific driver"
/* As many as Linux follows. */
#define MOST_INTERPRETERS 4

/* Finds these bytes in a file. Returns the string that they are in, up to their end, or NULL. */
static const char *string_in_file(const char *path, const char *part, size_t length)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	const char *start, *end, *result = NULL;
	char *content = MAP_FAILED;
	struct stat file;

	if (fd < 0)
		return NULL;
	if (!fstat(fd, &file))
		content = mmap(NULL, file.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	close(fd);
	if (content == MAP_FAILED)
		return NULL;
	start = memmem(content, file.st_size, part, length);
	if (start) {
		end = start + length;
		while (start > content && start[-1])
			start--;
		result = text("%.*s", (int)(end - start), start);
	}
	munmap(content, file.st_size);
	return result;
}

static bool holds_libibverbs(const char *path)
{
	return string_in_file(path, SIGNATURE, strlen(SIGNATURE));
}

/* The folder is built into the library, and conda rewrites it there for each environment. */
const char *configuration_of(const char *library)
{
	return string_in_file(library, FOLDER_ENDING, sizeof(FOLDER_ENDING)) ?: CONFIGURATION;
}

/* The drivers that the files of the folder name, each after a colon. */
char *drivers_in(const char *folder)
{
	char *names = text("%s", "");
	struct dirent **files;
	int count = scandir(folder, &files, NULL, alphasort);

	for (int i = 0; i < count; i++) {
		char *lines = read_file(text("%s/%s", folder, files[i]->d_name)), *line, name[4096];

		while ((line = strsep(&lines, "\n")))
			if (sscanf(line, " driver %4095s", name) == 1)
				names = text("%s:%s", names, name);
		free(files[i]);
	}
	if (count >= 0)
		free(files);
	return names;
}

/* Returns the next name in the list that is that of skiff's provider, or NULL. */
const char *next_skiff_driver(char **names)
{
	const char *name;

	while ((name = strsep(names, ":;")))
		if (strstr(strrchr(name, '/') ?: name, "skiff"))
			break;
	return name;
}

/* As a shell finds a command. */
static const char *find_program(const char *name)
{
	char *folders = text("%s", getenv("PATH") ?: ""), *folder;

	while (!strchr(name, '/') && (folder = strsep(&folders, ":"))) {
		const char *path = text("%s/%s", *folder ? folder : ".", name);

		if (!access(path, X_OK))
			return path;
	}
	return name;
}

/* Returns the program that a script's first line names, or NULL if the line is not a script's. */
static const char *interpreter_in(char *line)
{
	char *word;

	if (strncmp(line, "#!", 2))
		return NULL;
	word = strtok(line + 2, " \t\r\n");
	if (word && !strcmp(basename(word), "env"))
		while ((word = strtok(NULL, " \t\r\n")) && (word[0] == '-' || strchr(word, '=')))
			;
	return word ? text("%s", word) : NULL;
}

/* Links are resolved, because the loader takes $ORIGIN from the path that it is given. */
const char *executable_of(const char *name)
{
	for (int depth = 0; depth <= MOST_INTERPRETERS; depth++) {
		char path[PATH_MAX], line[256] = "";
		const char *interpreter;
		struct stat file;
		FILE *stream;

		if (!realpath(find_program(name), path) || stat(path, &file))
			fail(EXIT_USAGE, "cannot find the program %s: %s", name, strerror(errno));
		if (!S_ISREG(file.st_mode))
			break;
		stream = fopen(path, "re");
		if (!stream)
			fail(EXIT_USAGE, "cannot read %s: %s", path, strerror(errno));
		interpreter = fgets(line, sizeof(line), stream) ? interpreter_in(line) : NULL;
		fclose(stream);
		if (!memcmp(line, ELFMAG, SELFMAG))
			return text("%s", path);
		if (!interpreter)
			break;
		name = interpreter;
	}
	fail(EXIT_USAGE, "%s is not a program, a library or a script with a #! line", name);
}

/*
 * Has this host's dynamic linker list the program's libraries, without starting the program. The
 * linker looks for a preloaded name where it would if the program asked for it later.
 */
static const char *listed_library(const char *program, bool as_if_loaded)
{
	char *listing, *line, path[PATH_MAX];
	Dl_info linker;
	FILE *pipe;

	dladdr((void *)getauxval(AT_BASE), &linker);
	pipe = must_have(popen(text("LD_TRACE_LOADED_OBJECTS=1 %s exec %s %s 2>/dev/null",
				    as_if_loaded ? "LD_PRELOAD=" LIBRARY : "",
				    quoted(linker.dli_fname), quoted(program)),
			       "re"));
	listing = read_all(pipe);
	pclose(pipe);
	while ((line = strsep(&listing, "\n"))) {
		char *start = strstr(line, " => "), *end = strrchr(line, '(');

		start = start ? start + strlen(" => ") : line + strspn(line, "\t");
		if (end > start && realpath(text("%.*s", (int)(end - start - 1), start), path) &&
		    holds_libibverbs(path))
			return text("%s", path);
	}
	return NULL;
}

/* Returns the libibverbs that the program would load. If there is none, it reports why. */
const char *check_program(const char *program)
{
	const char *library;

	begin_check("program", NULL);
	if (holds_libibverbs(program)) {
		found(VERDICT_ERROR, "program-static",
		      text("%s has libibverbs built in, and so loads no provider", program),
		      "link it with the shared libibverbs");
		return NULL;
	}
	library = listed_library(program, false);
	if (library) {
		healthy(text("%s is linked with %s", program, library));
		return library;
	}
	library = listed_library(program, true);
	if (library)
		healthy(text("%s is not linked with libibverbs, and would load %s", program,
			     library));
	else
		found(VERDICT_ERROR, "program-no-libibverbs",
		      text("%s cannot load a libibverbs", program),
		      "as root: apt install libibverbs1");
	return library;
}

/* Loading a file runs code that its owner chooses, which root must not do for another user. */
bool is_another_users(const char *path)
{
	struct stat file;

	return !geteuid() && strchr(path, '/') && !stat(path, &file) && file.st_uid;
}

/* The library of the active conda environment, or NULL. */
const char *conda_library(void)
{
	const char *prefix = getenv("CONDA_PREFIX"), *path = text("%s/lib/" LIBRARY, prefix ?: "");

	return prefix && *prefix && exists(path) ? path : NULL;
}
