/* Our JPEG decoder against libjpeg: once with its SIMD code, and once with its plain C. */
#include <math.h>
#include <sys/wait.h>
#include <unistd.h>

#include "codec/jpeg/header.h"
#include "codec/jpeg/range.h"
#include "tests/support/jpeg_maker.h"
#include "tests/support/jpeg_trial.h"
#include "tests/unit/step_harness.h"

#define AMPLE_PADDING 20000

static const struct jpeg_style samplings[] = {{JCS_GRAYSCALE, 1, 1, .quality = 90},
                                              {JCS_GRAYSCALE, 2, 2, .quality = 90},
                                              {JCS_YCbCr, 1, 1, .quality = 90},
                                              {JCS_YCbCr, 2, 1, .quality = 90},
                                              {JCS_YCbCr, 2, 2, .quality = 90}};

static struct jpeg_trial trial;

/* Frees the file. */
static void begin(struct slice made, size_t padding)
{
    jpeg_trial_end(&trial);
    assert_true(jpeg_trial_begin(&trial, made, padding));
    free((void *)made.data);
}

static void assert_agrees(struct region region, bool fast, enum simd_level level)
{
    if (!jpeg_trial_agrees(&trial, (struct decode_job){.channels = 3, .fast_dct = fast, .needed = region},
                           level))
        fail_msg("[%u, %u] from [%d, %d] for [%d, %d], fast %d, level %d", trial.info.height,
                 trial.info.width, (int)region.top, (int)region.left, (int)region.height, (int)region.width,
                 fast, level);
}

static struct region whole(void)
{
    return (struct region){0, 0, trial.info.height, trial.info.width};
}

static void assert_decoded(uint64_t in_order, uint64_t from_entries, uint64_t by_library)
{
    assert_int_equal(trial.counts.in_order, in_order);
    assert_int_equal(trial.counts.from_entries, from_entries);
    assert_int_equal(trial.counts.by_library, by_library);
}

static void every_small_size_agrees(void **state)
{
    (void)state;
    for (size_t s = 0; s < COUNT_OF(samplings); s++) {
        for (int height = 1; height <= 18; height++) {
            for (int width = 1; width <= 34; width++) {
                begin(jpeg_make(&dice, height, width, samplings[s]), 2000);
                for (int round = 0; round < 3; round++)
                    assert_agrees(whole(), (round + width) % 2,
                                  round < 2 ? kernels_best()->level : SIMD_NONE);
                bool is_too_narrow = s >= 3 && width <= 4;
                assert_decoded(!is_too_narrow, 2 * !is_too_narrow, 3 * is_too_narrow);
            }
        }
    }
}

static void every_edge_of_a_crop_agrees(void **state)
{
    (void)state;
    enum { HEIGHT = 37, WIDTH = 211 }; /* two segments or more */
    for (size_t s = 0; s < 2 * COUNT_OF(samplings); s++) {
        struct jpeg_style style = samplings[s / 2];
        style.restart_interval = s % 2 * 5;
        begin(jpeg_make(&dice, HEIGHT, WIDTH, style), AMPLE_PADDING);
        for (int64_t x = 0; x < WIDTH; x++) {
            int64_t y = x % HEIGHT;
            struct region regions[] = {{y, x, HEIGHT - y, WIDTH - x}, {0, 0, y + 1, x + 1}, {y, x, 1, 1}};
            for (size_t i = 0; i < COUNT_OF(regions); i++) {
                if (between(0, 3) == 0) { /* so that this one is read in order */
                    free(trial.table);
                    trial.table = NULL;
                }
                assert_agrees(regions[i], between(0, 1), between(0, 3) ? kernels_best()->level : SIMD_NONE);
            }
        }
        assert_true(trial.counts.in_order > 100 && trial.counts.from_entries > 400 &&
                    !trial.counts.by_library);
    }
}

static void any_style_and_spacing_agrees(void **state)
{
    (void)state;
    struct jpeg_counts all = {0};
    for (int round = 0; round < 400; round++) {
        struct jpeg_style style = (round % 4 ? jpeg_style_baseline : jpeg_style_any)(&dice);
        int height = (int)between(1, round % 50 ? 60 : 500), width = (int)between(1, round % 2 ? 100 : 900);
        begin(jpeg_make(&dice, height, width, style), between(0, 1) * between(0, 3000));
        for (int crop = 0; crop < 4; crop++)
            assert_true(jpeg_trial_agrees_anyhow(&trial, &dice));
        assert_true(trial.table_size <= trial.file.size / 20);
        all.from_entries += trial.counts.from_entries;
        all.by_library += trial.counts.by_library;
    }
    assert_true(all.from_entries > 600);
    assert_in_range(all.by_library, 200, 450);
}

static void what_is_no_clean_baseline_goes_to_libjpeg(void **state)
{
    (void)state;
    const struct jpeg_style styles[] = {
        {JCS_YCbCr, 2, 2, .progressive = true}, {JCS_YCbCr, 2, 2, .arithmetic = true},
        {JCS_CMYK, 1, 1, .quality = 0},         {JCS_RGB, 1, 1, .quality = 0},
        {JCS_YCbCr, 1, 2, .quality = 0},        {JCS_YCbCr, 4, 1, .quality = 0}};
    for (size_t i = 0; i < COUNT_OF(styles); i++) {
        begin(jpeg_make(&dice, 40, 40, styles[i]), AMPLE_PADDING);
        assert_agrees(whole(), false, SIMD_NONE);
        assert_decoded(0, 0, 1);
        assert_null(trial.table);
    }
}

/* Each of these makes libjpeg warn. That is found wherever the crop lies, and remembered. */
static void a_flaw_anywhere_in_the_scan_goes_to_libjpeg(void **state)
{
    (void)state;
    for (int flaw = 0; flaw < 3; flaw++) {
        begin(jpeg_make(&dice, 64, 64,
                        (struct jpeg_style){JCS_YCbCr, 2, 2, .restart_interval = 3, .quality = 90}),
              AMPLE_PADDING);
        uint8_t *bytes = (uint8_t *)trial.file.data, *end = bytes + trial.file.size - AMPLE_PADDING;
        if (flaw == 0)
            memcpy(end - 2, (uint8_t[]){0x12, 0xff, 0xd9}, 3); /* a stray byte */
        else if (flaw == 1)
            memcpy(end - 12, (uint8_t[]){0xff, 0xd9}, 2); /* an early end */
        else
            ((uint8_t *)memmem(end - 1000, 1000, "\xff\xd4", 2))[1] = 0xd5; /* a restart marker out of turn */
        assert_agrees((struct region){0, 0, 1, 1}, false, kernels_best()->level);
        assert_non_null(trial.table);
        assert_agrees(whole(), true, kernels_best()->level);
        assert_decoded(0, 0, 2);
    }
}

static void damaged_files_agree(void **state)
{
    struct jpeg_counts all = {0};
    for (int round = 0; round < 150; round++, forget(state)) {
        struct slice sound = jpeg_make(&dice, 24, 40, jpeg_style_baseline(&dice));
        for (int i = 0; i < 20; i++) {
            jpeg_trial_end(&trial);
            if (!jpeg_trial_begin(&trial, damaged(sound), 2000) ||
                trial.info.height * trial.info.width > 1 << 16)
                continue;
            assert_true(jpeg_trial_agrees_anyhow(&trial, &dice) && jpeg_trial_agrees_anyhow(&trial, &dice));
            all.from_entries += trial.counts.from_entries;
            all.by_library += trial.counts.by_library;
        }
        free((void *)sound.data);
    }
    assert_true(all.from_entries > 300 && all.by_library > 1000);
}

static void coefficients_on_both_sides_of_overflow_agree(void **state)
{
    (void)state;
    size_t verdicts[JPEG_ALWAYS_IN_RANGE + 1] = {0};
    for (int round = 0; round < 4000; round++) {
        struct jpeg_style style = {JCS_GRAYSCALE, 1, 1, .quality = round % 2 ? 100 : (int)between(1, 99)};
        int reach = (int)between(1, 1023 >> between(0, round % 2 ? 3 : 8));
        begin(jpeg_make_coefficients(&dice, 8, 16, style, reach, (int)between(0, 1 << between(0, 6))), 2000);
        for (int way = 0; way < 4; way++)
            assert_agrees(whole(), way % 2, way / 2 ? SIMD_NONE : kernels_best()->level);
        verdicts[trial.table->verdict]++;
    }
    assert_true(verdicts[0] > 500 && verdicts[JPEG_IN_RANGE(false)] > 50 &&
                verdicts[JPEG_ALWAYS_IN_RANGE] > 500);
}

/* All of the block's energy goes into one row, and there into one of the fast transform's products. */
static void the_quick_verdict_holds_for_the_worst_blocks(void **state)
{
    (void)state;
    static const double along[8] = {0, 0.69, 0, -0.59, 0, 0.39, 0, -0.14};
    struct jpeg_frame frame;
    int32_t weights[JPEG_BLOCK];
    begin(jpeg_make(&dice, 8, 8, (struct jpeg_style){JCS_GRAYSCALE, 1, 1, .quality = 100}), 0);
    assert_true(jpeg_frame_read(&frame, &(struct slice){0}, trial.file));
    jpeg_energy_weights(weights, &frame, 0);
    size_t refused = 0;
    for (int round = 0; round < 8 * 400; round++) {
        int16_t block[JPEG_BLOCK] = {(int16_t)between(-1280, 1280)};
        int norm = 100 + round / 8, row = round % 8;
        uint64_t energy = 0;
        for (int i = 1; i < JPEG_BLOCK; i++) {
            int place = jpeg_zigzag[i], y = place / 8;
            double down = y ? cos((2 * row + 1) * y * M_PI / 16) / 2 : sqrt(0.125);
            block[place] = (int16_t)lrint(norm * down * along[place % 8]);
            energy += (uint64_t)(block[place] * block[place]) * weights[i] * weights[i];
        }
        unsigned verdict = jpeg_judge_by_transforms(&frame, 0, block, energy);
        assert_int_equal(jpeg_judge_block(&frame, 0, block, energy), verdict);
        refused += verdict != JPEG_ALWAYS_IN_RANGE;
    }
    assert_true(refused > 500);
}

/* The sanitizers judge this. */
static void wrong_entry_points_stay_inside_the_buffers(void **state)
{
    (void)state;
    size_t wrong = 0;
    for (int round = 0; round < 300; round++) {
        begin(jpeg_make(&dice, 40, (int)between(8, 300), jpeg_style_baseline(&dice)), between(2000, 9000));
        assert_true(jpeg_trial_agrees_anyhow(&trial, &dice));
        jpeg_trial_spoil(&trial, &dice);
        wrong += !jpeg_trial_agrees_anyhow(&trial, &dice);
    }
    assert_true(wrong > 100);
}

static void this_libjpeg_passes_the_check(void **state)
{
    (void)state;
    bool agrees = false;
    assert_int_equal(jpeg_check_library(&agrees, kernels_best()->level, NULL), FEEDFS_OK);
    assert_true(agrees);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_small_size_agrees),
        cmocka_unit_test(every_edge_of_a_crop_agrees),
        cmocka_unit_test(any_style_and_spacing_agrees),
        cmocka_unit_test(what_is_no_clean_baseline_goes_to_libjpeg),
        cmocka_unit_test(a_flaw_anywhere_in_the_scan_goes_to_libjpeg),
        cmocka_unit_test(damaged_files_agree),
        cmocka_unit_test(coefficients_on_both_sides_of_overflow_agree),
        cmocka_unit_test(the_quick_verdict_holds_for_the_worst_blocks),
        cmocka_unit_test(wrong_entry_points_stay_inside_the_buffers),
        cmocka_unit_test(this_libjpeg_passes_the_check),
    };
    int status = 0;
    pid_t child = fork(); /* libjpeg reads its variable only once */
    if (child == 0)
        setenv("JSIMD_FORCENONE", "1", 1);
    else if (child < 0 || waitpid(child, &status, 0) != child)
        return 1;
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    jpeg_trial_end(&trial);
    return failed || status;
}
