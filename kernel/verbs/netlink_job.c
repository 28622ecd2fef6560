// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/cgroup.h>

#include "engine/job.h"
#include "verbs/netlink_job.h"

static const struct nla_policy limit_policy[__SKIFF_RESOURCE_COUNT] = {
	[SKIFF_RESOURCE_QPS] = { .type = NLA_U64 },
	[SKIFF_RESOURCE_CQS] = { .type = NLA_U64 },
	[SKIFF_RESOURCE_MRS] = { .type = NLA_U64 },
	[SKIFF_RESOURCE_PINNED_BYTES] = { .type = NLA_U64 },
	[SKIFF_RESOURCE_CONTEXTS] = { .type = NLA_U64 },
	[SKIFF_RESOURCE_OBJECTS] = { .type = NLA_U64 },
};

const struct nla_policy skiff_job_add_policy[] = {
	[SKIFF_ATTR_CPUS] = { .type = NLA_BINARY },
	[SKIFF_ATTR_JOB_KEY] = { .type = NLA_U32 },
	[SKIFF_ATTR_JOB_CGROUP_ID] = { .type = NLA_U64 },
	[SKIFF_ATTR_JOB_LIMITS] = NLA_POLICY_NESTED(limit_policy),
	[SKIFF_ATTR_JOB_ISOLATE] = NLA_POLICY_MAX(NLA_U8, 1),
};

const struct nla_policy skiff_job_key_policy[] = {
	[SKIFF_ATTR_JOB_KEY] = { .type = NLA_U32 },
};

/* Both whether the cgroup exists and what it is called depend on the caller's cgroup namespace. */
static int name_cgroup(u64 id, char path[PATH_MAX])
{
#ifdef CONFIG_CGROUPS
	struct cgroup *cgroup = cgroup_get_from_id(id);
	int length;

	if (IS_ERR(cgroup))
		return -ENOENT;
	length = cgroup_path_ns(cgroup, path, PATH_MAX, current->nsproxy->cgroup_ns);
	cgroup_put(cgroup);
	return length < 0 || length >= PATH_MAX ? -ENAMETOOLONG : 0;
#else
	return -ENOENT;
#endif
}

/* What a request needs that is too large for the stack. */
struct workspace {
	struct skiff_job_state job;
	cpumask_var_t cpus;
	char path[PATH_MAX];
};

static struct workspace *new_workspace(void)
{
	struct workspace *space = kzalloc(sizeof(*space), GFP_KERNEL);

	if (space && zalloc_cpumask_var(&space->cpus, GFP_KERNEL))
		return space;
	kfree(space);
	return NULL;
}

static void free_workspace(struct workspace *space)
{
	free_cpumask_var(space->cpus);
	kfree(space);
}

/* Changes */

/* Returns the key, if the caller may change jobs. */
static int parse_key(struct sk_buff *skb, struct genl_info *info)
{
	u32 key;

	if (!netlink_capable(skb, CAP_NET_ADMIN)) {
		GENL_SET_ERR_MSG(info, "jobs need CAP_NET_ADMIN on the host");
		return -EPERM;
	}
	if (!info->attrs[SKIFF_ATTR_JOB_KEY]) {
		GENL_SET_ERR_MSG(info, "a job's key is needed");
		return -EINVAL;
	}
	key = nla_get_u32(info->attrs[SKIFF_ATTR_JOB_KEY]);
	if (!key || key > SKIFF_JOB_KEY_MAX) {
		skiff_genl_explain(info, SKIFF_ATTR_JOB_KEY,
				   "the key is not from 1 to " __stringify(SKIFF_JOB_KEY_MAX), key);
		return -ERANGE;
	}
	return key;
}

static int parse_terms(struct genl_info *info, struct workspace *space)
{
	struct nlattr *cgroup = info->attrs[SKIFF_ATTR_JOB_CGROUP_ID], *limit;
	struct nlattr *isolate = info->attrs[SKIFF_ATTR_JOB_ISOLATE];
	struct skiff_job_terms *terms = &space->job.terms;
	int left;

	if (!cgroup) {
		GENL_SET_ERR_MSG(info, "a cgroup is needed");
		return -EINVAL;
	}
	terms->cgroup_id = nla_get_u64(cgroup);
	if (name_cgroup(terms->cgroup_id, space->path) == -ENOENT) {
		NL_SET_ERR_MSG_ATTR(info->extack, cgroup, "no such cgroup in the v2 hierarchy");
		return -ENOENT;
	}
	terms->isolated = !isolate || nla_get_u8(isolate);
	for (unsigned int i = 0; i < ARRAY_SIZE(terms->limits); i++)
		terms->limits[i] = U64_MAX;
	/* The policy has refused any other type. */
	if (info->attrs[SKIFF_ATTR_JOB_LIMITS])
		nla_for_each_nested(limit, info->attrs[SKIFF_ATTR_JOB_LIMITS], left)
			terms->limits[nla_type(limit)] = nla_get_u64(limit);
	return info->attrs[SKIFF_ATTR_CPUS] ? skiff_genl_parse_cpus(info, space->cpus) : 0;
}

int skiff_genl_job_add(struct sk_buff *skb, struct genl_info *info)
{
	int key = parse_key(skb, info), err;
	struct workspace *space;

	if (key < 0)
		return key;
	space = new_workspace();
	if (!space)
		return -ENOMEM;
	space->job.terms.key = key;
	err = parse_terms(info, space) ?: skiff_job_add(&space->job.terms, space->cpus);
	free_workspace(space);

	if (err == -EEXIST)
		GENL_SET_ERR_MSG(info, "a job has this key already");
	else if (err == -EBUSY)
		GENL_SET_ERR_MSG(info, "a deleted job with this key still has a device open");
	else if (err == -EALREADY)
		GENL_SET_ERR_MSG(info, "the cgroup has a job already");
	return err;
}

int skiff_genl_job_del(struct sk_buff *skb, struct genl_info *info)
{
	int key = parse_key(skb, info), err;

	if (key < 0)
		return key;
	err = skiff_job_delete(key);
	if (err)
		NL_SET_ERR_MSG_ATTR(info->extack, info->attrs[SKIFF_ATTR_JOB_KEY], "no such job");
	return err;
}

/* Replies */

static int put_amounts(struct sk_buff *skb, int type, const u64 *amounts)
{
	struct nlattr *nest = nla_nest_start(skb, type);

	if (!nest)
		return -EMSGSIZE;
	for (int i = SKIFF_RESOURCE_QPS; i < __SKIFF_RESOURCE_COUNT; i++)
		if (amounts[i] != U64_MAX &&
		    nla_put_u64_64bit(skb, i, amounts[i], SKIFF_RESOURCE_PAD))
			return -EMSGSIZE;
	nla_nest_end(skb, nest);
	return 0;
}

static int put_job(struct sk_buff *skb, const struct workspace *space, bool named)
{
	const struct skiff_job_state *job = &space->job;

	if (nla_put_u32(skb, SKIFF_ATTR_JOB_KEY, job->terms.key) ||
	    nla_put_u64_64bit(skb, SKIFF_ATTR_JOB_CGROUP_ID, job->terms.cgroup_id,
			      SKIFF_ATTR_PAD) ||
	    (named && nla_put_string(skb, SKIFF_ATTR_JOB_CGROUP_PATH, space->path)) ||
	    nla_put_u8(skb, SKIFF_ATTR_JOB_ISOLATE, job->terms.isolated) ||
	    (job->deleted && nla_put_flag(skb, SKIFF_ATTR_JOB_DELETED)) ||
	    nla_put_u32(skb, SKIFF_ATTR_JOB_CONTEXTS, job->used[SKIFF_RESOURCE_CONTEXTS]) ||
	    nla_put_u64_64bit(skb, SKIFF_ATTR_JOB_REFUSALS, job->refusals, SKIFF_ATTR_PAD) ||
	    put_amounts(skb, SKIFF_ATTR_JOB_LIMITS, job->terms.limits) ||
	    put_amounts(skb, SKIFF_ATTR_JOB_USE, job->used))
		return -EMSGSIZE;
	return skiff_genl_put_cpus(skb, space->cpus);
}

static int put_if_visible(struct sk_buff *skb, struct netlink_callback *cb, struct workspace *space)
{
	int err = name_cgroup(space->job.terms.cgroup_id, space->path);
	void *header;

	if (err == -ENOENT && !netlink_capable(cb->skb, CAP_NET_ADMIN))
		return 0;
	header = skiff_genl_begin(skb, cb->skb, cb->nlh, NLM_F_MULTI);
	return header ? skiff_genl_end(skb, header, put_job(skb, space, !err)) : -EMSGSIZE;
}

int skiff_genl_job_dump(struct sk_buff *skb, struct netlink_callback *cb)
{
	struct workspace *space = new_workspace();
	unsigned long key = cb->args[0];
	int err = 0;

	if (!space)
		return -ENOMEM;
	while (!err && skiff_job_read_next(&key, &space->job, space->cpus)) {
		err = put_if_visible(skb, cb, space);
		if (!err)
			cb->args[0] = ++key;
	}
	free_workspace(space);
	return skiff_genl_dump_result(skb, err);
}
