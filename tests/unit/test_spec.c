#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

#include "codec/base/random.h"
#include "codec/spec/spec.h"
#include "codec/steps/category.h"
#include "codec/steps/named_file.h"
#include "codec/steps/vocabulary.h"
#include "codec/yaml/scalar.h"

#define BYTES(literal) ((struct slice){(const uint8_t *)(literal), sizeof(literal) - 1})
#define TENSOR(keys) "tensors: {x: {" keys "}}"
#define STEP(step) TENSOR("steps: [" step "]")
#define VIEW(keys) "tensors: {x: }\n" keys

static char folder[] = "/tmp/feedfs-spec-XXXXXX", words_path[64];

static const char everything[] =
    "version: 1\n"
    "batch_size: 8\n"
    "seed: 18446744073709551615\n"
    "split: {range: [0, 0.9], by: user}\n"
    "tensors:\n"
    "  label: {from: image/class/label, steps: [add: -1], dtype: int32}\n"
    "  tokens: {shape: [-1], pad: {to: 128, multiple: 8, value: -1, truncate: true}}\n"
    "views:\n"
    "  train:\n"
    "    files: [train-*, extra/a b]\n"
    "    shuffle: {window: 1_000}\n"
    "    epochs: 3\n"
    "    last_batch: drop\n"
    "    on_error: skip\n"
    "    max_skipped: 1e-3\n"
    "    filter: [{tensor: tokens, max_length: 256}]\n"
    "    bucket: {by: tokens, window: 10}\n"
    "    tensors:\n"
    "      image:\n"
    "        steps:\n"
    "          - decode_image: {channels: 3, dct: fast}\n"
    "          - resize: {shorter: 256, method: bicubic, antialias: false}\n"
    "          - random_crop: {size: [240, 250], padding: 4}\n"
    "          - center_crop: 230\n"
    "          - random_resized_crop: {size: 224, scale: [0.5, 1]}\n"
    "          - random_flip\n"
    "          - scale: 1/255\n"
    "          - normalize: {mean: [0.5, 0.4, 0.3], std: 0.25}\n"
    "        layout: chw\n"
    "      label: {from: [a, b], default: [1, 2], present: true, optional: true, steps: [hash: [10, 1e3]]}\n"
    "      word: {feature_list: true, default: none, steps: [lookup: words.txt, mod: 3, one_hot: 3]}\n"
    "      raw: {steps: [inflate, decode_raw: float32, clip: [0, .inf], log1p, bucketize: [1, 2.5], "
    "multi_hot: 3]}\n"
    "      sound: {steps: decode_wav}\n"
    "      proto: {steps: [decode_tensor: {dtype: bool, shape: []}]}\n"
    "  packed: {split: null, batch_size: null, pack: 512, tensors: {n: {from: '@record'}}}\n";

static void write_words(struct slice bytes)
{
    FILE *file = fopen(words_path, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes.data, 1, bytes.size, file), bytes.size);
    assert_int_equal(fclose(file), 0);
}

static int make_folder(void **state)
{
    (void)state;
    if (!mkdtemp(folder))
        return -1;
    snprintf(words_path, sizeof words_path, "%s/words.txt", folder);
    return 0;
}

static int remove_folder(void **state)
{
    (void)state;
    unlink(words_path);
    return rmdir(folder);
}

static struct spec *parse_in(struct slice text, const char *where)
{
    struct spec *spec;
    feedfs_error err;
    if (spec_parse(&spec, text, "spec.yaml", where, NULL, &err) != FEEDFS_OK)
        fail_msg("%s\n%.*s", err.message, (int)text.size, text.data);
    return spec;
}

static struct spec *parse(const char *text)
{
    return parse_in(slice_of(text), folder);
}

/* Frees both. */
static void assert_same(struct spec *a, struct spec *b)
{
    struct text left = {0}, right = {0};
    spec_print(a, &left);
    spec_print(b, &right);
    assert_string_equal(left.data, right.data);
    text_free(&left);
    text_free(&right);
    spec_free(a);
    spec_free(b);
}

static struct spec *reparse(const struct spec *spec)
{
    struct text printed = {0};
    spec_print(spec, &printed);
    struct spec *again = parse_in(text_slice(&printed), "/");
    text_free(&printed);
    return again;
}

static void assert_refused(struct slice text, const char *place, const char *words)
{
    struct spec *spec;
    feedfs_error err = {0};
    feedfs_status status = spec_parse(&spec, text, "spec.yaml", folder, NULL, &err);
    if (status != FEEDFS_ERR_SPEC || spec || strncmp(err.message, place, strlen(place)) != 0 ||
        !strstr(err.message, words))
        fail_msg("%.200s\ngave '%s', not '%s ... %s'", text.data, err.message, place, words);
}

static void assert_steps(const struct spec_tensor *tensor, const char *expected)
{
    struct text printed = {0};
    for (size_t i = 0; i < tensor->step_count; i++) {
        step_print(&tensor->steps[i], &printed);
        text_add(&printed, "; ");
    }
    assert_string_equal(text_string(&printed), expected);
    text_free(&printed);
}

static void check_steps_of_everything(const struct spec_tensor *tensors)
{
    assert_true(tensors[0].channels_first);
    assert_steps(&tensors[0],
                 "decode_image: {channels: 3, dct: fast, palette: colors}; "
                 "resize: {shorter: 256, method: bicubic, antialias: false}; "
                 "random_crop: {size: [240, 250], padding: 4}; center_crop: {size: [230, 230]}; "
                 "random_resized_crop: {size: [224, 224], scale: [0.5, 1.0], "
                 "ratio: [0.75, 1.3333333333333333], method: bilinear, antialias: true}; "
                 "random_flip; scale: 0.00392156862745098; normalize: {mean: [0.5, 0.4, 0.3], std: 0.25}; ");
    assert_steps(&tensors[1], "hash: [10, 1000]; ");
    assert_steps(&tensors[2], "decode_tensor: {dtype: bool, shape: []}; ");
    assert_steps(&tensors[3], "inflate; decode_raw: {dtype: float32, shape: [-1]}; clip: [0, .inf]; log1p; "
                              "bucketize: [1, 2.5]; multi_hot: 3; ");
    char lookup[200];
    snprintf(lookup, sizeof lookup, "lookup: {vocabulary: \"%s\", oov_buckets: 1}; mod: 3; one_hot: 3; ",
             words_path);
    assert_steps(&tensors[6], lookup);
    assert_int_equal(vocabulary_size(step_vocabulary(&tensors[6].steps[0])->vocabulary), 2);
}

static void check_everything(const struct spec *spec)
{
    const struct spec_view *train = &spec->views[0], *packed = &spec->views[1];
    assert_int_equal(spec->view_count, 2);
    assert_string_equal(train->files[1], "extra/a b");
    assert_true(train->batch_size == 8 && train->seed == UINT64_MAX && train->epochs == 3);
    assert_true(train->shuffle && train->shuffle_window == 1000 && train->last_batch == LAST_BATCH_DROP);
    assert_true(train->skip_errors && train->max_skipped == 0.001);
    assert_true(train->split.given && train->split.range[1] == 0.9 &&
                slice_equal(train->split.by, BYTES("user")));
    assert_int_equal(train->tensor_count, 7);
    assert_string_equal(train->tensors[train->bucket.by->index].name, "tokens");
    assert_true(train->filters[0].tensor.index == train->bucket.by->index &&
                train->filters[0].max_length == 256);

    const struct spec_tensor *label = &train->tensors[1], *tokens = &train->tensors[5],
                             *word = &train->tensors[6];
    assert_true(label->stacked && label->from_count == 2 && label->dtype == DTYPE_NOT_GIVEN &&
                label->present && label->optional);
    assert_true(label->fallback.is_list && label->fallback.numbers[1].integer == 2);
    assert_true(tokens->pad.to.of[0] == 128 && tokens->pad.multiple.of[0] == 8 &&
                tokens->pad.value.integer == -1 && tokens->pad.truncate);
    assert_true(word->feature_list && !word->fallback.numbers &&
                slice_equal(word->fallback.strings[0], BYTES("none")));
    check_steps_of_everything(train->tensors);

    assert_true(!packed->split.given && packed->batch_size == 256 && packed->pack.length == 512 &&
                !packed->shuffle);
    assert_true(packed->tensors[0].dtype == FEEDFS_INT32 && packed->tensors[1].from_record);
}

static void every_key_is_read_and_printed(void **state)
{
    (void)state;
    write_words(BYTES("a\nb\n"));
    struct spec *spec = parse(everything), *again = reparse(spec);
    check_everything(spec);
    check_everything(again);
    assert_same(spec, again);
}

static void flags_override_views(void **state)
{
    (void)state;
    struct spec *spec;
    struct spec_overrides flags = {.batch_size = 5, .has_seed = true, .without_vocabularies = true};
    const char *text = STEP("lookup: unwritten.txt") "\nviews: {a: {batch_size: 9, seed: 4}}";
    assert_int_equal(spec_parse(&spec, slice_of(text), "", folder, &flags, NULL), FEEDFS_OK);
    assert_true(spec->views[0].batch_size == 5 && spec->views[0].seed == 0);
    spec_free(spec);
}

static void other_spellings_mean_the_same(void **state)
{
    (void)state;
    static const char *const pairs[][2] = {
        {"tensors:\n  x:\n", "version: 1\nviews: {all: {tensors: {x: {from: x, shape: []}}}}"},
        {TENSOR("pad: 128"), TENSOR("pad: {to: 128}")},
        {TENSOR("pad: longest, shape: -1.0"), TENSOR("pad: {}, shape: [null]")},
        {VIEW("shuffle: yes\nbatch_size: '1e3'"), VIEW("shuffle: true\nbatch_size: 1000")},
        {"\xef\xbb\xbftensors:\r\n  x:\r\n    dtype: int8", TENSOR("dtype: int8")},
        {"---\ntensors: {x: }\n...\n---\n", VIEW("")},
        {"\t{\n\t\"tensors\"\n\t:\t{\"\\ud83d\\ude00\\/\xe2\x80\xa8\x7f\":{}}\n}\n\t",
         "tensors: {\"\\U0001F600/\\L\\x7f\": }"},
        {"{\"tensors\": {x: {from: it's \"so\"}}} # \"", TENSOR("from: 'it''s \"so\"'")},
        {"x-a: &a {dtype: int8, shape: [2]}\nx-b: &b {dtype: bool, optional: true}\n" TENSOR(
             "shape: [3], <<: [*a, *b]"),
         TENSOR("dtype: int8, shape: [3], optional: true")},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        assert_same(parse(pairs[i][0]), parse(pairs[i][1]));
    static const uint16_t wide[] = u"\ufefftensors: {\u00e9\U0001F600: }";
    assert_same(parse_in((struct slice){(const uint8_t *)wide, sizeof wide - 2}, folder),
                parse("tensors: {\u00e9\U0001F600: }"));
}

static void wrong_specs_name_line_and_fix(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        int line;
        const char *words;
    } cases[] = {
        {"", 1, "the spec is empty"},
        {"- a", 1, "a map of keys"},
        {"batch_size: 4", 1, "no 'tensors'"},
        {"new_key: 1\nversion: 2", 2, "version 1, not '2'"},
        {VIEW("batchsize: 4"), 2, "did you mean 'batch_size'"},
        {VIEW("views:\n  a:\n    shufle: true"), 4, "view 'a': unknown key 'shufle'; did you mean 'shuffle'"},
        {VIEW("seed: 1\nseed: 2"), 3, "on line 2 too"},
        {VIEW("seed: -1"), 2, "whole number"},
        {VIEW("seed: 18446744073709551616"), 2, "whole number"},
        {VIEW("batch_size: 0"), 2, "from 1 to"},
        {VIEW("batch_size: 1.5"), 2, "not '1.5'"},
        {VIEW("max_skipped: 0,5"), 2, "fraction"},
        {VIEW("max_skipped: .nan"), 2, "fraction"},
        {VIEW("last_batch: dorp"), 2, "did you mean 'drop'"},
        {VIEW("shuffle: 1000"), 2, "{window: RECORDS}"},
        {VIEW("files: []"), 2, "at least one"},
        {VIEW("files: *.tfrecord"), 2, "put quotes"},
        {VIEW("split: [0, 90]"), 2, "part of [0, 1]"},
        {VIEW("split: {by: a}"), 2, "needs the key 'range'"},
        {VIEW("bucket: {by: y}"), 2, "unknown tensor 'y' (known: x)"},
        {VIEW("bucket: {by: X}"), 2, "unknown tensor 'X'; did you mean 'x'"},
        {VIEW("num_epochs: 2"), 2, "did you mean 'epochs'"},
        {VIEW("prefetch: 2"), 2, "unknown key 'prefetch' (known: "},
        {STEP("flip"), 1, "did you mean 'random_flip'"},
        {STEP("elastic_warp"), 1, "unknown step 'elastic_warp' (known: "},
        {VIEW("bucket: {by: x, window: 1000000}"), 2, "lower 'window'"},
        {VIEW("bucket: x\npack: 4"), 3, "remove one"},
        {VIEW("filter: {tensor: x, min_length: 3, max_length: 2}"), 2, "above 'max_length'"},
        {VIEW("views: {a/b: }"), 2, "without '/'"},
        {VIEW("views: {stats.json: }"), 2, "has already"},
        {VIEW("---\nseed: 1"), 2, "second document"},
        {VIEW("seed: caf\xe9 au lait"), 2, "UTF-8"},
        {VIEW("views: &a {b: *a}"), 2, "no anchor"},
        {"```yaml\n" VIEW("```"), 1, "Markdown"},
        {"seed:\u00a01\n" VIEW(""), 2, "no-break spaces"},
        {"// mine\n{\"seed\": 1}", 2, "not //"},
        {"tensors:\n\tx: {}", 2, "not tabs"},
        {"tensors: {x: {shape: [1}\n", 1, "is closed"},
        {"tensors: {__metadata__: }", 1, "from: __metadata__"},
        {"tensors: {\"a\\0\": }", 1, "without NUL"},
        {TENSOR("from: @record"), 1, "put quotes"},
        {TENSOR("from: '@record', shape: [2]"), 1, "one number"},
        {TENSOR("dtype:int8"), 1, "space after the colon"},
        {TENSOR("dtype: float"), 1, "unknown dtype 'float'"},
        {TENSOR("shape: [-1, 2, -1]"), 1, "only one axis"},
        {TENSOR("shape: [h, w], steps: [decode_raw]"), 1, "counts the feature's strings"},
        {TENSOR("shape: [2, -1], feature_list: true"), 1, "add a reshape step"},
        {TENSOR("pad: {to: [4, 4], multiple: [1, 2, 3]}"), 1, "as many entries"},
        {TENSOR("steps: [random_crop: [8, 8, 8]]"), 1, "unless 'axes' is given"},
        {TENSOR("steps: [random_crop: {size: [8, 8], axes: [0, 1, 2]}]"), 1, "one for each of 'axes'"},
        {TENSOR("steps: [center_crop: {size: 8, axis: 0}]"), 1, "did you mean 'axes'"},
        {TENSOR("steps: [center_crop: 160000]"), 1, "for sound, add 'axes: [0]'"},
        {TENSOR("steps: [normalize: {mean: 1, axis: [0, 1]}]"), 1, "one axis"},
        {TENSOR("steps: [bitcast: bool]"), 1, "dtype: bool"},
        {TENSOR("shape: [0]"), 1, "above 0"},
        {TENSOR("shape: [4294967296, 4294967296]"), 1, "limit"},
        {TENSOR("pad: {truncate: true}"), 1, "needs a length"},
        {STEP("normalise: {mean: 1}"), 1, "did you mean 'normalize'"},
        {STEP("normalize: {mean: [1, 2], std: [1, 2, 3]}"), 1, "as many"},
        {STEP("normalize: {std: 1e-60}"), 1, "tensor 'x': normalize: 'std' must not be 0"},
        {STEP("{log1p: , add: 1}"), 1, "its own '-'"},
        {STEP("log1p: 1"), 1, "no arguments"},
        {STEP("one_hot"), 1, "'one_hot: 10'"},
        {STEP("resize: 224"), 1, "'shorter: LENGTH'"},
        {STEP("resize: {size: 4, shorter: 4}"), 1, "either"},
        {STEP("scale: 1e39"), 1, "finite"},
        {STEP("mod: 0"), 1, "not be 0"},
        {STEP("hash: [4, 0]"), 1, "from 1"},
        {STEP("clip: [2, 1]"), 1, "lower one first"},
        {STEP("bucketize: [1, 1]"), 1, "above the one before"},
        {STEP("lookup: missing.txt"), 1, "feedfs vocab"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char place[32];
        snprintf(place, sizeof place, "spec.yaml:%d: ", cases[i].line);
        assert_refused(slice_of(cases[i].text), place, cases[i].words);
    }
}

static void expansion_and_depth_are_bounded(void **state)
{
    (void)state;
    struct text wide = {0}, deep = {0}, chained = {0};
    text_add(&wide, "x-0: &a0 [1]\n");
    text_add(&chained, "x-0: &a0 [1]\n");
    for (int i = 1; i < 100; i++) {
        text_printf(&wide, "x-%d: &a%d [*a%d, *a%d, *a%d]\n", i, i, i - 1, i - 1, i - 1);
        text_printf(&chained, "x-%d: &a%d [*a%d]\n", i, i, i - 1);
    }
    for (int i = 0; i < 100000; i++)
        text_add(&deep, "[");
    assert_refused(text_slice(&wide), "spec.yaml:", "aliases expanded");
    assert_refused(text_slice(&deep), "spec.yaml:1:", "levels deep");
    assert_refused(text_slice(&chained), "spec.yaml:", "levels deep");
    text_free(&wide);
    text_free(&deep);
    text_free(&chained);
}

static void assert_name_survives(struct slice name)
{
    bool names_tensor = name.size > 0 && utf8_valid(name) && !memchr(name.data, '\0', name.size);
    struct text yaml = {0};
    text_add(&yaml, "tensors:\n");
    scalar_print_key(&yaml, 2, names_tensor ? name : BYTES("x"));
    text_add(&yaml, " {from: ");
    scalar_print_feature(&yaml, name);
    text_add(&yaml, ", default: ");
    scalar_print_text(&yaml, name);
    text_add(&yaml, "}");
    struct spec *spec = parse(yaml.data), *again = reparse(spec);
    const struct spec_tensor *tensor = again->views[0].tensors;
    assert_true(!tensor->from_record && slice_equal(tensor->from[0], name));
    assert_true(!tensor->fallback.numbers && slice_equal(tensor->fallback.strings[0], name));
    assert_true(!names_tensor || slice_equal(slice_of(tensor->name), name));
    assert_same(spec, again);
    text_free(&yaml);
}

static void any_name_stays_text(void **state)
{
    (void)state;
    static const char *const parts[] = {"no",
                                        "1e3",
                                        "null",
                                        "~",
                                        "NaN",
                                        "true",
                                        "<<",
                                        "@record",
                                        "a",
                                        ": ",
                                        " #",
                                        "\"",
                                        "'",
                                        "\\",
                                        "\n",
                                        "\r",
                                        "\t",
                                        " ",
                                        "*",
                                        "&",
                                        "-",
                                        "?",
                                        "[",
                                        "}",
                                        ",",
                                        "\x1b",
                                        "\xff",
                                        "\xc2\x85",
                                        "\xe2\x80\xa8",
                                        "\xef\xbb\xbf",
                                        "\xef\xbf\xbf",
                                        "\xf0\x9f\x98\x80",
                                        ""};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        assert_name_survives(slice_of(parts[i]));
    assert_name_survives(BYTES("a\0b"));
    struct rng rng = {1};
    for (int round = 0; round < 500; round++) {
        struct text name = {0};
        for (uint64_t count = round < 5 ? 2000 : 2 + rng_below(&rng, 3); count > 0; count--)
            text_add(&name, parts[rng_below(&rng, round < 5 ? 20 : COUNT_OF(parts))]);
        assert_name_survives(text_slice(&name));
        text_free(&name);
    }
}

/* Whatever a damaged spec parses to must print as something that parses to the same. */
static void damaged_specs_are_refused_or_stable(void **state)
{
    (void)state;
    static const char marks[] = "{}[]:,-&*!|>'\"#\n\t 019.ex";
    write_words(BYTES("a\n"));
    struct rng rng = {2};
    int accepted = 0;
    for (int round = 0; round < 3000; round++) {
        char text[sizeof everything];
        memcpy(text, everything, sizeof text);
        text[rng_below(&rng, sizeof text - 1)] = marks[rng_below(&rng, sizeof marks - 1)];
        struct spec *spec;
        feedfs_error err;
        feedfs_status status = spec_parse(&spec, slice_of(text), "s", folder, NULL, &err);
        accepted += status == FEEDFS_OK;
        if (status == FEEDFS_OK)
            assert_same(spec, reparse(spec));
        else
            assert_true(status == FEEDFS_ERR_SPEC && strncmp(err.message, "s:", 2) == 0);
    }
    assert_in_range(accepted, 100, 2000);
}

static const struct vocabulary *load_words(struct slice bytes, struct arena *arena, feedfs_error *err)
{
    const struct vocabulary *vocabulary;
    struct named_file file = {.path = words_path, .whole = words_path};
    write_words(bytes);
    return vocabulary_load(&vocabulary, &file, arena, err) == FEEDFS_OK ? vocabulary : NULL;
}

static void vocabularies_ignore_how_they_were_saved(void **state)
{
    (void)state;
    const struct slice forms[] = {BYTES("a \n\n\xc3\xa9"),
                                  BYTES("\xef\xbb\xbf"
                                        "a \r\n\r\n\xc3\xa9\r\n\r\n"),
                                  BYTES("a \r\r\xc3\xa9\r"), BYTES("\xfe\xff\0a\0 \0\n\0\n\0\xe9\0\n")};
    struct arena arena = {0};
    feedfs_error err;
    struct digest plain = vocabulary_digest(load_words(BYTES("a \n\n\xc3\xa9\n"), &arena, &err));
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        const struct vocabulary *vocabulary = load_words(forms[i], &arena, &err);
        assert_int_equal(vocabulary_size(vocabulary), 3);
        assert_int_equal(vocabulary_find(vocabulary, BYTES("a ")), 0);
        assert_int_equal(vocabulary_find(vocabulary, BYTES("")), 1);
        assert_int_equal(vocabulary_find(vocabulary, BYTES("\xc3\xa9")), 2);
        assert_true(vocabulary_find(vocabulary, BYTES("a")) == -1);
        assert_true(digest_equal(vocabulary_digest(vocabulary), plain));
    }
    assert_false(digest_equal(vocabulary_digest(load_words(BYTES("a\n \n\xc3\xa9\n"), &arena, &err)), plain));
    assert_null(load_words(BYTES("a\nb\na\n"), &arena, &err));
    assert_non_null(strstr(err.message, "words.txt:3: 'a' is on line 1 too"));
    assert_null(load_words(BYTES("\n"), &arena, &err));
    assert_non_null(strstr(err.message, "no entries"));
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_key_is_read_and_printed),
        cmocka_unit_test(flags_override_views),
        cmocka_unit_test(other_spellings_mean_the_same),
        cmocka_unit_test(wrong_specs_name_line_and_fix),
        cmocka_unit_test(expansion_and_depth_are_bounded),
        cmocka_unit_test(any_name_stays_text),
        cmocka_unit_test(damaged_specs_are_refused_or_stable),
        cmocka_unit_test(vocabularies_ignore_how_they_were_saved),
    };
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
