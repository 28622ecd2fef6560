// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Whether a RoCE card takes the packets for UDP port 4791 before Linux sees them. */
#include <glob.h>
#include <unistd.h>

#include "doctor.h"

#define RDMA_DEVICES "/sys/class/infiniband/"

/* The last part of the path that a link of the card's leads to, or NULL. */
static const char *link_of(const char *card, const char *link)
{
	char target[PATH_MAX] = {};

	if (readlink(text(RDMA_DEVICES "%s/%s", card, link), target, sizeof(target) - 1) <= 0)
		return NULL;
	return text("%s", basename(target));
}

/* A card has no RoCEv2 GID once RoCE is off, or while it speaks iWARP. */
static bool serves(const char *card, const char *netdev)
{
	bool serving = false;
	glob_t gids;

	if (glob(text(RDMA_DEVICES "%s/ports/*/gid_attrs/ndevs/*", card), GLOB_NOSORT, NULL, &gids))
		return false;
	for (size_t i = 0; i < gids.gl_pathc && !serving; i++) {
		const char *path = gids.gl_pathv[i], *index = basename(path), *type;

		if (strcmp(read_file(path) ?: "", netdev))
			continue;
		type = read_file(text("%.*stypes/%s", (int)(index - path - strlen("ndevs/")), path,
				      index));
		serving = type && !strcmp(type, "RoCE v2");
	}
	globfree(&gids);
	return serving;
}

static const char *way_to_stop(const char *card, const char *driver)
{
	const char *handle = quoted(text("%s/%s", link_of(card, "device/subsystem") ?: "pci",
					 link_of(card, "device") ?: "ADDRESS"));
	const char *set = text("devlink dev param set %s name enable_roce value false", handle);

	if (!strncmp(driver, "mlx5_core", strlen("mlx5_core")))
		return text("as root: %s cmode driverinit && devlink dev reload %s", set, handle);
	if (!strcmp(driver, "ice"))
		return text("as root: %s cmode runtime", set);
	if (!strcmp(driver, "bnxt_en"))
		return "as root: rmmod bnxt_re";
	return "turn its RoCE off";
}

void check_card(const struct device *device, const char *netdev)
{
	glob_t cards;

	/* A VXLAN gets GIDs from the card under it, whose port sees only the outer header. */
	if (has_driver(netdev, "vxlan") || glob(RDMA_DEVICES "*", 0, NULL, &cards))
		return;
	for (size_t i = 0; i < cards.gl_pathc; i++) {
		const char *card = basename(cards.gl_pathv[i]);
		/* A device in software has no parent, and so no driver. */
		const char *driver = link_of(card, "device/driver");

		if (!driver || !serves(card, netdev))
			continue;
		begin_check("udp-port", device);
		found(VERDICT_WARNING, "udp-port-card",
		      text("the RoCE card %s (%s) serves %s too, and %s UDP port %d;"
			   " nothing from other hosts then reaches skiff",
			   card, driver, netdev,
			   strstr(driver, "mlx5") ? "keeps" : "probably keeps", ROCE_PORT),
		      text("use %s in skiff's place, or %s", card, way_to_stop(card, driver)));
	}
	globfree(&cards);
}
