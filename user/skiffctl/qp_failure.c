// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Why a QP has failed, in words. The kernel withholds keys and addresses from strangers. */
#include <inttypes.h>

#include <rdma/skiff-abi.h>
#include <rdma/skiff_cause.h>

#include "qp.h"

/* The values of the verbs. */
enum status {
	LOC_LEN_ERR = 1,
	LOC_QP_OP_ERR = 2,
	LOC_PROT_ERR = 4,
	MW_BIND_ERR = 6,
	BAD_RESP_ERR = 7,
	REM_INV_REQ_ERR = 9,
	REM_ACCESS_ERR = 10,
	REM_OP_ERR = 11,
	RETRY_EXC_ERR = 12,
	RNR_RETRY_EXC_ERR = 13,
};

#define LOCAL_WRITE 1

struct failure {
	struct nlattr *attrs[SKIFF_FAILURE_ATTR_MAX + 1];
	uint32_t cause;
};

#define field(failure, name) ((failure)->attrs[SKIFF_FAILURE_ATTR_##name])
#define number(failure, name) number_in(field(failure, name))

static const char *const status_names[] = {
	"SUCCESS",	    "LOC_LEN_ERR",	 "LOC_QP_OP_ERR",     "LOC_EEC_OP_ERR",
	"LOC_PROT_ERR",	    "WR_FLUSH_ERR",	 "MW_BIND_ERR",	      "BAD_RESP_ERR",
	"LOC_ACCESS_ERR",   "REM_INV_REQ_ERR",	 "REM_ACCESS_ERR",    "REM_OP_ERR",
	"RETRY_EXC_ERR",    "RNR_RETRY_EXC_ERR", "LOC_RDD_VIOL_ERR",  "REM_INV_RD_REQ_ERR",
	"REM_ABORT_ERR",    "INV_EECN_ERR",	 "INV_EEC_STATE_ERR", "FATAL_ERR",
	"RESP_TIMEOUT_ERR", "GENERAL_ERR",
};

static const char *const opcode_names[] = {
	[SKIFF_WR_WRITE] = "WRITE",
	[SKIFF_WR_WRITE_WITH_IMM] = "WRITE_WITH_IMM",
	[SKIFF_WR_SEND] = "SEND",
	[SKIFF_WR_SEND_WITH_IMM] = "SEND_WITH_IMM",
	[SKIFF_WR_READ] = "READ",
	[SKIFF_WR_COMPARE_SWAP] = "COMPARE_SWAP",
	[SKIFF_WR_FETCH_ADD] = "FETCH_ADD",
	[SKIFF_WR_LOCAL_INV] = "LOCAL_INV",
	[SKIFF_WR_BIND_MW] = "BIND_MW",
	[SKIFF_WR_SEND_WITH_INV] = "SEND_WITH_INV",
	[SKIFF_WR_FLUSH] = "FLUSH",
	[SKIFF_WR_ATOMIC_WRITE] = "ATOMIC_WRITE",
	[SKIFF_WR_TYPED_ATOMIC] = "TYPED_ATOMIC",
	[0x20] = "REG_MR",
};

/* By bit, the most telling first. */
static const struct {
	uint32_t flag;
	const char *words;
} rights[] = {
	{ 1 << 9, "a persistent flush" }, { 1 << 8, "a flush" },
	{ 1 << 3, "remote atomics" },	  { 1 << 2, "remote read" },
	{ 1 << 1, "remote write" },	  { LOCAL_WRITE, "local write" },
};

static const char *const cause_names[] = {
	[SKIFF_CAUSE_KEY_UNKNOWN] = "key-unknown",
	[SKIFF_CAUSE_KEY_OTHER_PD] = "key-other-pd",
	[SKIFF_CAUSE_KEY_OTHER_QP] = "key-other-qp",
	[SKIFF_CAUSE_KEY_INVALID] = "key-invalid",
	[SKIFF_CAUSE_KEY_RIGHTS] = "key-rights",
	[SKIFF_CAUSE_KEY_UNMAPPED] = "key-unmapped",
	[SKIFF_CAUSE_KEY_RANGE] = "key-range",
	[SKIFF_CAUSE_STATUS] = "status",
	[SKIFF_CAUSE_QP_RIGHTS] = "qp-rights",
	[SKIFF_CAUSE_BAD_SEQUENCE] = "bad-sequence",
	[SKIFF_CAUSE_BAD_MTU] = "bad-mtu",
	[SKIFF_CAUSE_BAD_LENGTH] = "bad-length",
	[SKIFF_CAUSE_BAD_OPERATION] = "bad-operation",
	[SKIFF_CAUSE_MISALIGNED] = "misaligned",
	[SKIFF_CAUSE_TOO_MANY_READS] = "too-many-reads",
	[SKIFF_CAUSE_CANNOT_INVALIDATE] = "cannot-invalidate",
	[SKIFF_CAUSE_RECV_TOO_SHORT] = "recv-too-short",
	[SKIFF_CAUSE_NOT_EXTENDED] = "not-extended",
	[SKIFF_CAUSE_RECV_MALFORMED] = "recv-malformed",
	[SKIFF_CAUSE_RECV_RING] = "recv-ring",
	[SKIFF_CAUSE_SEND_RING] = "send-ring",
	[SKIFF_CAUSE_CQ_OVERRUN] = "cq-overrun",
	[SKIFF_CAUSE_NO_SRQ] = "no-srq",
	[SKIFF_CAUSE_ROUTE_MTU] = "route-mtu",
	[SKIFF_CAUSE_VERB_REFUSED] = "verb-refused",
};

/*
 * In these words, %k is the key, %r the right that was asked for, %m the memory, %l the length and
 * %s the receive's size or the MTU.
 */
static const char *const cause_words[] = {
	[SKIFF_CAUSE_KEY_UNKNOWN] = "%k names no region; it is wrong, or was deregistered",
	[SKIFF_CAUSE_KEY_OTHER_PD] = "%k belongs to another protection domain than the QP",
	[SKIFF_CAUSE_KEY_OTHER_QP] = "%k is a window that another QP has bound",
	[SKIFF_CAUSE_KEY_INVALID] = "%k has been invalidated, or was never bound",
	[SKIFF_CAUSE_KEY_RIGHTS] = "%k does not allow %r",
	[SKIFF_CAUSE_KEY_UNMAPPED] =
		"%k is on demand, and its process has no usable mapping for %m",
	[SKIFF_CAUSE_KEY_RANGE] = "%k does not cover %m",
	[SKIFF_CAUSE_STATUS] = "the request completed with an error",
	[SKIFF_CAUSE_QP_RIGHTS] = "this QP's qp_access_flags do not allow %r",
	[SKIFF_CAUSE_BAD_SEQUENCE] =
		"the peer sent the packets of a message in an impossible order",
	[SKIFF_CAUSE_BAD_MTU] =
		"a packet's size does not fit this QP's path MTU; both ends need the same",
	[SKIFF_CAUSE_BAD_LENGTH] = "a request's length is too great, or is not that of its data",
	[SKIFF_CAUSE_BAD_OPERATION] = "the peer asked for an operation that does not exist",
	[SKIFF_CAUSE_MISALIGNED] = "the target of an atomic is not aligned",
	[SKIFF_CAUSE_TOO_MANY_READS] =
		"the peer has more READs and atomics outstanding than max_dest_rd_atomic",
	[SKIFF_CAUSE_CANNOT_INVALIDATE] =
		"the peer asked to invalidate %k, which this QP cannot do",
	[SKIFF_CAUSE_RECV_TOO_SHORT] = "a message of at least %l does not fit a receive of %s",
	[SKIFF_CAUSE_NOT_EXTENDED] = "the peer sent a typed atomic, and this QP has not opted in",
	[SKIFF_CAUSE_RECV_MALFORMED] =
		"a receive has more SGEs than its queue allows, or is damaged",
	[SKIFF_CAUSE_RECV_RING] = "the program has overwritten the receive ring's index",
	[SKIFF_CAUSE_SEND_RING] = "the program has overwritten the send ring's index",
	[SKIFF_CAUSE_CQ_OVERRUN] = "its CQ overran; poll it sooner, or make it larger",
	[SKIFF_CAUSE_NO_SRQ] = "the peer named an SRQ that is not in this QP's XRC domain",
	[SKIFF_CAUSE_ROUTE_MTU] =
		"the path MTU is too large;"
		" it makes packets of %l, and the link or route to the peer has an MTU of %s;"
		" lower path_mtu at both ends, or raise that MTU",
};

/* For SKIFF_CAUSE_STATUS. */
static const char *const status_words[] = {
	[LOC_LEN_ERR] = "it is longer than 2 GiB, the inline limit or a datagram's MTU;"
			" or it is an atomic of the wrong size",
	[LOC_QP_OP_ERR] = "its opcode, flags, SGE count or address handle is wrong for this QP",
	[MW_BIND_ERR] = "%k cannot be bound, registered or invalidated as asked",
	[BAD_RESP_ERR] = "the peer's response does not match the request",
	[REM_INV_REQ_ERR] = "the peer refused it as invalid; the peer's QP knows why",
	[REM_ACCESS_ERR] = "the peer refused %k for %m; the peer's QP knows why",
	[REM_OP_ERR] = "the peer's receive was faulty; the peer's QP knows why",
	[RETRY_EXC_ERR] = "the peer never answered; it is unreachable or has failed;"
			  " or the ends differ in QP number, PSN or job",
	[RNR_RETRY_EXC_ERR] = "the peer had no receive posted, and rnr_retry ran out",
};

static struct failure read_failure(struct nlattr *nest)
{
	static const struct nla_policy policy[SKIFF_FAILURE_ATTR_MAX + 1] = {
		[SKIFF_FAILURE_ATTR_TEXT] = { .type = NLA_STRING },
	};
	struct failure failure = {};

	if (nla_parse_nested(failure.attrs, SKIFF_FAILURE_ATTR_MAX, nest, policy))
		fail(EXIT_FAILURE, "the kernel's description of a failure is malformed");
	failure.cause = number(&failure, CAUSE);
	return failure;
}

static const char *right_of(const struct failure *failure)
{
	for (size_t i = 0; i < ARRAY_SIZE(rights); i++)
		if (number(failure, ACCESS) & rights[i].flag)
			return rights[i].words;
	return "this access";
}

static void print_key(const struct failure *failure)
{
	bool local = failure->cause <= SKIFF_CAUSE_KEY_RANGE &&
		     !(number(failure, ACCESS) & ~LOCAL_WRITE);

	if (field(failure, KEY))
		printf("%s 0x%x", local ? "lkey" : "rkey", number(failure, KEY));
	else
		fputs(local ? "the lkey" : "the rkey", stdout);
}

static void print_bytes(uint32_t count)
{
	printf("%u byte%s", count, count == 1 ? "" : "s");
}

static void print_operand(const struct failure *failure, char letter)
{
	if (letter == 'k')
		print_key(failure);
	else if (letter == 'r')
		fputs(right_of(failure), stdout);
	else
		print_bytes(letter == 's' ? number(failure, ROOM) : number(failure, LENGTH));
	if (letter == 'm' && field(failure, ADDRESS))
		printf(" at 0x%" PRIx64, nla_get_u64(field(failure, ADDRESS)));
}

static const char *words_of(const struct failure *failure)
{
	uint32_t status = number(failure, STATUS);

	if (failure->cause == SKIFF_CAUSE_STATUS && status < ARRAY_SIZE(status_words) &&
	    status_words[status])
		return status_words[status];
	if (failure->cause < ARRAY_SIZE(cause_words) && cause_words[failure->cause])
		return cause_words[failure->cause];
	return "the module is newer than skiffctl, which does not know the cause";
}

/* None of it needs escaping in JSON. */
static void print_reason(const struct failure *failure)
{
	for (const char *words = words_of(failure); *words; words++) {
		if (*words == '%')
			print_operand(failure, *++words);
		else
			putchar(*words);
	}
}

/* Prints a line about the request that has failed, if more than the reason is known of it. */
void print_request_text(const char *where, struct nlattr *nest)
{
	struct failure failure = read_failure(nest);

	if (field(&failure, WR_ID)) {
		printf("  request  %s, wr_id 0x%" PRIx64 "\n",
		       strcmp(where, "responder") ?
			       name_in(opcode_names, number(&failure, OPCODE)) :
			       "a receive",
		       nla_get_u64(field(&failure, WR_ID)));
	} else if (!strcmp(where, "responder") && number(&failure, ACCESS) & ~LOCAL_WRITE) {
		printf("  request  the peer's, for %s", right_of(&failure));
		if (field(&failure, LENGTH)) {
			fputs(" of ", stdout);
			print_operand(&failure, 'm');
		}
		putchar('\n');
	}
}

void print_failure_text(const char *where, struct nlattr *nest)
{
	struct failure failure = read_failure(nest);

	if (field(&failure, TEXT)) {
		print_text(stdout, nla_get_string(field(&failure, TEXT)));
		return;
	}
	if (field(&failure, OPCODE))
		printf("sending %s", name_in(opcode_names, number(&failure, OPCODE)));
	else
		fputs(strcmp(where, "responder") ? "queueing" : "receiving", stdout);
	if (field(&failure, STATUS))
		printf(" (%s)", name_in(status_names, number(&failure, STATUS)));
	fputs(": ", stdout);
	print_reason(&failure);
}

static void json_name(const char *key, const struct nlattr *attr, const char *name)
{
	print_json_member(key, attr ? name : NULL);
}

/* As a string, because many readers of JSON round numbers to 53 bits. */
static void json_hexadecimal(const char *key, const struct nlattr *attr)
{
	char text[sizeof("0x") + 16] = "";

	if (attr)
		snprintf(text, sizeof(text), "0x%" PRIx64, nla_get_u64(attr));
	json_name(key, attr, text);
}

void print_failure_json(const char *where, struct nlattr *nest)
{
	struct failure failure = read_failure(nest);

	printf("{\"where\":\"%s\",\"cause\":\"%s\"", where, name_in(cause_names, failure.cause));
	json_name("status", field(&failure, STATUS),
		  name_in(status_names, number(&failure, STATUS)));
	json_name("opcode", field(&failure, OPCODE),
		  name_in(opcode_names, number(&failure, OPCODE)));
	print_json_number("key", field(&failure, KEY));
	json_hexadecimal("address", field(&failure, ADDRESS));
	print_json_number("length", field(&failure, LENGTH));
	json_hexadecimal("wr_id", field(&failure, WR_ID));
	if (field(&failure, TEXT)) {
		print_json_member("reason", nla_get_string(field(&failure, TEXT)));
	} else {
		fputs(",\"reason\":\"", stdout);
		print_reason(&failure);
		putchar('"');
	}
	putchar('}');
}
