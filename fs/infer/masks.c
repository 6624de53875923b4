/* Tells masks from other pictures, since blending a mask's pixels would make up classes. Where a feature's
 * name and headers leave it open, a few of its pictures are looked at. */
#include <math.h>

#include "codec/image/formats.h"
#include "codec/record/tensor_proto.h"
#include "fs/infer/samples.h"

#define PICTURES_TRIED 8
#define PIXELS_TRIED (UINT64_C(64) << 20)  /* in all, blank pictures too */
#define LARGEST_TRIED (UINT64_C(64) << 20) /* bytes of pixels */
#define MOST_CLASSES 64
#define PIXELS_PER_CHANGE 4 /* at least, along the rows of a flat picture */
#define PIXELS_PER_CLASS 8  /* at least, or a tiny photo would pass */
#define FEW_CLASSES 4       /* which need only two pixels each */

struct pixels {
    const uint8_t *data;
    size_t count, size;
    feedfs_dtype dtype;
};

struct mask_evidence {
    const struct array_form *array; /* or NULL for files */
    bool as_stored;                 /* grey of under 8 bits is not stretched to 255 */
    size_t pictures;                /* that are not blank */
    uint64_t pixels;
    bool lossy;
    bool several_colors; /* some picture has more than one, and few for its size */
    bool many_colors;    /* some picture has more than MOST_CLASSES */
    bool shaded;         /* and those do not lie in flat patches */
    bool speckled;       /* or many of the patches are one pixel wide */
    bool has_levels;     /* some pixel is no small class number */
    bool has_classes;    /* some pixel is one, above 0 */
};

/* As grey levels, class numbers would be all but black. The largest level marks pixels to ignore. */
static void note_color(struct mask_evidence *evidence, struct pixels pixels, const uint8_t *color)
{
    for (size_t at = 0; at < pixels.size; at += dtype_size(pixels.dtype)) {
        double value;
        kernels_best()->cast(&value, FEEDFS_FLOAT64, color + at, pixels.dtype, 1);
        bool is_class = value == floor(value) && value >= -1 && value < MOST_CLASSES;
        evidence->has_classes |= is_class && value > 0;
        evidence->has_levels |= !is_class && value != UINT8_MAX && value != UINT16_MAX;
    }
}

static void look_at_pixels(struct mask_evidence *evidence, struct pixels pixels)
{
    const uint8_t *colors[MOST_CLASSES + 1];
    size_t known = 0, patches = 0, specks = 0;
    for (size_t i = 0, start = 0; i < pixels.count; i++) {
        const uint8_t *pixel = pixels.data + i * pixels.size;
        if (i > 0 && memcmp(pixel, pixel - pixels.size, pixels.size) == 0)
            continue;
        patches++;
        specks += i - start == 1;
        start = i;
        size_t at = 0;
        while (at < known && known <= MOST_CLASSES && memcmp(colors[at], pixel, pixels.size) != 0)
            at++;
        if (at == known) {
            colors[known++] = pixel;
            note_color(evidence, pixels, pixel);
        }
    }
    bool many = known > MOST_CLASSES;
    evidence->pixels += pixels.count;
    evidence->pictures += known > 1;
    evidence->many_colors |= many;
    evidence->shaded |= many && patches * PIXELS_PER_CHANGE > pixels.count;
    evidence->speckled |= many && specks * PIXELS_PER_CHANGE > patches;
    evidence->several_colors |=
        known > 1 && known * (known > FEW_CLASSES ? PIXELS_PER_CLASS : 2) <= pixels.count;
}

static feedfs_status decode_file(struct mask_evidence *evidence, struct sampled *sample,
                                 struct pixels *pixels, feedfs_error *err)
{
    struct arena temporary = {0};
    struct decode_job job = {.file = sample->bytes, .temporary = &temporary};
    TRY(picture_probe(&job.info, job.file, err));
    evidence->lossy |= job.info.is_lossy;
    job.channels = job.info.channels;
    job.keep_indices = evidence->as_stored && job.channels == 1;
    job.needed = (struct region){0, 0, job.info.height, job.info.width};
    size_t count = (size_t)job.info.height * job.info.width, size = job.channels * dtype_size(job.info.dtype);
    if (evidence->lossy || count * size > LARGEST_TRIED)
        return FEEDFS_OK;
    if (!(job.pixels = arena_alloc(sample->scratch, count * size)))
        return error_nomem(err);
    *pixels = (struct pixels){job.pixels, count, size, job.info.dtype};
    feedfs_status status = picture_decode(&job, err);
    arena_free(&temporary);
    return status;
}

static feedfs_status read_array(const struct array_form *array, struct slice bytes, struct pixels *pixels,
                                feedfs_error *err)
{
    if (array->is_serialized) {
        struct tensor_proto tensor;
        TRY(tensor_proto_probe(&tensor, bytes, err));
        bytes = tensor.content;
    }
    const struct array_axis *last = &array->axes[array->rank - 1];
    size_t size = dtype_size(array->dtype) * (last->role == AXIS_CHANNELS ? last->sizes.low : 1);
    *pixels = (struct pixels){bytes.data, min_u64(bytes.size, LARGEST_TRIED) / size, size, array->dtype};
    return FEEDFS_OK;
}

static feedfs_status look_at_picture(void *context, struct sampled *sample, feedfs_error *err)
{
    struct mask_evidence *evidence = context;
    struct pixels pixels = {0};
    TRY(evidence->array ? read_array(evidence->array, sample->bytes, &pixels, err)
                        : decode_file(evidence, sample, &pixels, err));
    look_at_pixels(evidence, pixels);
    sample->is_enough = evidence->pictures == PICTURES_TRIED || evidence->pixels > PIXELS_TRIED ||
                        evidence->shaded || evidence->lossy;
    return FEEDFS_OK;
}

static const struct picture_contents *files_of(const struct schema *schema, const struct choice *choice)
{
    return &schema_profile(schema, choice)->strings.pictures;
}

static bool holds_pictures(const struct schema *schema, const struct choice *choice)
{
    return choice->array.is_picture || files_of(schema, choice)->heights.count > 0;
}

/* A GIF always has a palette, and a BMP of 8 bits too, so there it says nothing. */
static bool is_declared_mask(const struct choice *choice, const struct picture_contents *files)
{
    bool has_palettes = files->palettes > 0 && files->palettes == files->heights.count &&
                        !(files->formats & (1u << PICTURE_GIF | 1u << PICTURE_BMP));
    return has_palettes || is_named_as_mask(choice->key.name) ||
           (choice->claim && choice->claim->has_classes);
}

static feedfs_status find_mask(const struct inference *inference, const struct schema *schema,
                               struct choice *choice, bool is_alone, feedfs_error *err)
{
    const struct picture_contents *files = files_of(schema, choice);
    bool is_target = is_named_as_target(choice->key.name), is_input = is_named_as_input(choice->key.name);
    choice->is_mask = is_declared_mask(choice, files);
    if (choice->is_mask || (is_input && is_alone && !is_target))
        return FEEDFS_OK;
    const struct array_form *array = choice->array.is_picture ? &choice->array : NULL;
    struct mask_evidence seen = {.array = array};
    TRY(sampling_run(&(struct sampling){inference, schema, choice, .visit = look_at_picture, &seen}, err));
    if (seen.lossy || seen.shaded)
        return FEEDFS_OK;
    int channels = array ? array_axis_of(array, AXIS_CHANNELS) : -1;
    bool is_grey = array ? channels < 0 || array->axes[channels].sizes.high == 1 : files->channels.high == 1;
    /* Scans and line drawings have few colors too, so an input needs more than that. */
    bool may_be_drawing =
        !is_target && (is_input || (is_alone && (seen.many_colors || is_named_as_drawing(choice->key.name))));
    bool has_patches = seen.many_colors ? !seen.speckled : seen.several_colors;
    bool has_class_numbers = seen.pictures > 0 && seen.has_classes && !seen.has_levels;
    choice->is_mask = (is_grey && is_target) || (has_class_numbers && (is_grey || !may_be_drawing)) ||
                      (has_patches && !may_be_drawing);
    return FEEDFS_OK;
}

feedfs_status schema_find_masks(const struct inference *inference, struct schema *schema, feedfs_error *err)
{
    struct choice *end = schema->choices + schema->choice_count;
    size_t picture_features = 0;
    for (const struct choice *choice = schema->choices; choice < end; choice++)
        picture_features += holds_pictures(schema, choice);
    for (struct choice *choice = schema->choices; choice < end; choice++) {
        if (holds_pictures(schema, choice) && (choice->array.is_picture || choice->kind == FEATURE_BYTES))
            TRY(find_mask(inference, schema, choice, picture_features == 1, err));
    }
    return FEEDFS_OK;
}

feedfs_status mask_judge_values(const struct inference *inference, const struct schema *schema,
                                const struct choice *mask, enum mask_values *values, feedfs_error *err)
{
    struct mask_evidence seen = {.array = mask->array.is_picture ? &mask->array : NULL, .as_stored = true};
    TRY(sampling_run(&(struct sampling){inference, schema, mask, .visit = look_at_picture, &seen}, err));
    *values = MASK_CLASSES;
    if (files_of(schema, mask)->palettes > 0)
        return FEEDFS_OK;
    if (seen.lossy || seen.many_colors)
        *values = MASK_SHADES;
    else if (seen.pictures > 0 && !seen.has_classes && !seen.has_levels)
        *values = MASK_BLACK_AND_WHITE;
    return FEEDFS_OK;
}
