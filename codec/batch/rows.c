#include "codec/batch/rows.h"

#include "codec/base/decimal.h"
#include "codec/batch/parcels.h"
#include "codec/batch/writing.h"

static struct parcels parcels_at(const struct layout *layout, uint8_t *file, const struct plan_tensor *tensor)
{
    return (struct parcels){tensor, output_at(layout, file, tensor->output), layout->stored_rows,
                            layout->outputs[tensor->output].size};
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
        if (output->role == OUTPUT_SOURCE && layout->rows > 0)
            memcpy(output_at(layout, file, i), layout->sources, layout->rows * sizeof *layout->sources);
        if (layout->rows == layout->stored_rows)
            continue;
        uint64_t size = layout->outputs[i].size, real = size / layout->stored_rows * layout->rows;
        if (output->tensor && output->role == OUTPUT_VALUES && output->tensor->spec->pad.fill_rows)
            fill_padding(output_at(layout, file, i) + real, size - real, output->tensor);
        else
            memset(output_at(layout, file, i) + real, 0, size - real);
    }
}

static feedfs_status write_ragged(const struct layout *layout, const struct plan *plan, uint8_t *file,
                                  const struct plan_tensor *tensor, uint64_t row, struct record *record,
                                  struct run *run)
{
    uint64_t starts[MAX_RANK + 1] = {0}, ends[MAX_RANK + 1] = {0};
    layout_ragged_starts(layout, tensor, row, starts);
    layout_ragged_starts(layout, tensor, row + 1, ends);
    uint8_t *place = output_at(layout, file, tensor->output) + starts[tensor->levels] * tensor->unit;
    uint64_t size = (ends[tensor->levels] - starts[tensor->levels]) * tensor->unit;
    struct value value;
    TRY(record_evaluate(plan, tensor, record, place, size, &value, run));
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

static ALWAYS_INLINE feedfs_status write_tensor(const struct layout *layout, const struct plan *plan,
                                                uint8_t *file, const struct plan_tensor *tensor, uint64_t row,
                                                struct record *record, struct run *run)
{
    if (tensor->storage == STORAGE_FIXED) {
        uint8_t *place = output_at(layout, file, tensor->output) + row * tensor->unit;
        struct value value;
        TRY(record_evaluate(plan, tensor, record, place, tensor->unit, &value, run));
        move_into_place(place, value.items, tensor->unit, run);
    } else if (tensor->storage == STORAGE_PADDED) {
        TRY(write_padded(layout, plan, file, tensor, row, record, run));
    } else if (tensor->storage == STORAGE_PARCELS) {
        TRY(parcels_write(parcels_at(layout, file, tensor), row, plan, record, run));
    } else if (tensor->storage == STORAGE_RAGGED) {
        TRY(write_ragged(layout, plan, file, tensor, row, record, run));
    }
    stopwatch_lap(run->watch, STAGE_DELIVER);
    return FEEDFS_OK;
}

feedfs_status rows_write_tensor(const struct layout *layout, const struct plan *plan, uint8_t *file,
                                const struct plan_tensor *tensor, uint64_t row, struct record *record,
                                struct run *run)
{
    run->placements = layout->outputs;
    feedfs_status status = write_tensor(layout, plan, file, tensor, row, record, run);
    run->placements = NULL;
    return status;
}

feedfs_status rows_write(const struct layout *layout, const struct plan *plan, uint8_t *file, uint64_t row,
                         struct record *record, struct run *run)
{
    feedfs_status status = FEEDFS_OK;
    run->placements = layout->outputs;
    for (size_t i = 0; i < plan->tensor_count && status == FEEDFS_OK; i++)
        status = write_tensor(layout, plan, file, &plan->tensors[i], row, record, run);
    run->placements = NULL;
    return status;
}
