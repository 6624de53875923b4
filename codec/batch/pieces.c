/* Writes the records of packed rows. */
#include "codec/batch/writing.h"

/* The part of a piece that lies in one row. It is empty past the piece's end. */
struct stretch {
    uint64_t place;       /* counted along the batch's rows */
    uint32_t row;         /* as the piece counts them */
    uint32_t done, count; /* of the piece's values */
};

static inline struct stretch first_stretch(const struct layout *layout, const struct piece *piece,
                                           uint64_t row_length)
{
    return (struct stretch){layout->row_of[piece->row] * row_length + piece->column, piece->row, 0,
                            min_u64(piece->take, row_length - piece->column)};
}

static inline void next_stretch(struct stretch *stretch, const struct layout *layout,
                                const struct piece *piece, uint64_t row_length)
{
    stretch->done += stretch->count;
    stretch->count = min_u64(piece->take - stretch->done, row_length);
    if (stretch->count)
        stretch->place = layout->row_of[++stretch->row] * row_length;
}

static uint64_t padding_place(const struct layout *layout, const struct piece *piece, uint64_t row_length)
{
    return first_stretch(layout, piece, row_length).place + piece->take;
}

static void number_places(uint8_t *segments, uint8_t *positions, uint32_t count, uint32_t segment)
{
    typedef uint32_t four __attribute__((vector_size(16)));
    four ids = {segment, segment, segment, segment}, places = {0, 1, 2, 3};
    size_t at = 0;
    for (; at + 4 <= count; at += 4, places += 4) {
        memcpy(segments + 4 * at, &ids, sizeof ids);
        memcpy(positions + 4 * at, &places, sizeof places);
    }
    for (; at < count; at++) {
        store_u32(segments + 4 * at, segment);
        store_u32(positions + 4 * at, at);
    }
}

/* Writes `segment_ids` and `positions`, which both start anew in each row. */
static void number_piece(const struct layout *layout, uint8_t *file, const struct plan_lane *lane,
                         const struct piece *piece)
{
    uint8_t *segments = output_at(layout, file, lane->output);
    uint8_t *positions = output_at(layout, file, lane->output + 1);
    uint32_t segment = piece->segment;
    for (struct stretch stretch = first_stretch(layout, piece, lane->length); stretch.count; segment = 1) {
        number_places(segments + 4 * stretch.place, positions + 4 * stretch.place, stretch.count, segment);
        next_stretch(&stretch, layout, piece, lane->length);
    }
    if (!piece->padding)
        return;
    uint64_t place = padding_place(layout, piece, lane->length);
    memset(segments + 4 * place, 0, piece->padding * sizeof segment);
    memset(positions + 4 * place, 0, piece->padding * sizeof segment);
}

/* Makes the piece's values, at `place` if that is not NULL and an op makes them. */
static feedfs_status evaluate_piece(const struct plan *plan, const struct plan_tensor *tensor,
                                    const struct piece *piece, struct record *record, uint8_t *place,
                                    struct value *value, struct run *run)
{
    bool is_whole = piece->take == piece->length;
    size_t ops = is_whole ? tensor->op_count : tensor->whole_ops;
    const struct type *type = tensor_type_after(tensor, ops);
    uint64_t item_values = type_items_from(type, 1);
    run->destination_size = piece->take * tensor->unit;
    TRY(record_value_after(plan, tensor, ops, record, is_whole ? place : NULL, value, run));
    if (UNLIKELY(value->count != piece->length * item_values))
        return lengths_changed(tensor, run->err);
    if (is_whole)
        return FEEDFS_OK;
    value->items = (const uint8_t *)value->items + piece->skip * item_values * dtype_size(type->dtype);
    value->count = piece->take * item_values;
    return tensor_run_ops(tensor, ops, tensor->op_count, place, value, run);
}

static feedfs_status write_piece(const struct layout *layout, const struct plan *plan, uint8_t *file,
                                 const struct plan_tensor *tensor, const struct piece *piece,
                                 struct record *record, struct run *run)
{
    uint64_t row_length = plan->lanes[tensor->lane].length, unit = tensor->unit;
    uint8_t *values = output_at(layout, file, tensor->output);
    struct stretch stretch = first_stretch(layout, piece, row_length);
    struct value value;
    TRY(evaluate_piece(plan, tensor, piece, record,
                       stretch.count == piece->take ? values + stretch.place * unit : NULL, &value, run));
    for (; stretch.count; next_stretch(&stretch, layout, piece, row_length))
        move_into_place(values + stretch.place * unit, (const uint8_t *)value.items + stretch.done * unit,
                        stretch.count * unit, run);
    if (piece->padding)
        fill_padding(values + padding_place(layout, piece, row_length) * unit, piece->padding * unit, tensor);
    return FEEDFS_OK;
}

feedfs_status rows_write_pieces(const struct layout *layout, const struct plan *plan, uint8_t *file,
                                const struct piece *pieces, struct record *record, struct run *run)
{
    for (size_t i = 0; i < plan->tensor_count; i++) {
        const struct plan_tensor *tensor = &plan->tensors[i];
        if (tensor->storage == STORAGE_PACKED)
            TRY(write_piece(layout, plan, file, tensor, &pieces[tensor->lane], record, run));
    }
    for (size_t lane = 0; lane < plan->lane_count; lane++)
        number_piece(layout, file, &plan->lanes[lane], &pieces[lane]);
    stopwatch_lap(run->watch, STAGE_DELIVER);
    return FEEDFS_OK;
}
