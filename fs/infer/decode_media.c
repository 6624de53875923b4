/* The steps for picture files and sound files. */
#include <inttypes.h>

#include "codec/image/formats.h"
#include "fs/infer/decoding.h"

#define PICTURE_RANK 3
#define SOUND_RANK 2

/* Whether all strings are such files, and no more of them are broken than damage explains. */
static bool are_all(const struct string_contents *contents, uint64_t sound, uint64_t broken)
{
    return sound > 0 && sound + broken == contents->sizes.count &&
           broken * DAMAGE_RARITY <= contents->sizes.count;
}

void size_pictures(struct choice *choice, const struct size_stats *heights, const struct size_stats *widths,
                   uint64_t channels, uint64_t pixel_size)
{
    uint64_t height = heights->low, width = widths->low;
    choice->decoding_size = choice->steps.size;
    if (sizes_are_equal(heights) && sizes_are_equal(widths)) {
        text_printf(&choice->advice, "Pictures, %" PRIu64 " high and %" PRIu64 " wide.\n", height, width);
    } else if (choice->leader) {
        height = width = USUAL_SIDE;
    } else {
        height = width = USUAL_SIDE;
        text_printf(next_step(choice), "resize: {size: [%d, %d]%s}", USUAL_SIDE, USUAL_SIDE,
                    choice->is_mask ? ", method: nearest" : "");
        text_printf(&choice->advice,
                    "Pictures, %" PRIu64 " to %" PRIu64 " high and %" PRIu64 " to %" PRIu64
                    " wide. Choose their size below.\n",
                    heights->low, heights->high, widths->low, widths->high);
    }
    choice->heights = *heights;
    choice->widths = *widths;
    choice->row_bytes = saturating_product(height * width, pixel_size);
    choice->lanes = choice->is_mask ? 0 : shape_lanes(&(struct spec_shape){1, {(int64_t)channels}});
}

static const char *formats_key(const struct picture_contents *pictures)
{
    return picture_format_is_newer(31 - __builtin_clz(pictures->formats)) ? ", formats: all" : "";
}

static void name_formats(struct choice *choice, const struct picture_contents *pictures)
{
    if (!*formats_key(pictures))
        return;
    text_add(&choice->advice, "Stored as ");
    for (uint32_t rest = pictures->formats; rest; rest &= rest - 1) {
        if (rest != pictures->formats)
            text_add(&choice->advice, rest & (rest - 1) ? ", " : " and ");
        text_add(&choice->advice, picture_format_name(__builtin_ctz(rest)));
    }
    text_add(&choice->advice, pictures->formats & (1u << PICTURE_GIF | 1u << PICTURE_TIFF)
                                  ? ". A file with several frames or pages gives its first.\n"
                                  : ".\n");
}

/* TFDS stores the four bytes of each float as an RGBA pixel. */
static bool decode_float_pictures(struct choice *choice, const struct picture_contents *pictures)
{
    if (pictures->formats != 1u << PICTURE_PNG || pictures->channels.low != sizeof(float) ||
        pictures->dtypes.high != FEEDFS_UINT8 || choice->claim->dtype != FEEDFS_FLOAT32) {
        text_add(&choice->advice, "The pictures do not hold floats as TFDS stores them.\n");
        return false;
    }
    text_add(next_step(choice), "decode_image: {channels: 4}, bitcast: float32");
    size_pictures(choice, &pictures->heights, &pictures->widths, 1, sizeof(float));
    bool is_resized = !sizes_are_equal(&pictures->heights) || !sizes_are_equal(&pictures->widths);
    struct spec_shape shape = choice->fallback ? (struct spec_shape){1, {DIM_RAGGED}} : choice->shape;
    shape.dims[shape.rank++] = is_resized ? USUAL_SIDE : (int64_t)pictures->heights.low;
    shape.dims[shape.rank++] = is_resized ? USUAL_SIDE : (int64_t)pictures->widths.low;
    shape.dims[shape.rank++] = 1;
    text_add(next_step(choice), "reshape: ");
    value_print_dims(&choice->steps, shape.dims, shape.rank);
    text_add(&choice->advice, is_resized
                                  ? "Each RGBA pixel is a float's bytes. `reshape` must have that size too.\n"
                                  : "Each RGBA pixel is a float's bytes.\n");
    return true;
}

/* 0 if the files have no number in common. */
static uint64_t choose_channels(const struct choice *choice, const struct picture_contents *pictures)
{
    const struct size_stats *stored = &pictures->channels;
    if (pictures->odd_dtypes > 0 || stored->high > MOST_CHANNELS)
        return sizes_are_equal(stored) ? stored->low : 0;
    const struct tfds_feature *claim = choice->claim;
    int64_t claimed = claim && claim->shape.rank == PICTURE_RANK ? claim->shape.dims[2] : 0;
    if (claimed > 0 && claimed <= MOST_CHANNELS)
        return claimed;
    return (stored->high <= 2 ? 1 : 3) + (2 * pictures->alphas > stored->count);
}

/* The dtype to ask for by `depth`, unless the files all have it. */
static feedfs_dtype choose_depth(const struct choice *choice, const struct picture_contents *pictures,
                                 bool has_indices)
{
    const struct tfds_feature *claim = choice->claim;
    const struct size_stats *stored = &pictures->dtypes;
    if (pictures->odd_dtypes > 0 || (has_indices && stored->high == FEEDFS_UINT16))
        return stored->high;
    if (claim && claim->has_dtype && (claim->dtype == FEEDFS_UINT8 || claim->dtype == FEEDFS_UINT16))
        return claim->dtype;
    return stored->at_high > stored->at_low ? stored->high : stored->low;
}

/* Whether to give the stored numbers, where colors or scaled levels would be wrong for classes. */
static bool needs_indices(const struct choice *choice, const struct picture_contents *pictures)
{
    const struct tfds_feature *claim = choice->claim;
    if (pictures->palettes + pictures->plain_greys < pictures->heights.count || pictures->odd_dtypes > 0 ||
        !choice->is_mask)
        return false;
    bool is_one_channel = claim && claim->shape.rank == PICTURE_RANK && claim->shape.dims[2] == 1;
    if (pictures->palettes > 0)
        return is_one_channel || pictures->plain_greys > 0;
    return !sizes_are_equal(&pictures->dtypes) ||
           (is_one_channel && claim->has_dtype && claim->dtype != pictures->dtypes.low);
}

static void advise_on_some_pictures(struct choice *choice, const struct string_contents *contents)
{
    uint64_t pictures = contents->pictures.heights.count, others = contents->sizes.count - pictures;
    if (others * DAMAGE_RARITY <= contents->sizes.count)
        text_printf(choice_warn(choice),
                    "is not decoded, since %" PRIu64 " of its %" PRIu64 " strings are not pictures", others,
                    contents->sizes.count);
    text_printf(&choice->advice,
                "Only %" PRIu64 " of %" PRIu64
                " strings are pictures. To decode them and count the rest as bad, write\n"
                "`steps: [decode_image: {channels: 3%s}, resize: {size: [224, 224]%s}]`",
                pictures, contents->sizes.count, formats_key(&contents->pictures),
                choice->is_mask ? ", method: nearest" : "");
    choice_advise_skipping(choice, others, contents->sizes.count);
}

bool decode_pictures(struct choice *choice, const struct string_contents *contents)
{
    const struct picture_contents *pictures = &contents->pictures;
    if (pictures->heights.count == 0 || !has_room(choice, PICTURE_RANK, 2))
        return false;
    if (!are_all(contents, pictures->heights.count, pictures->broken)) {
        advise_on_some_pictures(choice, contents);
        return true;
    }
    uint64_t channels = choose_channels(choice, pictures);
    if (channels == 0 || (pictures->odd_dtypes > 0 && !sizes_are_equal(&pictures->dtypes))) {
        text_add(choice_warn(choice),
                 "is not decoded, since its pictures differ in dtype or in number of bands");
        return true;
    }
    if (pictures->broken > 0)
        text_printf(choice_warn(choice),
                    "has %" PRIu64 " broken pictures, which makes those records bad (%s)", pictures->broken,
                    contents->unread.cause);
    const struct tfds_feature *claim = choice->claim;
    if (claim && claim->has_dtype && dtype_is_float(claim->dtype) && pictures->odd_dtypes == 0 &&
        decode_float_pictures(choice, pictures))
        return true;

    name_formats(choice, pictures);
    bool has_indices = needs_indices(choice, pictures);
    feedfs_dtype dtype = choose_depth(choice, pictures, has_indices);
    channels = has_indices ? 1 : channels;
    if (has_indices)
        text_add(next_step(choice), "decode_image: {palette: indices");
    else
        text_printf(next_step(choice), "decode_image: {channels: %" PRIu64, channels);
    if (pictures->dtypes.low != dtype || pictures->dtypes.high != dtype)
        text_printf(&choice->steps, ", depth: %zu", 8 * dtype_size(dtype));
    text_printf(&choice->steps, "%s}", formats_key(pictures));
    if (!sizes_are_equal(&pictures->dtypes) && !has_indices)
        text_printf(choice_warn(choice),
                    "has %" PRIu64 " pictures of 8 bits and %" PRIu64 " of 16, which are all scaled to %zu",
                    pictures->dtypes.at_low, pictures->dtypes.at_high, 8 * dtype_size(dtype));
    if (pictures->palettes == pictures->heights.count && !has_indices && choice->is_mask)
        text_printf(&choice->advice,
                    "If the palette stands for classes, write `decode_image: {palette: indices%s}`.\n",
                    formats_key(pictures));
    size_pictures(choice, &pictures->heights, &pictures->widths, channels, channels * dtype_size(dtype));
    return true;
}

static void warn_of_rates(struct choice *choice, const struct size_stats *rates, bool is_decoded)
{
    text_printf(choice_warn(choice), "has mixed sample rates, from %" PRIu64 " to %" PRIu64 " Hz, and %s",
                rates->low, rates->high, is_decoded ? "nothing resamples them" : "so is not decoded");
}

/* For sounds that are not all of one rate, or not all sounds. */
static void advise_on_some_sounds(struct choice *choice, const struct string_contents *contents)
{
    const struct rate_count *by_rate = contents->sounds.by_rate, *usual = by_rate;
    for (size_t i = 1; i < MOST_RATES; i++)
        usual = by_rate[i].count > usual->count ? &by_rate[i] : usual;
    uint64_t rate = usual->rate, kept = usual->count;
    text_printf(&choice->advice,
                "Only %" PRIu64 " of %" PRIu64 " strings are sounds of %" PRIu64
                " Hz. To decode them and count the rest as bad, write\n"
                "`steps: [decode_audio: {channels: %" PRIu64 ", rate: %" PRIu64 "}]`",
                kept, contents->sizes.count, rate, contents->sounds.channels.high, rate);
    choice_advise_skipping(choice, contents->sizes.count - kept, contents->sizes.count);
}

bool decode_sounds(struct choice *choice, const struct string_contents *contents)
{
    const struct sound_contents *sounds = &contents->sounds;
    const struct size_stats *rates = &sounds->rates;
    if (rates->count == 0 || !has_room(choice, SOUND_RANK, 1))
        return false;
    bool is_whole = are_all(contents, rates->count, sounds->broken), is_wav = sounds->wavs == rates->count;
    if (!sizes_are_equal(rates))
        warn_of_rates(choice, rates, is_whole && is_wav);
    else if (!is_whole)
        text_printf(choice_warn(choice),
                    "is not decoded, since %" PRIu64 " of its %" PRIu64 " strings are not sounds",
                    contents->sizes.count - rates->count, contents->sizes.count);
    if (!is_whole || !sizes_are_equal(rates))
        advise_on_some_sounds(choice, contents);
    if (!is_whole || (!is_wav && !sizes_are_equal(rates)))
        return true;
    if (sounds->broken > 0)
        text_printf(choice_warn(choice), "has %" PRIu64 " broken sounds, which makes those records bad (%s)",
                    sounds->broken, contents->unread.cause);

    const struct tfds_feature *claim = choice->claim;
    bool is_claimed = claim && claim->encoding == TFDS_SOUND_FILE;
    bool claims_stereo = is_claimed && claim->shape.rank == SOUND_RANK && claim->shape.dims[1] == 2;
    uint64_t channels = max_u64(sounds->channels.high, claims_stereo ? 2 : 1);
    if (is_wav)
        text_printf(next_step(choice), "decode_wav: {channels: %" PRIu64 "}", channels);
    else
        text_printf(next_step(choice), "decode_audio: {channels: %" PRIu64 ", rate: %" PRIu64 "}", channels,
                    rates->low);
    if (is_claimed && claim->rate > 0 && sizes_are_equal(rates) && (uint64_t)claim->rate != rates->low)
        text_printf(choice_warn(choice),
                    "has a sample rate of %" PRIu64 " Hz, though features.json says %" PRId64, rates->low,
                    claim->rate);
    text_add(&choice->advice, is_wav ? "WAV files" : "Sound files");
    if (sizes_are_equal(rates))
        text_printf(&choice->advice, " of %" PRIu64 " Hz", rates->low);
    text_add(&choice->advice, ". For a rectangle, add `pad: longest`.\n");
    if (is_claimed)
        text_add(&choice->advice,
                 "Samples run from -1 to 1. TFDS gives integers: for 16 bits, 32768 times these.\n");
    choice->row_bytes =
        saturating_product(sounds->frames.low / 2 + sounds->frames.high / 2, channels * sizeof(float));
    return true;
}
