/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The kernel's lists and maps, in their simplest forms. */
#ifndef SIM_CONTAINERS_H
#define SIM_CONTAINERS_H

struct list_head {
	struct list_head *next, *prev;
};

#define LIST_HEAD_INIT(head)     \
	{                        \
		&(head), &(head) \
	}
#define list_empty(head) ((head)->next == (head))
#define list_first_entry(head, type, member) container_of((head)->next, type, member)
#define list_first_entry_or_null(head, type, member) \
	(list_empty(head) ? NULL : list_first_entry(head, type, member))
#define list_next_entry(entry, member) list_first_entry(&(entry)->member, typeof(*(entry)), member)
#define list_for_each_entry_safe(entry, following, head, member)                               \
	for (struct list_head *at = (head)->next;                                              \
	     at != (head) && (entry = container_of(at, typeof(*entry), member), at = at->next, \
			     (void)(following = NULL), (void)following, true);)
#define list_for_each_entry(entry, head, member)                                       \
	for (struct list_head *at = (head)->next;                                      \
	     at != (head) && (entry = container_of(at, typeof(*entry), member), true); \
	     at = at->next)

static inline void INIT_LIST_HEAD(struct list_head *head)
{
	*head = (struct list_head){ head, head };
}

static inline void list_add_tail(struct list_head *node, struct list_head *head)
{
	*node = (struct list_head){ head, head->prev };
	head->prev->next = node;
	head->prev = node;
}

/* To use the node again without adding it is a crash. */
static inline void list_del(struct list_head *node)
{
	node->prev->next = node->next;
	node->next->prev = node->prev;
	*node = (struct list_head){};
}

#define list_add(node, head) list_add_tail(node, (head)->next)
#define list_del_init(node) (list_del(node), INIT_LIST_HEAD(node))
#define list_move_tail(node, head) (list_del(node), list_add_tail(node, head))
#define list_replace(old, node) (list_add_tail(node, old), list_del(old))

static inline void list_splice_init(struct list_head *from, struct list_head *to)
{
	while (!list_empty(from)) {
		struct list_head *last = from->prev;

		list_del(last);
		list_add(last, to);
	}
}

struct llist_node {
	struct llist_node *next;
};

struct llist_head {
	struct llist_node *first;
};

static inline void llist_add(struct llist_node *node, struct llist_head *head)
{
	node->next = head->first;
	head->first = node;
}

static inline struct llist_node *llist_del_first(struct llist_head *head)
{
	struct llist_node *node = head->first;

	if (node)
		head->first = node->next;
	return node;
}

struct hlist_node {
	struct hlist_node *next, **link; /* @link is the pointer that leads to it */
};

struct hlist_head {
	struct hlist_node *first;
};

static inline void hlist_insert(struct hlist_node *node, struct hlist_node **link)
{
	*node = (struct hlist_node){ *link, link };
	*link = node;
	if (node->next)
		node->next->link = &node->next;
}

static inline void hlist_del(struct hlist_node *node)
{
	*node->link = node->next;
	if (node->next)
		node->next->link = node->link;
}

#define INIT_HLIST_NODE(node) (*(node) = (struct hlist_node){})
#define hlist_empty(head) (!(head)->first)
#define hlist_unhashed(node) (!(node)->link)
#define hlist_add_head(node, head) hlist_insert(node, &(head)->first)
#define hlist_add_before(node, other) hlist_insert(node, (other)->link)
#define hlist_for_each_entry_safe(entry, at, head, member) \
	for (at = (head)->first;                           \
	     at && (entry = container_of(at, typeof(*entry), member), at = at->next, true);)
#define hlist_for_each_entry(entry, head, member)   \
	for (struct hlist_node *at = (head)->first; \
	     at && (entry = container_of(at, typeof(*entry), member), true); at = at->next)
#define hlist_for_each_entry_rcu hlist_for_each_entry

#define MAX_IDS 512

struct xarray {
	void *entries[MAX_IDS];
};

#define xa_load(array, index) ((index) < MAX_IDS ? (array)->entries[index] : NULL)

/* The numbers that are in use, in rising order. */
struct ida {
	u32 count;
	u32 ids[MAX_IDS];
};

#define ida_init(ida) ((ida)->count = 0)
int ida_alloc_range(struct ida *ida, u32 min, u32 max, int flags);
void ida_free(struct ida *ida, u32 id);

/* One chain. */
#define rhash_head list_head
#define rhashtable list_head

struct rhashtable_params {
	size_t key_len, key_offset, head_offset;
	bool automatic_shrinking;
};

#define rhashtable_init(table, ...) (INIT_LIST_HEAD(table), 0)
#define rhashtable_destroy(table) assert(list_empty(table))
#define rhashtable_insert_fast(table, node, ...) (list_add_tail(node, table), 0)
#define rhashtable_remove_fast(table, node, ...) ((void)(table), list_del(node))
void *rhashtable_lookup_fast(struct rhashtable *table, const void *key,
			     struct rhashtable_params params);

#endif
