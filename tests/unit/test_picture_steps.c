/* Geometry and the pass from pictures to numbers: each SIMD level, each fused form, and the frozen draws. */
#include "codec/steps/resize.h"
#include "tests/unit/step_harness.h"

struct array {
    feedfs_dtype dtype;
    int64_t height, width, channels;
    struct slice bytes;
};

static struct array any_array(feedfs_dtype dtype, int64_t largest)
{
    struct array array = {.dtype = dtype};
    array.height = between(1, largest);
    array.width = between(1, largest);
    array.channels = between(0, 1) ? 3 : between(1, 5);
    size_t count = array.height * array.width * array.channels;
    uint8_t *levels = noise(count), *bytes = noise(count * dtype_size(dtype));
    for (size_t i = 0, stark = between(0, 1); stark && i < count; i++)
        levels[i] = levels[i] & 1 ? 255 : 0; /* the most that bicubic can overshoot */
    kernels_best()->cast(bytes, dtype, levels, FEEDFS_UINT8, count);
    array.bytes = (struct slice){bytes, count * dtype_size(dtype)};
    return array;
}

static struct program *program_for(const struct array *array)
{
    struct program *program = new_program(NULL, 0);
    add_step(program, read_step("decode_raw: {dtype: %s, shape: [%d, %d, %d]}", dtype_name(array->dtype),
                                (int)array->height, (int)array->width, (int)array->channels));
    return program;
}

static void add_finish(struct program *program, struct picture_finish finish)
{
    assert_int_equal(program_add_finish(program, &finish, NULL), FEEDFS_OK);
}

static void add_plain_finish(struct program *program)
{
    add_finish(program, (struct picture_finish){.dtype = program_type(program)->dtype});
}

struct resize {
    enum resize_method method;
    bool antialias;
    int size[2];
};

static struct resize any_resize(int64_t largest)
{
    struct resize resize = {.method = between(RESIZE_BILINEAR, RESIZE_NEAREST)};
    resize.antialias = between(0, 1);
    for (int axis = 0; axis < 2; axis++)
        resize.size[axis] = (int)between(1, between(0, 3) ? largest : 3);
    return resize;
}

static const struct step *resize_step(struct resize resize)
{
    return read_step("resize: {size: [%d, %d], method: %s, antialias: %s}", resize.size[0], resize.size[1],
                     (const char *[]){"bilinear", "bicubic", "nearest"}[resize.method],
                     resize.antialias ? "true" : "false");
}

/* float32 goes the float64 way, which shares only its weights with the fixed-point one. */
static void resizing_bytes_is_the_same_at_each_level_and_rounds_once(void **state)
{
    for (int round = 0; round < 1000; round++, forget(state)) {
        struct array array = any_array(FEEDFS_UINT8, between(0, 9) ? 50 : 200);
        struct resize resize = any_resize(70);
        struct program *bytes = program_for(&array), *floats = program_for(&array);
        program_add_cast(floats, NULL, FEEDFS_FLOAT32);
        add_step(bytes, resize_step(resize));
        add_step(floats, resize_step(resize));
        add_plain_finish(bytes);
        add_plain_finish(floats);
        struct outcome plain =
            run_program(bytes, array.bytes, (struct way){.kernels = kernels_at(SIMD_NONE)});
        assert_same_outcome(plain, run_program(bytes, array.bytes, (struct way){0}));
        assert_int_equal(plain.count, resize.size[0] * resize.size[1] * array.channels);
        if (resize.method == RESIZE_BICUBIC && resize.antialias)
            continue; /* clips between its passes, which floats do not */
        const float *exact = (const void *)run_program(floats, array.bytes, (struct way){0}).bytes.data;
        for (size_t i = 0; i < plain.count; i++) {
            float error = (exact[i] < 0 ? 0 : exact[i] > 255 ? 255 : exact[i]) - (float)plain.bytes.data[i];
            assert_true(error > -0.6f && error < 0.6f);
        }
    }
}

static const char *any_numbers(int64_t channels, double unit)
{
    struct text list = {0};
    for (int64_t left = between(0, 2) ? channels : 1; left > 0; left--)
        text_printf(&list, "%.17g,", unit * (double)between(1, 1000));
    const char *kept = (const char *)keep(list.data, list.size).data;
    text_free(&list);
    return kept;
}

static struct slice rearranged(struct slice bytes, const struct array *array, bool flip, bool transpose)
{
    size_t height = array->height, width = array->width, channels = array->channels;
    size_t size = bytes.size / (height * width * channels);
    uint8_t *result = noise(bytes.size);
    for (size_t i = 0; i < height * width * channels; i++) {
        size_t c = i % channels, x = i / channels % width, y = i / channels / width;
        size_t pixel = y * width + (flip ? width - 1 - x : x);
        size_t to = transpose ? c * height * width + pixel : pixel * channels + c;
        memcpy(result + to * size, bytes.data + i * size, size);
    }
    return (struct slice){result, bytes.size};
}

static bool flips(uint64_t key)
{
    struct array array = {FEEDFS_UINT8, 1, 2, 1, keep("ab", 2)};
    struct program *program = program_for(&array);
    add_step(program, read_step("random_flip"));
    add_plain_finish(program);
    return slice_equal(run_program(program, array.bytes, (struct way){.draw_key = key}).bytes,
                       slice_of("ba"));
}

static void one_pass_equals_flip_rescale_cast_and_transpose(void **state)
{
    static const feedfs_dtype pixels[] = {FEEDFS_UINT8, FEEDFS_UINT8, FEEDFS_UINT16, FEEDFS_FLOAT32,
                                          FEEDFS_INT64};
    size_t failures = 0;
    for (int round = 0; round < 1000; round++, forget(state)) {
        struct array array = any_array(pixels[rng_below(&dice, COUNT_OF(pixels))], 70);
        struct step rescales[2];
        struct picture_finish finish = {.rescales = rescales, .rescale_count = between(0, 2)};
        finish.channels_first = between(0, 1);
        finish.dtype = between(0, 3) ? (feedfs_dtype)between(0, DTYPE_COUNT - 1) : array.dtype;
        struct program *fused = program_for(&array), *apart = program_for(&array);
        for (size_t i = 0; i < finish.rescale_count; i++) {
            bool scales = between(0, 1);
            const char *first = any_numbers(array.channels, 0.0013),
                       *second = any_numbers(array.channels, 0.007);
            rescales[i] = *(scales ? read_step("scale: [%s]", first)
                                   : read_step("normalize: {mean: [%s], std: [%s]}", first, second));
            add_step(apart, &rescales[i]);
        }
        program_add_cast(apart, NULL, finish.dtype);
        add_step(fused, read_step("random_flip"));
        add_finish(fused, finish);

        struct outcome wanted =
            run_program(apart, rearranged(array.bytes, &array, flips(round), false), (struct way){0});
        if (wanted.status == FEEDFS_OK)
            wanted.bytes = rearranged(wanted.bytes, &array, false, finish.channels_first);
        failures += wanted.status != FEEDFS_OK;
        assert_same_outcome(wanted, run_program(fused, array.bytes, (struct way){.draw_key = round}));
        assert_same_outcome(wanted,
                            run_program(fused, array.bytes,
                                        (struct way){.draw_key = round, .kernels = kernels_at(SIMD_NONE)}));
    }
    assert_in_range(failures, 20, 500);
}

/* A flip only marks the window, so the steps after it must mirror what they do. */
static void geometry_after_a_flip_sees_the_flipped_picture(void **state)
{
    for (int round = 0; round < 600; round++, forget(state)) {
        struct array array = any_array(FEEDFS_UINT8, 30);
        struct resize resize = any_resize(40);
        resize.method = RESIZE_NEAREST;
        const struct step *steps[] = {
            resize_step(resize), read_step("center_crop: [%d, %d]", resize.size[0], resize.size[1]),
            read_step("random_crop: {size: [%d, %d], padding: 20}", resize.size[0], resize.size[1])};
        struct program *marked = program_for(&array), *moved = program_for(&array);
        add_step(marked, read_step("random_flip"));
        add_step(marked, steps[round % 3]);
        add_step(moved, steps[round % 3]);
        add_plain_finish(marked);
        add_plain_finish(moved);
        struct way way = {.draw_key = round};
        assert_same_outcome(run_program(marked, array.bytes, way),
                            run_program(moved, rearranged(array.bytes, &array, flips(round), false), way));
    }
}

static uint64_t digest_of_crops(const struct step *step, struct extent size)
{
    struct program *program = program_for(&(struct array){FEEDFS_UINT8, size.height, size.width, 1, {0}});
    add_step(program, step);
    const struct op *op = &program->ops[program->op_count - 1];
    uint64_t digest = 0;
    for (uint64_t key = 0; key < 10000; key++) {
        struct draw draw;
        assert_int_equal(op->type->draw(op, (const int64_t[]){size.height, size.width},
                                        (struct dice){.rng = {random_mix(key)}}, &draw, NULL),
                         FEEDFS_OK);
        struct region region = draw.region;
        const int64_t parts[] = {region.top, region.left, region.height, region.width};
        for (size_t i = 0; i < COUNT_OF(parts); i++)
            digest = random_derive(digest, parts[i]);
    }
    return digest;
}

/* These values are part of the batch format. */
static void draws_are_frozen(void **state)
{
    (void)state;
    const struct step *resized = read_step("random_resized_crop: 8");
    const struct step *padded = read_step("random_crop: {size: [32, 30], padding: 4}");
    uint64_t flipped = 0;
    for (int key = 0; key < 64; key++)
        flipped |= (uint64_t)flips(key) << key;
    assert_int_equal(digest_of_crops(resized, (struct extent){375, 500}), 0xc9c5ba4cdc565151);
    assert_int_equal(digest_of_crops(resized, (struct extent){60, 500}), 0xb83c5c2a80d3a679);
    assert_int_equal(digest_of_crops(padded, (struct extent){32, 32}), 0x8cdf533308cdf48f);
    assert_int_equal(flipped, 0xcde805099aa535fc);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(resizing_bytes_is_the_same_at_each_level_and_rounds_once, forget),
        cmocka_unit_test_teardown(one_pass_equals_flip_rescale_cast_and_transpose, forget),
        cmocka_unit_test_teardown(geometry_after_a_flip_sees_the_flipped_picture, forget),
        cmocka_unit_test_teardown(draws_are_frozen, forget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
