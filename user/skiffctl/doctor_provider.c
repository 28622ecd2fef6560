// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Whether libibverbs finds a provider that fits, and can open a device with it. The libraries are
 * loaded in a child process, because they may be missing, and a misfit may crash.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <libgen.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "doctor.h"

#define LIBRARY "libibverbs.so.1"
#define CONFIGURATION "/etc/libibverbs.d"
#define NEWEST_PRIVATE_ABI 999
#define TRIAL_SECONDS 60
#define REBUILD                                                   \
	"install the provider that was built for this rdma-core;" \
	" or run make install-provider in skiff's source"

/* A child's exit status. What it prints gives the details. */
enum outcome {
	WORKED,
	CRASHED,
	NO_LIBRARY,
	NOT_CONFIGURED,
	NOT_LOADABLE,
	NOT_LISTED,
	NOT_OPENED,
	LIMITED,
	OLD_MODULE,
};

/* In the child */

static void *load_library(void)
{
	void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_GLOBAL);

	if (library)
		return library;
	fputs(dlerror(), stderr);
	_exit(NO_LIBRARY);
}

/* The end of a provider's file name. Its number shows only in the name of a symbol. */
static const char *provider_suffix(void *library)
{
	for (int abi = 1; abi <= NEWEST_PRIVATE_ABI; abi++)
		if (dlsym(library, text("verbs_register_driver_%d", abi)))
			return text("-rdmav%d.so", abi);
	return ".so";
}

static const char *provider_folder(void *library)
{
	Dl_info info;

	if (!dladdr(dlsym(library, "ibv_open_device"), &info))
		return "";
	return text("%s/libibverbs", dirname(text("%s", info.dli_fname)));
}

static bool load_provider(void *library, const char *name)
{
	const char *suffix = provider_suffix(library), *path;

	if (name[0] == '/') {
		path = text("%s%s", name, suffix);
	} else {
		path = text("%s/lib%s%s", provider_folder(library), name, suffix);
		if (!exists(path))
			path = text("lib%s%s", name, suffix);
	}
	return dlopen(path, RTLD_NOW);
}

/* The drivers that libibverbs would load, with colons between them. */
static char *configured_drivers(void)
{
	char *names = text("%s", getenv("RDMAV_DRIVERS") ?: getenv("IBV_DRIVERS") ?: "");
	glob_t files;

	if (glob(CONFIGURATION "/*", 0, NULL, &files))
		return names;
	for (size_t i = 0; i < files.gl_pathc; i++) {
		char *lines = read_file(files.gl_pathv[i]), *line, name[4096];

		while ((line = strsep(&lines, "\n")))
			if (sscanf(line, " driver %4095s", name) == 1)
				names = text("%s:%s", names, name);
	}
	globfree(&files);
	return names;
}

/* A provider that loads but does not fit says so, and is silent otherwise. */
static enum outcome try_provider(const char *unused)
{
	char *names = configured_drivers(), *name;
	void *library = load_library();
	const char *error = NULL;

	(void)unused;
	while ((name = strsep(&names, ":;"))) {
		if (!strstr(strrchr(name, '/') ?: name, "skiff"))
			continue;
		if (load_provider(library, name))
			return WORKED;
		error = text("%s", dlerror());
	}
	if (!error)
		return NOT_CONFIGURED;
	fputs(error, stderr);
	return NOT_LOADABLE;
}

static enum outcome try_device(const char *name)
{
	void *library = load_library();
	void **(*get_list)(int *count) = dlsym(library, "ibv_get_device_list");
	const char *(*get_name)(void *device) = dlsym(library, "ibv_get_device_name");
	void *(*open_device)(void *device) = dlsym(library, "ibv_open_device");

	for (void **device = get_list(NULL); device && *device; device++) {
		int err;

		if (strcmp(get_name(*device), name))
			continue;
		if (open_device(*device))
			return WORKED;
		err = errno;
		fputs(strerror(err), stderr);
		if (err == EPROTONOSUPPORT)
			return OLD_MODULE;
		return err == EAGAIN || err == EDQUOT ? LIMITED : NOT_OPENED;
	}
	return NOT_LISTED;
}

/* In the doctor */

static _Noreturn void be_child(enum outcome (*trial)(const char *), const char *argument, int fd)
{
	dup2(fd, STDERR_FILENO);
	/* What the user has asked of programs must not pass for a complaint. */
	unsetenv("VERBS_LOG_LEVEL");
	unsetenv("IBV_SHOW_WARNINGS");
	alarm(TRIAL_SECONDS);
	_exit(trial(argument));
}

/* @said becomes the last line that the child printed. */
static enum outcome in_child(enum outcome (*trial)(const char *), const char *argument,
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
		be_child(trial, argument, ends[1]);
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

bool check_provider(void)
{
	const char *said;
	enum outcome outcome = in_child(try_provider, NULL, &said);
	bool fits = outcome == WORKED && !*said;

	begin_check("provider", NULL);
	if (fits)
		healthy("it loads, and fits this libibverbs");
	else if (outcome == NO_LIBRARY)
		found(VERDICT_ERROR, "provider-no-libibverbs", said,
		      "as root: apt install libibverbs1");
	else if (outcome == NOT_CONFIGURED)
		found(VERDICT_ERROR, "provider-missing",
		      "neither " CONFIGURATION " nor RDMAV_DRIVERS names skiff's provider",
		      REBUILD);
	else if (outcome == NOT_LOADABLE)
		found(VERDICT_ERROR, "provider-not-loadable", said, REBUILD);
	else if (outcome == WORKED)
		found(VERDICT_ERROR, "provider-misfit", said, REBUILD);
	else
		found(VERDICT_ERROR, "provider-crashes", text("loading it ends with: %s", said),
		      REBUILD);
	return fits;
}

void check_opening(const struct device *device)
{
	const char *said;
	enum outcome outcome = in_child(try_device, device->name, &said);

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
