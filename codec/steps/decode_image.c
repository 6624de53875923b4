/* decode_image: JPEG, PNG, WebP, BMP, GIF and TIFF files to pictures. */
#include "codec/steps/decode_image.h"

#include "codec/base/majority.h"
#include "codec/jpeg/decode.h"
#include "codec/steps/pictures.h"

struct decode_image {
    int64_t channels; /* 0 is as many as are stored */
    bool fast_dct, keep_indices;
    enum { DEPTH_STORED, DEPTH_8, DEPTH_16 } depth;
    bool all_formats; /* `compile` also sets it unless bad records are skipped */
};

#define AT(member) FIELD_AT(struct decode_image, member)

static const struct field keys[] = {
    {"channels", &value_count, AT(channels), .high = UINT16_MAX, .digest_slot = SLOT_CHANNELS},
    {"dct", &value_choice, AT(fast_dct), FIELD_WORDS("accurate", "fast"), .digest_slot = SLOT_DCT},
    {"palette", &value_choice, AT(keep_indices), FIELD_WORDS("colors", "indices"),
     .digest_slot = SLOT_PALETTE},
    {"depth", &value_choice, AT(depth), FIELD_WORDS("stored", "8", "16"), .omit_zero = true},
    {"formats", &value_choice, AT(all_formats), FIELD_WORDS("auto", "all"), .omit_zero = true},
    {0},
};

static feedfs_status probe(const struct decode_image *wanted, struct picture_info *info, struct slice file,
                           feedfs_error *err)
{
    TRY(picture_probe(info, file, err));
    if (picture_format_is_newer(info->format) && !wanted->all_formats)
        return error_set(
            err, FEEDFS_ERR_DATA,
            "the picture is %s, which on_error: skip leaves out unless you add decode_image: {formats: all}",
            picture_format_name(info->format));
    return FEEDFS_OK;
}

static bool has_depth(feedfs_dtype dtype)
{
    return dtype == FEEDFS_UINT8 || dtype == FEEDFS_UINT16;
}

static feedfs_status check_dtype(const struct op *op, const struct picture_info *info, feedfs_error *err)
{
    const struct decode_image *wanted = op->args;
    if (info->dtype == op->out.dtype || (wanted->depth && has_depth(info->dtype)))
        return FEEDFS_OK;
    if (wanted->depth)
        return error_set(
            err, FEEDFS_ERR_DATA,
            "the picture holds %s numbers, which have no range for `depth` to keep; leave it out",
            dtype_name(info->dtype));
    if (has_depth(info->dtype) && has_depth(op->out.dtype))
        return error_set(err, FEEDFS_ERR_DATA,
                         "the picture has %d bits a channel, but the view's others have %zu; choose with "
                         "decode_image: {depth: 8} or {depth: 16}",
                         info->depth, 8 * dtype_size(op->out.dtype));
    return error_set(err, FEEDFS_ERR_DATA,
                     "the picture holds %s numbers, but the view's others hold %s; store all in one dtype",
                     dtype_name(info->dtype), dtype_name(op->out.dtype));
}

static feedfs_status check_fit(const struct op *op, const struct picture_info *info, feedfs_error *err)
{
    const struct decode_image *wanted = op->args;
    int channels = (int)op->out.picture.channels;
    TRY(check_dtype(op, info, err));
    if (wanted->keep_indices && !info->has_palette && info->channels != 1 && info->format != PICTURE_GIF)
        return error_set(
            err, FEEDFS_ERR_DATA,
            "the picture has neither a palette nor one grey channel, which palette: indices needs");
    if (!wanted->keep_indices && !channels_can_convert(channels, info->channels, info->dtype))
        return error_set(err, FEEDFS_ERR_DATA,
                         "the picture has %d channels of %s, which cannot be converted to %d", info->channels,
                         dtype_name(info->dtype), channels);
    if (!wanted->keep_indices && !wanted->channels && channels < 3 && info->channels >= 3)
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
    TRY(probe(wanted, &job->info, file, run->err));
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
    return picture_decode(job, run->err);
}

/* Indices keep their numbers, where levels are scaled. */
static feedfs_status convert_indices(const struct decode_job *job, const uint8_t *stored, size_t count,
                                     struct run *run)
{
    if (job->info.depth == 8) {
        run->kernels->cast(job->pixels, FEEDFS_UINT16, stored, FEEDFS_UINT8, count);
        return FEEDFS_OK;
    }
    for (size_t i = 0; i < count; i++) {
        uint16_t index = load_u16(stored + 2 * i);
        if (index > UINT8_MAX)
            return error_set(run->err, FEEDFS_ERR_DATA, "the picture has the index %u, which needs depth: 16",
                             index);
        job->pixels[i] = (uint8_t)index;
    }
    return FEEDFS_OK;
}

/* From 16 bits to 8, or the reverse. Color is narrowed before it is weighed, as in Pillow. */
static feedfs_status decode_to_depth(const struct decode_job *job, struct run *run)
{
    struct decode_job stored = *job;
    size_t count = (size_t)job->info.height * job->info.width;
    if (job->info.depth == 16 && job->channels < 3 && job->info.channels >= 3 && !job->keep_indices)
        stored.channels += 2;
    stored.needed = (struct region){0, 0, job->info.height, job->info.width};
    if (!(stored.pixels = arena_alloc(job->temporary, count * stored.channels * job->info.depth / 8)))
        return error_nomem(run->err);
    TRY(decode_file(&stored, run));
    if (job->keep_indices)
        return convert_indices(job, stored.pixels, count, run);
    if (job->info.depth == 8) {
        samples_widen(job->pixels, stored.pixels, count * job->channels);
    } else {
        samples_narrow(stored.pixels, stored.pixels, count * stored.channels);
        channels_convert(job->pixels, job->channels, stored.pixels, stored.channels, count, 8);
    }
    return FEEDFS_OK;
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
        job.needed = picture_needed_by(crop, size, run);
        job.temporary = picture_temporary(run);
        TRY(job.info.dtype == op->out.dtype ? decode_file(&job, run) : decode_to_depth(&job, run));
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
static feedfs_status find_usual(struct picture_info *usual, struct program *program,
                                const struct decode_image *wanted, feedfs_error *err)
{
    struct majority formats = {0}, sizes = {0}, dtypes = {0}, alphas = {0}, bands = {0};
    bool any_color = false;
    for (size_t i = 0; i < program->example_count; i++) {
        struct picture_info info;
        feedfs_status status = probe(wanted, &info, program->examples[i], i ? NULL : &program->no_picture);
        if (status == FEEDFS_ERR_NOMEM)
            return error_nomem(err);
        if (status != FEEDFS_OK)
            continue;
        majority_vote(&sizes, (uint64_t)info.height << 32 | info.width);
        majority_vote(&formats, info.format);
        majority_vote(&dtypes, info.dtype);
        majority_vote(&alphas, info.channels % 2 == 0);
        majority_vote(&bands, info.channels > 4 ? info.channels : 0);
        program->has_jpegs |= info.format == PICTURE_JPEG;
        any_color |= info.channels == 3 || info.channels == 4;
    }
    uint64_t size = majority_winner(&sizes, 0), many = majority_winner(&bands, 0);
    uint64_t few = (any_color || !size ? 3 : 1) + majority_winner(&alphas, 0);
    *usual = (struct picture_info){.format = majority_winner(&formats, PICTURE_JPEG),
                                   .height = size >> 32,
                                   .width = (uint32_t)size,
                                   .channels = (int)(many ? many : few),
                                   .dtype = majority_winner(&dtypes, FEEDFS_UINT8)};
    return FEEDFS_OK;
}

static feedfs_status compile(struct program *program, struct op *op, feedfs_error *err)
{
    struct decode_image *wanted = op->args;
    if (wanted->keep_indices && wanted->channels > 1)
        return error_set(err, FEEDFS_ERR_SPEC, "palette: indices gives one channel; leave out channels");
    wanted->all_formats |= !program->skips_bad_records;
    struct picture_info usual;
    TRY(find_usual(&usual, program, wanted, err));
    if (wanted->channels > 4 && usual.height && usual.channels != wanted->channels)
        return error_set(
            err, FEEDFS_ERR_SPEC,
            "'channels' must be from 1 to 4, or else as many as are stored, and the first pictures have %d",
            usual.channels);
    int64_t channels = wanted->keep_indices ? 1 : wanted->channels;
    op->out.form = FORM_PICTURES;
    op->out.dtype = usual.dtype;
    if (wanted->depth)
        op->out.dtype = wanted->depth == DEPTH_8 ? FEEDFS_UINT8 : FEEDFS_UINT16;
    op->out.picture.channels = channels ? channels : usual.channels;
    op->out.picture.channel_axis = true;
    program->learned_shape |= !channels && usual.channels < 3;
    program->usual_size = (struct extent){usual.height, usual.width};
    program->holds_indices = wanted->keep_indices;
    program->decoding = picture_format_name(usual.format);
    return FEEDFS_OK;
}

static void digest_strictness(const struct op *op, struct digest *digest)
{
    if (((const struct decode_image *)op->step->args)->all_formats)
        picture_add_newer_libraries(digest);
}

const struct step_type step_decode_image = {
    .name = "decode_image",
    .keys = keys,
    STEP_ARGS(struct decode_image, 0),
    .digest_strictness = digest_strictness,
    .takes = TAKES_STRINGS,
    .flags = OP_COSTLY,
    .stage = STAGE_DECODE,
    .compile = compile,
    .apply = decode,
    .apply_before_crop = decode_for_crop,
};
