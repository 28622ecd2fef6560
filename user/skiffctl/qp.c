// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* skiffctl qp */
#include <arpa/inet.h>

#include "qp.h"

#define STATE_ERR 6

struct qp {
	const struct reply *reply;
	uint32_t qpn;
	struct nlattr *attrs[SKIFF_QP_ATTR_MAX + 1];
};

static const char *const type_names[] = {
	[1] = "GSI", [2] = "RC", [3] = "UC", [4] = "UD", [9] = "XRC_INI", [10] = "XRC_TGT",
};

static const char *const state_names[] = { "RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR" };

static const char *const carrier_names[] = {
	[SKIFF_CARRIER_NONE] = "none",
	[SKIFF_CARRIER_WIRE] = "wire",
	[SKIFF_CARRIER_DIRECT] = "direct",
};

static const struct {
	int attribute;
	const char *name;
} failures[] = {
	{ SKIFF_QP_ATTR_QUEUE_FAILURE, "queue" },
	{ SKIFF_QP_ATTR_RESPONDER_FAILURE, "responder" },
	{ SKIFF_QP_ATTR_REQUESTER_FAILURE, "requester" },
};

#define field(qp, name) ((qp)->attrs[SKIFF_QP_ATTR_##name])
#define number(qp, name) number_in(field(qp, name))

const char *qp_type_name(uint32_t type)
{
	return name_in(type_names, type);
}

/* NULL unless the process can be seen. One process often has thousands of QPs. */
static const char *command_of(const struct qp *qp)
{
	static uint32_t known_pid;
	static char name[64];
	char path[32];
	FILE *file;

	if (number(qp, PID) != known_pid) {
		size_t length = 0;

		known_pid = number(qp, PID);
		snprintf(path, sizeof(path), "/proc/%u/comm", known_pid);
		file = fopen(path, "re");
		if (file) {
			length = fread(name, 1, sizeof(name), file);
			fclose(file);
		}
		name[length ? length - 1 : 0] = '\0';
	}
	return *name ? name : NULL;
}

/* The result is good until the next call, or NULL. */
const char *address_in(const struct nlattr *attr)
{
	static char text[INET6_ADDRSTRLEN];
	struct in6_addr gid;

	if (!attr || nla_len(attr) != sizeof(gid))
		return NULL;
	memcpy(&gid, nla_data(attr), sizeof(gid));
	if (IN6_IS_ADDR_V4MAPPED(&gid))
		return inet_ntop(AF_INET, &gid.s6_addr32[3], text, sizeof(text));
	return inet_ntop(AF_INET6, &gid, text, sizeof(text));
}

void print_owner_text(struct nlattr *const *attrs, const char *command)
{
	fputs("  owner    ", stdout);
	if (attrs[SKIFF_QP_ATTR_KERNEL])
		fputs("the kernel", stdout);
	else
		printf("user %u", number_in(attrs[SKIFF_QP_ATTR_UID]));
	if (attrs[SKIFF_QP_ATTR_PID])
		printf(", process %u", number_in(attrs[SKIFF_QP_ATTR_PID]));
	if (command) {
		fputs(" (", stdout);
		print_text(stdout, command);
		putchar(')');
	}
	putchar('\n');
}

void print_owner_json(struct nlattr *const *attrs, const char *command)
{
	printf(",\"kernel\":%s", attrs[SKIFF_QP_ATTR_KERNEL] ? "true" : "false");
	print_json_number("uid", attrs[SKIFF_QP_ATTR_UID]);
	print_json_number("pid", attrs[SKIFF_QP_ATTR_PID]);
	print_json_member("command", command);
}

static bool is_native(const struct qp *qp)
{
	return number(qp, CARRIER) == SKIFF_CARRIER_WIRE && field(qp, FRAME_BYTES);
}

/* NULL for a QP that sends nothing by wire. */
static const char *format_of(const struct qp *qp)
{
	if (number(qp, CARRIER) != SKIFF_CARRIER_WIRE)
		return NULL;
	return is_native(qp) ? "native" : "roce";
}

static void connection_text(const struct qp *qp)
{
	printf("  peer     QP %u", number(qp, PEER_QPN));
	if (address_in(field(qp, PEER_GID)))
		printf(" at %s", address_in(field(qp, PEER_GID)));
	if (address_in(field(qp, GID)))
		printf(", from %s", address_in(field(qp, GID)));
	if (number(qp, CARRIER) == SKIFF_CARRIER_NONE)
		puts("\n  carrier  none: its own address is gone, or its link is down");
	else
		printf("\n  carrier  %s, path MTU %u\n",
		       name_in(carrier_names, number(qp, CARRIER)), number(qp, PATH_MTU));
	if (is_native(qp))
		printf("  format   native frames of up to %u bytes, integrity %s\n",
		       number(qp, FRAME_BYTES), integrity_name(number(qp, INTEGRITY)));
	else if (format_of(qp))
		puts("  format   RoCE");
	if (field(qp, SEND_PSN))
		printf("  PSNs     sends %u next, awaits an ACK from %u, expects %u\n",
		       number(qp, SEND_PSN), number(qp, ACKED_PSN), number(qp, RECV_PSN));
}

static void qp_text(const struct qp *qp)
{
	bool explained = false;

	print_text(stdout, qp->reply->name);
	printf(" QP %u: %s, %s\n", qp->qpn, qp_type_name(number(qp, TYPE)),
	       name_in(state_names, number(qp, STATE)));
	print_owner_text(qp->attrs, command_of(qp));
	if (field(qp, CARRIER))
		connection_text(qp);
	printf("  requests %u outstanding; %u resends, %u timeouts, %u RNR waits\n",
	       number(qp, OUTSTANDING), number(qp, RESENDS), number(qp, TIMEOUTS),
	       number(qp, RNR_WAITS));
	for (size_t i = 0; i < ARRAY_SIZE(failures); i++) {
		if (!qp->attrs[failures[i].attribute])
			continue;
		fputs("  failed   ", stdout);
		print_failure_text(failures[i].name, qp->attrs[failures[i].attribute]);
		putchar('\n');
		explained = true;
	}
	if (!explained && number(qp, STATE) == STATE_ERR)
		puts("  no failure: its owner moved it to ERR, as rdma_cm does to disconnect");
}

static void connection_json(const struct qp *qp)
{
	print_json_member("carrier",
			  field(qp, CARRIER) ? name_in(carrier_names, number(qp, CARRIER)) : NULL);
	print_json_number("path_mtu", field(qp, PATH_MTU));
	print_json_member("format", format_of(qp));
	print_json_number("frame_bytes", is_native(qp) ? field(qp, FRAME_BYTES) : NULL);
	print_json_member("integrity",
			  is_native(qp) ? integrity_name(number(qp, INTEGRITY)) : NULL);
	print_json_member("address", address_in(field(qp, GID)));
	print_json_member("peer_address", address_in(field(qp, PEER_GID)));
	print_json_number("peer_qpn", field(qp, PEER_QPN));
	print_json_number("send_psn", field(qp, SEND_PSN));
	print_json_number("acked_psn", field(qp, ACKED_PSN));
	print_json_number("recv_psn", field(qp, RECV_PSN));
}

static void qp_json(const struct qp *qp)
{
	int printed = 0;

	fputs("{\"device\":", stdout);
	print_json_string(qp->reply->name);
	printf(",\"qpn\":%u", qp->qpn);
	print_json_member("type", qp_type_name(number(qp, TYPE)));
	print_json_member("state", name_in(state_names, number(qp, STATE)));
	print_owner_json(qp->attrs, command_of(qp));
	connection_json(qp);
	print_json_number("outstanding", field(qp, OUTSTANDING));
	print_json_number("resends", field(qp, RESENDS));
	print_json_number("timeouts", field(qp, TIMEOUTS));
	print_json_number("rnr_waits", field(qp, RNR_WAITS));
	fputs(",\"failures\":[", stdout);
	for (size_t i = 0; i < ARRAY_SIZE(failures); i++) {
		if (!qp->attrs[failures[i].attribute])
			continue;
		if (printed++)
			putchar(',');
		print_failure_json(failures[i].name, qp->attrs[failures[i].attribute]);
	}
	fputs("]}", stdout);
}

static struct qp read_qp(const struct reply *reply)
{
	struct qp qp = { reply, number_in(reply->attrs[SKIFF_ATTR_QPN]), {} };

	if (!reply->name || !reply->attrs[SKIFF_ATTR_QP] ||
	    nla_parse_nested(qp.attrs, SKIFF_QP_ATTR_MAX, reply->attrs[SKIFF_ATTR_QP], NULL))
		fail(EXIT_FAILURE, "the kernel's description of a QP is malformed");
	return qp;
}

static bool has_failed(const struct qp *qp)
{
	for (size_t i = 0; i < ARRAY_SIZE(failures); i++)
		if (qp->attrs[failures[i].attribute])
			return true;
	return false;
}

/* The words are [DEVICE [QPN]] [failed]. */
struct selection {
	const char *device;
	bool one_qp;
	uint32_t qpn;
	bool failed;
};

static struct selection read_selection(const struct arguments *arguments)
{
	struct selection selection = {};
	int count = arguments->count;
	uint64_t qpn = 0;

	selection.failed = count && is_word(arguments->words[count - 1], "failed");
	count -= selection.failed;
	if (count > 2)
		fail(EXIT_USAGE, "unexpected '%s': only 'failed' may follow a QP's number",
		     arguments->words[2]);
	selection.device = count ? arguments->words[0] : NULL;
	selection.one_qp = count == 2;
	if (selection.one_qp && (!read_integer(arguments->words[1], &qpn) || qpn > LARGEST_QPN))
		fail(EXIT_USAGE, "bad QP number '%s': use one up to %u, or 'failed'",
		     arguments->words[1], LARGEST_QPN);
	selection.qpn = qpn;
	return selection;
}

static struct replies query_qps(const struct selection *selection)
{
	struct nl_msg *request = new_dump(SKIFF_CMD_QP_GET, selection->device);
	struct replies replies = {};
	const char *error;

	if (selection->one_qp)
		put_attribute(request, SKIFF_ATTR_QPN, &selection->qpn, sizeof(selection->qpn));
	error = send_request(request, &replies);
	if (error)
		fail(EXIT_FAILURE, "cannot list the QPs: %s", error);
	if (selection->one_qp && !replies.count)
		fail(EXIT_FAILURE, "'%s' has no QP %u that you can see", selection->device,
		     selection->qpn);
	return replies;
}

void list_qps(const struct arguments *arguments)
{
	struct selection selection = read_selection(arguments);
	struct replies replies = query_qps(&selection);
	size_t printed = 0;

	if (arguments->json)
		putchar('[');
	for (size_t i = 0; i < replies.count; i++) {
		struct qp qp = read_qp(&replies.devices[i]);

		if (selection.failed && !has_failed(&qp))
			continue;
		if (printed++)
			putchar(arguments->json ? ',' : '\n');
		(arguments->json ? qp_json : qp_text)(&qp);
	}
	if (arguments->json)
		puts("]");
	else if (!printed)
		fprintf(stderr, "No %sQPs. For those that are gone, see skiffctl failures.\n",
			selection.failed ? "failed " : "");
	free_replies(&replies);
}
