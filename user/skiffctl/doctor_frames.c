// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What a device's counters tell of native frames that were damaged, or did not get through. */
#include <inttypes.h>
#include <unistd.h>

#include "doctor.h"

/* A frame's CRC covers no IP or UDP header, so NAT and trains are not among the causes. */
static void check_crc(const struct device *device)
{
	uint64_t before = read_counter(device->name, "drop_bad_crc"), now;

	if (!before)
		return;
	sleep(1);
	now = read_counter(device->name, "drop_bad_crc");
	begin_check("crc", device);
	if (now > before)
		found(VERDICT_WARNING, "crc-rising",
		      text("drop_bad_crc rose by %" PRIu64 " in a second;"
			   " native frames are being damaged in a way that UDP does not notice",
			   now - before),
		      "keep integrity crc; see whether skiffctl fault corrupts them at the sender;"
		      " if not, suspect a NIC or a switch, or a hop that clears UDP checksums");
	else
		healthy(text("drop_bad_crc is %" PRIu64 ", and not rising;"
			     " those frames were damaged on their way here",
			     now));
}

/* RoCE still works, and the peer's administrator may have asked for it, so this is no warning. */
static void check_fallbacks(const struct device *device)
{
	uint64_t count = read_counter(device->name, "native_fallbacks");

	if (!count)
		return;
	begin_check("native", device);
	healthy(text("native_fallbacks is %" PRIu64 ": connections have gone back to RoCE;"
		     " a peer has set native off or was replaced, or a path drops frames",
		     count));
}

void check_frames(const struct device *device)
{
	check_crc(device);
	check_fallbacks(device);
}
