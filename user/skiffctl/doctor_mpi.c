// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Whether an MPI job that starts from this environment would use skiff. See user/mpi/mpi.env. */
#include <libgen.h>
#include <limits.h>
#include <unistd.h>

#include "doctor.h"

static bool has_mpirun(void)
{
	char *folders = text("%s", getenv("PATH") ?: ""), *folder;

	while ((folder = strsep(&folders, ":")))
		if (!access(text("%s/mpirun", *folder ? folder : "."), X_OK))
			return true;
	return false;
}

/* The file is in the same place beside an installed skiffctl and beside one in a build folder. */
static const char *advice_to_read_file(void)
{
	char self[PATH_MAX];
	const char *path;

	if (!realpath("/proc/self/exe", self))
		return ". mpi.env";
	path = text("%s/share/skiff/mpi.env", dirname(dirname(self)));
	return text(". %s", exists(path) ? quoted(path) : "mpi.env");
}

/* UCX takes other names too, such as rc_v, and a suffix such as :aux. */
static bool is_verbs_transport(const char *name)
{
	return !strncmp(name, "rc", 2) || !strncmp(name, "ud", 2) || !strncmp(name, "ib", 2);
}

static bool allows_only_verbs(const char *list)
{
	char *names = text("%s", list), *name;
	bool any = false;

	while ((name = strsep(&names, ","))) {
		if (is_verbs_transport(name))
			any = true;
		else if (strcmp(name, "self"))
			return false;
	}
	return any;
}

/* Returns the name of a variable that lets traffic go round the device, or NULL. */
static const char *find_override(void)
{
	static const char *const needed[][2] = {
		{ "FI_PROVIDER", "skiff" },
		{ "OMPI_MCA_opal_common_ofi_provider_include", "skiff" },
		{ "OMPI_MCA_pml", "cm" },
		{ "OMPI_MCA_mtl", "ofi" },
		{ "OMPI_MCA_osc", "sm,rdma" },
		{ "OMPI_MCA_btl", "self,ofi" },
		{ "OMPI_MCA_opal_common_ucx_tls", "any" },
		{ "OMPI_MCA_opal_common_ucx_devices", "any" },
		{ "MPIR_CVAR_NOLOCAL", "1" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(needed); i++)
		if (strcmp(getenv(needed[i][0]) ?: "", needed[i][1]))
			return needed[i][0];
	return allows_only_verbs(getenv("UCX_TLS") ?: "") ? NULL : "UCX_TLS";
}

/* A list that starts with ^ names the devices to leave out. */
static bool allows_device(const char *list, const struct device *device)
{
	bool excludes = *list == '^';
	char *names = text("%s", list + excludes), *name;

	while ((name = strsep(&names, ",")))
		if (!strcmp(name, "all") || !strcmp(name, text("%s:1", device->name)))
			return !excludes;
	return excludes;
}

void check_mpi(const struct device *devices, size_t count)
{
	const char *list = getenv("UCX_NET_DEVICES") ?: "all", *name = find_override();
	bool allowed = false;

	if (!getenv("SKIFF_MPI")) {
		if (!has_mpirun())
			return;
		begin_check("mpi", NULL);
		skipped(text("a plain mpirun may not use skiff; to have it do so: %s",
			     advice_to_read_file()));
		return;
	}

	for (size_t i = 0; i < count; i++)
		allowed |= allows_device(list, &devices[i]);
	begin_check("mpi", NULL);
	if (name)
		found(VERDICT_WARNING, "mpi-overridden",
		      text("%s is %s, so MPI may not use skiff", name,
			   getenv(name) ? quoted(getenv(name)) : "not set"),
		      advice_to_read_file());
	else if (!count)
		skipped("it needs a device");
	else if (!allowed)
		found(VERDICT_WARNING, "mpi-other-device",
		      text("UCX_NET_DEVICES is %s, which allows no skiff device", quoted(list)),
		      text("export UCX_NET_DEVICES=%s:1", quoted(devices[0].name)));
	else
		healthy("mpi.env is in effect");
}
