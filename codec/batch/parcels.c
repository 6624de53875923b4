#include "codec/batch/parcels.h"

#include "codec/image/resize.h"
#include "codec/jpeg/decode.h"
#include "codec/jpeg/planes.h"
#include "codec/jpeg/range.h"
#include "codec/plan/parcel_format.h"
#include "codec/steps/decode_image.h"
#include "codec/steps/pictures.h"

/* Bound the GPU memory that a batch needs meanwhile. */
#define SCRATCH_PER_ROW (UINT64_C(4) << 20)
#define SCRATCH_PER_BATCH (UINT64_C(256) << 20)

static struct parcel_tally *tally_of(struct parcels parcels)
{
    return (struct parcel_tally *)(void *)parcels.start;
}

static struct parcel_row *row_of(struct parcels parcels, uint64_t row)
{
    return (struct parcel_row *)(void *)(tally_of(parcels) + 1) + row;
}

static uint64_t front_bytes(struct parcels parcels)
{
    return round_up(sizeof(struct parcel_tally) + parcels.rows * sizeof(struct parcel_row), PARCEL_ALIGN);
}

static uint64_t pixel_bytes(struct parcels parcels)
{
    return type_items_from(&parcels.tensor->type, 0);
}

void parcels_begin(struct parcels parcels)
{
    memset(parcels.start, 0, front_bytes(parcels));
    tally_of(parcels)->used = front_bytes(parcels);
}

/* Adds to a total that threads share, unless that would pass the limit. */
static bool take(uint64_t *total, uint64_t bytes, uint64_t limit, uint64_t *before)
{
    *before = __atomic_load_n(total, __ATOMIC_RELAXED);
    do {
        if (bytes > limit - *before)
            return false;
    } while (!__atomic_compare_exchange_n(total, before, *before + bytes, true, __ATOMIC_RELAXED,
                                          __ATOMIC_RELAXED));
    return true;
}

static uint8_t *place_row(struct parcels parcels, struct parcel_row *row, uint64_t bytes,
                          enum parcel_refusal refusal)
{
    struct parcel_tally *tally = tally_of(parcels);
    row->offset = __atomic_fetch_add(&tally->used, round_up(bytes, PARCEL_ALIGN), __ATOMIC_RELAXED);
    row->is_parcel = refusal == PARCEL_SENT;
    __atomic_fetch_add(&tally->rows[refusal], 1, __ATOMIC_RELAXED);
    return parcels.start + row->offset;
}

/* Every row can still have its pixels, whatever the parcels before it have taken. */
static bool find_room(struct parcels parcels, struct parcel_row *row, uint64_t bytes, uint64_t scratch)
{
    struct parcel_tally *tally = tally_of(parcels);
    uint64_t own = round_up(pixel_bytes(parcels), PARCEL_ALIGN), before;
    uint64_t spare = parcels.bytes - parcels.rows * own - front_bytes(parcels);
    return scratch <= SCRATCH_PER_BATCH &&
           take(&tally->excess, saturating_difference(round_up(bytes, PARCEL_ALIGN), own), spare, &before) &&
           take(&tally->scratch, scratch, SCRATCH_PER_BATCH + parcels.rows * SCRATCH_PER_ROW, &row->scratch);
}

static uint32_t reserve(uint64_t *size, uint64_t bytes)
{
    uint64_t offset = *size;
    *size += round_up(bytes, PARCEL_ALIGN);
    return (uint32_t)offset;
}

/* Returns its size. The offsets hold only if that is below 4 GiB. */
static uint64_t lay_out_scratch(struct parcel *parcel)
{
    const struct jpeg_frame *frame = &parcel->frame;
    const struct picture_path *path = &parcel->path;
    struct parcel_scratch *scratch = &parcel->scratch;
    uint64_t size = 0, rows = parcel->window.bottom - parcel->window.top;
    reserve(&size, JPEG_TABLES * sizeof(struct parcel_table));
    for (uint32_t c = 0; c < frame->components; c++) {
        scratch->strides[c] = (parcel->window.right - parcel->window.left) * 8 * (c ? 1 : frame->across);
        scratch->planes[c] = reserve(&size, rows * 8 * (c ? 1 : frame->down) * scratch->strides[c]);
    }
    scratch->pixels =
        reserve(&size, sizeof(uint32_t) * path->source.size[PATH_DOWN] * path->source.size[PATH_ACROSS]);
    for (int axis = 0; axis < 2; axis++) {
        scratch->spans[axis] = reserve(&size, sizeof(struct parcel_span) * path->result.size[axis]);
        scratch->weights[axis] =
            reserve(&size, sizeof(int16_t) * path->result.size[axis] * path->axes[axis].taps);
    }
    return size;
}

/* The window's segments of one row of MCUs lie end to end. */
struct strip {
    const uint64_t *entries;
    uint32_t segments;
    struct slice bytes;
};

static struct strip strip_at(const struct jpeg_file *file, struct jpeg_window window, uint32_t row)
{
    const uint64_t *entries = jpeg_file_entry(file, row, window.left / file->frame.spacing);
    uint32_t segments = jpeg_segments_in(&file->frame, window.right - window.left);
    uint64_t end = entries[segments] + 8; /* a last byte of 0xff needs its zero */
    return (struct strip){entries, segments, jpeg_file_bytes(file, entries[0], end)};
}

static void copy_strips(struct parcel *parcel, const struct jpeg_file *file)
{
    uint64_t *entries = (uint64_t *)(parcel + 1);
    uint8_t *bytes = (uint8_t *)(entries + parcel->segments), *next = bytes;
    for (uint32_t row = parcel->window.top; row < parcel->window.bottom; row++) {
        struct strip strip = strip_at(file, parcel->window, row);
        uint64_t shift = 8 * ((next - bytes) - (strip.bytes.data - file->scan.data));
        for (uint32_t i = 0; i < strip.segments; i++)
            *entries++ = strip.entries[i] + shift;
        next = mempcpy(next, strip.bytes.data, strip.bytes.size);
    }
}

static bool send_parcel(struct parcels parcels, struct parcel_row *row, const struct jpeg_file *file,
                        const struct decode_job *job, const struct picture_path *path)
{
    const struct path_rectangle *source = &path->source;
    struct region needed = {source->start[PATH_DOWN], source->start[PATH_ACROSS], source->size[PATH_DOWN],
                            source->size[PATH_ACROSS]};
    struct parcel parcel = {.frame = file->frame,
                            .window = jpeg_window_for(&file->frame, needed),
                            .path = *path,
                            .fast = job->fast_dct,
                            .gives_luma = jpeg_gives_luma(job)};
    parcel.window.left -= parcel.window.left % file->frame.spacing;
    uint64_t bytes = 0;
    for (uint32_t y = parcel.window.top; y < parcel.window.bottom; y++) {
        struct strip strip = strip_at(file, parcel.window, y);
        parcel.segments += strip.segments;
        bytes += strip.bytes.size;
    }
    parcel.bytes = (uint32_t)bytes;
    uint64_t size = sizeof parcel + parcel.segments * sizeof(uint64_t) + bytes;
    if (max_u64(path->axes[PATH_DOWN].taps, path->axes[PATH_ACROSS].taps) > FIXED_MAX_TAPS ||
        bytes > file->scan.size + file->frame.rows * UINT64_C(2) || /* only wrong entry points overlap so */
        !find_room(parcels, row, size, lay_out_scratch(&parcel)))
        return false;
    copy_strips(memcpy(place_row(parcels, row, size, PARCEL_SENT), &parcel, sizeof parcel), file);
    uint32_t *most = &tally_of(parcels)->most_segments, seen = 0;
    while (seen < parcel.segments && !__atomic_compare_exchange_n(most, &seen, parcel.segments, true,
                                                                  __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
    return true;
}

/* Runs the steps on the picture's size alone. False if one fails, or the result has not the tensor's size. */
static bool find_path(const struct plan_tensor *tensor, const struct decode_job *job,
                      struct picture_path *path, struct run *run)
{
    struct value value = {.items = &job->file, .count = 1};
    *path = (struct picture_path){.source.size = {job->info.height, job->info.width}};
    run->shapes_only = true;
    run->path = path;
    feedfs_status status = tensor_run_ops(tensor, 0, tensor->op_count - 1, NULL, &value, run);
    run->shapes_only = false;
    run->path = NULL;
    if (status != FEEDFS_OK)
        return false;
    const struct picture *picture = value.items;
    path->flipped = picture->flipped;
    if (!path->is_resized)
        path_resize(path, &(struct resize_job){.method = RESIZE_NEAREST,
                                               .antialias = true,
                                               .source = *picture,
                                               .size = picture_extent(picture)});
    return extent_equal(picture_extent(picture), (struct extent){tensor->type.dims[0], tensor->type.dims[1]});
}

/* Whatever fails here fails again on the host's way, which then says why. */
static enum parcel_refusal try_parcel(struct parcels parcels, struct parcel_row *row,
                                      const struct record *record, struct run *run)
{
    if (!run->jpeg_keeper)
        return PARCEL_NO_DECODER;
    struct value value;
    struct decode_job job;
    struct jpeg_file file;
    struct picture_path path;
    run->destination = NULL;
    if (origin_read(&parcels.tensor->origin, record->found, record->number, &value, run) != FEEDFS_OK ||
        decode_image_job(parcels.tensor->ops, *(const struct slice *)value.items, &job, run) != FEEDFS_OK ||
        job.info.format != PICTURE_JPEG || !find_path(parcels.tensor, &job, &path, run))
        return PARCEL_FOREIGN;
    if (path.pads)
        return PARCEL_PADS;
    job.temporary = picture_temporary(run);
    if (jpeg_file_open(&file, &job, run->jpeg_keeper, NULL) != FEEDFS_OK || file.standing == JPEG_FOREIGN)
        return PARCEL_FOREIGN;
    if (file.standing != JPEG_KNOWN)
        return file.standing == JPEG_NEW ? PARCEL_NEW : PARCEL_TOO_SMALL;
    if (!(file.table->verdict & JPEG_IN_RANGE(job.fast_dct)))
        return PARCEL_FOREIGN;
    return send_parcel(parcels, row, &file, &job, &path) ? PARCEL_SENT : PARCEL_TOO_LARGE;
}

feedfs_status parcels_write(struct parcels parcels, uint64_t row, const struct plan *plan,
                            struct record *record, struct run *run)
{
    struct parcel_row *entry = row_of(parcels, row);
    if (!entry->offset) {
        enum parcel_refusal refusal = try_parcel(parcels, entry, record, run);
        if (refusal != PARCEL_SENT)
            place_row(parcels, entry, pixel_bytes(parcels), refusal);
    }
    if (entry->is_parcel)
        return FEEDFS_OK;
    struct value value;
    uint8_t *place = parcels.start + entry->offset;
    TRY(record_evaluate(plan, parcels.tensor, record, place, pixel_bytes(parcels), &value, run));
    if (value.items != place)
        memcpy(place, value.items, pixel_bytes(parcels));
    return FEEDFS_OK;
}
