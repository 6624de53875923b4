/* Finds the shape of raw pixels that come without their sizes, as MNIST's and CIFAR's often do. */
#include <math.h>

#include "fs/infer/recipes/pictures.h"
#include "fs/infer/samples.h"

#define LEAST_SIDE 8
#define BYTES_TRIED (UINT64_C(1) << 20)
#define CLEAR_SHARE 0.95 /* of every other distance, at most, for the one between rows */

/* Distances between bytes. If the row is as long as supposed, values a row apart are the most alike. */
enum { ROW, ROW_AND_PIXEL, ROW_LESS_PIXEL, TWO_ROWS, THREE_ROWS, HALF_ROW, THIRD_ROW, QUARTER_ROW, LAGS };

struct layout {
    uint64_t side, pixel; /* the latter in bytes */
    uint64_t differences[LAGS];
};

struct square_survey {
    struct layout layouts[2]; /* with planes apart, and with each pixel's three channels together */
    size_t layout_count;
    uint64_t size, bytes_seen;
};

uint64_t square_side(uint64_t area)
{
    uint64_t side = (uint64_t)sqrt((double)area);
    return side * side == area ? side : 0;
}

static feedfs_status compare_rows(void *context, struct sampled *sample, feedfs_error *err)
{
    (void)err;
    struct square_survey *survey = context;
    const uint8_t *bytes = sample->bytes.data;
    for (size_t i = 0; i < survey->layout_count && sample->bytes.size == survey->size; i++) {
        struct layout *layout = &survey->layouts[i];
        uint64_t side = layout->side, count = min_u64(survey->size - 3 * side * layout->pixel, BYTES_TRIED);
        const uint64_t lags[LAGS] = {side,     side + 1, side - 1, 2 * side,
                                     3 * side, side / 2, side / 3, side / 4};
        for (int lag = 0; lag < LAGS; lag++) {
            for (uint64_t at = 0; at < count; at++)
                layout->differences[lag] += abs(bytes[at] - bytes[at + lags[lag] * layout->pixel]);
        }
    }
    survey->bytes_seen += sample->bytes.size;
    sample->is_enough = survey->bytes_seen > BYTES_TRIED;
    return FEEDFS_OK;
}

static bool is_borne_out(const struct layout *layout)
{
    for (int lag = ROW + 1; lag < LAGS; lag++) {
        if ((double)layout->differences[ROW] >= CLEAR_SHARE * (double)layout->differences[lag])
            return false;
    }
    return true;
}

feedfs_status find_square(const struct inference *inference, const struct schema *schema,
                          const struct choice *choice, uint64_t bytes, struct spec_shape *shape,
                          feedfs_error *err)
{
    int64_t channels = square_side(bytes) ? 1 : 3;
    int64_t side = bytes % channels ? 0 : (int64_t)square_side(bytes / channels);
    *shape = (struct spec_shape){0};
    if (side < LEAST_SIDE)
        return FEEDFS_OK;
    struct square_survey survey = {
        {{side, .pixel = 1}, {side, .pixel = 3}}, channels == 1 ? 1 : 2, .size = bytes};
    TRY(sampling_run(&(struct sampling){inference, schema, choice, .visit = compare_rows, &survey}, err));
    bool has_planes = is_borne_out(&survey.layouts[0]), has_pixels = is_borne_out(&survey.layouts[1]);
    if (has_planes != has_pixels)
        *shape = has_planes && channels > 1 ? (struct spec_shape){3, {channels, side, side}}
                                            : (struct spec_shape){3, {side, side, channels}};
    return FEEDFS_OK;
}
