/* random_erase: torchvision's RandomErasing. */
#include "codec/steps/erase.h"

#include <math.h>

#include "codec/base/portable.h"
#include "codec/image/noise.h"
#include "codec/image/rows.h"
#include "codec/steps/pictures.h"

#define ATTEMPTS 10
#define NOISE_KEY 4 /* its place among a draw's numbers, after the region */
#define KEY_BITS 53 /* so that every reader of JSON keeps it whole */

struct erase {
    double area[2], ratio[2];
    struct spec_numbers fill;
    bool fills_noise;
    double log_ratio[2]; /* set by `compile`, as is the next */
    const float *quantiles;
};

static feedfs_status read_fill(struct parser *parser, const struct field *field, const struct node *node,
                               void *owner)
{
    struct erase *erase = owner;
    erase->fills_noise = node_is(node, "noise");
    if (erase->fills_noise)
        return FEEDFS_OK;
    if (node->kind != NODE_LIST && !scalar_read_number(node->text, &(struct spec_number){0}))
        return field_refuse(parser, field->name, node, "a number, one for each channel, or noise");
    return value_numbers.read(parser, field, node, owner);
}

static void print_fill(const struct field *field, const void *owner, struct text *out)
{
    if (((const struct erase *)owner)->fills_noise)
        text_add(out, "noise");
    else
        value_numbers.print(field, owner, out);
}

static const char *check(const void *args)
{
    const struct erase *erase = args;
    if (erase->area[0] < 0 || erase->area[1] > 1)
        return "'scale' is a share of the picture's area, from 0 to 1, such as [0.02, 0.33]";
    return erase->ratio[0] <= 0 ? "'ratio' must be above 0, such as [0.3, 3.3]" : NULL;
}

feedfs_status erase_compile(struct program *program, struct op *op, feedfs_dtype dtype, feedfs_error *err)
{
    struct erase *erase = op->args;
    if (erase->fills_noise && program->holds_indices)
        return error_set(err, FEEDFS_ERR_SPEC,
                         "noise on palette indices would make up classes; give 'fill' a number");
    if (erase->fills_noise && dtype_is_float(dtype)) {
        struct shared_tables *tables = program->tables;
        erase->quantiles = tables->noise_quantiles =
            tables->noise_quantiles ?: noise_quantiles(program->memory);
        if (!erase->quantiles)
            return error_nomem(err);
    }
    for (int i = 0; i < 2; i++)
        erase->log_ratio[i] = portable_log(erase->ratio[i]);
    return op_take_fill_as(op, &erase->fill, dtype, op->in.picture.channels, program->memory, err);
}

static feedfs_status compile(struct program *program, struct op *op, feedfs_error *err)
{
    return erase_compile(program, op, op->in.dtype, err);
}

/* The region stays empty if no attempt fits. The key comes first, so frames of any sizes share it. */
feedfs_status erase_draw(const struct op *op, const int64_t *shape, struct dice dice, struct draw *draw,
                         feedfs_error *err)
{
    (void)err;
    const struct erase *erase = op->args;
    draw->numbers[NOISE_KEY] = (int64_t)(rng_next(&dice.rng) >> (64 - KEY_BITS));
    draw->region = (struct region){0};
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        double area = (double)(shape[0] * shape[1]) * rng_between(&dice.rng, erase->area);
        double ratio = portable_exp(rng_between(&dice.rng, erase->log_ratio));
        double height = rint(sqrt(area * ratio)), width = rint(sqrt(area / ratio));
        if (height < (double)shape[0] && width < (double)shape[1]) {
            draw->region = (struct region){.height = (int64_t)height, .width = (int64_t)width};
            draw->region.top = (int64_t)rng_below(&dice.rng, shape[0] - draw->region.height + 1);
            draw->region.left = (int64_t)rng_below(&dice.rng, shape[1] - draw->region.width + 1);
            break;
        }
    }
    return FEEDFS_OK;
}

void erase_describe(const struct op *op, const struct draw *draw, struct text *json)
{
    describe_region(op, draw, json);
    if (((const struct erase *)op->args)->fills_noise)
        text_printf(json, ", \"noise_key\": %" PRId64, draw->numbers[NOISE_KEY]);
}

/* One row of a region's new values, with interleaved channels and as the picture is read. */
struct new_row {
    uint8_t *values;
    float *floats;
    size_t count;
    feedfs_dtype dtype;
};

static void make_noise(const struct new_row *row, const float *quantiles, uint64_t key, int64_t y,
                       const struct kernels *kernels)
{
    size_t size = row->count * dtype_size(row->dtype);
    if (dtype_is_float(row->dtype)) {
        noise_normal(row->floats, quantiles, key, y * row->count, row->count, kernels->level);
        kernels->cast(row->values, row->dtype, row->floats, FEEDFS_FLOAT32, row->count);
        return;
    }
    noise_bytes(row->values, key, y * size, size, kernels->level);
    for (size_t i = 0; row->dtype == FEEDFS_BOOL && i < size; i++)
        row->values[i] &= 1;
}

static void make_fill(const struct new_row *row, const struct op *op, feedfs_dtype dtype,
                      const struct kernels *kernels)
{
    size_t channels = op->in.picture.channels, size = dtype_size(row->dtype);
    if (!op->fill) {
        memset(row->values, 0, row->count * size);
        return;
    }
    kernels->cast(row->floats, row->dtype, op->fill, dtype, channels);
    fill_with_item(row->values, row->count * size, row->floats, channels * size);
}

feedfs_status erase_region(const struct op *op, const struct draw *draw, feedfs_dtype dtype,
                           const struct erasable *target, struct run *run)
{
    const struct erase *erase = op->args;
    const struct row_kernels *rows = row_kernels_at(run->kernels->level);
    struct region region = draw->region;
    if (!region.height || !region.width)
        return FEEDFS_OK;
    size_t channels = op->in.picture.channels, size = dtype_size(target->dtype), width = target->size.width;
    struct arena *temporary = picture_temporary(run);
    struct new_row row = {.count = region.width * channels, .dtype = target->dtype};
    row.values = arena_alloc(temporary, row.count * size);
    row.floats = arena_alloc(temporary, row.count * max_u64(size, sizeof *row.floats));
    if (!row.values || !row.floats)
        return error_nomem(run->err);
    if (!erase->fills_noise)
        make_fill(&row, op, dtype, run->kernels);
    size_t left = target->flipped ? width - region.left - region.width : (size_t)region.left;
    for (int64_t y = 0; y < region.height; y++) {
        size_t place = (region.top + y) * width + left;
        if (erase->fills_noise)
            make_noise(&row, erase->quantiles, draw->numbers[NOISE_KEY], y, run->kernels);
        if (target->channels_first)
            rows->split(target->values + place * size, target->size.height * width * size, row.values,
                        region.width, channels, size, target->flipped);
        else if (target->flipped)
            rows->mirror(target->values + place * channels * size, row.values, region.width, channels * size);
        else
            memcpy(target->values + place * channels * size, row.values, row.count * size);
    }
    return FEEDFS_OK;
}

static feedfs_status erase_copy(const struct op *op, const struct draw *draw, struct picture *picture,
                                struct run *run)
{
    struct picture source = *picture;
    struct erasable copy = {NULL, picture_extent(&source), op->in.dtype, .flipped = source.flipped};
    TRY(picture_allocate(picture, &copy.values, copy.size, type_pixel_size(&op->in), run));
    if (!copy.values)
        return FEEDFS_OK;
    for (size_t y = 0; y < source.height; y++)
        memcpy(copy.values + y * picture->stride, source.pixels + y * source.stride, picture->stride);
    return erase_region(op, draw, op->in.dtype, &copy, run);
}

static struct reach reach(const struct op *op, struct extent size)
{
    (void)size;
    return (struct reach){.draws = COUNTLESS_DRAWS, .pads = !((const struct erase *)op->args)->fills_noise};
}

/* Old values stay. A `fill` of numbers is in the reach. */
static feedfs_status bound(const struct op *op, size_t lane, struct wide_values *ends, struct run *run)
{
    (void)lane;
    feedfs_dtype dtype = op->in.dtype;
    union wide *items;
    if (!((const struct erase *)op->args)->fills_noise)
        return FEEDFS_OK;
    TRY(op_allocate(run, ends->count + 2, sizeof *items, &items));
    memcpy(items + 2, ends->items, ends->count * sizeof *items);
    items[0] = dtype_is_float(dtype) ? (union wide){.real = -NOISE_LARGEST}
                                     : (union wide){.integer = dtype_smallest(dtype)};
    items[1] = dtype_is_float(dtype) ? (union wide){.real = NOISE_LARGEST}
                                     : (union wide){.natural = dtype_largest(dtype)};
    *ends = (struct wide_values){items, ends->count + 2, ends->dtype};
    return FEEDFS_OK;
}

static const struct step_type *choose_table(const struct program *program, const struct step *step)
{
    return program->erasures_wait ? &step_waiting_erasure : step->type;
}

#define AT(member) FIELD_AT(struct erase, member)

static const struct field keys[] = {
    {"scale", &value_range, AT(area), .shapes_draw = true},
    {"ratio", &value_range, AT(ratio), .shapes_draw = true},
    {"fill", &(const struct field_type){read_fill, print_fill}, AT(fill)},
    {0},
};

const struct step_type step_random_erase = {
    .name = "random_erase",
    .keys = keys,
    STEP_ARGS(struct erase, .area = {0.02, 0.33}, .ratio = {0.3, 3.3}),
    .check = check,
    .choose_table = choose_table,
    .takes = TAKES_PICTURES,
    .effect = EFFECT_REPLACES,
    .flags = OP_RANDOM | OP_SAME_SHAPE,
    .compile = compile,
    .draw = erase_draw,
    .describe = erase_describe,
    .usual_chance = 0.5,
    .apply_to_picture = erase_copy,
    .reach = reach,
    .bound = bound,
};
