/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the checks of skiffctl doctor share. They change nothing, and need no privilege. */
#ifndef SKIFFCTL_DOCTOR_H
#define SKIFFCTL_DOCTOR_H

#include "skiffctl.h"

#define ROCE_PORT 4791
#define LIBRARY "libibverbs.so.1"
#define CONFIGURATION "/etc/libibverbs.d"
#define DRIVER_FILE CONFIGURATION "/skiff.driver"

struct device {
	const char *name;
	const char *netdev; /* NULL if it is in another network namespace */
	bool has_faults; /* injected, into it or a QP of it */
	bool held_down; /* by one of them */
};

enum verdict {
	VERDICT_OK,
	VERDICT_SKIPPED,
	VERDICT_WARNING, /* some programs will fail */
	VERDICT_ERROR, /* all will */
};

/* doctor_report.c */

void begin_report(bool json);
/* The results that follow belong to this check, of @device or else of the host. */
void begin_check(const char *check, const struct device *device);
void healthy(const char *message);
void skipped(const char *message);
/* Scripts rely on @finding, which never changes; the words may. */
void found(enum verdict verdict, const char *finding, const char *message, const char *fix);
/* Returns the worst verdict. */
enum verdict end_report(void);

/* doctor_text.c. The strings that these return last until forget_texts(). */

[[gnu::format(printf, 1, 2)]] char *text(const char *format, ...);
/* As one word of a shell command. */
const char *quoted(const char *word);
/* Without its last newline, or NULL if it cannot be read. */
char *read_file(const char *path);
char *read_all(FILE *stream);
char *read_stream(FILE *stream);
bool exists(const char *path);
void forget_texts(void);

/* doctor_module.c */

bool check_module(void);

/* doctor_library.c */

/* Ends the doctor if @name is no program. */
const char *executable_of(const char *name);
const char *check_program(const char *program);
bool is_another_users(const char *path);
const char *conda_library(void);
const char *configuration_of(const char *library);
char *drivers_in(const char *folder);
const char *next_skiff_driver(char **names);

/* doctor_provider.c. A @library is a name or a path for dlopen(). */

bool check_provider(const char *library);
void check_conda(void);
void check_name(const struct device *device);
void check_opening(const char *library, const struct device *device);

/* doctor_access.c */

void check_memlock(void);
void check_cm_node(void);
char *find_verbs_folder(const char *device);
bool check_verbs_node(const struct device *device);

/* doctor_link.c */

int flags_of(const char *netdev);
bool has_driver(const char *netdev, const char *driver);
/* The name of an IP tunnel such as WireGuard or tun, or NULL. */
const char *find_tunnel(void);
void check_link(const struct device *device);
bool has_address_here(const struct device *device);

/* doctor_udp.c */

void check_udp_port(bool held_by_skiff);
bool is_in_vrf(const char *netdev);
void check_vrf(const struct device *device, const char *netdev);

/* The rest apply to few hosts, and are silent on the others. */

/* doctor_card.c */

void check_card(const struct device *device, const char *netdev);

/* doctor_frames.c */

void check_frames(const struct device *device);

/* doctor_icrc.c */

void check_nat(void);
void check_container_nat(const struct device *device);
void check_icrc(const struct device *device);

/* doctor_mpi.c */

void check_mpi(const struct device *devices, size_t count);

/* doctor_local.c */

void check_local_peers(const struct device *device, const struct device *devices, size_t count);

#endif
