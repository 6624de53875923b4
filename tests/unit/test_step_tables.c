/* Walks the registry, so that every step and key is covered without being listed here. */
#include <stdio.h>
#include <unistd.h>

#include "codec/plan/alignment.h"
#include "codec/steps/pictures.h"
#include "tests/support/tiny_model.h"
#include "tests/unit/step_harness.h"

#define MOST_TRIED 64

static char folder[] = "/tmp/feedfs-steps-XXXXXX";
static const char *const vocabularies[] = {"words.txt", "others.txt"};
static const char *const models[] = {"b.model", "c.model"};

/* Each key must accept two of these, or of its own words. None spells another's value. */
static const char *const values[] = {"1",
                                     "2",
                                     "3",
                                     "4",
                                     "0.5",
                                     "0.25",
                                     "true",
                                     "false",
                                     "[2, 3]",
                                     "[3, 5]",
                                     "[0.25, 1]",
                                     "[0.5, 1]",
                                     "int16",
                                     "float32",
                                     "words.txt",
                                     "others.txt",
                                     "b.model",
                                     "c.model",
                                     "[0, 1]",
                                     "[1, 2]",
                                     "[1, 2, 0]",
                                     "[2, 0, 1]",
                                     "[-1, 4]",
                                     "[-1, 5]",
                                     "[random_flip, random_flip]",
                                     "[random_flip, {random_flip: {axes: [0]}}]"};

/* Each step must compile in one of these tensors, in place of the %s. */
static const char *const tensors[] = {
    "{shape: [40, 40, 3], default: 1, optional: true, steps: [%s]}",
    "{from: b, steps: [%s]}",
    "{from: b, shape: [-1], steps: [%s, hash: 9]}",
    "{from: b, steps: [%s, center_crop: 4]}",
    "{from: b, steps: [decode_raw: {shape: [4, 4]}, %s]}",
};

/* Its feature "b" is a serialized int32 tensor. */
static const char record[40 + READ_SLACK] = "\x0a\x1b\x0a\x19\x0a\x01"
                                            "b\x12\x14\x0a\x12\x0a\x10"
                                            "\x08\x03\x12\x04\x12\x02\x08\x01\x22\x04\x01\0\0\0\x18\0";

struct compiled {
    const char *printed;
    struct digest step, fingerprint, sample;
    bool is_cached;
};

static bool compile_spec(struct compiled *out, const struct spec *spec, size_t place)
{
    struct wanted_features wanted;
    const struct plan *plan;
    struct first_records first = {&(struct slice){(const uint8_t *)record, 29}, 1};
    assert_int_equal(wanted_from_view(&wanted, spec->views, &memory, NULL), FEEDFS_OK);
    if (plan_compile(&plan, spec->views, &wanted, first, false, &memory, NULL) != FEEDFS_OK)
        return false;
    const struct step *step = &spec->views->tensors->steps[place];
    struct text printed = {0};
    step_print(step, &printed);
    *out = (struct compiled){.printed = (const char *)keep(printed.data, printed.size).data,
                             .fingerprint = plan->identity,
                             .sample = plan->recipe};
    text_free(&printed);
    step_add_digest(&out->step, step);
    for (size_t i = 0; i < plan->tensors->cached_ops; i++)
        out->is_cached |= plan->tensors->ops[i].type == step->type;
    return true;
}

static bool compile(struct compiled *out, const char *tensor, const char *step)
{
    struct text yaml = {0};
    struct spec *spec;
    text_add(&yaml, "tensors:\n  x: ");
    text_printf(&yaml, tensor, step);
    bool compiles = spec_parse(&spec, text_slice(&yaml), "spec", folder, NULL, NULL) == FEEDFS_OK &&
                    compile_spec(out, spec, strstr(tensor, "[%s") ? 0 : 1);
    spec_free(spec);
    text_free(&yaml);
    return compiles;
}

/* With `others`, the other keys are as in the step's example. */
static void write_step(char step[200], const struct step_type *type, const struct field *key,
                       const char *value, bool others)
{
    if (strcmp(key->name, type->name) == 0)
        snprintf(step, 200, "%s: %s", type->name, value);
    else
        snprintf(step, 200, "%s: {<<: %s, %s: %s}", type->name,
                 others && type->example ? type->example : "{}", key->name, value);
}

static void compare(const struct field *key, const struct compiled *a, const struct compiled *b)
{
    bool same = strcmp(a->printed, b->printed) == 0;
    if (digest_equal(a->fingerprint, b->fingerprint) != same)
        fail_msg("the fingerprints of '%s' and '%s'", a->printed, b->printed);
    if (a->is_cached && digest_equal(a->sample, b->sample) != same)
        fail_msg("the cache keys of '%s' and '%s'", a->printed, b->printed);
    if (key->digest_slot != SLOT_ELSEWHERE && digest_equal(a->step, b->step) != same)
        fail_msg("the digests of '%s' and '%s'", a->printed, b->printed);
}

/* Returns how many values of the key compile. */
static size_t change_key(const struct step_type *type, const struct field *key, const char *tensor,
                         bool others)
{
    struct compiled tried[MOST_TRIED], again = {.printed = ""};
    size_t count = 0;
    for (size_t i = 0; key->words ? key->words[i] != NULL : i < COUNT_OF(values); i++) {
        char step[200];
        write_step(step, type, key, key->words ? key->words[i] : values[i], others);
        if (!compile(&tried[count], tensor, step))
            continue;
        assert_true(compile(&again, tensor, tried[count].printed));
        assert_string_equal(again.printed, tried[count].printed);
        compare(key, &tried[count], &again);
        for (size_t j = 0; j < count; j++) {
            assert_string_not_equal(tried[j].printed, tried[count].printed);
            compare(key, &tried[j], &tried[count]);
        }
        count++;
    }
    return count;
}

/* Every table, variants too, up to a NULL. */
static const struct step_type *const *all_tables(void)
{
    static const struct step_type *tables[2 * MOST_TRIED];
    size_t count = 0;
    for (const struct step_type *const *type = step_types; *type; type++) {
        tables[count++] = *type;
        if ((*type)->variant)
            tables[count++] = (*type)->variant;
    }
    return tables;
}

static void changing_any_key_changes_the_digests(void **state)
{
    size_t keys = 0;
    for (const struct step_type *const *type = all_tables(); *type; type++) {
        for (const struct field *key = (*type)->keys; key && key->name; key++, keys++, forget(state)) {
            size_t most = 0;
            for (size_t i = 0; i < 2 * COUNT_OF(tensors); i++)
                most = max_u64(most, change_key(*type, key, tensors[i / 2], i % 2));
            if (most < 2)
                fail_msg("add two values for '%s' of %s to this test", key->name, (*type)->name);
        }
    }
    assert_true(keys >= 32);
}

/* The value is what release 0.1.0 gives. */
static void released_steps_keep_their_digests(void **state)
{
    (void)state;
    static const char yaml[] =
        "tensors: {x: {steps: [decode_raw: int16, decode_tensor, decode_wav: 2, inflate, decode_image: "
        "{channels: 1, dct: fast, palette: indices}, resize: {size: [3, 5], method: nearest}, resize: "
        "{shorter: 7, antialias: false}, center_crop: [2, 9], random_crop: {size: 6, padding: 4}, "
        "random_resized_crop: {size: 8, scale: [0.5, 0.9], method: bicubic}, random_flip, scale: 1/255, "
        "normalize: {mean: [1, 2.5], std: 3}, log1p, add: -1, mod: [3, 4], clip: [0, .inf], bucketize: [1, "
        "2.5], one_hot: 10, multi_hot: 11, hash: [5, 1e3], lookup: {vocabulary: words.txt, oov_buckets: "
        "2}]}}";
    struct spec *spec;
    struct digest digest = {0};
    assert_int_equal(spec_parse(&spec, slice_of(yaml), "spec", folder, NULL, NULL), FEEDFS_OK);
    for (size_t i = 0; i < spec->views->tensors->step_count; i++)
        step_add_digest(&digest, &spec->views->tensors->steps[i]);
    spec_free(spec);
    assert_int_equal(digest.low, 0xa247d79fae0daa70);
}

static void each_table_has_what_its_traits_call_for(void **state)
{
    (void)state;
    for (const struct step_type *const *each = all_tables(); *each; each++) {
        const struct step_type *type = *each;
        for (const struct step_type *const *other = step_types; *other; other++)
            assert_int_equal(strcmp((*other)->name, type->name) == 0,
                             *other == type || (*other)->variant == type);
        assert_true(!type->apply != !type->apply_to_picture);
        assert_true(type->apply || type->takes == TAKES_PICTURES);
        assert_int_equal(type->keys != NULL, type->args_size > 0);
        assert_int_equal(type->draw != NULL, (type->flags & (OP_RANDOM | OP_CROPS | OP_CUTS)) != 0);
        assert_int_equal(type->reach != NULL, type->takes == TAKES_PICTURES);
        assert_int_equal(type->effect == EFFECT_NONE, type->takes == TAKES_STRINGS);
        assert_int_equal(type->bound != NULL,
                         type->effect == EFFECT_SCATTERS || type->effect == EFFECT_REPLACES);
        if (type->flags & OP_RANDOM && !type->describe)
            fail_msg("%s draws, and origins.json needs it described", type->name);
        if (type->draw && !type->reach && !type->reach_on_axes && !type->branches)
            fail_msg("%s draws, and `on_error: skip` needs its reach to follow that", type->name);
        if (type->takes == TAKES_PICTURES && type->effect != EFFECT_MOVES && type->effect != EFFECT_REPLACES)
            fail_msg("%s takes pictures, so its effect must be EFFECT_MOVES or EFFECT_REPLACES", type->name);
        for (const struct field *key = type->keys; key && key->name; key++) {
            if (key->required && !type->example)
                fail_msg("%s needs an example, or it could be written without '%s'", type->name, key->name);
            if (strcmp(key->name, type->name) == 0 && type->keys[1].name)
                fail_msg("%s has several keys, so none may have the step's name", type->name);
        }
    }
}

/* Trying every draw relies on the numbers below `reach.draws` giving each draw that a key can. */
static void numbered_draws_are_all_the_draws(void **state)
{
    (void)state;
    struct program *program = new_program(NULL, 0);
    add_step(program, read_step("decode_raw: {shape: [5, 7]}"));
    add_step(program, read_step("random_crop: {size: [4, 3], padding: 1}"));
    const struct op *op = &program->ops[program->op_count - 1];
    uint64_t draws = op->type->reach(op, (struct extent){5, 7}).draws;
    assert_int_equal(draws, 4 * 7);
    for (uint64_t number = 0; number < draws; number++) {
        struct draw draw;
        struct run run = {.numbered_draw = {{number}, draws}};
        assert_int_equal(op_draw(op, (const int64_t[]){5, 7}, &draw, &run, NULL), FEEDFS_OK);
        assert_int_equal((draw.region.top + 1) * 7 + draw.region.left + 1, number);
    }
}

static void keys_that_shape_draws_are_compared_by_value(void **state)
{
    (void)state;
    const struct step_type type = {
        .name = "random_choice",
        .keys =
            (const struct field[]){
                {"among", &value_numbers, .size = sizeof(struct spec_numbers), .shapes_draw = true}, {0}},
        .flags = OP_RANDOM};
    const struct spec_number numbers[] = {{true, 2, 2}, {true, 2, 2}, {true, 3, 3}};
    const struct step first = {.type = &type, .args = &(struct spec_numbers){numbers, 1, true}};
    const struct spec_tensor model = {.name = "a", .steps = &first, .step_count = 1};
    for (size_t i = 1; i < COUNT_OF(numbers); i++) {
        const struct step step = {.type = &type, .args = &(struct spec_numbers){&numbers[i], 1, true}};
        struct text fault = {0};
        alignment_compare_steps(&(struct spec_tensor){.steps = &step, .step_count = 1}, &model, &fault);
        assert_string_equal(text_string(&fault),
                            i == 1 ? "" : "its random_choice has another `among` than that of \"a\"");
        text_free(&fault);
    }
}

static void new_pixels_keep_a_pictures_flip(void **state)
{
    (void)state;
    struct picture picture = {.flipped = true};
    struct run run = {0};
    uint8_t *pixels;
    assert_int_equal(picture_allocate(&picture, &pixels, (struct extent){2, 3}, 1, &run), FEEDFS_OK);
    run_release(&run);
    assert_true(picture.flipped);
}

static int write_vocabularies(void **state)
{
    (void)state;
    if (!mkdtemp(folder) || chdir(folder) != 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(vocabularies); i++) {
        FILE *file = fopen(vocabularies[i], "w");
        if (!file || fputs(vocabularies[i], file) < 0 || fclose(file) != 0)
            return -1;
    }
    for (size_t i = 0; i < COUNT_OF(models); i++)
        if (!write_tiny_model(models[i], models[i][0]))
            return -1;
    return 0;
}

static int remove_vocabularies(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(vocabularies); i++)
        unlink(vocabularies[i]);
    for (size_t i = 0; i < COUNT_OF(models); i++)
        unlink(models[i]);
    return rmdir(folder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(changing_any_key_changes_the_digests, forget),
        cmocka_unit_test(released_steps_keep_their_digests),
        cmocka_unit_test(each_table_has_what_its_traits_call_for),
        cmocka_unit_test_teardown(numbered_draws_are_all_the_draws, forget),
        cmocka_unit_test(keys_that_shape_draws_are_compared_by_value),
        cmocka_unit_test(new_pixels_keep_a_pictures_flip),
    };
    return cmocka_run_group_tests(tests, write_vocabularies, remove_vocabularies);
}
