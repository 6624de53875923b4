#include "codec/plan/graph.h"

#include "codec/base/string_map.h"
#include "codec/plan/compile.h"

/* Adds all that decides what the op makes of its input. An op that has no step, but comes before one, only
 * converts, so its result's type is enough. The ops after the last step also apply the tensor's final
 * rescales and its layout, so they add the whole tensor. */
static void add_op(struct digest *key, const struct plan_tensor *tensor, const struct op *op)
{
    DIGEST_ADD_NUMBERS(key, (uintptr_t)op->type, op->draw_part,
                       op->flags & OP_RANDOM && op->flags & OP_BY_COPY);
    type_add_digest(key, &op->out);
    if (op->step) {
        step_add_digest(key, op->step);
    } else if (op + 1 == tensor->ops + tensor->op_count || !op[1].step) {
        tensor_add_digest(key, tensor);
        digest_add_number(key, tensor->deferred);
    }
}

/* Leaves the tensor's final node in `shared`. False when out of memory. */
static bool add_nodes(struct plan *plan, struct plan_tensor *tensor, struct string_map *by_key,
                      struct arena *memory)
{
    struct digest key = {0};
    origin_add_digest(&key, &tensor->origin);
    tensor->shared = NULL;
    for (size_t ops = 0; ops <= tensor->op_count; ops++) {
        if (ops > 0)
            add_op(&key, tensor, &tensor->ops[ops - 1]);
        if (tensor->has_copies && ops > tensor->copied_ops && ops < tensor->op_count)
            continue; /* each copy has a value of its own here */
        struct slice name = {(const uint8_t *)&key, sizeof key};
        struct plan_node **node = string_map_add(by_key, name, sizeof(struct plan_node *));
        if (!node || (!*node && !(*node = arena_zeroed(memory, 1, sizeof **node))))
            return false;
        (*node)->input = tensor->shared;
        (*node)->ops = ops;
        if (++(*node)->users == 2)
            (*node)->slot = plan->shared_count++;
        tensor->shared = *node;
    }
    return true;
}

feedfs_status graph_build(struct plan *plan, struct arena *memory, feedfs_error *err)
{
    struct plan_tensor *end = plan->tensors + plan->tensor_count;
    struct string_map by_key = {0};
    bool added = true;
    for (struct plan_tensor *tensor = plan->tensors; tensor < end && added; tensor++) {
        /* A part counts twice, so that it is made once however many tensors join it. */
        for (int use = 0; use < tensor->is_used + tensor->is_part && added; use++)
            added = add_nodes(plan, tensor, &by_key, memory);
    }
    string_map_free(&by_key);
    for (struct plan_tensor *tensor = plan->tensors; tensor < end; tensor++) {
        while (tensor->shared && tensor->shared->users == 1)
            tensor->shared = tensor->shared->input;
    }
    return added ? FEEDFS_OK : error_nomem(err);
}

/* NULL unless the value after exactly that many ops is shared. */
static struct plan_node *shared_node_at(const struct plan_tensor *tensor, size_t ops)
{
    struct plan_node *node = graph_node_within(tensor, ops);
    return node && node->ops == ops ? node : NULL;
}

/* The node after the tensor's last cached step, if that is shared. The cached ops past it only convert: they
 * belong to no step, or prepare the input of a step that is not cached. */
static struct plan_node *last_cached_step(const struct plan_tensor *tensor)
{
    size_t ops = tensor->cached_ops;
    for (; ops > 0; ops--) {
        const struct op *op = &tensor->ops[ops - 1];
        bool ends_step = op->step && (ops == tensor->op_count || op[1].step != op->step);
        if (ends_step || op->in.form == FORM_STRINGS)
            break;
    }
    return shared_node_at(tensor, ops);
}

/* Tensors with the same cached steps may convert the result in different ways. They then cache it before
 * that, unless all of them narrow it. */
static void align_cached_ops(const struct plan *plan)
{
    for (size_t i = 0; i < plan->cached_count; i++) {
        const struct plan_tensor *tensor = plan->cached[i];
        struct plan_node *node = last_cached_step(tensor);
        if (!node)
            continue;
        node->cache_users++;
        node->is_compact |= dtype_size(tensor_type_after(tensor, node->ops)->dtype) <=
                            dtype_size(tensor_type_after(tensor, tensor->cached_ops)->dtype);
    }
    for (size_t i = 0; i < plan->cached_count; i++) {
        const struct plan_node *node = last_cached_step(plan->cached[i]);
        if (node && node->cache_users > 1 && node->is_compact)
            plan->cached[i]->cached_ops = node->ops;
    }
}

void graph_share_sample(struct plan *plan)
{
    align_cached_ops(plan);
    size_t distinct = 0;
    for (size_t i = 0; i < plan->cached_count; i++) {
        struct plan_tensor *tensor = plan->cached[i];
        struct plan_node *node = shared_node_at(tensor, tensor->cached_ops);
        if (node && node->cached_by) {
            tensor->cached_at = node->cached_by->cached_at;
            continue;
        }
        if (node)
            node->cached_by = tensor;
        tensor->cached_at = (int)distinct;
        plan->cached[distinct++] = tensor;
    }
    plan->cached_count = distinct;
}
