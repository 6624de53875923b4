#include "codec/batch/rows.h"

#include "codec/base/decimal.h"
#include "codec/batch/parcels.h"

/* A batch of such rows leaves the CPU's cache before it is read, so they are copied past that cache. */
#define LARGE_ROW_BYTES (256 << 10)

static uint8_t *output_at(const struct layout *layout, uint8_t *file, size_t output)
{
    return file + layout->outputs[output].offset;
}

static struct parcels parcels_at(const struct layout *layout, uint8_t *file, const struct plan_tensor *tensor)
{
    return (struct parcels){tensor, output_at(layout, file, tensor->output), layout->stored_rows};
}

/* Writes the next piece of the header, and the number that follows it. */
static char *put_piece(char *at, const char **pieces, uint64_t number)
{
    uint8_t buffer[DECIMAL_SIZE];
    struct slice digits = decimal_unsigned(buffer, number);
    char *gap = stpcpy(at, *pieces);
    *pieces += gap - at + 1;
    return mempcpy(gap, digits.data, digits.size);
}

static void write_header(const struct layout *layout, uint64_t epoch, uint64_t batch, uint8_t *file)
{
    const struct plan *plan = layout->plan;
    const char *pieces = plan->header_pieces;
    store_u64(file, plan->header_bytes - HEADER_LENGTH_BYTES);
    char *at = put_piece((char *)file + HEADER_LENGTH_BYTES, &pieces, epoch);
    at = put_piece(at, &pieces, batch);
    at = put_piece(at, &pieces, layout->rows);
    for (size_t i = 0; i < plan->output_count; i++) {
        const struct plan_output *output = plan->by_name[i];
        const struct placement *place = &layout->outputs[output - plan->outputs];
        for (int axis = 0; axis < output->leading; axis++)
            at = put_piece(at, &pieces, place->leading[axis]);
        at = put_piece(at, &pieces, place->offset - plan->header_bytes);
        at = put_piece(at, &pieces, place->offset - plan->header_bytes + place->size);
    }
    at = mempcpy(at, pieces, strlen(pieces));
    memset(at, ' ', (char *)file + plan->header_bytes - at);
}

static void frame_offsets(const struct layout *layout, uint8_t *file, const struct plan_tensor *tensor)
{
    uint64_t totals[MAX_RANK + 1] = {0};
    layout_ragged_starts(layout, tensor, layout->rows, totals);
    for (int level = 0; level < tensor->levels; level++)
        store_u64(output_at(layout, file, tensor->output + 1 + level), 0);
    for (uint64_t row = layout->rows; row < layout->stored_rows; row++)
        store_u64(output_at(layout, file, tensor->output + 1) + 8 * (row + 1), totals[1]);
}

void rows_write_frame(const struct layout *layout, uint64_t epoch, uint64_t batch, uint8_t *file)
{
    const struct plan *plan = layout->plan;
    write_header(layout, epoch, batch, file);
    for (size_t i = 0; i < plan->output_count; i++) {
        const struct plan_output *output = &plan->outputs[i];
        if (output->tensor && output->tensor->storage == STORAGE_RAGGED) {
            if (output->role == OUTPUT_VALUES)
                frame_offsets(layout, file, output->tensor);
            continue;
        }
        if (output->tensor && output->tensor->storage == STORAGE_PARCELS) {
            parcels_begin(parcels_at(layout, file, output->tensor));
            continue;
        }
        if (output->role == OUTPUT_VALID)
            memset(output_at(layout, file, i), 1, layout->rows);
        if (layout->rows < layout->stored_rows) {
            uint64_t size = layout->outputs[i].size, real = size / layout->stored_rows * layout->rows;
            memset(output_at(layout, file, i) + real, 0, size - real);
        }
    }
}

static feedfs_status lengths_changed(const struct plan_tensor *tensor, feedfs_error *err)
{
    error_format(err, FEEDFS_ERR_IO, 0,
                 "its length is not the one that was indexed, so the shard has changed; mount it again");
    return tensor_blame(tensor, FEEDFS_ERR_IO, err);
}

static feedfs_status check_extents(const struct layout *layout, const struct plan_tensor *tensor,
                                   uint64_t row, const struct value *value, feedfs_error *err)
{
    uint32_t extents[MAX_RAGGED];
    value_extents(&tensor->type, value, extents);
    for (int axis = 0, axes = type_ragged_axes(&tensor->type); axis < axes; axis++) {
        if (UNLIKELY(extents[axis] != layout_extent(layout, row, tensor->extent + axis)))
            return lengths_changed(tensor, err);
    }
    return FEEDFS_OK;
}

static inline void move_into_place(uint8_t *place, const void *items, size_t size, const struct run *run)
{
    if (items == place || size == 0)
        return;
    if (size == 8)
        memcpy(place, items, 8);
    else if (size >= LARGE_ROW_BYTES)
        run->kernels->copy_away(place, items, size);
    else
        memcpy(place, items, size);
}

static void fill_padding(uint8_t *at, size_t size, const struct plan_tensor *tensor)
{
    size_t item_size = dtype_size(tensor->type.dtype);
    if (load_u64(tensor->pad_value) == 0 || size == 0) {
        memset(at, 0, size);
        return;
    }
    memcpy(at, tensor->pad_value, item_size);
    for (size_t done = item_size; done < size; done *= 2)
        memcpy(at + done, at, min_u64(done, size - done));
}

static feedfs_status write_padded(const struct layout *layout, uint8_t *file,
                                  const struct plan_tensor *tensor, uint64_t row, struct record *record,
                                  struct run *run)
{
    uint64_t row_size = layout->outputs[tensor->output].leading[1] * tensor->unit, length;
    uint8_t *place = output_at(layout, file, tensor->output) + row * row_size;
    struct value value;
    TRY(record_evaluate(layout->plan, tensor, record, place, row_size, &value, run));
    TRY(tensor_padded_length(tensor, value.ragged[0].lengths[0], &length, run->err));
    if (tensor->extent >= 0)
        TRY(check_extents(layout, tensor, row, &value, run->err));
    move_into_place(place, value.items, length * tensor->unit, run);
    fill_padding(place + length * tensor->unit, row_size - length * tensor->unit, tensor);
    store_u32(output_at(layout, file, tensor->output + 1) + 4 * row, length);
    return FEEDFS_OK;
}

static feedfs_status write_ragged(const struct layout *layout, uint8_t *file,
                                  const struct plan_tensor *tensor, uint64_t row, struct record *record,
                                  struct run *run)
{
    uint64_t starts[MAX_RANK + 1] = {0}, ends[MAX_RANK + 1] = {0};
    layout_ragged_starts(layout, tensor, row, starts);
    layout_ragged_starts(layout, tensor, row + 1, ends);
    uint8_t *place = output_at(layout, file, tensor->output) + starts[tensor->levels] * tensor->unit;
    uint64_t size = (ends[tensor->levels] - starts[tensor->levels]) * tensor->unit;
    struct value value;
    TRY(record_evaluate(layout->plan, tensor, record, place, size, &value, run));
    TRY(check_extents(layout, tensor, row, &value, run->err));
    move_into_place(place, value.items, size, run);
    for (int level = 0, ragged = 0; level < tensor->levels; level++) {
        int64_t dim = tensor->type.dims[level];
        const uint32_t *lengths = dim == DIM_RAGGED ? value.ragged[ragged++].lengths : NULL;
        uint8_t *offsets = output_at(layout, file, tensor->output + 1 + level);
        uint64_t end = starts[level + 1];
        for (uint64_t i = starts[level]; i < ends[level]; i++) {
            end += lengths ? *lengths++ : (uint64_t)dim;
            store_u64(offsets + 8 * (i + 1), end);
        }
    }
    return FEEDFS_OK;
}

feedfs_status rows_write(const struct layout *layout, uint8_t *file, uint64_t row, struct record *record,
                         struct run *run)
{
    const struct plan *plan = layout->plan;
    for (size_t i = 0; i < plan->tensor_count; i++) {
        const struct plan_tensor *tensor = &plan->tensors[i];
        if (tensor->storage == STORAGE_FIXED) {
            uint8_t *place = output_at(layout, file, tensor->output) + row * tensor->unit;
            struct value value;
            TRY(record_evaluate(plan, tensor, record, place, tensor->unit, &value, run));
            move_into_place(place, value.items, tensor->unit, run);
        } else if (tensor->storage == STORAGE_PADDED) {
            TRY(write_padded(layout, file, tensor, row, record, run));
        } else if (tensor->storage == STORAGE_PARCELS) {
            TRY(parcels_write(parcels_at(layout, file, tensor), row, plan, record, run));
        } else {
            TRY(write_ragged(layout, file, tensor, row, record, run));
        }
        stopwatch_lap(run->watch, STAGE_DELIVER);
    }
    return FEEDFS_OK;
}

/* Writes `segment_ids` and `positions`, which both start anew in each row. */
static void number_piece(const struct layout *layout, uint8_t *file, const struct piece *piece)
{
    uint8_t *segments = output_at(layout, file, layout->plan->view_output);
    uint8_t *positions = output_at(layout, file, layout->plan->view_output + 1);
    uint64_t row_length = layout->plan->packed_length, at = piece->at, end = at + piece->take;
    for (uint32_t segment = piece->segment; at < end; segment = 1) {
        uint64_t stop = min_u64(end, round_up(at + 1, row_length));
        for (uint32_t position = 0; at < stop; at++, position++) {
            store_u32(segments + 4 * at, segment);
            store_u32(positions + 4 * at, position);
        }
    }
}

feedfs_status rows_write_piece(const struct layout *layout, uint8_t *file, const struct piece *piece,
                               struct record *record, struct run *run)
{
    const struct plan *plan = layout->plan;
    for (size_t i = 0; i < plan->tensor_count; i++) {
        const struct plan_tensor *tensor = &plan->tensors[i];
        uint8_t *place = output_at(layout, file, tensor->output) + piece->at * tensor->unit;
        struct value value;
        TRY(record_evaluate(plan, tensor, record, piece->take == piece->length ? place : NULL,
                            piece->take * tensor->unit, &value, run));
        if (UNLIKELY(value.count * dtype_size(tensor->type.dtype) != piece->length * tensor->unit))
            return lengths_changed(tensor, run->err);
        move_into_place(place, (const uint8_t *)value.items + piece->skip * tensor->unit,
                        piece->take * tensor->unit, run);
    }
    number_piece(layout, file, piece);
    stopwatch_lap(run->watch, STAGE_DELIVER);
    return FEEDFS_OK;
}
