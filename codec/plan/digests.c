/* The digests of a plan. Each covers the spec's meaning, not its wording: no line, path or comment. */
#include "codec/image/probe.h"
#include "codec/plan/blend.h"
#include "codec/plan/compile.h"
#include "codec/plan/concat.h"
#include "codec/plan/leader.h"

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
    for (size_t i = 0; i < origin->sizes.count; i++)
        digest_add(digest, origin->sizes.names[i].data, origin->sizes.names[i].size);
    if (origin->leader)
        digest_add(digest, &origin->leader->digest, sizeof origin->leader->digest);
    if (origin->concat)
        digest_add(digest, &origin->concat->digest, sizeof origin->concat->digest);
    if (origin->source == ORIGIN_COMBINATIONS) {
        for (size_t c = 0; c < origin->column_count; c++)
            origin_add_digest(digest, &origin->inputs[c]);
        return;
    }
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
        if ((tensor->ops[i].step && tensor->ops[i].in.form == FORM_STRINGS) || tensor->ops[i].learned_as)
            type_add_digest(digest, tensor->ops[i].learned_as ?: &tensor->ops[i].out);
    }
    type_add_digest(digest, &tensor->type);
    for (size_t i = 0; spec->copies && i < spec->step_count; i++)
        digest_add_number(digest, spec->steps[i].by_copy);
    digest_add_number(digest, spec->channels_first && !tensor->hidden);
}

bool tensor_decodes_pictures(const struct plan_tensor *tensor)
{
    if (tensor->origin.concat && tensor->origin.concat->has_pictures)
        return true;
    for (size_t i = 0; i < tensor->op_count; i++)
        if (op_decodes_pictures(&tensor->ops[i]))
            return true;
    return false;
}

void tensor_add_libraries(struct digest *digest, const struct plan_tensor *tensor)
{
    const struct concat *concat = tensor->origin.concat;
    if (concat)
        digest_add(digest, &concat->libraries, sizeof concat->libraries);
    for (size_t i = 0; i < tensor->op_count; i++) {
        if (tensor->ops[i].type->library)
            tensor->ops[i].type->library(digest);
    }
}

static void add_cached_part(struct digest *digest, const struct plan_tensor *tensor)
{
    if (tensor_decodes_pictures(tensor))
        picture_add_libraries(digest);
    tensor_add_libraries(digest, tensor);
    if (tensor->cached_ops == tensor->op_count && !tensor->deferred) {
        tensor_add_digest(digest, tensor);
        return;
    }
    origin_add_digest(digest, &tensor->origin);
    for (size_t i = 0; i < tensor->cached_ops; i++) {
        if (tensor->ops[i].step)
            step_add_digest(digest, tensor->ops[i].step);
        type_add_digest(digest, &tensor->ops[i].out);
        if (tensor->ops[i].learned_as && tensor->ops[i].in.form != FORM_STRINGS)
            type_add_digest(digest, tensor->ops[i].learned_as);
    }
}

/* It leaves out the `take`, so that other windows use the same frames. */
static void take_frame_recipe(struct plan_tensor *tensor)
{
    struct digest *recipe = &tensor->frame_recipe;
    digest_add_string(recipe, "frames");
    digest_add_number(recipe, SAMPLE_VERSION);
    picture_add_libraries(recipe);
    tensor_add_libraries(recipe, tensor);
    origin_add_digest(recipe, &tensor->origin);
    for (const struct op *op = tensor->ops; op < tensor->ops + tensor->frame_ops; op++) {
        struct type frame = op->out;
        frame.rank = 0;
        if (op->step == tensor->ops[tensor->fixed_ops].step)
            continue;
        if (op->step)
            step_add_digest(recipe, op->step);
        type_add_digest(recipe, &frame);
    }
}

/* From here on, what release 0.1.0 lacked is added only where a spec has it, so that others keep their
 * digests. */
static void add_values_kept(struct digest *digest, const struct plan_filter *filter)
{
    const struct spec_filter *spec = filter->spec;
    DIGEST_ADD_NUMBERS(digest, spec->in.given, spec->min.count, spec->max.count);
    digest_add(digest, filter->in.keys, filter->in.count * sizeof(uint64_t));
    digest_add(digest, filter->not_in.keys, filter->not_in.count * sizeof(uint64_t));
    for (int i = 0; i < 2; i++) {
        const struct spec_number *bound = i ? spec->max.items : spec->min.items;
        if (bound)
            DIGEST_ADD_NUMBERS(digest, bound->is_integer ? bound->integer : 0, double_bits(bound->real));
    }
}

static void add_by(struct digest *digest, const struct spec_bucket *bucket)
{
    for (size_t i = 0; i < bucket->by_count; i++)
        digest_add(digest, bucket->by[i].name.data, bucket->by[i].name.size);
}

static void add_selection(struct digest *digest, const struct plan *plan)
{
    const struct spec_view *view = plan->view;
    DIGEST_ADD_NUMBERS(digest, view->skip_errors, view->split.given, view->filter_count, view->pack.given);
    if (view->split.given) {
        DIGEST_ADD_NUMBERS(digest, double_bits(view->split.range[0]), double_bits(view->split.range[1]),
                           view->split.by.data != NULL);
        digest_add(digest, view->split.by.data, view->split.by.size);
    }
    for (size_t i = 0; i < view->filter_count; i++) {
        const struct spec_filter *filter = &view->filters[i];
        DIGEST_ADD_NUMBERS(digest, filter->tensor.index, filter->min_length, filter->max_length);
        if (spec_filter_is_by_value(filter))
            add_values_kept(digest, &plan->filters[i]);
    }
    for (size_t i = 0; i < plan->lane_count && view->pack.whole; i++)
        DIGEST_ADD_NUMBERS(digest, plan->lanes[i].length, plan->names_lanes);
    if (plan->unrolled) {
        digest_add_string(digest, "unroll");
        digest_add_number(digest, view->unroll.tensor.index);
    }
    if (plan->balanced) {
        digest_add_string(digest, "balance");
        digest_add_number(digest, view->balance.by.index);
    }
    if (view->bucket.max_values) {
        digest_add_number(digest, view->bucket.max_values);
        add_by(digest, &view->bucket);
    }
}

static void add_order(struct digest *digest, const struct plan *plan)
{
    const struct spec_view *view = plan->view;
    const struct spec_balance *balance = &view->balance;
    if (!plan->unrolled && !plan->balanced && view->echo <= 1)
        return;
    DIGEST_ADD_NUMBERS(digest, view->unroll.stride, max_u64(view->echo, 1), view->rows,
                       double_bits(balance->power.real));
    for (size_t i = 0; i < balance->count; i++)
        DIGEST_ADD_NUMBERS(digest, plan->class_keys[i], double_bits(balance->weights[i]));
}

void plan_add_batching(struct digest *digest, const struct spec_view *view)
{
    DIGEST_ADD_NUMBERS(digest, view->last_batch, view->bucket.window);
    add_by(digest, &view->bucket);
    blend_add_digest(digest, &view->blend);
}

static void add_pad(struct digest *digest, const struct plan_tensor *tensor)
{
    const struct spec_pad *pad = &tensor->spec->pad;
    if (pad->given)
        DIGEST_ADD_NUMBERS(digest, pad->to.of[0], pad->multiple.of[0], pad->truncate,
                           load_u64(tensor->pad_value));
    if (pad->max.of[0] || pad->on_left || pad->fill_rows)
        DIGEST_ADD_NUMBERS(digest, pad->max.of[0], pad->on_left, pad->fill_rows);
    for (int level = 1; tensor->storage == STORAGE_PADDED && level < type_ragged_axes(&tensor->type); level++)
        DIGEST_ADD_NUMBERS(digest, pad_size(&pad->to, level), pad_size(&pad->multiple, level),
                           pad_size(&pad->max, level));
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
            op->type->digest_strictness(op, digest);
        bool holds = !op->type->name && op->in.form == FORM_NUMBERS && op->out.form == FORM_NUMBERS &&
                     type_ragged_axes(&op->out) < type_ragged_axes(&op->in);
        /* A size that was learned, which later steps may hide from the result's type. */
        bool finishes = op->in.form == FORM_PICTURES && op->out.form == FORM_NUMBERS;
        if ((finishes && !op->in.picture.size.height && i + 1 < tensor->op_count) || holds || op->learned_as)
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
        struct plan_tensor *tensor = &plan->tensors[i];
        if (tensor->frame_ops)
            take_frame_recipe(tensor);
        has_pictures |= tensor_decodes_pictures(tensor);
        tensor_add_digest(&rows, tensor);
        add_pad(&rows, tensor);
        if (tensor->hidden)
            digest_add_string(&rows, "hidden");
        digest_add_number(&plan->table_key, tensor->extent);
        tensor_add_libraries(&plan->table_key, tensor);
        digest_add_string(&plan->identity, tensor->name);
        if (tensor->spec->draws_like.data)
            digest_add(&plan->identity, tensor->spec->draws_like.data, tensor->spec->draws_like.size);
        for (size_t s = 0; s < tensor->spec->inherited_steps && s < tensor->spec->step_count; s++)
            digest_add_number(&plan->identity, tensor->spec->steps[s].draw_part);
    }
    add_selection(&rows, plan);
    DIGEST_ADD_NUMBERS(&plan->table_key, rows.low, rows.high);
    for (size_t i = 0; i < plan->tensor_count; i++)
        add_verdict_terms(&plan->table_key, &plan->tensors[i], view->skip_errors);
    plan->earlier_table_key = plan->table_key;
    if (view->skip_errors && has_pictures)
        picture_add_all_libraries(&plan->table_key);
    else if (has_pictures)
        picture_add_newer_libraries(&plan->table_key);
    add_order(&plan->identity, plan);
    if (view->shuffle_lanes) {
        digest_add_string(&plan->identity, "lanes");
        digest_add_number(&plan->identity, view->shuffle_lanes);
    }
    plan->rows_identity = plan->identity;
    DIGEST_ADD_NUMBERS(&plan->rows_identity, rows.low, rows.high, view->shuffle, view->shuffle_window,
                       view->pack.length);
    DIGEST_ADD_NUMBERS(&plan->identity, rows.low, rows.high, view->shuffle, view->shuffle_window,
                       view->last_batch, view->bucket.window,
                       view->bucket.window ? view->bucket.by->index : 0, view->pack.length);
    if (view->bucket.by_count > 1)
        add_by(&plan->identity, &view->bucket);
    blend_add_digest(&plan->identity, &view->blend);
}
