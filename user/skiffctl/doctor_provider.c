// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Whether libibverbs finds a provider that fits, and can open a device with it. The libraries are
 * loaded in a child process, because they may be missing, and a misfit may crash.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <link.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "doctor.h"

#define NEWEST_PRIVATE_ABI 999
#define TRIAL_SECONDS 60
#define INSTALL "install libskiff1, or run make install-provider in skiff's source"

/* A child's exit status. What it prints gives the details. */
enum outcome {
	WORKED,
	CRASHED,
	NO_LIBRARY,
	NOT_CONFIGURED, /* prints the folder that the library reads */
	NOT_LOADABLE,
	NOT_LISTED,
	NOT_OPENED,
	LIMITED,
	OLD_MODULE,
};

/* In the child */

/* In a list of its own, because the library may need another libnl than the one that is loaded. */
static void *load_library(const char *path)
{
	void *library = dlmopen(LM_ID_NEWLM, path, RTLD_NOW);

	if (library)
		return library;
	fputs(dlerror(), stderr);
	_exit(NO_LIBRARY);
}

static const char *path_of(void *library)
{
	struct link_map *object;

	dlinfo(library, RTLD_DI_LINKMAP, &object);
	return object->l_name;
}

/* The end of a provider's file name. Its number shows only in the name of a symbol. */
static const char *provider_suffix(void *library)
{
	for (int abi = 1; abi <= NEWEST_PRIVATE_ABI; abi++)
		if (dlsym(library, text("verbs_register_driver_%d", abi)))
			return text("-rdmav%d.so", abi);
	return ".so";
}

static bool load_provider(void *library, const char *name)
{
	const char *suffix = provider_suffix(library), *path;
	Lmid_t list;

	if (name[0] == '/') {
		path = text("%s%s", name, suffix);
	} else {
		path = text("%s/libibverbs/lib%s%s", dirname(text("%s", path_of(library))), name,
			    suffix);
		if (!exists(path))
			path = text("lib%s%s", name, suffix);
	}
	dlinfo(library, RTLD_DI_LMID, &list);
	return dlmopen(list, path, RTLD_NOW);
}

/* A provider is silent unless it does not know the library, and there is a device. */
static enum outcome try_provider(const char *path, const char *unused)
{
	void *library = load_library(path);
	const char *folder = configuration_of(path_of(library)), *error = NULL, *name;
	char *names = text("%s%s",
			   getenv("RDMAV_DRIVERS")	 ?:
				   getenv("IBV_DRIVERS") ?:
							   "",
			   drivers_in(folder));

	(void)unused;
	while ((name = next_skiff_driver(&names))) {
		if (load_provider(library, name))
			return WORKED;
		error = text("%s", dlerror());
	}
	fputs(error ?: folder, stderr);
	return error ? NOT_LOADABLE : NOT_CONFIGURED;
}

static enum outcome try_device(const char *path, const char *name)
{
	void *library = load_library(path);
	/* The library has its own copy of libc. */
	typeof(__errno_location) *errno_there = dlsym(library, "__errno_location");
	void **(*get_list)(int *count) = dlsym(library, "ibv_get_device_list");
	const char *(*get_name)(void *device) = dlsym(library, "ibv_get_device_name");
	void *(*open_device)(void *device) = dlsym(library, "ibv_open_device");

	for (void **device = get_list(NULL); device && *device; device++) {
		int err;

		if (strcmp(get_name(*device), name))
			continue;
		if (open_device(*device))
			return WORKED;
		err = *errno_there();
		fputs(strerror(err), stderr);
		if (err == EPROTONOSUPPORT)
			return OLD_MODULE;
		return err == EAGAIN || err == EDQUOT ? LIMITED : NOT_OPENED;
	}
	return NOT_LISTED;
}

/* In the doctor */

typedef enum outcome (*trial_t)(const char *library, const char *device);

static _Noreturn void be_child(trial_t trial, const char *library, const char *device, int fd)
{
	dup2(fd, STDERR_FILENO);
	/* What the user has asked of programs must not pass for a complaint. */
	unsetenv("VERBS_LOG_LEVEL");
	unsetenv("IBV_SHOW_WARNINGS");
	alarm(TRIAL_SECONDS);
	_exit(trial(library, device));
}

/* @said becomes the last line that the child printed. */
static enum outcome in_child(trial_t trial, const char *library, const char *device,
			     const char **said)
{
	int ends[2], status;
	const char *output;
	pid_t child;

	flush_output();
	signal(SIGCHLD, SIG_DFL);
	child = pipe2(ends, O_CLOEXEC) ? -1 : fork();
	if (child < 0)
		fail(EXIT_FAILURE, "cannot start a process: %s", strerror(errno));
	if (!child)
		be_child(trial, library, device, ends[1]);
	close(ends[1]);
	output = read_stream(must_have(fdopen(ends[0], "r"))) ?: "";
	*said = strrchr(output, '\n') ? strrchr(output, '\n') + 1 : output;
	if (waitpid(child, &status, 0) < 0)
		fail(EXIT_FAILURE, "cannot wait for a process: %s", strerror(errno));
	if (WIFEXITED(status))
		return WEXITSTATUS(status);
	*said = strsignal(WTERMSIG(status));
	return CRASHED;
}

/* Returns how to configure a library that reads @folder. */
static const char *fix_for_folder(const char *folder)
{
	if (!strcmp(folder, CONFIGURATION) || !exists(DRIVER_FILE))
		return INSTALL;
	return text("%sln -sf " DRIVER_FILE " %s/",
		    exists(folder) ? "" : text("mkdir -p %s && ", quoted(folder)), quoted(folder));
}

/* The findings are named after the check. */
static bool examine_library(const char *check, const char *library, enum verdict verdict)
{
	const char *said;
	enum outcome outcome;
	bool fits;

	begin_check(check, NULL);
	if (is_another_users(library)) {
		skipped(text("%s is another user's; run the doctor as that user", library));
		return false;
	}
	outcome = in_child(try_provider, library, NULL, &said);
	fits = outcome == WORKED && !*said;
	if (fits)
		healthy(text("%s loads the provider", library));
	else if (outcome == NO_LIBRARY)
		found(verdict, text("%s-no-libibverbs", check), said,
		      strchr(library, '/') ? "install that library again" :
					     "as root: apt install libibverbs1");
	else if (outcome == NOT_CONFIGURED)
		found(verdict, text("%s-missing", check),
		      text("%s finds no provider of skiff's in %s or RDMAV_DRIVERS", library, said),
		      fix_for_folder(said));
	else if (outcome == NOT_LOADABLE)
		found(verdict, text("%s-not-loadable", check), said, INSTALL);
	else if (outcome == WORKED)
		found(verdict, text("%s-misfit", check), said,
		      "upgrade skiff, or use a libibverbs that it knows");
	else
		found(verdict, text("%s-crashes", check), text("loading it ends with: %s", said),
		      INSTALL);
	return fits;
}

bool check_provider(const char *library)
{
	return examine_library("provider", library, VERDICT_ERROR);
}

/* An environment has a libibverbs of its own, which does not read the host's folder. */
void check_conda(void)
{
	const char *library = conda_library();

	if (library)
		examine_library("conda", library, VERDICT_WARNING);
}

void check_name(const struct device *device)
{
	if (strncmp(device->name, "rxe", strlen("rxe")))
		return;
	begin_check("name", device);
	found(VERDICT_WARNING, "name-of-rxe",
	      "wherever skiff's provider is missing, rxe's claims this name and fails",
	      text("as root: rdma dev set %s name %s", quoted(device->name),
		   quoted(text("skiff%s", device->name + strlen("rxe")))));
}

void check_opening(const char *library, const struct device *device)
{
	const char *said;
	enum outcome outcome = in_child(try_device, library, device->name, &said);

	if (outcome == WORKED)
		healthy("libibverbs opens the device");
	else if (outcome == NOT_LISTED)
		found(VERDICT_ERROR, "open-not-listed",
		      "libibverbs does not list the device, as when the provider refuses it",
		      "install the provider and the module of one release, and reload the module");
	else if (outcome == OLD_MODULE)
		found(VERDICT_ERROR, "open-old-module",
		      "the loaded module is older than the provider, which cannot use it",
		      "install the module of the provider's release, and reload it or reboot");
	else if (outcome == LIMITED)
		found(VERDICT_ERROR, "open-limited",
		      text("ibv_open_device: %s; this cgroup has all the contexts that it may",
			   said),
		      "close some, or raise the job's contexts or hca_handle in rdma.max");
	else
		found(VERDICT_ERROR, "open-fails", text("ibv_open_device: %s", said),
		      "run ibv_devinfo with VERBS_LOG_LEVEL=1 to see which step fails");
}
