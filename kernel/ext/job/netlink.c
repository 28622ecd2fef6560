// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The netlink commands that add, delete and list jobs. */
#include <linux/cgroup.h>

#include "admin/netlink.h"
#include "ext/job/job.h"

static const struct nla_policy limit_policy[__SKIFF_RESOURCE_COUNT] = {
	[SKIFF_RESOURCE_QPS... SKIFF_RESOURCE_MAX] = { .type = NLA_U64 },
};

static const struct nla_policy add_policy[] = {
	[SKIFF_ATTR_CPUS] = { .type = NLA_BINARY },
	[SKIFF_ATTR_JOB_KEY] = { .type = NLA_U32 },
	[SKIFF_ATTR_JOB_CGROUP_ID] = { .type = NLA_U64 },
	[SKIFF_ATTR_JOB_LIMITS] = NLA_POLICY_NESTED(limit_policy),
	[SKIFF_ATTR_JOB_ISOLATE] = NLA_POLICY_MAX(NLA_U8, 1),
};

static const struct nla_policy key_policy[] = {
	[SKIFF_ATTR_JOB_KEY] = { .type = NLA_U32 },
};

/* Changes */

/* Checks that the caller may change jobs, and returns the request's key or an error. */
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

static int parse_job(struct genl_info *info, struct skiff_job *job)
{
	struct nlattr *id = info->attrs[SKIFF_ATTR_JOB_CGROUP_ID], *limit;
	struct nlattr *isolate = info->attrs[SKIFF_ATTR_JOB_ISOLATE];
	struct cgroup *cgroup;
	int left;

	if (!id) {
		GENL_SET_ERR_MSG(info, "a cgroup is needed");
		return -EINVAL;
	}
	job->cgroup_id = nla_get_u64(id);
	cgroup = cgroup_get_from_id(job->cgroup_id);
	if (IS_ERR(cgroup)) {
		NL_SET_ERR_MSG_ATTR(info->extack, id, "no such cgroup in the v2 hierarchy");
		return -ENOENT;
	}
	cgroup_put(cgroup);

	job->isolated = !isolate || nla_get_u8(isolate);
	memset64(job->limits, U64_MAX, ARRAY_SIZE(job->limits));
	/* The policy has refused any type that is not a resource. */
	if (info->attrs[SKIFF_ATTR_JOB_LIMITS])
		nla_for_each_nested(limit, info->attrs[SKIFF_ATTR_JOB_LIMITS], left)
			job->limits[nla_type(limit)] = nla_get_u64(limit);
	return info->attrs[SKIFF_ATTR_CPUS] ? skiff_genl_parse_cpus(info, &job->cpus) : 0;
}

static int add(struct sk_buff *skb, struct genl_info *info)
{
	int key = parse_key(skb, info), err;
	struct skiff_job *job;

	if (key < 0)
		return key;
	job = kzalloc(sizeof(*job), GFP_KERNEL);
	if (!job)
		return -ENOMEM;
	job->key = key;
	err = parse_job(info, job) ?: skiff_job_add(job);
	if (err)
		kfree(job);

	if (err == -EEXIST)
		GENL_SET_ERR_MSG(info, "a job has this key already");
	else if (err == -EBUSY)
		GENL_SET_ERR_MSG(info, "a deleted job with this key still has a device open");
	else if (err == -EALREADY)
		GENL_SET_ERR_MSG(info, "the cgroup has a job already");
	return err;
}

static int del(struct sk_buff *skb, struct genl_info *info)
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

/* @type says whether to put the job's limits or its use. */
static int put_amounts(struct sk_buff *skb, int type, const struct skiff_job *job)
{
	struct nlattr *nest = nla_nest_start(skb, type);
	bool limits = type == SKIFF_ATTR_JOB_LIMITS;

	if (!nest)
		return -EMSGSIZE;
	for (int i = SKIFF_RESOURCE_QPS; i <= SKIFF_RESOURCE_MAX; i++) {
		u64 amount = limits ? job->limits[i] : atomic64_read(&job->used[i]);

		if (amount != U64_MAX && nla_put_u64_64bit(skb, i, amount, SKIFF_RESOURCE_PAD))
			return -EMSGSIZE;
	}
	nla_nest_end(skb, nest);
	return 0;
}

static int put_job(struct sk_buff *skb, const struct skiff_job *job)
{
	u32 contexts = atomic64_read(&job->used[SKIFF_RESOURCE_CONTEXTS]);
	u64 refusals = atomic64_read(&job->refusals);

	if (nla_put_u32(skb, SKIFF_ATTR_JOB_KEY, job->key) ||
	    nla_put_u64_64bit(skb, SKIFF_ATTR_JOB_CGROUP_ID, job->cgroup_id, SKIFF_ATTR_PAD) ||
	    nla_put_u8(skb, SKIFF_ATTR_JOB_ISOLATE, job->isolated) ||
	    (skiff_job_is_deleted(job) && nla_put_flag(skb, SKIFF_ATTR_JOB_DELETED)) ||
	    nla_put_u32(skb, SKIFF_ATTR_JOB_CONTEXTS, contexts) ||
	    nla_put_u64_64bit(skb, SKIFF_ATTR_JOB_REFUSALS, refusals, SKIFF_ATTR_PAD) ||
	    put_amounts(skb, SKIFF_ATTR_JOB_LIMITS, job) ||
	    put_amounts(skb, SKIFF_ATTR_JOB_USE, job))
		return -EMSGSIZE;
	return skiff_genl_put_cpus(skb, &job->cpus);
}

/*
 * Puts the cgroup's path as the reader's cgroup namespace has it. If the cgroup is gone or lies
 * outside that namespace, only the host's administrator may see its job: others get -ENOENT.
 */
static int put_path(struct sk_buff *skb, struct netlink_callback *cb, u64 id, char path[PATH_MAX])
{
	struct cgroup *cgroup = cgroup_get_from_id(id);
	int length;

	if (IS_ERR(cgroup))
		return netlink_capable(cb->skb, CAP_NET_ADMIN) ? 0 : -ENOENT;
	length = cgroup_path_ns(cgroup, path, PATH_MAX, current->nsproxy->cgroup_ns);
	cgroup_put(cgroup);
	if (length < 0 || length >= PATH_MAX)
		return 0;
	return nla_put_string(skb, SKIFF_ATTR_JOB_CGROUP_PATH, path);
}

/* Appends a message about the job with @key, or returns -ENOENT if the reader can see none. */
static int dump_job(struct sk_buff *skb, struct netlink_callback *cb, u16 key, char path[PATH_MAX])
{
	void *header = skiff_genl_begin(skb, cb->skb, cb->nlh, NLM_F_MULTI);
	const struct skiff_job *job;
	u64 cgroup_id;
	int err;

	if (!header)
		return -EMSGSIZE;
	mutex_lock(&skiff_jobs_lock);
	job = xa_load(&skiff_jobs, key);
	err = job ? put_job(skb, job) : -ENOENT;
	cgroup_id = job ? job->cgroup_id : 0;
	mutex_unlock(&skiff_jobs_lock);
	/* Finding the path takes the cgroup mutex, which must not nest inside ours. */
	return skiff_genl_end(skb, header, err ?: put_path(skb, cb, cgroup_id, path));
}

static int dump(struct sk_buff *skb, struct netlink_callback *cb)
{
	char *path = kmalloc(PATH_MAX, GFP_KERNEL);
	unsigned long key;
	void *job; /* not to be dereferenced without the lock */

	if (!path)
		return -ENOMEM;
	xa_for_each_start(&skiff_jobs, key, job, cb->args[0]) {
		if (dump_job(skb, cb, key, path) == -EMSGSIZE)
			break;
		cb->args[0] = key + 1;
	}
	kfree(path);
	return skiff_genl_dump_result(skb, job);
}

int skiff_jobs_init(void)
{
	skiff_genl_add(SKIFF_CMD_JOB_ADD, add_policy, ARRAY_SIZE(add_policy), add, NULL);
	skiff_genl_add(SKIFF_CMD_JOB_DEL, key_policy, ARRAY_SIZE(key_policy), del, NULL);
	skiff_genl_add(SKIFF_CMD_JOB_GET, NULL, 0, NULL, dump);
	return 0;
}
