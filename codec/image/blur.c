/* Each row is blurred across into a ring of the last few rows, and those are then summed down. Bytes under a
 * short kernel are worked on as levels, and all else in float64. */
#include "codec/image/blur.h"

#include <assert.h>

#include "codec/base/portable.h"
#include "codec/image/blended.h"
#include "codec/image/blur_rows.h"
#include "codec/image/rows.h"

#define MOST_PAIRS (LONGEST_BLUR / 2 + 1)
#define NEGLIGIBLE_WEIGHT 0x1p-60 /* beside the middle one */
#define ROW_ALIGN 64

/* The weights along one axis, from the middle outwards. Each is for the sum of a pair of values. */
struct bell {
    size_t count;
    double weights[MOST_PAIRS];
    size_t fixed_count; /* without the last ones, which round to 0 */
    int16_t fixed[MOST_PAIRS];
};

struct blur {
    const struct blur_job *job;
    bool is_fixed;
    struct bell across, down;
    size_t count, pixel_size;    /* the values in a row, and the bytes of a pixel that is worked on */
    size_t ring_rows, row_size;  /* row y of the picture is row y % ring_rows of the ring */
    uint8_t *line, *ring, *sums; /* `line` has room on both sides for its reflections */
};

static void bell_init(struct bell *bell, double sigma, int64_t size)
{
    assert(sigma > 0 && size % 2 == 1 && size <= LONGEST_BLUR);
    double total = bell->weights[0] = 0.5, so_far = 0;
    for (bell->count = 1; bell->count <= (size_t)size / 2; bell->count++) {
        double distance = (double)bell->count / sigma, weight = portable_exp(-0.5 * distance * distance);
        if (weight < NEGLIGIBLE_WEIGHT)
            break;
        total += bell->weights[bell->count] = weight;
    }
    bell->fixed_count = 1;
    for (size_t i = 0; i < bell->count; i++) {
        double share = bell->weights[i] / total;
        bell->weights[i] = share / 2;
        bell->fixed[i] = (int16_t)(filter_fixed_sum(so_far + share) - filter_fixed_sum(so_far));
        so_far += share;
        if (bell->fixed[i] != 0)
            bell->fixed_count = i + 1;
    }
}

/* The place inside a side that NumPy's `reflect` gives, which does not repeat the edge. */
static size_t reflect(ptrdiff_t place, ptrdiff_t side)
{
    ptrdiff_t period = 2 * (side - 1);
    place = place < 0 ? -place : place;
    if (place > period)
        place = period ? place % period : 0;
    return place < side ? place : period - place;
}

static void weigh(const struct blur *blur, void *dst, const struct blur_pair *pairs, const struct bell *bell)
{
    const struct blur_kernels *kernels = blur_kernels_at(blur->job->kernels->level);
    if (blur->is_fixed)
        kernels->weigh(dst, pairs, bell->fixed, bell->count, blur->count);
    else
        kernels->weigh_reals(dst, pairs, bell->weights, bell->count, blur->count);
}

static ALWAYS_INLINE void reflect_ends(const struct blur *blur, size_t pixel_size)
{
    uint8_t *line = blur->line;
    ptrdiff_t width = blur->job->source.width;
    for (ptrdiff_t i = 1; i < (ptrdiff_t)blur->across.count; i++) {
        size_t inward = reflect(i, width);
        memcpy(line - i * pixel_size, line + inward * pixel_size, pixel_size);
        memcpy(line + (width - 1 + i) * pixel_size, line + (width - 1 - inward) * pixel_size, pixel_size);
    }
}

static void load_line(const struct blur *blur, size_t y)
{
    const struct blur_job *job = blur->job;
    const uint8_t *row = job->source.pixels + y * job->source.stride;
    if (blur->is_fixed)
        blur_kernels_at(job->kernels->level)->widen((int16_t *)blur->line, row, blur->count);
    else
        job->kernels->cast(blur->line, FEEDFS_FLOAT64, row, job->dtype, blur->count);
    if (blur->pixel_size == 3 * sizeof(int16_t))
        reflect_ends(blur, 3 * sizeof(int16_t));
    else
        reflect_ends(blur, blur->pixel_size);
}

static void store_sums(const struct blur *blur, size_t y)
{
    const struct blur_job *job = blur->job;
    uint8_t *row = job->pixels + y * blur->count * dtype_size(job->dtype);
    if (blur->is_fixed)
        row_kernels_at(job->kernels->level)->narrow(row, (const int16_t *)blur->sums, blur->count);
    else
        blended_store(row, job->dtype, (double *)blur->sums, blur->count, job->kernels);
}

/* False when out of memory. */
static bool allocate_rows(struct blur *blur)
{
    size_t value_size = blur->is_fixed ? sizeof(int16_t) : sizeof(double);
    blur->pixel_size = blur->job->channels * value_size;
    /* An odd number of cache lines spreads a column's values over the cache's sets. */
    blur->row_size = round_up(blur->count, BLUR_GROUP) * value_size | ROW_ALIGN;
    blur->ring_rows = 1;
    while (blur->ring_rows < 2 * blur->down.count - 1)
        blur->ring_rows *= 2;
    size_t margin = round_up(blur->across.count * blur->pixel_size, ROW_ALIGN),
           line_size = blur->row_size + 2 * margin, rows = min_u64(blur->ring_rows, blur->job->source.height);
    uint8_t *memory = arena_alloc(blur->job->temporary, ROW_ALIGN + line_size + (1 + rows) * blur->row_size);
    if (!memory)
        return false;
    memory += -(uintptr_t)memory % ROW_ALIGN;
    memset(memory, 0, line_size);
    blur->line = memory + margin;
    blur->sums = memory + line_size;
    blur->ring = blur->sums + blur->row_size;
    return true;
}

static uint8_t *ring_row(const struct blur *blur, ptrdiff_t y)
{
    return blur->ring + (reflect(y, blur->job->source.height) & (blur->ring_rows - 1)) * blur->row_size;
}

feedfs_status blur_picture(const struct blur_job *job, feedfs_error *err)
{
    assert(job->source.height > 0 && job->source.width > 0);
    struct blur blur;
    blur.job = job;
    blur.count = job->source.width * job->channels;
    bell_init(&blur.across, job->sigma, job->size.width);
    bell_init(&blur.down, job->sigma, job->size.height);
    blur.is_fixed = job->dtype == FEEDFS_UINT8 &&
                    max_u64(blur.across.fixed_count, blur.down.fixed_count) <= MOST_FIXED_PAIRS;
    if (blur.is_fixed) {
        blur.across.count = blur.across.fixed_count;
        blur.down.count = blur.down.fixed_count;
    }
    if (!allocate_rows(&blur))
        return error_nomem(err);

    struct blur_pair across[MOST_PAIRS], down[MOST_PAIRS];
    for (size_t i = 0; i < blur.across.count; i++)
        across[i] = (struct blur_pair){blur.line - i * blur.pixel_size, blur.line + i * blur.pixel_size};
    ptrdiff_t height = job->source.height, pairs = (ptrdiff_t)blur.down.count, loaded = 0;
    for (ptrdiff_t y = 0; y < height; y++) {
        for (; loaded < y + pairs && loaded < height; loaded++) {
            load_line(&blur, loaded);
            weigh(&blur, ring_row(&blur, loaded), across, &blur.across);
        }
        for (ptrdiff_t i = 0; i < pairs; i++)
            down[i] = (struct blur_pair){ring_row(&blur, y - i), ring_row(&blur, y + i)};
        weigh(&blur, blur.sums, down, &blur.down);
        store_sums(&blur, y);
    }
    return FEEDFS_OK;
}
