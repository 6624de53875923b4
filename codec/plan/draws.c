#include "codec/plan/draws.h"

#include "codec/steps/arrays.h"
#include "codec/steps/gates.h"
#include "codec/steps/pictures.h"
#include "codec/steps/take.h"

#define ENTRY_BYTES 160 /* about what one draw takes as text */

struct describer {
    const struct plan_tensor *tensor;
    struct text *json;
    size_t entries; /* of this tensor */
    struct run *run;
};

static bool is_described(const struct op *op)
{
    return op->flags & OP_RANDOM && (op->type->describe || op->gate || op->flags & OP_SELECTS);
}

/* How many of the tensor's ops lead up to its last draw, with that one. */
static size_t ops_to_describe(const struct plan_tensor *tensor)
{
    size_t count = tensor->is_used || tensor->spec->is_followed ? tensor->op_count : 0;
    while (count > 0 && !is_described(&tensor->ops[count - 1]))
        count--;
    return count;
}

static void open_entry(struct describer *describer, const struct op *op, bool is_applied)
{
    struct text *json = describer->json;
    text_printf(json, "%s{\"step\": \"%s\"", describer->entries++ ? ", " : "", op->step->type->name);
    if (describer->tensor->spec->copies)
        text_printf(json, ", \"copy\": %" PRIu32, describer->run->copy);
    text_printf(json, ", \"applied\": %s", is_applied ? "true" : "false");
}

static feedfs_status add_draw(struct describer *describer, const struct op *op, const int64_t *shape)
{
    struct draw draw = {0};
    TRY(op_draw(op, shape, &draw, describer->run, describer->run->err));
    op->type->describe(op, &draw, describer->json);
    return FEEDFS_OK;
}

/* Frames share a key, but those of different sizes make different numbers of it. */
static feedfs_status describe_on_pictures(struct describer *describer, const struct op *op,
                                          const struct value *value)
{
    const struct picture *pictures = value->items;
    bool differ = false;
    for (size_t i = 1; i < value->count; i++)
        differ |= !extent_equal(picture_extent(&pictures[i]), picture_extent(pictures));
    for (size_t i = 0; i < value->count && (differ || i == 0); i++) {
        open_entry(describer, op, true);
        if (differ)
            text_printf(describer->json, ", \"frame\": %zu", i);
        TRY(add_draw(describer, op, (const int64_t[]){pictures[i].height, pictures[i].width}));
        text_add(describer->json, "}");
    }
    return FEEDFS_OK;
}

static feedfs_status describe_op(struct describer *describer, const struct op *op, const struct value *value)
{
    struct run *run = describer->run;
    bool happens = op_happens(op, run), draws = happens && op->type->describe;
    struct dims shape = {0};
    if (!op_is_chosen(op, run))
        return FEEDFS_OK;
    if (draws && op->type->takes == TAKES_PICTURES && op->in.form == FORM_PICTURES)
        return describe_on_pictures(describer, op, value);
    if (draws && op->type->takes != TAKES_ANYTHING) {
        if (value->count == 0)
            return FEEDFS_OK;
        TRY(array_shape(&op->in, value, &shape, run->err));
    }
    open_entry(describer, op, happens);
    if (draws)
        TRY(add_draw(describer, op, shape.of));
    if (op->flags & OP_SELECTS)
        text_printf(describer->json, ", \"first\": %" PRId64,
                    take_picks(op, value_length(&op->in, value), run).first);
    text_add(describer->json, "}");
    return FEEDFS_OK;
}

static feedfs_status describe_tensor(const struct plan_tensor *tensor, struct record *record,
                                     struct text *json, struct run *run)
{
    struct describer describer = {tensor, json, .run = run};
    struct value start;
    size_t count = ops_to_describe(tensor);
    run->destination = NULL;
    TRY(tensor_read(tensor, record, &start, run));
    TRY(tensor_run_ops(tensor, 0, min_u64(tensor->fixed_ops, count), NULL, &start, run));
    for (run->copy = 0; run->copy < max_u64(tensor->spec->copies, 1); run->copy++) {
        struct value value = start;
        for (size_t i = tensor->fixed_ops; i < count; i++) {
            if (is_described(&tensor->ops[i]))
                TRY(describe_op(&describer, &tensor->ops[i], &value));
            TRY(tensor_run_ops(tensor, i, i + 1, NULL, &value, run));
        }
    }
    return FEEDFS_OK;
}

feedfs_status record_describe_draws(const struct plan *plan, struct slice bytes, uint64_t number,
                                    struct text *json, struct run *run)
{
    struct record record = {.number = number};
    size_t described = 0;
    run->shapes_only = true;
    feedfs_status status = record_parse(plan, bytes, &record, run);
    text_add(json, "{");
    for (size_t i = 0; i < plan->tensor_count && status == FEEDFS_OK; i++) {
        const struct plan_tensor *tensor = &plan->tensors[i];
        /* A generated tensor repeats its owner's draws. */
        if (tensor->owner || !ops_to_describe(tensor))
            continue;
        text_add(json, described++ ? ", " : "");
        text_json_string(json, slice_of(tensor->name));
        text_add(json, ": [");
        status = describe_tensor(tensor, &record, json, run);
        text_add(json, "]");
        run->copy = 0;
    }
    text_add(json, "}");
    run->shapes_only = false;
    return status;
}

uint64_t plan_draws_bytes(const struct plan *plan)
{
    uint64_t entries = 0;
    for (const struct plan_tensor *tensor = plan->tensors; tensor < plan->tensors + plan->tensor_count;
         tensor++) {
        for (size_t i = 0; i < tensor->op_count; i++)
            entries += is_described(&tensor->ops[i]) ? max_u64(tensor->spec->copies, 1) : 0;
    }
    return entries * ENTRY_BYTES;
}
