/* Our JPEG decoder and the GPU's kernels against libjpeg, and then with wrong entry points.
 *
 * Input: eight bytes that seed the dice, a byte that picks the file's origin, and then the file itself, or
 * edits to one that the dice make. */
#include "codec/batch/parcels.h"
#include "tests/fuzz/pipeline.h"
#include "tests/support/jpeg_maker.h"
#include "tests/support/jpeg_trial.h"
#include "tools/gpu/kernel_list.h"

#define LARGEST_PICTURE (1 << 16) /* in pixels */

static const struct spec *spec;

void fuzz_prepare(void)
{
    spec = pipeline_spec(
        "version: 1\n"
        "views:\n"
        "  a: {tensors: {x: {steps: [decode_image: {channels: 3}, random_resized_crop: {size: [9, 8]}, "
        "random_flip]}}}\n"
        "  b: {tensors: {x: {steps: [decode_image: {channels: 4, dct: fast}, random_flip,\n"
        "      random_resized_crop: {size: [5, 11], method: bicubic}]}}}\n"
        "  c: {tensors: {x: {steps: [decode_image: {channels: 1}, random_crop: {size: [7, 9]}]}}}\n"
        "  d: {tensors: {x: {steps: [decode_image: {channels: 1, dct: fast}, random_flip,\n"
        "      resize: {size: [12, 10], method: nearest}, random_crop: {size: [8, 8]}]}}}\n"
        "  e: {tensors: {x: {steps: [decode_image: {channels: 3}, random_flip,\n"
        "      random_scale_crop: {size: [6, 7], scale: [0.8, 5], fill: 114}]}}}\n"
        "  f: {tensors: {x: {steps: [decode_image: {channels: 3}, resize: {longer: 16},\n"
        "      random_crop: {size: 6, fill: [1, 2, 3]}]}}}\n"
        "  g: {tensors: {x: {steps: [decode_image: {channels: 3}, resize: {size: [7, 6], antialias: "
        "false}]}}}\n");
}

/* Each buffer has just its size, so that AddressSanitizer sees any overrun. The caller frees the pixels. */
static uint8_t *run_kernels(const struct plan_tensor *tensor, const uint8_t *parcels)
{
    const struct parcel_tally *tally = (const void *)parcels;
    const int64_t *dims = tensor->type.dims;
    uint8_t *sent = malloc(tally->used), *scratch = malloc(tally->scratch + 1);
    uint8_t *pixels = malloc(type_items_from(&tensor->type, 0));
    REQUIRE(sent && scratch && pixels && tally->used <= tensor->unit);
    struct parcel_job job = {(uintptr_t)memcpy(sent, parcels, tally->used),
                             (uintptr_t)scratch,
                             (uintptr_t)pixels,
                             1,
                             dims[0],
                             dims[1],
                             dims[2],
                             tally->most_segments};
    struct share all = {0, 1};
    jpeg_tables_thread(&job, all, all);
    jpeg_segments_thread(&job, all, all);
    jpeg_colors_thread(&job, all, all);
    resize_weights_thread(&job, all, all);
    resize_pixels_thread(&job, all, all);
    free(scratch);
    free(sent);
    return pixels;
}

static void check_kernels(struct jpeg_trial *trial, struct rng *dice, bool is_spoiled)
{
    struct slice bytes = pipeline_record_of(trial->file);
    const struct spec_view *view = &spec->views[rng_below(dice, spec->view_count)];
    const struct plan *plan = pipeline_plan(view, bytes, PLAN_FOR_DEVICE | PLAN_WITH_PARCELS);
    REQUIRE(plan && plan->has_parcels);
    struct run run = {.kernels = kernels_best(), .draw_key = rng_next(dice), .jpeg_keeper = &trial->keeper};
    struct parcels parcels = {plan->tensors, malloc(plan->tensors->unit), 1, plan->tensors->unit};
    struct record record = {0};
    struct value wanted;
    REQUIRE(parcels.start && record_parse(plan, bytes, &record, &run) == FEEDFS_OK);
    parcels_begin(parcels);
    feedfs_status status = parcels_write(parcels, 0, plan, &record, &run);
    uint8_t *pixels = status == FEEDFS_OK ? run_kernels(plan->tensors, parcels.start) : NULL;
    if (!is_spoiled) {
        run.jpeg_keeper = NULL;
        REQUIRE(record_evaluate(plan, plan->tensors, &record, NULL, 0, &wanted, &run) == status);
        REQUIRE(!pixels || memcmp(pixels, wanted.items, wanted.count) == 0);
    }
    free(pixels);
    free(parcels.start);
    run_release(&run);
}

static struct slice make_file(struct rng *dice, uint8_t origin)
{
    int height = 1 + (int)rng_below(dice, 50), width = 1 + (int)rng_below(dice, origin & 4 ? 300 : 50);
    struct jpeg_style style = (origin % 16 == 1 ? jpeg_style_any : jpeg_style_baseline)(dice);
    if (origin % 4 == 1)
        return jpeg_make(dice, height, width, style);
    int reach = 1 + (int)rng_below(dice, 1023 >> rng_below(dice, 10));
    return jpeg_make_coefficients(dice, height, width, style, reach,
                                  (int)rng_below(dice, origin & 1 ? 200 : 8));
}

void fuzz(struct slice input)
{
    struct rng dice = {0};
    for (int i = 0; i < 8; i++)
        dice.state = dice.state << 8 | take_byte(&input);
    uint8_t origin = take_byte(&input);
    struct slice made = origin % 4 ? make_file(&dice, origin) : (struct slice){0};
    if (made.data && origin & 0x80)
        apply_edits((uint8_t *)made.data, made.size, input);
    struct jpeg_trial trial;
    size_t padding = 1 + rng_below(&dice, 8000);
    if (jpeg_trial_begin(&trial, made.data ? made : input, padding) &&
        trial.info.height * trial.info.width <= LARGEST_PICTURE) {
        for (int round = 0; round < 3; round++)
            REQUIRE(jpeg_trial_agrees_anyhow(&trial, &dice));
        check_kernels(&trial, &dice, false);
        if (trial.table) {
            jpeg_trial_spoil(&trial, &dice);
            jpeg_trial_agrees_anyhow(&trial, &dice);
            check_kernels(&trial, &dice, true);
        }
    }
    jpeg_trial_end(&trial);
    free((void *)made.data);
}
