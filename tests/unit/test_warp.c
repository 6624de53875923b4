/* The ways and kernels that warp, against each other. tests/python/test_warps.py compares them with Pillow.
 */
#include "codec/base/portable.h"
#include "codec/image/warp_ways.h"
#include "tests/unit/step_harness.h"

#define GUARD 0xa5
#define GUARD_SIZE 64

static double up_to(double most)
{
    return rng_between(&dice, (const double[]){-most, most});
}

static struct affine some_map(struct extent size)
{
    double share = between(0, 2) ? up_to(1.2) : (double)between(-4, 4) / 4;
    double width = (double)size.width, height = (double)size.height, step = WARP_TILES_LONGEST_STEP + 0.1;
    const struct affine maps[] = {
        affine_rotation(share * 180, size),
        {1, share, 0, 0, 1, 0},
        {1, 0, 0, share, 1, 0},
        {1, 0, share * width, 0, 1, 0},
        {1, 0, 0, 0, 1, share * height},
        {1, up_to(1e-2), up_to(3), 0, 1, 0},
        {1, 0, 0, up_to(1e-2), 1, up_to(3)},
        {2 * share, 0, width / 2, 0, up_to(2), height / 2},
        {up_to(step), up_to(step), width / 2, up_to(step), up_to(step), height / 2},
    };
    return maps[rng_below(&dice, COUNT_OF(maps))];
}

/* Half of the sources are black and white, which overshoots most. */
static struct warp_job some_job(enum resize_method method)
{
    int64_t longest = between(0, 3) ? 12 : 140;
    struct warp_job job = {.dtype = FEEDFS_UINT8,
                           .channels = between(1, 5),
                           .method = method,
                           .size = {between(1, longest), between(1, longest)},
                           .kernels = kernels_at(SIMD_NONE),
                           .temporary = &memory};
    size_t stride = job.size.width * job.channels + between(0, 5), size = stride * job.size.height;
    uint8_t *pixels = noise(size);
    for (size_t i = between(0, 1) ? 0 : size; i < size; i++)
        pixels[i] = pixels[i] % 2 * UINT8_MAX;
    job.source = (struct picture){pixels, stride, job.size.height, job.size.width, between(0, 1)};
    job.fill = between(0, 1) ? noise(job.channels) : NULL;
    job.to_source = some_map(job.size);
    if (between(0, 5) == 0)
        job.size = (struct extent){between(1, longest), between(1, longest)};
    return job;
}

static size_t result_size(const struct warp_job *job)
{
    return job->size.height * job->size.width * warp_pixel_size(job);
}

static const uint8_t *result_of(struct warp_job job)
{
    size_t size = result_size(&job);
    job.pixels = noise(size + GUARD_SIZE);
    memset(job.pixels + size, GUARD, GUARD_SIZE);
    assert_int_equal(warp_picture(&job, NULL), FEEDFS_OK);
    for (size_t i = 0; i < GUARD_SIZE; i++)
        assert_int_equal(job.pixels[size + i], GUARD);
    return job.pixels;
}

static void *as_doubles(const uint8_t *bytes, size_t count)
{
    void *values = arena_alloc(&memory, count * sizeof(double));
    assert_non_null(values);
    kernels_at(SIMD_NONE)->cast(values, FEEDFS_FLOAT64, bytes, FEEDFS_UINT8, count);
    return values;
}

static void every_level_gives_the_same_bytes(void **state)
{
    for (int round = 0; round < 900; round++, forget(state)) {
        struct warp_job job = some_job(round % 3);
        const uint8_t *plain = result_of(job);
        for (int level = SIMD_NONE; level < SIMD_LEVELS; level++) {
            job.kernels = kernels_at(level);
            if (job.kernels)
                assert_memory_equal(result_of(job), plain, result_size(&job));
        }
    }
}

/* Bytes are rounded down, and fixed point errs by less than a tenth of a level. */
static void bytes_agree_with_doubles(void **state)
{
    for (int round = 0; round < 600; round++, forget(state)) {
        struct warp_job job = some_job(round % 3), exact = job;
        job.kernels = kernels_best();
        exact.dtype = FEEDFS_FLOAT64;
        exact.source.pixels = as_doubles(job.source.pixels, job.source.stride * job.source.height);
        exact.source.stride *= sizeof(double);
        exact.fill = job.fill ? as_doubles(job.fill, job.channels) : NULL;
        const uint8_t *bytes = result_of(job);
        const double *values = (const void *)result_of(exact);
        for (size_t i = 0; i < result_size(&job); i++) {
            double lost = fmin(fmax(values[i], 0), UINT8_MAX) - bytes[i];
            if (job.method == RESIZE_NEAREST ? lost != 0 : lost < -0.5 || lost > 1.1)
                fail_msg("round %d, value %zu: %d for %g", round, i, bytes[i], values[i]);
        }
    }
}

static void a_flat_picture_stays_flat(void **state)
{
    for (int round = 0; round < 256; round++, forget(state)) {
        struct warp_job job = some_job(round % 2);
        uint8_t *flat = noise(job.source.stride * job.source.height);
        memset(flat, round, job.source.stride * job.source.height);
        job.source.pixels = job.fill = flat;
        const uint8_t *result = result_of(job);
        for (size_t i = 0; i < result_size(&job); i++)
            assert_int_equal(result[i], round);
    }
}

static void a_flipped_source_is_read_from_the_right(void **state)
{
    (void)state;
    for (int method = RESIZE_BILINEAR; method <= RESIZE_NEAREST; method++) {
        struct warp_job job = {.source = {keep("abcd", 4).data, 4, 1, 4, true},
                               .dtype = FEEDFS_UINT8,
                               .channels = 1,
                               .method = method,
                               .to_source = {1, 0, 1, 0, 1, 0},
                               .size = {1, 4},
                               .fill = (const uint8_t *)"-",
                               .kernels = kernels_best(),
                               .temporary = &memory};
        assert_memory_equal(result_of(job), "cba-", 4);
    }
}

static void sines_and_cosines_are_libms_to_the_last_bits(void **state)
{
    (void)state;
    for (int round = 0; round < 10000; round++) {
        double degrees = round < 49 ? (round - 24) * 15 : up_to(360), radians = degrees * (M_PI / 180);
        assert_true(fabs(portable_sin_degrees(degrees) - sin(radians)) < 3e-16);
        assert_true(fabs(portable_cos_degrees(degrees) - cos(radians)) < 3e-16);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(every_level_gives_the_same_bytes, forget),
        cmocka_unit_test_teardown(bytes_agree_with_doubles, forget),
        cmocka_unit_test_teardown(a_flat_picture_stays_flat, forget),
        cmocka_unit_test_teardown(a_flipped_source_is_read_from_the_right, forget),
        cmocka_unit_test(sines_and_cosines_are_libms_to_the_last_bits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
