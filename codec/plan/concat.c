#include "codec/plan/concat.h"

#include <assert.h>

#include "codec/plan/compile.h"

static const struct spec_numbers *constants_of(const struct spec_part *part)
{
    return part->tensor.name.data ? &part->fill : &part->values;
}

static feedfs_dtype common_dtype(feedfs_dtype a, feedfs_dtype b)
{
    if (a == b || a == DTYPE_NOT_GIVEN)
        return b;
    if (a == FEEDFS_FLOAT64 || b == FEEDFS_FLOAT64)
        return FEEDFS_FLOAT64;
    return dtype_is_float(a) || dtype_is_float(b) ? FEEDFS_FLOAT32 : FEEDFS_INT64;
}

static bool store_constant(void *item, feedfs_dtype dtype, const struct spec_number *number)
{
    bool is_changed = number->is_integer
                          ? dtype == FEEDFS_BOOL && number->integer != 0 && number->integer != 1
                          : !dtype_is_float(dtype);
    return !is_changed && number_store(item, dtype, number);
}

/* That of the tensors, widened until it holds every constant. */
static feedfs_dtype choose_dtype(const struct spec_tensor *spec, const struct concat *concat)
{
    feedfs_dtype dtype = DTYPE_NOT_GIVEN;
    for (size_t i = 0; i < concat->count; i++) {
        if (!constants_of(&spec->parts[i])->count)
            dtype = common_dtype(dtype, concat->parts[i].tensor->type.dtype);
    }
    for (size_t i = 0; i < concat->count; i++) {
        const struct spec_numbers *numbers = constants_of(&spec->parts[i]);
        for (size_t at = 0; at < numbers->count; at++) {
            const struct spec_number *number = &numbers->items[at];
            if (dtype == DTYPE_NOT_GIVEN || !store_constant(&(uint64_t){0}, dtype, number))
                dtype = common_dtype(dtype, number->is_integer ? FEEDFS_INT64 : FEEDFS_FLOAT32);
        }
    }
    assert(dtype != DTYPE_NOT_GIVEN); /* there is a part */
    return dtype == FEEDFS_FLOAT32 && spec->dtype == FEEDFS_FLOAT64 ? FEEDFS_FLOAT64 : dtype;
}

static bool same_items(const struct type *a, const struct type *b)
{
    if (a->rank <= 1 || b->rank <= 1)
        return a->rank <= 1 && b->rank <= 1;
    return a->rank == b->rank && memcmp(a->dims + 1, b->dims + 1, (a->rank - 1) * sizeof *a->dims) == 0;
}

static feedfs_status refuse_shapes(const struct plan_tensor *a, const struct plan_tensor *b,
                                   feedfs_error *err)
{
    struct text shapes = {0};
    value_print_dims(&shapes, a->type.dims, a->type.rank);
    text_add(&shapes, " and ");
    value_print_dims(&shapes, b->type.dims, b->type.rank);
    error_format(err, FEEDFS_ERR_SPEC, 0,
                 "concat: \"%s\" and \"%s\" have the shapes %s, which may differ only on the first axis",
                 a->name, b->name, text_string(&shapes));
    text_free(&shapes);
    return FEEDFS_ERR_SPEC;
}

static feedfs_status settle_shape(struct type *type, const struct spec_tensor *spec,
                                  const struct concat *concat, feedfs_error *err)
{
    const struct plan_tensor *model = NULL;
    uint64_t length = 0;
    bool is_ragged = false;
    for (size_t i = 0; i < concat->count; i++) {
        const struct plan_tensor *part = concat->parts[i].tensor;
        int64_t own = part ? 1 : (int64_t)spec->parts[i].values.count;
        own = part && part->type.rank ? part->type.dims[0] : own;
        is_ragged |= own == DIM_RAGGED;
        length += own == DIM_RAGGED ? 0 : own;
        if (!part || spec->parts[i].fill.count)
            continue;
        if (type_ragged_axes(&part->type) > (own == DIM_RAGGED))
            return error_set(
                err, FEEDFS_ERR_SPEC,
                "concat: only the first axis of \"%s\" may vary; give it a step such as hash, or "
                "fix its inner shape",
                part->name);
        model = model ? model : part;
        if (!same_items(&model->type, &part->type))
            return refuse_shapes(model, part, err);
    }
    *type = model && model->type.rank ? model->type : (struct type){.rank = 1};
    type->dims[0] = is_ragged ? DIM_RAGGED : (int64_t)length;
    type->is_open[0] = false;
    type->item_rank = -1;
    return FEEDFS_OK;
}

static void add_part(struct plan_tensor *tensor, struct concat *concat, const struct plan_tensor *part)
{
    const struct concat *inner = part->origin.concat;
    tensor->varies |= part->varies;
    tensor->length_varies |= part->length_varies;
    tensor->decoding = tensor->decoding ? tensor->decoding : part->decoding;
    concat->has_pictures |= tensor_decodes_pictures(part);
    concat->can_be_cached &=
        !part->varies && part->origin.source != ORIGIN_RECORD && (!inner || inner->can_be_cached);
    tensor_add_digest(&concat->digest, part);
    tensor_add_libraries(&concat->libraries, part);
    for (size_t i = 0; i < part->op_count; i++)
        digest_add_number(&concat->digest, part->ops[i].draw_part);
}

feedfs_status concat_compile(struct plan_tensor *tensor, struct concat *concat, struct arena *memory,
                             feedfs_error *err)
{
    const struct spec_tensor *spec = tensor->spec;
    struct type *type = &tensor->origin.type;
    tensor->origin = (struct origin){.source = ORIGIN_CONCAT, .concat = concat};
    TRY(settle_shape(type, spec, concat, err));
    type->dtype = choose_dtype(spec, concat);
    concat->can_be_cached = true;
    size_t size = dtype_size(type->dtype);
    for (size_t i = 0; i < concat->count; i++) {
        struct concat_part *part = &concat->parts[i];
        const struct spec_numbers *numbers = constants_of(&spec->parts[i]);
        uint8_t *constants = arena_zeroed(memory, numbers->count, size);
        if (!constants)
            return error_nomem(err);
        for (part->count = 0; part->count < numbers->count; part->count++)
            store_constant(constants + part->count * size, type->dtype, &numbers->items[part->count]);
        part->constants = part->count ? constants : NULL;
        digest_add_number(&concat->digest, part->tensor != NULL);
        digest_add(&concat->digest, constants, part->count * size);
        if (part->tensor)
            add_part(tensor, concat, part->tensor);
    }
    return FEEDFS_OK;
}

static uint64_t part_length(const struct concat_part *part, const struct value *value)
{
    if (!part->tensor)
        return part->count;
    return part->tensor->type.rank ? value_length(&part->tensor->type, value) : 1;
}

static feedfs_status write_part(uint8_t *to, const struct type *type, const struct concat_part *part,
                                const struct value *value, struct run *run)
{
    size_t size = dtype_size(type->dtype), item_bytes = type_items_from(type, 1) * size;
    if (part->tensor && !part->constants)
        return cast_checked(to, type->dtype, value->items, part->tensor->type.dtype, value->count, run);
    if (part->tensor)
        fill_with_item(to, part_length(part, value) * item_bytes, part->constants, size);
    for (size_t i = 0; !part->tensor && i < part->count; i++)
        fill_with_item(to + i * item_bytes, item_bytes, part->constants + i * size, size);
    return FEEDFS_OK;
}

feedfs_status concat_read(const struct plan_tensor *tensor, struct record *record, struct value *value,
                          struct run *run)
{
    const struct concat *concat = tensor->origin.concat;
    const struct type *type = &tensor->origin.type;
    void *destination = run->destination;
    struct value *values;
    uint64_t total = 0, item_values = type_items_from(type, 1);
    TRY(op_allocate(run, concat->count, sizeof *values, &values));
    for (size_t i = 0; i < concat->count; i++) {
        const struct plan_tensor *part = concat->parts[i].tensor;
        if (part)
            TRY(record_value_after(concat->plan, part, part->op_count, record, NULL, &values[i], run));
        total += part_length(&concat->parts[i], &values[i]);
    }

    uint8_t *to;
    uint32_t *length;
    run->destination = destination;
    value->count = saturating_product(total, item_values);
    feedfs_status status = op_output(run, value->count, dtype_size(type->dtype), &to);
    if (status != FEEDFS_OK)
        return tensor_blame(tensor, status, run->err);
    TRY(op_allocate(run, 1, sizeof *length, &length));
    *length = total;
    value->items = to;
    value->ragged[0] = (struct ragged){length, 1};
    for (size_t i = 0; i < concat->count && !run->shapes_only; i++) {
        if ((status = write_part(to, type, &concat->parts[i], &values[i], run)) != FEEDFS_OK)
            return tensor_blame(tensor, status, run->err);
        to += part_length(&concat->parts[i], &values[i]) * item_values * dtype_size(type->dtype);
    }
    return FEEDFS_OK;
}
