/* decode_image: JPEG, PNG and WebP files to pictures. */
#include "codec/steps/decode_image.h"

#include "codec/base/majority.h"
#include "codec/jpeg/decode.h"
#include "codec/steps/pictures.h"

struct decode_image {
    int64_t channels; /* 0 is as many as are stored */
    bool fast_dct, keep_indices;
};

#define AT(member) FIELD_AT(struct decode_image, member)

static const struct field keys[] = {
    {"channels", &value_count, AT(channels), .high = 4, .digest_slot = SLOT_CHANNELS},
    {"dct", &value_choice, AT(fast_dct), FIELD_WORDS("accurate", "fast"), .digest_slot = SLOT_DCT},
    {"palette", &value_choice, AT(keep_indices), FIELD_WORDS("colors", "indices"),
     .digest_slot = SLOT_PALETTE},
    {0},
};

static const char *check(const void *args)
{
    const struct decode_image *wanted = args;
    return wanted->channels == 2 ? "'channels' must be 1, 3 or 4, or 0 for as many as are stored" : NULL;
}

static feedfs_status check_fit(const struct op *op, const struct picture_info *info, feedfs_error *err)
{
    const struct decode_image *wanted = op->args;
    int depth = 8 * (int)dtype_size(op->out.dtype);
    if (info->depth != depth)
        return error_set(
            err, FEEDFS_ERR_DATA,
            "the picture has %d bits a channel, but the view's others have %d; store all at one depth",
            info->depth, depth);
    if (wanted->keep_indices && !info->has_palette && info->channels != 1)
        return error_set(
            err, FEEDFS_ERR_DATA,
            "the picture has neither a palette nor one grey channel, which palette: indices needs");
    if (!wanted->keep_indices && !wanted->channels && op->out.picture.channels < 3 && info->channels >= 3)
        return error_set(err, FEEDFS_ERR_SPEC,
                         "this picture is in color, but the first ones are grey; choose with "
                         "decode_image: {channels: 3} or {channels: 1}");
    return FEEDFS_OK;
}

feedfs_status decode_image_job(const struct op *op, struct slice file, struct decode_job *job,
                               struct run *run)
{
    const struct decode_image *wanted = op->args;
    *job = (struct decode_job){.file = file,
                               .channels = (int)op->out.picture.channels,
                               .fast_dct = wanted->fast_dct,
                               .keep_indices = wanted->keep_indices};
    TRY(picture_probe(&job->info, file, run->err));
    return check_fit(op, &job->info, run->err);
}

feedfs_status decode_image_learn(const struct op *op, const struct value *files, struct run *run)
{
    for (size_t i = 0; i < files->count; i++) {
        struct decode_job job;
        if (decode_image_job(op, ((const struct slice *)files->items)[i], &job, run) != FEEDFS_OK ||
            job.info.format != PICTURE_JPEG)
            continue;
        job.temporary = picture_temporary(run);
        TRY(jpeg_learn(&job, run->jpeg_keeper, run->kernels->level, run->err));
    }
    return FEEDFS_OK;
}

static feedfs_status decode_file(const struct decode_job *job, const struct run *run)
{
    if (job->info.format == PICTURE_JPEG)
        return jpeg_decode(job, run->jpeg_keeper, run->kernels->level, run->err);
    return (job->info.format == PICTURE_PNG ? png_file_decode : webp_file_decode)(job, run->err);
}

/* The pixels that the crop will read. All of them if it cannot draw, which it reports itself when it runs. */
static struct region needed_region(const struct op *crop, struct extent size, const struct run *run)
{
    struct draw draw;
    if (!crop || picture_draw(crop, size, &draw, run, NULL) != FEEDFS_OK)
        return (struct region){0, 0, size.height, size.width};
    struct region region = region_inside(draw.region, size);
    return region.height && region.width ? region : (struct region){0, 0, 1, 1};
}

/* With a `crop`, only the pixels that it will read are sure to be written. */
static feedfs_status decode_all(const struct op *op, const struct op *crop, struct value *value,
                                struct run *run)
{
    const struct slice *files = value->items;
    struct picture *pictures;
    TRY(op_allocate(run, value->count, sizeof *pictures, &pictures));
    size_t pixel_size = type_pixel_size(&op->out);
    uint64_t total = 0;
    for (size_t i = 0; i < value->count; i++) {
        struct decode_job job;
        TRY(decode_image_job(op, files[i], &job, run));
        struct extent size = {job.info.height, job.info.width};
        if ((total += size.height * size.width * pixel_size) > MAX_VALUE_BYTES)
            return error_set(run->err, FEEDFS_ERR_DATA,
                             "the pictures are past the limit of %" PRIu64 " bytes", MAX_VALUE_BYTES);
        pictures[i].flipped = false;
        TRY(picture_allocate(&pictures[i], &job.pixels, size, pixel_size, run));
        if (run->shapes_only)
            continue;
        job.needed = needed_region(crop, size, run);
        job.temporary = picture_temporary(run);
        TRY(decode_file(&job, run));
    }
    value->items = pictures;
    return FEEDFS_OK;
}

static feedfs_status decode(const struct op *op, struct value *value, struct run *run)
{
    return decode_all(op, NULL, value, run);
}

static feedfs_status decode_for_crop(const struct op *op, struct value *value, struct run *run)
{
    return decode_all(op, op + 1, value, run);
}

/* What most examples are like. One example in color makes the result color, since grey converts losslessly.
 * Sets `has_jpegs`. */
static struct picture_info usual_picture(struct program *program)
{
    struct majority formats = {0}, sizes = {0}, depths = {0}, alphas = {0};
    bool any_color = false;
    for (size_t i = 0; i < program->example_count; i++) {
        struct picture_info info;
        if (picture_probe(&info, program->examples[i], NULL) != FEEDFS_OK)
            continue;
        majority_vote(&sizes, (uint64_t)info.height << 32 | info.width);
        majority_vote(&formats, info.format);
        majority_vote(&depths, info.depth);
        majority_vote(&alphas, info.channels % 2 == 0);
        program->has_jpegs |= info.format == PICTURE_JPEG;
        any_color |= info.channels >= 3;
    }
    uint64_t size = majority_winner(&sizes, 0);
    return (struct picture_info){.format = majority_winner(&formats, PICTURE_JPEG),
                                 .height = size >> 32,
                                 .width = (uint32_t)size,
                                 .channels = (any_color || !size ? 3 : 1) + (int)majority_winner(&alphas, 0),
                                 .depth = (int)majority_winner(&depths, 8)};
}

static feedfs_status compile(struct program *program, struct op *op, feedfs_error *err)
{
    static const char *const format_names[] = {"JPEG", "PNG", "WebP"};
    const struct decode_image *wanted = op->args;
    if (wanted->keep_indices && wanted->channels > 1)
        return error_set(err, FEEDFS_ERR_SPEC, "palette: indices gives one channel; leave out channels");
    struct picture_info usual = usual_picture(program);
    int64_t channels = wanted->keep_indices ? 1 : wanted->channels;
    op->out.form = FORM_PICTURES;
    op->out.dtype = usual.depth == 16 ? FEEDFS_UINT16 : FEEDFS_UINT8;
    op->out.picture.channels = channels ? channels : usual.channels;
    op->out.picture.channel_axis = true;
    program->learned_shape |= !channels && usual.channels < 3;
    program->usual_size = (struct extent){usual.height, usual.width};
    program->holds_indices = wanted->keep_indices;
    program->decoding = format_names[usual.format];
    return FEEDFS_OK;
}

const struct step_type step_decode_image = {
    .name = "decode_image",
    .keys = keys,
    STEP_ARGS(struct decode_image, 0),
    .check = check,
    .takes = TAKES_STRINGS,
    .flags = OP_COSTLY,
    .stage = STAGE_DECODE,
    .compile = compile,
    .apply = decode,
    .apply_before_crop = decode_for_crop,
};
