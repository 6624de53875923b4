/* Decoding fused with a crop against the two run apart, on sound and damaged files. */
#include <png.h>
#include <webp/encode.h>

#include "codec/image/probe.h"
#include "tests/support/jpeg_maker.h"
#include "tests/unit/step_harness.h"

static struct slice make_jpeg(int height, int width, struct jpeg_style style)
{
    struct slice made = jpeg_make(&dice, height, width, style), file = keep(made.data, made.size);
    free((void *)made.data);
    return file;
}

static struct slice any_jpeg(int height, int width)
{
    struct jpeg_style style = jpeg_style_any(&dice);
    style.content = CONTENT_NOISE;
    return make_jpeg(height, width, style);
}

static struct slice any_png(int height, int width)
{
    png_image image = {
        .version = PNG_IMAGE_VERSION, .width = width, .height = height, .format = between(0, 3)};
    png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
    uint8_t *bytes = noise(size);
    assert_true(png_image_write_to_memory(&image, bytes, &size, 0, noise(PNG_IMAGE_SIZE(image)), 0, NULL));
    return keep(bytes, size);
}

static struct slice any_webp(int height, int width)
{
    uint8_t *bytes, *pixels = noise((size_t)height * width * 3);
    size_t size = WebPEncodeRGB(pixels, width, height, width * 3, 80, &bytes);
    struct slice file = keep(bytes, size);
    WebPFree(bytes);
    return file;
}

static struct slice any_file(int largest)
{
    int height = (int)between(1, largest), width = (int)between(1, largest);
    int64_t kind = between(0, 19);
    return (kind > 2 ? any_jpeg : kind ? any_png : any_webp)(height, width);
}

static struct program *decode_and(const struct step *geometry)
{
    struct program *program = new_program(NULL, 0);
    int channels = (int[]){1, 3, 3, 4}[between(0, 3)];
    add_step(program, read_step("decode_image: {channels: %d, dct: %s}", channels,
                                between(0, 1) ? "fast" : "accurate"));
    add_step(program, geometry);
    assert_int_equal(program_add_finish(program, &(struct picture_finish){.dtype = FEEDFS_UINT8}, NULL),
                     FEEDFS_OK);
    return program;
}

static const struct step *any_crop(void)
{
    int64_t kind = between(0, 3);
    int size[2];
    for (int axis = 0; axis < 2; axis++)
        size[axis] = (int)between(1, between(0, 1) ? 4 : 40);
    if (kind == 0)
        return read_step("center_crop: [%d, %d]", size[0], size[1]);
    if (kind == 3)
        return read_step(
            "random_resized_crop: {size: [%d, %d], scale: [0.001, 1], ratio: [0.2, 5], antialias: false}",
            size[0], size[1]);
    return read_step("random_crop: {size: [%d, %d], padding: %d}", size[0], size[1],
                     between(0, 1) ? (int)between(1, 9) : 0);
}

static struct program *decode_and_any_crop(void)
{
    struct program *program = decode_and(any_crop());
    assert_non_null(program->ops[0].run_for_next);
    return program;
}

static feedfs_status compare_fused(struct slice file)
{
    struct program *program = decode_and_any_crop();
    uint64_t key = rng_next(&dice);
    struct outcome apart = run_program(program, file, (struct way){.draw_key = key});
    assert_same_outcome(apart, run_program(program, file, (struct way){.draw_key = key, .fused = true}));
    if (apart.status == FEEDFS_OK)
        assert_int_equal(run_program(program, file, (struct way){.shapes_only = true}).count, apart.count);
    return apart.status;
}

static void fused_crop_equals_full_decode(void **state)
{
    size_t decoded = 0;
    for (int round = 0; round < 500; round++, forget(state)) {
        struct slice file = any_file(110);
        for (int crop = 0; crop < 6; crop++)
            decoded += compare_fused(file) == FEEDFS_OK;
    }
    assert_in_range(decoded, 2400, 2999); /* some pictures are too small for their crop */
}

static void damage_gives_the_same_outcome_whatever_the_crop(void **state)
{
    size_t outcomes[FEEDFS_ERR_DATA + 1] = {0};
    for (int round = 0; round < 300; round++, forget(state)) {
        struct slice sound = any_file(60);
        for (int trial = 0; trial < 10; trial++) {
            struct slice file = damaged(sound);
            struct picture_info info;
            if (picture_probe(&info, file, NULL) == FEEDFS_OK && info.height * info.width > 1 << 16)
                continue;
            feedfs_status status = compare_fused(file);
            assert_in_range(status, FEEDFS_OK, FEEDFS_ERR_DATA);
            outcomes[status]++;
        }
    }
    assert_true(outcomes[FEEDFS_OK] > 500 && outcomes[FEEDFS_ERR_DATA] > 500);
}

static void a_jpeg_cut_anywhere_is_refused_though_the_crop_comes_before_the_cut(void **state)
{
    (void)state;
    struct program *program = decode_and(read_step("center_crop: 1"));
    for (int progressive = 0; progressive < 2; progressive++) {
        struct slice file = make_jpeg(
            64, 8, (struct jpeg_style){JCS_YCbCr, 2, 2, progressive, .restart_interval = 2, .quality = 75});
        assert_int_equal(run_program(program, file, (struct way){.fused = true}).status, FEEDFS_OK);
        while (--file.size >= 3)
            assert_string_equal(run_program(program, file, (struct way){.fused = true}).err.message,
                                "the JPEG is truncated");
    }
}

static void a_jpeg_with_endless_scans_is_refused(void **state)
{
    (void)state;
    struct slice file =
        make_jpeg(8, 8, (struct jpeg_style){JCS_GRAYSCALE, 1, 1, .progressive = true, .quality = 75});
    struct text longer = {0};
    text_append(&longer, file.data, file.size - 2);
    for (int scan = 0; scan < MAX_JPEG_SCANS; scan++)
        text_append(&longer, "\xff\xda\x00\x08\x01\x01\x00\x01\x3f\x00", 10);
    text_append(&longer, "\xff\xd9", 2);
    struct program *program = decode_and(read_step("center_crop: 1"));
    assert_string_equal(run_program(program, text_slice(&longer), (struct way){0}).err.message,
                        "the JPEG is past the limit of 500 scans");
    text_free(&longer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(fused_crop_equals_full_decode, forget),
        cmocka_unit_test_teardown(damage_gives_the_same_outcome_whatever_the_crop, forget),
        cmocka_unit_test_teardown(a_jpeg_cut_anywhere_is_refused_though_the_crop_comes_before_the_cut,
                                  forget),
        cmocka_unit_test_teardown(a_jpeg_with_endless_scans_is_refused, forget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
