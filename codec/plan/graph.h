/* The graph of a view's values. A node is a value that a tensor has on its way: as read from the record, or
 * after one of its ops. Tensors that start alike go through the same nodes. Such a shared value is made once
 * for each record, after the values that it depends on, and a sample holds it once. */
#ifndef FEEDFS_CODEC_PLAN_GRAPH_H
#define FEEDFS_CODEC_PLAN_GRAPH_H

#include "codec/plan/record.h"

struct plan_node {
    struct plan_node *input; /* NULL for a value as read from the record */
    size_t ops;              /* how many of a user's ops make it */
    size_t users;            /* how many tensors go through it */
    size_t slot;             /* if several do, its place among a record's shared values */

    size_t cache_users; /* how many tensors cache it, or a rearranged or narrowed copy of it */
    bool is_compact;    /* one of them does not narrow it */
    const struct plan_tensor *cached_by; /* the tensor that puts it into the sample, or NULL */
};

/* Sets each tensor's `shared`. */
feedfs_status graph_build(struct plan *plan, struct arena *memory, feedfs_error *err);

/* Takes repeated values out of the plan's `cached`. It may lower tensors' `cached_ops`, so that more of
 * them cache the same value. */
void graph_share_sample(struct plan *plan);

/* The value after `ops` ops of a tensor that has shared nodes. It is made at `destination` only if it is not
 * shared. Whichever tensor first needs a node runs its own ops for it, so errors name that tensor. */
feedfs_status graph_evaluate(const struct plan *plan, const struct plan_tensor *tensor, size_t ops,
                             struct record *record, void *destination, struct value *value, struct run *run);

/* The last of the tensor's shared nodes that takes at most `ops` ops. NULL if it shares none. */
static inline struct plan_node *graph_node_within(const struct plan_tensor *tensor, size_t ops)
{
    struct plan_node *node = tensor->shared;
    while (node && node->ops > ops)
        node = node->input;
    return node;
}

#endif
