/* The steps and their arguments. */
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "codec/spec/parts.h"
#include "codec/steps/vocabulary.h"
#include "codec/yaml/scalar.h"
#include "codec/yaml/values.h"

#define AT(member) FIELD_AT(struct spec_step, member)
#define LONGEST_SIDE (UINT64_C(1) << 16)

struct loaded_vocabulary {
    const char *path;
    const struct vocabulary *vocabulary;
    struct loaded_vocabulary *next;
};

static feedfs_status read_dtype(struct parser *parser, const struct field *field, const struct node *node,
                                void *owner)
{
    (void)field;
    struct spec_step *step = owner;
    step->has_dtype = true;
    return value_read_dtype(parser, node, &step->dtype);
}

static void print_dtype(const struct field *field, const void *owner, struct text *out)
{
    (void)field;
    const struct spec_step *step = owner;
    if (step->has_dtype || step->kind == STEP_DECODE_RAW)
        text_add(out, dtype_name(step->dtype));
}

static feedfs_status read_shape(struct parser *parser, const struct field *field, const struct node *node,
                                void *owner)
{
    ((struct spec_step *)owner)->has_shape = true;
    return value_shape.read(parser, field, node, owner);
}

static void print_shape(const struct field *field, const void *owner, struct text *out)
{
    const struct spec_step *step = owner;
    if (step->has_shape || step->kind == STEP_DECODE_RAW)
        value_shape.print(field, owner, out);
}

static feedfs_status read_size(struct parser *parser, const struct field *field, const struct node *node,
                               void *owner)
{
    int64_t *size = ((struct spec_step *)owner)->size;
    if (node->kind != NODE_SCALAR && node_length(node) != 2)
        return field_refuse(parser, field->name, node, "[HEIGHT, WIDTH], or one number for both");
    for (size_t axis = 0; axis < 2; axis++)
        TRY(value_read_count(parser, field->name, node_at(node, axis), 1, LONGEST_SIDE,
                             (uint64_t *)&size[axis]));
    if ((uint64_t)(size[0] * size[1]) > MAX_PICTURE_PIXELS)
        return parser_fail(parser, node->line, "'size' has more than the limit of %" PRIu64 " pixels",
                           MAX_PICTURE_PIXELS);
    return FEEDFS_OK;
}

static void print_size(const struct field *field, const void *owner, struct text *out)
{
    const int64_t *size = field_place(field, owner);
    if (size[0])
        text_printf(out, "[%" PRId64 ", %" PRId64 "]", size[0], size[1]);
}

static const char *absolute_path(struct parser *parser, const char *file)
{
    struct text path = {0};
    const char *folder = parser->folder ? parser->folder : ".";
    if (file[0] != '/') {
        char *real = realpath(folder, NULL);
        text_printf(&path, "%s/", real ? real : folder);
        free(real);
    }
    text_add(&path, file);
    const char *copy = path.failed ? NULL : arena_copy(parser->memory, path.data, path.size);
    text_free(&path);
    return copy;
}

/* Columns and views often share one large vocabulary. */
static feedfs_status load_vocabulary(struct parser *parser, struct spec_step *step, int line)
{
    struct loaded_vocabulary *loaded = parser->vocabularies;
    while (loaded && strcmp(loaded->path, step->vocabulary_path) != 0)
        loaded = loaded->next;
    if (!loaded) {
        TRY(parser_allocate(parser, 1, sizeof *loaded, (void *)&loaded));
        *loaded = (struct loaded_vocabulary){.path = step->vocabulary_path, .next = parser->vocabularies};
        feedfs_error cause;
        feedfs_status status = vocabulary_load(&loaded->vocabulary, loaded->path, parser->memory, &cause);
        if (status == FEEDFS_ERR_NOMEM)
            return error_nomem(parser->err);
        if (status != FEEDFS_OK)
            return parser_fail(parser, line, "%s%s", cause.message,
                               cause.sys_errno == ENOENT ? "; `feedfs vocab` writes a vocabulary" : "");
        parser->vocabularies = loaded;
    }
    step->vocabulary = loaded->vocabulary;
    return FEEDFS_OK;
}

static feedfs_status read_vocabulary(struct parser *parser, const struct field *field,
                                     const struct node *node, void *owner)
{
    struct spec_step *step = owner;
    if (!value_is_string(node))
        return field_refuse(parser, field->name, node, "the name of a file with one entry a line");
    step->vocabulary_file = node_string(node);
    step->vocabulary_path = absolute_path(parser, step->vocabulary_file);
    if (!step->vocabulary_path)
        return error_nomem(parser->err);
    return parser->without_vocabularies ? FEEDFS_OK : load_vocabulary(parser, step, node->line);
}

static void print_vocabulary(const struct field *field, const void *owner, struct text *out)
{
    (void)field;
    scalar_print_text(out, slice_of(((const struct spec_step *)owner)->vocabulary_path));
}

static feedfs_status read_buckets(struct parser *parser, const struct field *field, const struct node *node,
                                  void *owner)
{
    TRY(value_numbers.read(parser, field, node, owner));
    const struct spec_numbers *numbers = field_place(field, owner);
    struct spec_number *items = (struct spec_number *)numbers->items;
    for (size_t i = 0; i < numbers->count; i++) {
        uint64_t count;
        TRY(value_read_count(parser, field->name, node_at(node, i), 1, INT64_MAX, &count));
        items[i] = (struct spec_number){true, (int64_t)count, (double)count};
    }
    return FEEDFS_OK;
}

static void print_buckets(const struct field *field, const void *owner, struct text *out)
{
    value_numbers.print(field, owner, out);
}

static const struct field_type dtype_type = {read_dtype, print_dtype}, shape_type = {read_shape, print_shape},
                               size_type = {read_size, print_size},
                               buckets_type = {read_buckets, print_buckets},
                               vocabulary_type = {read_vocabulary, print_vocabulary};

/* Each check returns NULL, or what is wrong and how to mend it. */

static const char *check_image(const struct spec_step *step)
{
    return step->channels == 2 ? "'channels' must be 1, 3 or 4, or 0 for as many as are stored" : NULL;
}

static const char *check_resize(const struct spec_step *step)
{
    return !step->size[0] == !step->shorter ? "give either 'size: [HEIGHT, WIDTH]' or 'shorter: LENGTH'"
                                            : NULL;
}

static const char *check_resized_crop(const struct spec_step *step)
{
    if (step->area[0] < 0 || step->area[1] <= 0 || step->area[1] > 1)
        return "'scale' is a share of the picture's area, from 0 to 1, such as [0.08, 1.0]";
    return step->ratio[0] <= 0 ? "'ratio' must be above 0, such as [3/4, 4/3]" : NULL;
}

static bool fit_float32(const struct spec_numbers *numbers)
{
    for (size_t i = 0; i < numbers->count; i++) {
        if (fabs(numbers->items[i].real) > FLT_MAX)
            return false;
    }
    return true;
}

static bool holds_zero(const struct spec_numbers *numbers)
{
    for (size_t i = 0; i < numbers->count; i++) {
        if ((float)numbers->items[i].real == 0)
            return true;
    }
    return false;
}

static const char *check_finite(const struct spec_step *step)
{
    return fit_float32(&step->numbers) && fit_float32(&step->std) ? NULL
                                                                  : "its numbers must be finite in float32";
}

static const char *check_normalize(const struct spec_step *step)
{
    if (step->numbers.count > 1 && step->std.count > 1 && step->numbers.count != step->std.count)
        return "'mean' and 'std' must have as many entries as each other";
    if (check_finite(step))
        return check_finite(step);
    return holds_zero(&step->std) ? "'std' must not be 0; write 1 for a value that never varies" : NULL;
}

static const char *check_mod(const struct spec_step *step)
{
    if (check_finite(step))
        return check_finite(step);
    return holds_zero(&step->numbers) ? "the divisor must not be 0" : NULL;
}

static bool is_below(struct spec_number a, struct spec_number b)
{
    return a.is_integer && b.is_integer ? a.integer < b.integer : a.real < b.real;
}

static const char *check_clip(const struct spec_step *step)
{
    if (step->numbers.count != 2 || is_below(step->numbers.items[1], step->numbers.items[0]))
        return "write [LOW, HIGH], the lower one first; -.inf or .inf leaves a side open";
    return NULL;
}

static const char *check_bucketize(const struct spec_step *step)
{
    for (size_t i = 1; i < step->numbers.count; i++) {
        if (!is_below(step->numbers.items[i - 1], step->numbers.items[i]))
            return "each bound must be above the one before it";
    }
    return NULL;
}

#define FIELDS(...) .fields = ((const struct field[]){__VA_ARGS__, {0}})
#define ONLY(name, type, ...) FIELDS({name, &(type), __VA_ARGS__}), .positional = true
#define NEEDED_SIZE                                                                                          \
    {                                                                                                        \
        "size", &size_type, AT(size), .required = true                                                       \
    }
#define METHOD                                                                                               \
    {                                                                                                        \
        "method", &value_choice, AT(method), FIELD_WORDS("bilinear", "bicubic", "nearest")                   \
    }
#define ANTIALIAS                                                                                            \
    {                                                                                                        \
        "antialias", &value_flag, AT(antialias)                                                              \
    }
#define DTYPE_AND_SHAPE FIELDS({"dtype", &dtype_type, AT(dtype)}, {"shape", &shape_type, AT(shape)})
#define CLASSES AT(classes), .low = 1, .high = MAX_VALUE_BYTES / sizeof(float)

static const struct spec_number zero = {true, 0, 0}, one = {true, 1, 1};

static const struct step_rule {
    const char *name;
    const struct field *fields; /* NULL if it takes none */
    bool positional;            /* its one argument has no key */
    const char *example;        /* of the arguments, if it needs some */
    const char *(*check)(const struct spec_step *step);
    struct spec_step defaults;
} rules[STEP_KIND_COUNT] = {
    [STEP_DECODE_RAW] = {"decode_raw", DTYPE_AND_SHAPE,
                         .defaults = {.dtype = FEEDFS_UINT8, .shape = {1, {DIM_RAGGED}}}},
    [STEP_DECODE_TENSOR] = {"decode_tensor", DTYPE_AND_SHAPE},
    [STEP_DECODE_WAV] = {"decode_wav", FIELDS({"channels", &value_count, AT(channels), .high = UINT16_MAX})},
    [STEP_INFLATE] = {.name = "inflate"},
    [STEP_DECODE_IMAGE] = {"decode_image",
                           FIELDS({"channels", &value_count, AT(channels), .high = 4},
                                  {"dct", &value_choice, AT(fast_dct), FIELD_WORDS("accurate", "fast")},
                                  {"palette", &value_choice, AT(keep_indices),
                                   FIELD_WORDS("colors", "indices")}),
                           .check = check_image},
    [STEP_RESIZE] = {"resize",
                     FIELDS({"size", &size_type, AT(size)},
                            {"shorter", &value_count, AT(shorter), .omit_zero = true, .low = 1,
                             .high = LONGEST_SIDE},
                            METHOD, ANTIALIAS),
                     .example = "{size: [224, 224]}", .check = check_resize, .defaults = {.antialias = true}},
    [STEP_CENTER_CROP] = {"center_crop", FIELDS(NEEDED_SIZE), .example = "{size: [224, 224]}"},
    [STEP_RANDOM_CROP] = {"random_crop",
                          FIELDS(NEEDED_SIZE, {"padding", &value_count, AT(padding), .high = LONGEST_SIDE}),
                          .example = "{size: [32, 32], padding: 4}"},
    [STEP_RANDOM_RESIZED_CROP] = {"random_resized_crop",
                                  FIELDS(NEEDED_SIZE, {"scale", &value_range, AT(area)},
                                         {"ratio", &value_range, AT(ratio)}, METHOD, ANTIALIAS),
                                  .example = "{size: [224, 224]}", .check = check_resized_crop,
                                  .defaults = {.antialias = true,
                                               .area = {0.08, 1},
                                               .ratio = {3.0 / 4, 4.0 / 3}}},
    [STEP_RANDOM_FLIP] = {.name = "random_flip"},
    [STEP_SCALE] = {"scale", ONLY("scale", value_numbers, AT(numbers)), .example = "1/255",
                    .check = check_finite},
    [STEP_NORMALIZE] = {"normalize",
                        FIELDS({"mean", &value_numbers, AT(numbers)}, {"std", &value_numbers, AT(std)}),
                        .example = "{mean: 127.5, std: 127.5}", .check = check_normalize,
                        .defaults = {.numbers = {&zero, 1, false}, .std = {&one, 1, false}}},
    [STEP_LOG1P] = {.name = "log1p"},
    [STEP_ADD] = {"add", ONLY("add", value_numbers, AT(numbers)), .example = "-1", .check = check_finite},
    [STEP_MOD] = {"mod", ONLY("mod", value_numbers, AT(numbers)), .example = "1000", .check = check_mod},
    [STEP_CLIP] = {"clip", ONLY("clip", value_numbers, AT(numbers)), .example = "[0, 100]",
                   .check = check_clip},
    [STEP_BUCKETIZE] = {"bucketize", ONLY("bucketize", value_numbers, AT(numbers)), .example = "[0, 10, 100]",
                        .check = check_bucketize},
    [STEP_ONE_HOT] = {"one_hot", ONLY("one_hot", value_count, CLASSES), .example = "10"},
    [STEP_MULTI_HOT] = {"multi_hot", ONLY("multi_hot", value_count, CLASSES), .example = "10"},
    [STEP_HASH] = {"hash", ONLY("hash", buckets_type, AT(numbers)), .example = "1000"},
    [STEP_LOOKUP] = {"lookup",
                     FIELDS({"vocabulary", &vocabulary_type, AT(vocabulary_file), .required = true,
                             .is_name = true},
                            {"oov_buckets", &value_count, AT(oov_buckets), .high = INT64_MAX / 2}),
                     .example = "{vocabulary: words.txt}", .defaults = {.oov_buckets = 1}},
};

const char *step_name(enum step_kind kind)
{
    return rules[kind].name;
}

static feedfs_status find_kind(struct parser *parser, const struct node *name, enum step_kind *kind)
{
    const char *names[STEP_KIND_COUNT + 1] = {0};
    for (*kind = 0; *kind < STEP_KIND_COUNT; ++*kind) {
        names[*kind] = rules[*kind].name;
        if (node_is(name, names[*kind]))
            return FEEDFS_OK;
    }
    if (strchr(node_string(name), ':'))
        return parser_fail(parser, name->line, "unknown step '%.80s'; put a space after the colon",
                           node_string(name));
    return field_unknown(parser, "step", name, names);
}

static feedfs_status read_arguments(struct parser *parser, const struct node *node, struct spec_step *step)
{
    const struct step_rule *rule = &rules[step->kind];
    if (!node || node_is_null(node) || (node->kind == NODE_MAP && node->count == 0)) {
        if (rule->example)
            return parser_fail(parser, step->line, "this step needs arguments, as in '%s: %s'", rule->name,
                               rule->example);
        return FEEDFS_OK;
    }
    if (!rule->fields)
        return parser_fail(parser, node->line, "this step takes no arguments; write only its name");
    if (rule->positional)
        return rule->fields->type->read(parser, rule->fields, node, step);
    /* One number means the shorter side to torchvision and a square to others. */
    if (step->kind == STEP_RESIZE && node->kind == NODE_SCALAR)
        return parser_fail(parser, node->line, "%s", check_resize(step));
    if (step->kind == STEP_NORMALIZE)
        return fields_read(parser, rule->fields, "its argument", node, step, NULL);
    return fields_read_short(parser, rule->fields, "this step", node, step);
}

feedfs_status spec_read_step(struct parser *parser, const struct node *node, struct spec_step *step)
{
    bool has_arguments = node->kind == NODE_MAP;
    if (node->kind == NODE_LIST || (has_arguments && node->count != 1))
        return parser_fail(parser, node->line,
                           "a step is a name, or one 'name: arguments'; start each step with its own '-', "
                           "and put its arguments in { }");
    const struct node *name = has_arguments ? node->items[0].key : node;
    enum step_kind kind;
    TRY(find_kind(parser, name, &kind));
    *step = rules[kind].defaults;
    step->kind = kind;
    step->line = name->line;

    parser->step = rules[kind].name;
    TRY(read_arguments(parser, has_arguments ? node->items[0].value : NULL, step));
    const char *fault = rules[kind].check ? rules[kind].check(step) : NULL;
    if (fault)
        return parser_fail(parser, step->line, "%s", fault);
    parser->step = NULL;
    return FEEDFS_OK;
}

void spec_print_step(const struct spec_step *step, struct text *out)
{
    const struct step_rule *rule = &rules[step->kind];
    text_printf(out, rule->fields ? "%s: " : "%s", rule->name);
    if (rule->fields && rule->positional)
        rule->fields->type->print(rule->fields, step, out);
    else if (rule->fields)
        fields_print_inline(rule->fields, step, out);
}
