/* Writes the rows of padded tensors. */
#include <assert.h>

#include "codec/batch/writing.h"

static feedfs_status write_sequence(const struct layout *layout, const struct plan *plan, uint8_t *file,
                                    const struct plan_tensor *tensor, uint64_t row, struct record *record,
                                    struct run *run)
{
    const struct spec_pad *pad = &tensor->spec->pad;
    uint64_t row_size = layout->outputs[tensor->output].leading[1] * tensor->unit;
    uint8_t *place = output_at(layout, file, tensor->output) + row * row_size;
    struct value value;
    assert(!tensor->plain_count || tensor->cached_ops < tensor->op_count); /* the result has a length */
    TRY(record_evaluate(plan, tensor, record, place, row_size, &value, run));
    uint64_t whole = value.ragged[0].lengths[0], length = tensor_stored_length(tensor, 0, whole);
    TRY(tensor_check_length(tensor, whole, length, "pad", run->err));
    if (spec_pad_varies(pad))
        TRY(check_extents(layout, tensor, row, &value, run->err));
    uint64_t size = length * tensor->unit, padding = row_size - size;
    const uint8_t *items = value.items;
    if (UNLIKELY(pad->truncate == TRUNCATE_LEFT || pad->on_left) && size > 0) { /* they may lie in the row */
        uint64_t cut = pad->truncate == TRUNCATE_LEFT ? (whole - length) * tensor->unit : 0;
        memmove(place + (pad->on_left ? padding : 0), items + cut, size);
    } else {
        move_into_place(place, items, size, run);
    }
    fill_padding(pad->on_left ? place : place + size, padding, tensor);
    if (!tensor->has_owners_sizes)
        store_u32(output_at(layout, file, tensor->output + 1) + 4 * row, length);
    return FEEDFS_OK;
}

/* One axis of a row that is being padded. */
struct axis {
    const uint32_t *lengths; /* of the lists still to come; NULL if the axis is fixed */
    uint64_t limit, width;   /* the most items that are kept, or its fixed size; and its room */
    uint64_t item_bytes;
    uint32_t longest; /* of the lists kept so far */
};

struct padder {
    const struct plan_tensor *tensor;
    struct axis axes[MAX_RANK];
    const uint8_t *items;
    uint64_t used; /* bytes of those */
};

/* Writes the next list of that axis. Without a place, it passes over one that is cut off. */
static void write_list(struct padder *padder, int level, uint8_t *place)
{
    const struct plan_tensor *tensor = padder->tensor;
    struct axis *axis = &padder->axes[level];
    uint64_t length = axis->lengths ? *axis->lengths++ : axis->limit, size = axis->item_bytes;
    uint64_t kept = place ? min_u64(length, axis->limit) : 0;
    uint64_t cut = tensor->spec->pad.truncate == TRUNCATE_LEFT ? length - kept : 0;
    axis->longest = max_u64(axis->longest, kept);
    if (place) {
        uint64_t padding = (axis->width - kept) * size;
        fill_padding(tensor->spec->pad.on_left ? place : place + kept * size, padding, tensor);
        place += tensor->spec->pad.on_left ? padding : 0;
    }
    if (level + 1 < tensor->levels) {
        for (uint64_t i = 0; i < length; i++)
            write_list(padder, level + 1, i - cut < kept ? place + (i - cut) * size : NULL);
        return;
    }
    if (kept > 0)
        memcpy(place, padder->items + padder->used + cut * size, kept * size);
    padder->used += length * size;
}

static feedfs_status write_block(const struct layout *layout, const struct plan *plan, uint8_t *file,
                                 const struct plan_tensor *tensor, uint64_t row, struct record *record,
                                 struct run *run)
{
    const struct type *type = &tensor->type;
    struct value value;
    TRY(record_evaluate(plan, tensor, record, NULL, 0, &value, run));
    TRY(tensor_check_padding(tensor, &value, run->err));
    if (spec_pad_varies(&tensor->spec->pad))
        TRY(check_extents(layout, tensor, row, &value, run->err));

    struct padder padder = {.tensor = tensor, .items = value.items};
    uint64_t bytes = tensor->unit;
    for (int level = tensor->levels, ragged = type_ragged_axes(type); level-- > 0;) {
        uint64_t width = layout->outputs[tensor->output].leading[1 + level];
        padder.axes[level] = (struct axis){.limit = width, .width = width, .item_bytes = bytes};
        if (type->dims[level] == DIM_RAGGED) {
            padder.axes[level].lengths = value.ragged[--ragged].lengths;
            padder.axes[level].limit = spec_pad_limit(&tensor->spec->pad, ragged);
        }
        bytes *= width;
    }
    write_list(&padder, 0, output_at(layout, file, tensor->output) + row * bytes);
    if (tensor->has_owners_sizes)
        return FEEDFS_OK;
    uint8_t *shape = output_at(layout, file, tensor->output + 1) + 4 * row * type->rank;
    for (int axis = 0; axis < type->rank; axis++)
        store_u32(shape + 4 * (size_t)axis,
                  type->dims[axis] == DIM_RAGGED ? padder.axes[axis].longest : type->dims[axis]);
    return FEEDFS_OK;
}

feedfs_status write_padded(const struct layout *layout, const struct plan *plan, uint8_t *file,
                           const struct plan_tensor *tensor, uint64_t row, struct record *record,
                           struct run *run)
{
    return (tensor->levels == 1 ? write_sequence : write_block)(layout, plan, file, tensor, row, record, run);
}
