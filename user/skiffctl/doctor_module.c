// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Whether the module is loaded and, if not, what stands in its way. */
#include <sys/utsname.h>

#include "doctor.h"

/* Returns the module's path. A line of the index is a path, and perhaps a colon and others. */
static const char *find_module(const char *index, const char *name)
{
	const char *file = text("/%s.ko", name);

	while (index && *index) {
		size_t length = strcspn(index, ":\n");

		if (memmem(index, length, file, strlen(file)))
			return text("%.*s", (int)length, index);
		index += strcspn(index, "\n");
		index += strspn(index, "\n");
	}
	return NULL;
}

static bool needs_signatures(void)
{
	const char *enforced = read_file("/sys/module/module/parameters/sig_enforce");
	const char *lockdown = read_file("/sys/kernel/security/lockdown");

	return (enforced && *enforced == 'Y') || (lockdown && !strstr(lockdown, "[none]"));
}

static void explain_not_loaded(void)
{
	if (needs_signatures())
		found(VERDICT_ERROR, "module-needs-signature",
		      "rdma_skiff is not loaded, and must be signed, as under Secure Boot",
		      "as root: modprobe rdma_skiff;"
		      " if its key is rejected: mokutil --import /var/lib/dkms/mok.pub;"
		      " then reboot to enrol the key");
	else
		found(VERDICT_ERROR, "module-not-loaded", "rdma_skiff is installed, but not loaded",
		      "as root: modprobe rdma_skiff");
}

static void explain_not_installed(const char *folder, const char *release)
{
	if (exists(text("%s/build/Makefile", folder)))
		found(VERDICT_ERROR, "module-not-installed",
		      text("rdma_skiff is not installed for Linux %s", release),
		      "as root: install skiff-dkms and run dkms autoinstall;"
		      " or run make install in skiff's source");
	else
		found(VERDICT_ERROR, "module-no-headers",
		      text("rdma_skiff is not installed for Linux %s, nor are its headers",
			   release),
		      text("as root: apt install %s, and then dkms autoinstall",
			   quoted(text("linux-headers-%s", release))));
}

static void explain_absence(const char *release)
{
	const char *folder = text("/lib/modules/%s", release);
	const char *index = read_file(text("%s/modules.dep", folder));
	const char *built_in = read_file(text("%s/modules.builtin", folder));
	const char *core = find_module(index, "ib_core") ?: find_module(built_in, "ib_core");

	if (!index)
		found(VERDICT_ERROR, "module-not-on-host",
		      text("rdma_skiff is not loaded, and %s has no modules, as in a container",
			   folder),
		      "on the host, as root: install skiff and run modprobe rdma_skiff");
	else if (!core)
		found(VERDICT_ERROR, "module-no-rdma-core",
		      text("Linux %s has no RDMA core (ib_core)", release),
		      "install the kernel's extra modules, or boot one with CONFIG_INFINIBAND");
	else if (!strstr(core, "kernel/drivers/infiniband/"))
		found(VERDICT_ERROR, "module-vendor-stack",
		      text("the RDMA core is a vendor's, %s; skiff needs the kernel's own", core),
		      "remove the vendor's OFED modules, reboot, and run dkms autoinstall");
	else if (!find_module(index, "rdma_skiff"))
		explain_not_installed(folder, release);
	else
		explain_not_loaded();
}

bool check_module(void)
{
	bool loaded = module_is_loaded();
	struct utsname system;

	begin_check("module", NULL);
	uname(&system);
	if (loaded)
		healthy(text("rdma_skiff is loaded in Linux %s", system.release));
	else
		explain_absence(system.release);
	return loaded;
}
