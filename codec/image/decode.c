/* The decode_image step. */
#include <inttypes.h>

#include "codec/base/majority.h"
#include "codec/image/crop.h"
#include "codec/image/formats.h"

static feedfs_status check_fit(const struct op *op, const struct picture_info *info, feedfs_error *err)
{
    int depth = 8 * (int)dtype_size(op->out.dtype);
    if (info->depth != depth)
        return error_set(
            err, FEEDFS_ERR_DATA,
            "the picture has %d bits a channel, but the view's others have %d; store all at one depth",
            info->depth, depth);
    if (op->step->keep_indices && !info->has_palette && info->channels != 1)
        return error_set(
            err, FEEDFS_ERR_DATA,
            "the picture has neither a palette nor one grey channel, which palette: indices needs");
    if (!op->step->keep_indices && !op->step->channels && op->out.picture.channels < 3 && info->channels >= 3)
        return error_set(err, FEEDFS_ERR_SPEC,
                         "this picture is in color, but the first ones are grey; choose with "
                         "decode_image: {channels: 3} or {channels: 1}");
    return FEEDFS_OK;
}

static feedfs_status decode_file(const struct decode_job *job, feedfs_error *err)
{
    if (job->info.format == PICTURE_JPEG)
        return jpeg_file_decode(job, err);
    return job->info.format == PICTURE_PNG ? png_file_decode(job, err) : webp_file_decode(job, err);
}

/* If the crop fails, it says so itself when it runs. */
static struct region needed_region(const struct op *crop, struct extent size, const struct run *run)
{
    struct region region;
    if (!crop || crop_choose(&region, crop->args, size, op_rng(crop, run), NULL) != FEEDFS_OK)
        return (struct region){0, 0, size.height, size.width};
    region = region_inside(region, size);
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
        struct decode_job job = {.file = files[i],
                                 .channels = (int)op->out.picture.channels,
                                 .fast_dct = op->step->fast_dct,
                                 .keep_indices = op->step->keep_indices};
        TRY(picture_probe(&job.info, job.file, run->err));
        TRY(check_fit(op, &job.info, run->err));
        struct extent size = {job.info.height, job.info.width};
        if ((total += size.height * size.width * pixel_size) > MAX_VALUE_BYTES)
            return error_set(run->err, FEEDFS_ERR_DATA,
                             "the pictures are past the limit of %" PRIu64 " bytes", MAX_VALUE_BYTES);
        TRY(picture_allocate(&pictures[i], &job.pixels, size, pixel_size, run));
        if (run->shapes_only)
            continue;
        job.needed = needed_region(crop, size, run);
        if (!(job.temporary = picture_temporary(run)))
            return error_nomem(run->err);
        TRY(decode_file(&job, run->err));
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

void program_fuse_crop(struct program *program)
{
    if (program->op_count >= 2 && program->ops[program->op_count - 2].run == decode)
        program->ops[program->op_count - 2].run_for_next = decode_for_crop;
}

/* One color picture outvotes any number of grey ones, since grey widens to color without loss. */
static struct picture_info usual_picture(const struct program *program)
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
        any_color |= info.channels >= 3;
    }
    uint64_t size = majority_winner(&sizes, 0);
    return (struct picture_info){.format = majority_winner(&formats, PICTURE_JPEG),
                                 .height = size >> 32,
                                 .width = (uint32_t)size,
                                 .channels = (any_color || !size ? 3 : 1) + (int)majority_winner(&alphas, 0),
                                 .depth = (int)majority_winner(&depths, 8)};
}

feedfs_status compile_decode_image(struct program *program, const struct spec_step *step, feedfs_error *err)
{
    if (step->keep_indices && step->channels > 1)
        return error_set(err, FEEDFS_ERR_SPEC, "palette: indices gives one channel; leave out channels");
    struct picture_info usual = usual_picture(program);
    struct type out = program->type;
    out.form = FORM_PICTURES;
    out.dtype = usual.depth == 16 ? FEEDFS_UINT16 : FEEDFS_UINT8;
    out.picture.height = out.picture.width = 0;
    out.picture.channels = step->keep_indices ? 1 : step->channels ? step->channels : usual.channels;
    out.picture.channel_axis = true;
    program->learned_shape |= !step->keep_indices && !step->channels && usual.channels < 3;
    program->usual_size[0] = usual.height;
    program->usual_size[1] = usual.width;

    static const char *const format_names[] = {"JPEG", "PNG", "WebP"};
    program->decoding = format_names[usual.format];
    program_add(program, step, decode, NULL, &out, OP_COSTLY, STAGE_DECODE);
    return FEEDFS_OK;
}
