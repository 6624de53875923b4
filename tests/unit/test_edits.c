/* Edits and blurs give the same bytes with any kernels, and edits the same together as one by one. */
#include "codec/image/blur.h"
#include "codec/image/edit.h"
#include "tests/unit/step_harness.h"

#define MOST_EDITS 6

/* It has gaps between its rows, and often a narrow range of values. */
static struct picture random_picture(size_t channels)
{
    size_t height = between(1, 24), width = between(1, 80), stride = width * channels + between(0, 1) * 5;
    uint8_t *pixels = noise(height * stride);
    int64_t low = between(0, 1) * between(0, 255), span = between(0, 1) ? 256 - low : between(1, 256 - low);
    for (size_t i = 0; i < height * stride; i++)
        pixels[i] = low + pixels[i] % span;
    return (struct picture){pixels, stride, height, width, false};
}

static struct edit random_edit(void)
{
    enum edit_kind kind = between(0, EDIT_EQUALIZE);
    if (kind == EDIT_HUE)
        return (struct edit){kind, rng_unit(&dice) - 0.5};
    if (kind == EDIT_SOLARIZE || kind == EDIT_SOLARIZE_ADD || kind == EDIT_POSTERIZE)
        return (struct edit){kind, (double)between(0, kind == EDIT_POSTERIZE ? 8 : 256)};
    return (struct edit){kind, rng_unit(&dice) * (between(0, 20) ? 2 : 1e30)};
}

static struct picture edited(struct picture source, size_t channels, const struct edit *edits, size_t count,
                             const struct kernels *kernels)
{
    size_t stride = source.width * channels;
    struct edit_job job = {source, channels, edits, count, noise(source.height * stride), kernels, &memory};
    assert_int_equal(edit_picture(&job, NULL), FEEDFS_OK);
    return (struct picture){job.pixels, stride, source.height, source.width, false};
}

static void a_list_of_edits_equals_plain_edits_one_by_one(void **state)
{
    for (int round = 0; round < 3000; round++, forget(state)) {
        size_t channels = between(0, 1) ? 3 : between(1, 4), count = between(1, MOST_EDITS);
        struct picture source = random_picture(channels), apart = source;
        struct edit edits[MOST_EDITS];
        for (size_t i = 0; i < count; i++) {
            edits[i] = random_edit();
            apart = edited(apart, channels, &edits[i], 1, kernels_at(SIMD_NONE));
        }
        struct picture together = edited(source, channels, edits, count, kernels_best());
        assert_memory_equal(together.pixels, apart.pixels, apart.height * apart.stride);
    }
}

/* The faces of the cube of colors hold every case of a hue. */
static void every_hue_turns_alike(void **state)
{
    for (size_t face = 0; face < 6; face++, forget(state)) {
        uint8_t *pixels = noise((size_t)3 << 16);
        for (size_t i = 0; i < 1 << 16; i++) {
            pixels[3 * i + face % 3] = face < 3 ? 0 : UINT8_MAX;
            pixels[3 * i + (face + 1) % 3] = i % 256;
            pixels[3 * i + (face + 2) % 3] = i / 256;
        }
        struct picture source = {pixels, 768, 256, 256, false};
        struct edit turn = {EDIT_HUE, rng_unit(&dice) - 0.5};
        assert_memory_equal(edited(source, 3, &turn, 1, kernels_at(SIMD_NONE)).pixels,
                            edited(source, 3, &turn, 1, kernels_best()).pixels, (size_t)3 << 16);
    }
}

static const uint8_t *blurred(struct blur_job job, const struct kernels *kernels)
{
    job.pixels = noise(job.source.height * job.source.stride);
    job.kernels = kernels;
    assert_int_equal(blur_picture(&job, NULL), FEEDFS_OK);
    return job.pixels;
}

/* `on_error: skip` relies on the range. */
static void blurs_agree_and_stay_within_the_range_of_their_input(void **state)
{
    for (int round = 0; round < 400; round++, forget(state)) {
        size_t channels = between(1, 5);
        struct blur_job job = {.source = random_picture(channels),
                               .dtype = FEEDFS_UINT8,
                               .channels = channels,
                               .sigma = 0.1 + rng_unit(&dice) * (round % 2 ? 2 : 20),
                               .size = {2 * between(0, 26) + 1, 2 * between(0, 26) + 1},
                               .temporary = &memory};
        size_t size = channels * job.source.height * job.source.width;
        const uint8_t *pixels = blurred(job, kernels_best());
        assert_memory_equal(pixels, blurred(job, kernels_at(SIMD_NONE)), size);

        uint64_t low = UINT8_MAX, high = 0;
        for (size_t i = 0; i < job.source.height * job.source.stride; i++) {
            low = min_u64(low, job.source.pixels[i]);
            high = max_u64(high, job.source.pixels[i]);
        }
        for (size_t i = 0; i < size; i++)
            assert_in_range(pixels[i], low, high);
    }
}

static void blurs_of_floats_agree(void **state)
{
    for (int round = 0; round < 100; round++, forget(state)) {
        size_t height = between(1, 12), width = between(1, 40), channels = between(1, 3);
        size_t stride = width * channels * sizeof(double);
        double *values = (double *)noise(height * stride); /* any bits, in every other round */
        for (size_t i = 0; round % 2 && i < height * width * channels; i++)
            values[i] = rng_unit(&dice);
        struct blur_job job = {.source = {(uint8_t *)values, stride, height, width, false},
                               .dtype = FEEDFS_FLOAT64,
                               .channels = channels,
                               .sigma = 0.1 + rng_unit(&dice) * 5,
                               .size = {2 * between(0, 9) + 1, 2 * between(0, 9) + 1},
                               .temporary = &memory};
        assert_memory_equal(blurred(job, kernels_best()), blurred(job, kernels_at(SIMD_NONE)),
                            height * stride);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_list_of_edits_equals_plain_edits_one_by_one),
        cmocka_unit_test(every_hue_turns_alike),
        cmocka_unit_test(blurs_agree_and_stay_within_the_range_of_their_input),
        cmocka_unit_test(blurs_of_floats_agree),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
