/* The digests of a plan. Each covers the spec's meaning, not its wording: no line, path or comment. */
#include "codec/image/probe.h"
#include "codec/plan/compile.h"

/* Raise these when the stored result of the same spec and records changes. */
#define SAMPLE_VERSION 1
#define RECORD_TABLE_VERSION 2

void type_add_digest(struct digest *digest, const struct type *type)
{
    DIGEST_ADD_NUMBERS(digest, type->form, type->form == FORM_STRINGS ? 0 : type->dtype);
    digest_add(digest, type->dims, type->rank * sizeof *type->dims);
    if (type->form == FORM_PICTURES)
        DIGEST_ADD_NUMBERS(digest, type->picture.size.height, type->picture.size.width,
                           type->picture.channels);
}

void origin_add_digest(struct digest *digest, const struct origin *origin)
{
    DIGEST_ADD_NUMBERS(digest, origin->source == ORIGIN_PRESENCE, origin->listed, origin->column_count);
    type_add_digest(digest, &origin->type);
    for (size_t c = 0; c < origin->column_count; c++) {
        const struct column *column = &origin->columns[c];
        digest_add(digest, column->name.data, column->name.size);
        DIGEST_ADD_NUMBERS(digest, column->kind, column->fallback_count);
        const struct slice *strings = column->fallback;
        for (size_t i = 0; origin->kind == FEATURE_BYTES && i < column->fallback_count; i++)
            digest_add(digest, strings[i].data, strings[i].size);
        if (origin->kind != FEATURE_BYTES)
            digest_add(digest, column->fallback, column->fallback_count * origin_item_size(origin));
    }
}

void tensor_add_digest(struct digest *digest, const struct plan_tensor *tensor)
{
    const struct spec_tensor *spec = tensor->spec;
    origin_add_digest(digest, &tensor->origin);
    for (size_t i = 0; i < spec->step_count; i++)
        step_add_digest(digest, &spec->steps[i]);
    for (size_t i = 0; i < tensor->op_count; i++) {
        if (tensor->ops[i].step && tensor->ops[i].in.form == FORM_STRINGS)
            type_add_digest(digest, &tensor->ops[i].out);
    }
    type_add_digest(digest, &tensor->type);
    digest_add_number(digest, spec->channels_first);
}

static bool decodes_pictures(const struct plan_tensor *tensor)
{
    for (size_t i = 0; i < tensor->op_count; i++)
        if (op_decodes_pictures(&tensor->ops[i]))
            return true;
    return false;
}

static void add_cached_part(struct digest *digest, const struct plan_tensor *tensor)
{
    if (decodes_pictures(tensor))
        picture_add_libraries(digest);
    if (tensor->cached_ops == tensor->op_count && !tensor->deferred) {
        tensor_add_digest(digest, tensor);
        return;
    }
    origin_add_digest(digest, &tensor->origin);
    for (size_t i = 0; i < tensor->cached_ops; i++) {
        if (tensor->ops[i].step)
            step_add_digest(digest, tensor->ops[i].step);
        type_add_digest(digest, &tensor->ops[i].out);
    }
}

static void add_selection(struct digest *digest, const struct plan *plan)
{
    const struct spec_view *view = plan->view;
    DIGEST_ADD_NUMBERS(digest, view->skip_errors, view->split.given, view->filter_count,
                       plan->packed_length > 0);
    if (view->split.given) {
        DIGEST_ADD_NUMBERS(digest, double_bits(view->split.range[0]), double_bits(view->split.range[1]),
                           view->split.by.data != NULL);
        digest_add(digest, view->split.by.data, view->split.by.size);
    }
    for (size_t i = 0; i < view->filter_count; i++)
        DIGEST_ADD_NUMBERS(digest, view->filters[i].tensor, view->filters[i].min_length,
                           view->filters[i].max_length);
}

/* Adds what else decides whether a record is bad. Each part is added only where it applies, so that other
 * views keep the keys of their stored record tables. */
static void add_verdict_terms(struct digest *digest, const struct plan_tensor *tensor, bool thorough)
{
    if (thorough && tensor->draws_can_fail)
        digest_add_string(digest, "every draw");
    for (size_t i = 0; i < tensor->op_count; i++) {
        const struct op *op = &tensor->ops[i];
        if (op->type->digest_strictness)
            op->type->digest_strictness(op->step->args, digest);
        /* A size that was learned, which later steps may hide from the result's type. */
        bool finishes = op->in.form == FORM_PICTURES && op->out.form == FORM_NUMBERS;
        if (finishes && !op->in.picture.size.height && i + 1 < tensor->op_count)
            type_add_digest(digest, &op->out);
    }
}

struct digest plan_recipe(const struct plan *plan)
{
    struct digest recipe = {0};
    digest_add_number(&recipe, SAMPLE_VERSION);
    for (size_t i = 0; i < plan->cached_count; i++)
        add_cached_part(&recipe, plan->cached[i]);
    return recipe;
}

void plan_take_digests(struct plan *plan)
{
    const struct spec_view *view = plan->view;
    plan->recipe = plan_recipe(plan);
    digest_add_number(&plan->table_key, RECORD_TABLE_VERSION);
    digest_add_string(&plan->identity, BATCH_FORMAT);
    struct digest rows = {0}; /* of which records become rows, and of their values */
    bool has_pictures = false;
    for (size_t i = 0; i < plan->tensor_count; i++) {
        const struct plan_tensor *tensor = &plan->tensors[i];
        const struct spec_pad *pad = &tensor->spec->pad;
        has_pictures |= decodes_pictures(tensor);
        tensor_add_digest(&rows, tensor);
        if (pad->given)
            DIGEST_ADD_NUMBERS(&rows, pad->to, pad->multiple, pad->truncate, load_u64(tensor->pad_value));
        digest_add_number(&plan->table_key, tensor->extent);
        digest_add_string(&plan->identity, tensor->name);
        if (tensor->spec->draws_like.data)
            digest_add(&plan->identity, tensor->spec->draws_like.data, tensor->spec->draws_like.size);
    }
    add_selection(&rows, plan);
    DIGEST_ADD_NUMBERS(&plan->table_key, rows.low, rows.high);
    for (size_t i = 0; i < plan->tensor_count; i++)
        add_verdict_terms(&plan->table_key, &plan->tensors[i], view->skip_errors);
    plan->earlier_table_key = plan->table_key;
    if (view->skip_errors && has_pictures)
        picture_add_all_libraries(&plan->table_key);
    DIGEST_ADD_NUMBERS(&plan->identity, rows.low, rows.high, view->shuffle, view->shuffle_window,
                       view->last_batch, view->bucket.window, view->bucket.window ? view->bucket.tensor : 0,
                       plan->packed_length);
}
