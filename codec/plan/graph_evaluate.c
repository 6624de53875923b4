/* Makes a record's shared values as tensors come to need them. */
#include "codec/plan/graph.h"

struct shared_value {
    struct value value;
    bool is_made;
};

/* Whether the node's op may leave out what the next op does not read, such as the pixels outside a crop. All
 * of the node's users must go on to `next`. */
static bool can_fuse(const struct plan_tensor *tensor, const struct plan_node *node,
                     const struct plan_node *next, const struct record *record)
{
    return node->input && tensor->ops[node->ops - 1].run_for_next && node->users == next->users &&
           !record->shared[node->slot].is_made;
}

static feedfs_status evaluate_node(const struct plan_tensor *tensor, const struct plan_node *node,
                                   struct record *record, struct value *value, struct run *run)
{
    struct shared_value *shared = &record->shared[node->slot];
    if (shared->is_made) {
        *value = shared->value;
        return FEEDFS_OK;
    }
    const struct plan_node *start = node->input;
    if (start) {
        while (can_fuse(tensor, start, node, record))
            start = start->input;
        TRY(evaluate_node(tensor, start, record, value, run));
        TRY(tensor_run_ops(tensor, start->ops, node->ops, NULL, value, run));
    } else {
        run->destination = NULL;
        TRY(tensor_read(tensor, record, value, run));
        stopwatch_lap(run->watch, STAGE_PARSE);
    }
    *shared = (struct shared_value){*value, true};
    return FEEDFS_OK;
}

feedfs_status graph_evaluate(const struct plan *plan, const struct plan_tensor *tensor, size_t ops,
                             struct record *record, void *destination, struct value *value, struct run *run)
{
    if (!record->shared)
        record->shared = arena_zeroed(&run->scratch, plan->shared_count, sizeof *record->shared);
    if (!record->shared)
        return error_nomem(run->err);
    const struct plan_node *node = graph_node_within(tensor, ops);
    if (record->cached && tensor->cached_at >= 0) {
        *value = record->cached[tensor->cached_at];
        if (tensor->cached_ops >= node->ops)
            return tensor_run_ops(tensor, tensor->cached_ops, ops, destination, value, run);
        record->shared[graph_node_within(tensor, tensor->cached_ops)->slot] =
            (struct shared_value){*value, true};
    }
    TRY(evaluate_node(tensor, node, record, value, run));
    return tensor_run_ops(tensor, node->ops, ops, destination, value, run);
}
