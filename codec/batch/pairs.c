#include "codec/batch/pairs.h"

#include "codec/batch/writing.h"
#include "codec/kernels/blend.h"
#include "codec/steps/cast.h"

#define STRIP_VALUES 1024 /* so that both rows' stay in the first-level cache */

/* A row of a blended tensor before its cast. `items` is NULL where the batch's row serves as well. */
struct uncast_row {
    const uint8_t *items;
    feedfs_dtype dtype;
};

static bool is_single(const struct pair *pair)
{
    return pair->rows[0] == pair->rows[1];
}

/* Of a row's own values, where the part is mixed by arithmetic; otherwise 1. */
static double weight_of(const struct pair *pair, size_t part)
{
    bool is_cut = part == 0 && pair->draw->kind == BLEND_CUTMIX;
    return is_cut || is_single(pair) ? 1 : pair->draw->weight;
}

static double smoothing_of(const struct pair *pair, size_t part)
{
    return part == 0 ? 0 : pair->layout->plan->blend->spec->smoothing;
}

static bool needs_arithmetic(const struct pair *pair, size_t part)
{
    return weight_of(pair, part) < 1 || smoothing_of(pair, part) > 0;
}

static uint8_t *row_at(const struct pair *pair, int side, const struct plan_tensor *tensor)
{
    return output_at(pair->layout, pair->file, tensor->output) + pair->rows[side] * tensor->unit;
}

/* Where the tensor's row is noted if this pair needs it before its cast; otherwise NULL. */
static struct uncast_row *uncast_place(const struct pair *pair, int side, const struct plan_tensor *tensor)
{
    const struct plan_blend *blend = pair->layout->plan->blend;
    for (size_t part = 0; tensor->uncast && part < blend->count; part++) {
        if (blend->outputs[part] == tensor->output && needs_arithmetic(pair, part))
            return &pair->uncast[2 * part + side];
    }
    return NULL;
}

static feedfs_status hold_uncast(const struct pair *pair, int side, const struct plan *plan,
                                 const struct plan_tensor *tensor, struct record *record, struct run *run)
{
    feedfs_dtype dtype = tensor->uncast->type.dtype, to = tensor->type.dtype;
    size_t count = type_items_from(&tensor->type, 0), size = count * dtype_size(dtype);
    uint8_t *items = arena_alloc(pair->memory, size);
    if (!items)
        return error_nomem(run->err);
    struct value value;
    TRY(record_evaluate(plan, tensor->uncast, record, items, size, &value, run));
    if (value.items != items)
        memcpy(items, value.items, size);
    *uncast_place(pair, side, tensor) = (struct uncast_row){items, dtype};
    /* A record whose values do not fit is bad, whatever it is mixed with. */
    if (!dtype_is_float(to) &&
        cast_checked(row_at(pair, side, tensor), to, items, dtype, count, run) != FEEDFS_OK)
        return tensor_blame(tensor, FEEDFS_ERR_DATA, run->err);
    stopwatch_lap(run->watch, STAGE_DELIVER);
    return FEEDFS_OK;
}

feedfs_status pair_write(struct pair *pair, int side, const struct plan *plan, struct record *record,
                         struct run *run)
{
    size_t parts = pair->layout->plan->blend->count;
    if (!pair->uncast && !(pair->uncast = arena_zeroed(pair->memory, 2 * parts, sizeof *pair->uncast)))
        return error_nomem(run->err);
    for (const struct plan_tensor *tensor = plan->tensors; tensor < plan->tensors + plan->tensor_count;
         tensor++) {
        if (uncast_place(pair, side, tensor))
            TRY(hold_uncast(pair, side, plan, tensor, record, run));
        else
            TRY(rows_write_tensor(pair->layout, plan, pair->file, tensor, pair->rows[side], record, run));
    }
    return FEEDFS_OK;
}

static void swap_bytes(uint8_t *a, uint8_t *b, size_t size)
{
    uint8_t held[STRIP_VALUES];
    for (size_t at = 0, part; at < size; at += part) {
        part = min_u64(size - at, sizeof held);
        memcpy(held, a + at, part);
        memcpy(a + at, b + at, part);
        memcpy(b + at, held, part);
    }
}

static void swap_boxes(uint8_t *a, uint8_t *b, const struct blend_planes *planes, struct region box)
{
    for (uint64_t plane = 0; plane < planes->count; plane++) {
        for (int64_t y = box.top; y < box.top + box.height; y++) {
            size_t at =
                ((plane * planes->size.height + y) * planes->size.width + box.left) * planes->pixel_bytes;
            swap_bytes(a + at, b + at, box.width * planes->pixel_bytes);
        }
    }
}

/* One blended tensor of a pair. */
struct mixer {
    const struct kernels *kernels;
    feedfs_dtype dtype, wide; /* of the batch's rows, and of the arithmetic */
    double weight;
    double kept, spread; /* smoothing makes y * kept + spread */
    int sides;
    uint8_t *rows[2];
    struct uncast_row inputs[2];
};

union strip {
    float floats[STRIP_VALUES];
    double doubles[STRIP_VALUES];
};

static void load_strip(const struct mixer *mixer, int side, size_t first, size_t count, union strip *strip)
{
    struct uncast_row input = mixer->inputs[side];
    mixer->kernels->cast(strip, mixer->wide, input.items + first * dtype_size(input.dtype), input.dtype,
                         count);
    for (size_t i = 0; mixer->spread > 0 && mixer->wide == FEEDFS_FLOAT32 && i < count; i++)
        strip->floats[i] = (float)(strip->floats[i] * mixer->kept + mixer->spread);
    for (size_t i = 0; mixer->spread > 0 && mixer->wide == FEEDFS_FLOAT64 && i < count; i++)
        strip->doubles[i] = strip->doubles[i] * mixer->kept + mixer->spread;
}

/* Two floats that only just round into an integer dtype can give one that does not, by its last bit. The row
 * then keeps its own value, which is known to fit. */
static void store_strip(const struct mixer *mixer, int side, size_t first, size_t count,
                        const union strip *strip)
{
    struct uncast_row input = mixer->inputs[side];
    size_t size = dtype_size(mixer->dtype);
    uint8_t *row = mixer->rows[side] + first * size;
    for (size_t done = 0; done < count; done++) {
        const uint8_t *mixed = (const uint8_t *)strip + done * dtype_size(mixer->wide);
        done += mixer->kernels->cast(row + done * size, mixer->dtype, mixed, mixer->wide, count - done);
        if (done < count)
            mixer->kernels->cast(row + done * size, mixer->dtype,
                                 input.items + (first + done) * dtype_size(input.dtype), input.dtype, 1);
    }
}

static void mix_values(const struct mixer *mixer, void *a, void *b, size_t count)
{
    if (mixer->wide == FEEDFS_FLOAT64)
        blend_doubles(a, b, count, mixer->weight);
    else
        blend_floats(mixer->kernels->level, a, b, count, mixer->weight);
}

static void mix_rows(const struct mixer *mixer, size_t values)
{
    if (mixer->dtype == mixer->wide && mixer->weight < 1 && mixer->spread == 0) {
        mix_values(mixer, mixer->rows[0], mixer->rows[1], values);
        return;
    }
    union strip strips[2];
    for (size_t first = 0, count; first < values; first += count) {
        count = min_u64(values - first, STRIP_VALUES);
        for (int side = 0; side < mixer->sides; side++)
            load_strip(mixer, side, first, count, &strips[side]);
        if (mixer->weight < 1)
            mix_values(mixer, &strips[0], &strips[1], count);
        for (int side = 0; side < mixer->sides; side++)
            store_strip(mixer, side, first, count, &strips[side]);
    }
}

static void mix_part(const struct pair *pair, size_t part, const struct plan_tensor *tensor,
                     const struct kernels *kernels)
{
    feedfs_dtype dtype = tensor->type.dtype;
    double smoothing = smoothing_of(pair, part);
    struct mixer mixer = {.kernels = kernels,
                          .dtype = dtype,
                          .wide = dtype == FEEDFS_FLOAT64 ? dtype : FEEDFS_FLOAT32,
                          .weight = weight_of(pair, part),
                          .kept = 1 - smoothing,
                          .spread = smoothing / (double)type_last_dim(&tensor->type),
                          .sides = is_single(pair) ? 1 : 2};
    for (int side = 0; side < 2; side++) {
        struct uncast_row uncast = pair->uncast[2 * part + side];
        mixer.rows[side] = row_at(pair, side, tensor);
        mixer.inputs[side] = uncast.items ? uncast : (struct uncast_row){mixer.rows[side], dtype};
    }
    mix_rows(&mixer, type_items_from(&tensor->type, 0));
}

void pair_mix(const struct pair *pair, const struct kernels *kernels)
{
    const struct plan *plan = pair->layout->plan;
    for (size_t part = 0; part < plan->blend->count; part++) {
        const struct plan_tensor *tensor = plan->outputs[plan->blend->outputs[part]].tensor;
        if (needs_arithmetic(pair, part))
            mix_part(pair, part, tensor, kernels);
        else if (part == 0 && pair->draw->kind == BLEND_CUTMIX && !is_single(pair))
            swap_boxes(row_at(pair, 0, tensor), row_at(pair, 1, tensor), &plan->blend->planes,
                       pair->draw->box);
    }
}
