/* How often tensors that start alike decode, and what their sample holds. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "codec/plan/sample.h"

/* The Example {x: a grey PNG of 8 by 8}. */
static const char example[] =
    "\x0a\x58\x0a\x56\x0a\x01\x78\x12\x51\x0a\x4f\x0a\x4d\x89\x50\x4e\x47\x0d\x0a\x1a\x0a\x00\x00\x00\x0d"
    "\x49\x48\x44\x52\x00\x00\x00\x08\x00\x00\x00\x08\x08\x00\x00\x00\x00\xe1\x64\xe1\x57\x00\x00\x00\x14"
    "\x49\x44\x41\x54\x78\xda\x63\x60\x60\x64\x62\x66\x61\x65\x63\x67\xa0\x8c\x01\x00\x1e\x78\x00\xe1\x87"
    "\x48\xc3\xb8\x00\x00\x00\x00\x49\x45\x4e\x44\xae\x42\x60\x82";

#define PICTURE_BYTES(side) (12 + (side) * (side)*3)
#define TENSOR(name, steps, keys) name ": {from: x, steps: [decode_image: {channels: 3}" steps "]" keys "}, "
#define CROP ", random_crop: {size: 4}"
#define NORMALIZE ", normalize: {mean: 1, std: 2}"
#define FIVE_CROPS(name)                                                                                     \
    TENSOR(name "0", CROP, "")                                                                               \
    TENSOR(name "1", CROP, "")                                                                               \
    TENSOR(name "2", CROP ", random_flip", "")                                                               \
    TENSOR(name "3", CROP NORMALIZE, "") TENSOR(name "4", ", random_resized_crop: {size: 2}", "")

static struct arena memory;
static struct spec *specs[4];
static size_t spec_count;
static struct slice bytes;

static op_function *decode_whole, *decode_part;
static struct decodings {
    int whole, partial;
} counted;

static feedfs_status count_whole(const struct op *op, struct value *value, struct run *run)
{
    counted.whole += !run->shapes_only;
    return decode_whole(op, value, run);
}

static feedfs_status count_partial(const struct op *op, struct value *value, struct run *run)
{
    counted.partial += !run->shapes_only;
    return decode_part(op, value, run);
}

static const struct plan *compile(const char *tensors, unsigned flags)
{
    struct text text = {0};
    struct spec **spec = &specs[spec_count++];
    struct wanted_features wanted;
    const struct plan *plan;
    text_printf(&text, "tensors: {%s}", tensors);
    assert_int_equal(spec_parse(spec, text_slice(&text), "spec", ".", NULL, NULL), FEEDFS_OK);
    text_free(&text);
    bytes = (struct slice){arena_copy(&memory, example, sizeof example), sizeof example - 1};
    assert_int_equal(wanted_from_view(&wanted, (*spec)->views, &memory, NULL), FEEDFS_OK);
    assert_int_equal(
        plan_compile(&plan, (*spec)->views, &wanted, (struct first_records){&bytes, 1}, flags, &memory, NULL),
        FEEDFS_OK);
    for (size_t i = 0; i < plan->tensor_count; i++) {
        struct op *decode = plan->tensors[i].ops;
        decode_whole = decode->run;
        decode->run = count_whole;
        if (decode->run_for_next) {
            decode_part = decode->run_for_next;
            decode->run_for_next = count_partial;
        }
    }
    return plan;
}

static int forget(void **state)
{
    (void)state;
    while (spec_count > 0)
        spec_free(specs[--spec_count]);
    arena_free(&memory);
    return 0;
}

static void evaluate_all(const struct plan *plan, struct record *record, struct run *run)
{
    struct value value;
    for (size_t i = 0; i < plan->tensor_count; i++)
        assert_int_equal(record_evaluate(plan, &plan->tensors[i], record, NULL, 0, &value, run), FEEDFS_OK);
}

static void assert_decodings(struct decodings expected)
{
    assert_int_equal(counted.whole, expected.whole);
    assert_int_equal(counted.partial, expected.partial);
    counted = (struct decodings){0};
}

/* Takes the record through the plan without the cache, as `check` does, into the cache, and out of it. */
static void assert_costs(const struct plan *plan, struct decodings uncached, size_t sample_bytes)
{
    struct run run = {.kernels = kernels_best()};
    struct record plain = {0}, miss = {0}, hit = {0};
    counted = (struct decodings){0};
    assert_int_equal(record_parse(plan, bytes, &plain, &run), FEEDFS_OK);
    miss = plain;
    evaluate_all(plan, &plain, &run);
    assert_decodings(uncached);

    bool kept;
    assert_int_equal(record_inspect(plan, bytes, 0, true, &kept, NULL, &run), FEEDFS_OK);
    assert_decodings(uncached);

    assert_int_equal(record_decode_cached(plan, &miss, &run), FEEDFS_OK);
    evaluate_all(plan, &miss, &run);
    assert_decodings((struct decodings){.whole = uncached.whole + uncached.partial});

    assert_int_equal(sample_size(plan, &miss), sample_bytes);
    uint8_t *sample = arena_alloc(&memory, sample_bytes);
    sample_encode(plan, &miss, sample);
    assert_true(sample_decode(plan, (struct slice){sample, sample_bytes}, &hit, &run.scratch));
    evaluate_all(plan, &hit, &run);
    assert_decodings((struct decodings){0});
    run_release(&run);
}

static const struct decodings once = {.whole = 1}, once_under_the_crop = {.partial = 1};

static void ten_crops_are_decoded_once_and_cached_as_one_is(void **state)
{
    (void)state;
    const struct plan *ten = compile(FIVE_CROPS("a") FIVE_CROPS("b"), 0);
    assert_costs(ten, once, PICTURE_BYTES(8));
    assert_true(digest_equal(ten->recipe, compile(TENSOR("a", CROP, ""), 0)->recipe));
}

static void the_earlier_sample_repeats_a_value_that_is_decoded_once(void **state)
{
    (void)state;
    const struct plan *earlier = compile(FIVE_CROPS("a"), PLAN_EARLIER_SAMPLES),
                      *plan = compile(FIVE_CROPS("a"), 0);
    assert_costs(earlier, once, 5 * (size_t)PICTURE_BYTES(8));
    assert_true(digest_equal(earlier->recipe, plan->earlier_recipe));
    assert_false(digest_equal(earlier->recipe, plan->recipe));
}

static void two_resizes_share_the_decoding_and_cache_their_own(void **state)
{
    (void)state;
    const struct plan *plan =
        compile(TENSOR("a", ", resize: {size: 6}" CROP, "") TENSOR("b", ", resize: {size: 5}" CROP, ""), 0);
    assert_costs(plan, once, PICTURE_BYTES(6) + PICTURE_BYTES(5));
    assert_true(digest_equal(plan->recipe, plan->earlier_recipe));
}

static void layouts_and_dtypes_share_a_sample_and_so_does_the_gpu(void **state)
{
    (void)state;
    static const char tensors[] = TENSOR("a", "", "") TENSOR("b", "", ", layout: chw")
        TENSOR("c", NORMALIZE, "") TENSOR("d", CROP NORMALIZE, "");
    const struct plan *plain = compile(tensors, 0), *device = compile(tensors, PLAN_FOR_DEVICE);
    assert_costs(plain, once, PICTURE_BYTES(8));
    assert_costs(device, once, PICTURE_BYTES(8));
    assert_true(device->defers && digest_equal(plain->recipe, device->recipe));
}

static void a_decoding_that_feeds_one_crop_leaves_out_the_rest(void **state)
{
    (void)state;
    assert_costs(compile(TENSOR("a", CROP, ""), 0), once_under_the_crop, PICTURE_BYTES(8));
    assert_costs(compile(TENSOR("a", CROP, "") TENSOR("b", CROP NORMALIZE, ", draws_like: a"), 0),
                 once_under_the_crop, PICTURE_BYTES(8));
    assert_costs(
        compile(TENSOR("a", CROP, "") "b: {from: x, steps: [decode_image: {channels: 1}" CROP "]}", 0),
        (struct decodings){.partial = 2}, PICTURE_BYTES(8) + 12 + 8 * 8);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(ten_crops_are_decoded_once_and_cached_as_one_is, forget),
        cmocka_unit_test_teardown(the_earlier_sample_repeats_a_value_that_is_decoded_once, forget),
        cmocka_unit_test_teardown(two_resizes_share_the_decoding_and_cache_their_own, forget),
        cmocka_unit_test_teardown(layouts_and_dtypes_share_a_sample_and_so_does_the_gpu, forget),
        cmocka_unit_test_teardown(a_decoding_that_feeds_one_crop_leaves_out_the_rest, forget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
