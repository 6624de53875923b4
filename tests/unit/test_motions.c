/* Motions against plain models, and each shortcut against the long way. */
#include "codec/steps/motions.h"
#include "tests/unit/step_harness.h"

struct sample {
    struct op op;
    struct picture picture; /* a window with gaps, which may be flipped */
    size_t pixel_size;
};

static struct run run;

static int release(void **state)
{
    run_release(&run);
    return forget(state);
}

static struct sample any_sample(int64_t largest)
{
    static const feedfs_dtype dtypes[] = {FEEDFS_UINT8, FEEDFS_UINT8, FEEDFS_UINT8, FEEDFS_UINT16,
                                          FEEDFS_INT32};
    struct sample sample = {.op.in = {.form = FORM_PICTURES, .dtype = dtypes[between(0, 4)]}};
    sample.op.in.picture.channels = between(1, 5);
    sample.pixel_size = type_pixel_size(&sample.op.in);
    sample.op.fill = between(0, 2) ? noise(sample.pixel_size) : NULL;
    struct picture *picture = &sample.picture;
    picture->height = between(1, largest);
    picture->width = between(1, largest);
    picture->stride = picture->width * sample.pixel_size + between(0, 5);
    picture->pixels = noise(picture->height * picture->stride);
    picture->flipped = between(0, 1);
    run.kernels = between(0, 1) ? kernels_best() : kernels_at(SIMD_NONE);
    return sample;
}

/* As the picture is read. Outside it lies the fill. */
static const uint8_t *pixel_at(const struct sample *sample, const struct picture *picture, int64_t y,
                               int64_t x)
{
    static const uint8_t zeros[32];
    if (y < 0 || y >= picture->height || x < 0 || x >= picture->width)
        return sample->op.fill ?: zeros;
    return picture->pixels + y * picture->stride +
           (picture->flipped ? picture->width - 1 - x : x) * sample->pixel_size;
}

static struct picture moved(const struct sample *sample, const struct motion *motions, size_t count)
{
    struct picture picture = sample->picture, size = {.height = picture.height, .width = picture.width};
    assert_int_equal(motions_apply(&sample->op, motions, count, &picture, &run), FEEDFS_OK);
    assert_int_equal(motions_apply(&sample->op, motions, count, &size, &(struct run){.shapes_only = true}),
                     FEEDFS_OK);
    assert_true(extent_equal(picture_extent(&picture), picture_extent(&size)));
    return picture;
}

/* `part` equals that region of `whole`. */
static void assert_part(const struct sample *sample, struct picture part, struct picture whole,
                        struct region region)
{
    assert_true(part.height == region.height && part.width == region.width);
    size_t wrong = 0;
    for (int64_t y = 0; y < part.height; y++)
        for (int64_t x = 0; x < part.width; x++)
            wrong +=
                memcmp(pixel_at(sample, &part, y, x),
                       pixel_at(sample, &whole, region.top + y, region.left + x), sample->pixel_size) != 0;
    assert_int_equal(wrong, 0);
}

static struct region any_region(int64_t largest)
{
    int64_t top = between(-largest / 2, largest), left = between(-largest / 2, largest),
            height = between(1, largest);
    return (struct region){top, left, height, between(1, largest)};
}

static struct motion any_resize(int64_t largest)
{
    struct motion resize = {MOTION_RESIZE, any_region(largest),
                            .method = between(RESIZE_BILINEAR, RESIZE_NEAREST)};
    resize.antialias = between(0, 1);
    return resize;
}

static void transposing_and_upending_move_every_pixel(void **state)
{
    for (int round = 0; round < 400; round++, release(state)) {
        struct sample sample = any_sample(round % 10 ? 30 : 150);
        struct picture old = sample.picture,
                       turned = moved(&sample, &(struct motion){.kind = MOTION_TRANSPOSE}, 1);
        struct picture upended = moved(&sample, &(struct motion){.kind = MOTION_UPEND}, 1);
        size_t wrong = 0;
        for (int64_t y = 0; y < old.height; y++) {
            for (int64_t x = 0; x < old.width; x++) {
                const uint8_t *pixel = pixel_at(&sample, &old, y, x);
                wrong += memcmp(pixel, pixel_at(&sample, &turned, x, y), sample.pixel_size) != 0;
                wrong +=
                    memcmp(pixel, pixel_at(&sample, &upended, old.height - 1 - y, x), sample.pixel_size) != 0;
            }
        }
        assert_int_equal(wrong, 0);
    }
}

static void a_crop_fills_what_lies_outside(void **state)
{
    for (int round = 0; round < 400; round++, release(state)) {
        struct sample sample = any_sample(30);
        struct motion crop = {.kind = MOTION_CROP, .region = any_region(30)};
        assert_part(&sample, moved(&sample, &crop, 1), sample.picture, crop.region);
    }
}

static void a_resize_with_a_crop_equals_the_two_apart(void **state)
{
    for (int round = 0; round < 1500; round++, release(state)) {
        struct sample sample = any_sample(round % 20 ? 30 : 200);
        struct motion both[] = {any_resize(40), {.kind = MOTION_CROP, .region = any_region(20)}};
        assert_part(&sample, moved(&sample, both, 2), moved(&sample, both, 1), both[1].region);
    }
}

/* Whole scales, so that both ways compute the same centers. */
static void a_cut_equals_that_part_of_a_resize(void **state)
{
    for (int round = 0; round < 600; round++, release(state)) {
        struct sample sample = any_sample(20);
        struct picture cut = sample.picture;
        struct motion resize = any_resize(1);
        resize.antialias &= resize.method != RESIZE_BICUBIC; /* there the size orders the passes */
        double factor = 2 << between(0, 1);
        resize.region = (struct region){0, 0, (int64_t)factor * cut.height, (int64_t)factor * cut.width};
        struct region part = any_region(40);
        const double box[] = {(double)part.top / factor, (double)part.left / factor,
                              (double)(part.top + part.height) / factor,
                              (double)(part.left + part.width) / factor};
        assert_int_equal(picture_cut(&sample.op, box, (struct extent){part.height, part.width}, resize.method,
                                     resize.antialias, &cut, &run),
                         FEEDFS_OK);
        assert_part(&sample, cut, moved(&sample, &resize, 1), part);
    }
}

/* The scratch memory is noise, so a pixel that is read but was left out shows. */
static void a_resize_makes_all_that_the_next_crop_reads(void **state)
{
    static const char *const methods[] = {"bilinear", "bicubic", "nearest"};
    for (int round = 0; round < 600; round++, forget(state)) {
        int height = (int)between(1, 40), width = (int)between(1, 40), side = (int)between(1, 30);
        struct slice pixels = {noise((size_t)height * width * 3), (size_t)height * width * 3};
        const struct step *crops[] = {
            read_step("center_crop: {size: %d, fill: 7}", side),
            read_step("random_crop: {size: %d, fill: 7}", side), read_step("random_resized_crop: %d", side),
            read_step("random_scale_crop: {size: %d, scale: [0.3, 6], method: %s, antialias: %s}", side,
                      methods[between(0, 2)], round & 8 ? "true" : "false")};
        struct program *program = new_program(NULL, 0);
        add_step(program, read_step("decode_raw: {shape: [%d, %d, 3]}", height, width));
        add_step(program, read_step("random_flip"));
        add_step(program, read_step("resize: {longer: %d}", (int)between(1, 70)));
        assert_null(program->ops[program->op_count - 1].run_for_next);
        add_step(program, crops[round % 2 ? 3 : round / 2 % 3]);
        assert_non_null(program->ops[program->op_count - 2].run_for_next);
        assert_int_equal(program_add_finish(program, &(struct picture_finish){.dtype = FEEDFS_UINT8}, NULL),
                         FEEDFS_OK);
        assert_same_outcome(run_program(program, pixels, (struct way){.draw_key = round}),
                            run_program(program, pixels, (struct way){.draw_key = round, .fused = true}));
    }
}

static void numbered_dice_reach_every_flip_that_may_happen(void **state)
{
    (void)state;
    static const struct {
        const char *chance;
        unsigned outcomes;
    } cases[] = {{"0", 1}, {"0.001", 15}, {"0.5", 15}, {"1", 8}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct program *program = new_program(NULL, 0);
        add_step(program, read_step("decode_raw: {shape: [5, 7]}"));
        add_step(program, read_step("random_flip: {axes: [0, 1], chance: %s}", cases[i].chance));
        const struct op *op = &program->ops[program->op_count - 1];
        uint64_t draws = op->type->reach_on_axes(op, NULL).draws;
        unsigned outcomes = 0;
        for (uint64_t number = 0; number < draws; number++) {
            struct draw draw;
            assert_int_equal(
                op_draw(op, NULL, &draw, &(struct run){.numbered_draw = {{number}, draws}}, NULL), FEEDFS_OK);
            outcomes |= 1U << (2 * draw.numbers[0] + draw.numbers[1]);
        }
        assert_int_equal(outcomes, cases[i].outcomes);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(transposing_and_upending_move_every_pixel, release),
        cmocka_unit_test_teardown(a_crop_fills_what_lies_outside, release),
        cmocka_unit_test_teardown(a_resize_with_a_crop_equals_the_two_apart, release),
        cmocka_unit_test_teardown(a_cut_equals_that_part_of_a_resize, release),
        cmocka_unit_test_teardown(a_resize_makes_all_that_the_next_crop_reads, forget),
        cmocka_unit_test_teardown(numbered_dice_reach_every_flip_that_may_happen, forget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
