// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What this user is allowed: the device nodes, and locked memory. */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <libgen.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "doctor.h"

/* Below these, little more than a ping-pong starts, and MPI and UCX do not. */
#define UNUSABLE_MEMLOCK (64 << 10)
#define AMPLE_MEMLOCK (64 << 20)

#define RAISE_HARD_LIMIT                                                             \
	"put '* - memlock unlimited' in /etc/security/limits.conf and log in again;" \
	" for a service, LimitMEMLOCK=infinity; for a container, --ulimit memlock=-1"

/* A container's root has CAP_IPC_LOCK to no effect, so the kernel is asked. */
static bool may_exceed(const struct rlimit *limit)
{
	struct rlimit none = { 0, limit->rlim_max };
	bool allowed = !setrlimit(RLIMIT_MEMLOCK, &none) && !mlock(&none, sizeof(none));

	munlock(&none, sizeof(none));
	setrlimit(RLIMIT_MEMLOCK, limit);
	return allowed;
}

void check_memlock(void)
{
	const char *message;
	struct rlimit limit;

	begin_check("memlock", NULL);
	getrlimit(RLIMIT_MEMLOCK, &limit);
	if (limit.rlim_cur == RLIM_INFINITY || may_exceed(&limit)) {
		healthy("a process may register any amount of memory");
		return;
	}
	message = text("a process may register %llu KiB of memory",
		       (unsigned long long)limit.rlim_cur >> 10);
	if (limit.rlim_cur >= AMPLE_MEMLOCK)
		healthy(message);
	else
		found(limit.rlim_cur <= UNUSABLE_MEMLOCK ? VERDICT_ERROR : VERDICT_WARNING,
		      "memlock-low", message,
		      limit.rlim_max >= AMPLE_MEMLOCK ? "ulimit -l hard" : RAISE_HARD_LIMIT);
}

/* @numbers is the node's "major:minor", from sysfs. */
static bool check_node(const char *name, const char *numbers, enum verdict verdict)
{
	const char *path = text("/dev/infiniband/%s", name);
	struct stat node;
	int fd;

	if (stat(path, &node) ?
		    errno != EACCES :
		    strcmp(numbers, text("%u:%u", major(node.st_rdev), minor(node.st_rdev)))) {
		found(verdict, "node-missing",
		      text("%s is missing, or is not device %s", path, numbers),
		      "start a container with --device skiff/rdma=all, after the device is made;"
		      " on a host, as root: udevadm trigger");
		return false;
	}
	fd = open(path, O_RDWR | O_CLOEXEC);
	if (fd < 0) {
		int err = errno;

		found(verdict, "node-denied", text("%s: %s", path, strerror(err)),
		      err == EACCES ?
			      text("as root: chmod a+rx /dev/infiniband; chmod a+rw %s", path) :
			      text("allow 'c %s rw' in the container's or service's device rules",
				   numbers));
		return false;
	}
	close(fd);
	healthy(text("%s can be opened", path));
	return true;
}

void check_cm_node(void)
{
	const char *numbers = read_file("/sys/class/misc/rdma_cm/dev");

	begin_check("permissions", NULL);
	if (numbers)
		check_node("rdma_cm", numbers, VERDICT_WARNING);
	else
		skipped("rdma_ucm is not loaded yet, so there is no node for rdma_cm");
}

/* Returns the folder in sysfs that describes the device's node. */
char *find_verbs_folder(const char *device)
{
	char *folder = NULL;
	glob_t names;

	if (glob("/sys/class/infiniband_verbs/*/ibdev", 0, NULL, &names))
		return NULL;
	for (size_t i = 0; i < names.gl_pathc && !folder; i++)
		if (!strcmp(read_file(names.gl_pathv[i]) ?: "", device))
			folder = dirname(text("%s", names.gl_pathv[i]));
	globfree(&names);
	return folder;
}

/* Returns false if the device is sure not to open. */
bool check_verbs_node(const struct device *device)
{
	char *folder = find_verbs_folder(device->name);
	const char *numbers = folder ? read_file(text("%s/dev", folder)) : NULL;

	begin_check("permissions", device);
	if (numbers)
		return check_node(basename(folder), numbers, VERDICT_ERROR);
	/* libibverbs has ib_uverbs loaded, where the module does not need it. */
	skipped("sysfs names no node for the device");
	return true;
}
