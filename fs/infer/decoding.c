/* Chooses the steps that decode a feature's strings. */
#include <inttypes.h>

#include "codec/yaml/values.h"
#include "fs/infer/choice.h"

#define USUAL_SIDE 224
#define PICTURE_RANK 3

static void add_typed_step(struct choice *choice, const char *step, feedfs_dtype dtype,
                           const struct spec_shape *shape)
{
    text_printf(&choice->steps, "%s: {dtype: %s, shape: ", step, dtype_name(dtype));
    value_print_dims(&choice->steps, shape->dims, shape->rank);
    text_add(&choice->steps, "}");
    choice->lanes = dtype_is_float(dtype) ? shape_lanes(shape) : 0;
}

/* Whether `rank` more axes fit beside the feature's own, and one spare for steps or for missing values. */
static bool has_room(const struct choice *choice, int rank)
{
    return choice->shape.rank + 1 + rank <= MAX_RANK;
}

static bool decode_as_claimed(struct choice *choice, const struct string_contents *contents,
                              const struct tfds_feature *claim)
{
    if (!claim || !claim->has_dtype || (claim->encoding != TFDS_BYTES && claim->encoding != TFDS_ZLIB))
        return false;
    struct spec_shape shape = claim->shape;
    uint64_t bytes = dtype_size(claim->dtype);
    for (int axis = 0; axis < claim->shape.rank; axis++) {
        if (shape.dims[axis] != DIM_RAGGED)
            bytes = saturating_product(bytes, shape.dims[axis]);
        else if (axis > 0)
            shape = (struct spec_shape){1, {DIM_RAGGED}};
    }
    bool fits = claim->encoding == TFDS_ZLIB
                    ? contents->zlib == contents->sizes.count && bytes < MAX_VALUE_BYTES
                    : shape_fits(&shape, &contents->sizes, dtype_size(claim->dtype));
    if (!fits || !has_room(choice, shape.rank)) {
        text_add(&choice->advice, "The strings are not encoded as features.json says.\n");
        return false;
    }
    text_add(&choice->steps, claim->encoding == TFDS_ZLIB ? "inflate, " : "");
    add_typed_step(choice, "decode_raw", claim->dtype, &shape);
    choice->row_bytes = max_u64(choice->row_bytes, bytes);
    return true;
}

static bool decode_pictures(struct choice *choice, const struct string_contents *contents,
                            const struct tfds_feature *claim)
{
    const struct size_stats *heights = &contents->pictures.heights, *widths = &contents->pictures.widths;
    const struct size_stats *stored = &contents->pictures.channels;
    uint64_t broken = contents->pictures.broken;
    if (heights->count == 0 || heights->count + broken < contents->sizes.count ||
        broken * DAMAGE_RARITY > contents->sizes.count || !has_room(choice, PICTURE_RANK))
        return false;
    if (!sizes_are_equal(&contents->pictures.depths) ||
        (claim && claim->has_dtype && dtype_is_float(claim->dtype))) {
        text_add(&choice->advice, "Pictures, left as files: their pixels are floats, or differ in depth.\n");
        return true;
    }
    if (broken > 0)
        text_printf(choice_warn(choice), "has %" PRIu64 " broken pictures, which makes those records bad",
                    broken);

    int64_t color_channels = stored->low == 4 ? 4 : 3, channels = stored->high <= 2 ? 1 : color_channels;
    int64_t claimed = claim && claim->shape.rank == PICTURE_RANK ? claim->shape.dims[2] : 0;
    if (claimed == 3 || claimed == 4)
        channels = claimed;
    bool mask = choice->is_mask, has_palettes = contents->pictures.palettes == heights->count;
    if (has_palettes && claimed == 1) {
        text_add(&choice->steps, "decode_image: {palette: indices}");
    } else {
        text_printf(&choice->steps, "decode_image: {channels: %" PRId64 "}", channels);
        if (has_palettes)
            text_add(&choice->advice,
                     "If the palette stands for classes, write `decode_image: {palette: indices}`.\n");
    }
    uint64_t height = heights->low, width = widths->low;
    if (sizes_are_equal(heights) && sizes_are_equal(widths)) {
        text_printf(&choice->advice, "Pictures, %" PRIu64 " high and %" PRIu64 " wide.\n", height, width);
    } else {
        height = width = USUAL_SIDE;
        text_printf(&choice->steps, ", resize: {size: [%d, %d]%s}", USUAL_SIDE, USUAL_SIDE,
                    mask ? ", method: nearest" : "");
        text_printf(&choice->advice,
                    "Pictures, %" PRIu64 " to %" PRIu64 " high and %" PRIu64 " to %" PRIu64
                    " wide. Choose their size below.\n",
                    heights->low, heights->high, widths->low, widths->high);
    }
    choice->heights = *heights;
    choice->widths = *widths;
    choice->row_bytes = height * width * channels * contents->pictures.depths.low / 8;
    choice->lanes = mask ? 0 : channels;
    return true;
}

static bool decode_sound(struct choice *choice, const struct string_contents *contents)
{
    const struct size_stats *channels = &contents->wav_channels;
    if (channels->count < contents->sizes.count || !has_room(choice, 2))
        return false;
    text_printf(&choice->steps, "decode_wav: {channels: %" PRIu64 "}", channels->high);
    text_add(&choice->advice, "WAV files. For a rectangle, add `pad: longest`.\n");
    choice->row_bytes *= 2;
    return true;
}

static bool decode_tensors(struct choice *choice, const struct string_contents *contents)
{
    if (contents->tensors.dtypes.count < contents->sizes.count || contents->tensors.convincing == 0)
        return false;
    struct spec_shape shape = {.rank = (int)contents->tensors.ranks.low};
    bool agree = sizes_are_equal(&contents->tensors.dtypes) && sizes_are_equal(&contents->tensors.ranks);
    for (int axis = 0; axis < shape.rank; axis++) {
        const struct size_stats *sizes = &contents->tensors.dims[axis];
        bool is_fixed = sizes_are_equal(sizes) && sizes->low > 0;
        shape.dims[axis] = is_fixed ? (int64_t)sizes->low : DIM_RAGGED;
        agree &= is_fixed || axis == 0;
    }
    if (agree && has_room(choice, shape.rank))
        add_typed_step(choice, "decode_tensor", (feedfs_dtype)contents->tensors.dtypes.low, &shape);
    else
        text_add(
            &choice->advice,
            "Serialized tensors, left as bytes: they differ in dtype, or in shape past the first axis.\n");
    return true;
}

static void decode_bytes(struct choice *choice, const struct string_contents *contents)
{
    const struct size_stats *sizes = &contents->sizes;
    uint64_t pictures = contents->pictures.heights.count;
    if (pictures > 0) {
        if ((sizes->count - pictures) * DAMAGE_RARITY <= sizes->count)
            text_printf(choice_warn(choice),
                        "is not decoded, since %" PRIu64 " of its %" PRIu64 " strings are not pictures",
                        sizes->count - pictures, sizes->count);
        text_printf(
            &choice->advice,
            "Only %" PRIu64 " of %" PRIu64
            " strings are pictures. To decode them and count the rest as bad, write\n"
            "`steps: [decode_image: {channels: 3}, resize: {size: [224, 224]}]` and `on_error: skip`.\n",
            pictures, sizes->count);
    } else if (contents->zlib == sizes->count) {
        text_add(&choice->advice,
                 "Compressed bytes. For numbers, write `steps: [inflate, decode_raw: {dtype: uint8}]`.\n");
    } else if (sizes_are_equal(sizes) && !choice->fallback && has_room(choice, 1)) {
        add_typed_step(choice, "decode_raw", FEEDFS_UINT8, &(struct spec_shape){1, {(int64_t)sizes->low}});
        text_add(&choice->advice, "Raw bytes. Only you know their dtype and shape");
        if (sizes->low % sizeof(float) == 0)
            text_printf(&choice->advice, ", such as `{dtype: float32, shape: [%" PRIu64 "]}`",
                        sizes->low / sizeof(float));
        text_add(&choice->advice, ".\n");
    } else {
        text_printf(&choice->advice,
                    "From %" PRIu64 " to %" PRIu64
                    " raw bytes. For numbers, write `steps: [decode_raw: {dtype: %s}]`.\n",
                    sizes->low, sizes->high, sizes->divisor % sizeof(float) == 0 ? "float32" : "uint8");
    }
}

void choice_decode(struct choice *choice, const struct string_contents *contents,
                   const struct tfds_feature *claim)
{
    choice->row_bytes = (contents->sizes.low + contents->sizes.high) / 2;
    if (contents->sizes.count == 0 || decode_as_claimed(choice, contents, claim) ||
        decode_pictures(choice, contents, claim) || decode_sound(choice, contents) ||
        decode_tensors(choice, contents))
        return;
    if (2 * contents->binary > contents->sizes.count || contents->pictures.heights.count > 0)
        decode_bytes(choice, contents);
}
