/* The kernels that pick pixels or make noise, at each level, against models. */
#include "codec/image/noise.h"
#include "codec/image/rows.h"
#include "codec/image/warp_rows.h"
#include "tests/unit/step_harness.h"

#define GUARD_SIZE 40

/* Room for a result, and a copy in which the model writes it. Both end in the same guard. */
struct results {
    uint8_t *made, *expected;
    size_t size;
};

static struct results results_of(size_t size)
{
    uint8_t *made = noise(size + GUARD_SIZE);
    return (struct results){made, (uint8_t *)keep(made, size + GUARD_SIZE).data, size + GUARD_SIZE};
}

static enum simd_level level_of(int round)
{
    return round % 4 ? kernels_best()->level : SIMD_NONE;
}

static void rows_take_their_columns(void **state)
{
    unsigned loads_seen = 0;
    for (int round = 0; round < 2000; round++, forget(state)) {
        size_t width = between(1, 150), size = between(1, 6), source_width = between(1, 5 * (int64_t)width);
        uint32_t columns[150], starts[150];
        for (size_t x = 0; x < width; x++)
            columns[x] = (round % 7 ? x : width - 1 - x) * source_width / width;
        const uint8_t *source = noise(source_width * size);
        struct results row = results_of(width * size);
        for (size_t x = 0; x < width; x++)
            memcpy(row.expected + x * size, source + columns[x] * size, size);
        struct row_picks picks = {columns, width, size, starts, .offsets = noise(width * size)};
        row_kernels_at(level_of(round))->plan_picks(&picks);
        row_kernels_at(level_of(round))->pick(row.made, source, &picks);
        assert_memory_equal(row.made, row.expected, row.size);
        loads_seen |= 1U << picks.loads;
    }
    assert_int_equal(loads_seen, kernels_best()->level == SIMD_AVX2 ? (2 << PICK_MOST_LOADS) - 1 : 1);
}

/* `count` places within `side` pixels. */
static void any_line(int64_t side, int64_t count, int64_t *first, int64_t *step)
{
    int64_t last = (side << PICK_BITS) - 1;
    *first = between(0, 3) ? between(0, last) : last;
    *step = (between(0, last) - *first) / count;
}

static void warps_take_the_pixels_at_their_places(void **state)
{
    /* The last ones lie on both sides of what int16 holds. */
    static const struct {
        int64_t height, stride;
    } sources[] = {{1, 7}, {37, 101}, {3, 32767}, {3, 32768}, {32768, 7}, {32769, 7}};
    const uint8_t *pixels = noise((size_t)32769 * 7);
    (void)state;
    for (int round = 0; round < 2000; round++) {
        size_t source = rng_below(&dice, COUNT_OF(sources));
        int64_t size = between(1, 6), count = between(1, between(0, 3) ? 40 : 600);
        struct warp_picks picks = {pixels, sources[source].stride, .pixel_size = size};
        any_line(sources[source].stride / size, count, &picks.x, &picks.dx);
        any_line(sources[source].height, count, &picks.y, &picks.dy);
        struct results row = results_of(count * size);
        for (int64_t i = 0; i < count; i++) {
            int64_t x = (picks.x + i * picks.dx) >> PICK_BITS, y = (picks.y + i * picks.dy) >> PICK_BITS;
            memcpy(row.expected + i * size, pixels + y * picks.stride + x * size, size);
        }
        warp_kernels_at(level_of(round))->pick(row.made, &picks, count);
        assert_memory_equal(row.made, row.expected, row.size);
    }
}

static void noise_is_a_part_of_the_keys_stream(void **state)
{
    for (int round = 0; round < 1000; round++, forget(state)) {
        uint64_t key = rng_next(&dice), stream[32];
        struct rng rng = {key};
        for (size_t i = 0; i < COUNT_OF(stream); i++)
            stream[i] = rng_next(&rng);
        size_t first = between(0, 50), count = between(0, 200);
        struct results row = results_of(count);
        memcpy(row.expected, (uint8_t *)stream + first, count);
        noise_bytes(row.made, key, first, count, level_of(round));
        assert_memory_equal(row.made, row.expected, row.size);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(rows_take_their_columns, forget),
        cmocka_unit_test_teardown(warps_take_the_pixels_at_their_places, forget),
        cmocka_unit_test_teardown(noise_is_a_part_of_the_keys_stream, forget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
