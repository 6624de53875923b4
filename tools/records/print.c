#include "tools/records/print.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "codec/base/base64.h"
#include "codec/record/wire.h"

struct entry {
    struct feature_key key;
    struct feature feature;
    size_t place; /* in the record */
};

struct entries {
    struct entry *items; /* NULL while they are only counted */
    size_t count;
    bool has_values;
};

static feedfs_status add_entry(void *context, struct feature_key key, struct feature feature)
{
    struct entries *entries = context;
    if (entries->items)
        entries->items[entries->count] = (struct entry){key, feature, entries->count};
    entries->count++;
    entries->has_values |= feature.size > 0;
    return FEEDFS_OK;
}

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    size_t common = min_u64(a->key.name.size, b->key.name.size);
    int order = common ? memcmp(a->key.name.data, b->key.name.data, common) : 0;
    if (order)
        return order;
    if (a->key.name.size != b->key.name.size)
        return a->key.name.size < b->key.name.size ? -1 : 1;
    return a->place < b->place ? -1 : 1;
}

static feedfs_status list_entries(struct printer *printer, struct slice record, struct entries *entries,
                                  feedfs_error *err)
{
    struct arena *scratch = &printer->scratch;
    feedfs_status strictly = example_walk(record, true, add_entry, entries, scratch, NULL);
    if (strictly == FEEDFS_ERR_NOMEM)
        return error_nomem(err);
    printer->left_out = strictly != FEEDFS_OK;
    if (printer->left_out) {
        *entries = (struct entries){0};
        TRY(example_walk(record, false, add_entry, entries, scratch, err));
        /* Other messages often parse by accident, as features without values. */
        if (!entries->has_values)
            return error_set(err, FEEDFS_ERR_DATA, "not a tf.train.Example or SequenceExample");
    }
    entries->items = arena_zeroed(scratch, entries->count, sizeof *entries->items);
    if (!entries->items)
        return error_nomem(err);
    entries->count = 0;
    TRY(example_walk(record, false, add_entry, entries, scratch, err));
    qsort(entries->items, entries->count, sizeof *entries->items, compare_entries);
    return FEEDFS_OK;
}

static bool is_text(struct slice bytes)
{
    return utf8_valid(bytes) && (bytes.size == 0 || !memchr(bytes.data, 0, bytes.size));
}

static void print_string(struct text *line, struct slice bytes)
{
    if (is_text(bytes)) {
        text_json_string(line, bytes);
        return;
    }
    text_add(line, "{\"base64\": \"");
    base64_encode(line, bytes);
    text_add(line, "\"}");
}

static void print_float(struct text *line, uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    if (isnan(value) && bits != FORM_USUAL_NAN) {
        text_printf(line, "{\"float\": \"" FORM_OTHER_NAN "%08" PRIx32 "\"}", bits);
    } else if (!isfinite(value)) {
        text_printf(line, "{\"float\": \"%s\"}", isnan(value) ? "nan" : value < 0 ? "-inf" : "inf");
    } else {
        size_t start = line->size;
        text_real(line, value, true);
        /* JSON readers go through a double, and rounding twice can miss. */
        if ((float)strtod(text_string(line) + start, NULL) != value) {
            line->size = start;
            text_real(line, value, false);
        }
        if (!strpbrk(text_string(line) + start, ".e"))
            text_add(line, ".0");
    }
}

/* Takes one value from the front. */
static feedfs_status print_value(struct text *line, struct feature *values, feedfs_error *err)
{
    struct slice rest = {values->data, values->size};
    uint64_t integer;
    if (values->kind == FEATURE_BYTES) {
        struct slice string;
        TRY(feature_next_string(values, &string, err));
        print_string(line, string);
        return FEEDFS_OK;
    }
    if (values->kind == FEATURE_FLOAT && rest.size >= sizeof(float)) {
        print_float(line, load_u32(rest.data));
        rest = (struct slice){rest.data + sizeof(float), rest.size - sizeof(float)};
    } else if (values->kind == FEATURE_INT64 && wire_varint(&rest, &integer)) {
        text_printf(line, "%" PRId64, (int64_t)integer);
    } else {
        return error_set(err, FEEDFS_ERR_DATA, "a malformed list of %s", feature_kind_name(values->kind));
    }
    values->data = rest.data;
    values->size = rest.size;
    return FEEDFS_OK;
}

/* A bare list takes the kind of the feature's first values, so any other kind is spelled out. */
static feedfs_status print_feature(struct printer *printer, struct feature feature, bool in_lists,
                                   feedfs_error *err)
{
    struct text *line = &printer->line;
    if (feature.kind == FEATURE_NO_KIND) {
        text_add(line, "null");
        return FEEDFS_OK;
    }
    const char *key = text_string(&printer->key);
    if (feature.size && kinds_get(&printer->kinds, key, in_lists) == FEATURE_ABSENT)
        TRY(kinds_set(&printer->kinds, key, in_lists, feature.kind, err));
    bool bare = kinds_get(&printer->kinds, key, in_lists) == feature.kind;
    if (!bare)
        text_printf(line, "{\"%s\": ", feature_kind_name(feature.kind));
    text_add(line, "[");
    while (feature.size) {
        TRY(print_value(line, &feature, err));
        text_add(line, feature.size ? ", " : "");
    }
    text_add(line, bare ? "]" : "]}");
    return FEEDFS_OK;
}

/* The last entry of a name wins: one among the features and one among the feature lists. */
static feedfs_status print_namesakes(struct printer *printer, const struct entry *namesakes, size_t count,
                                     feedfs_error *err)
{
    struct feature last[2] = {0};
    for (size_t i = 0; i < count; i++)
        last[namesakes[i].key.in_lists] = namesakes[i].feature;
    struct feature context = last[false], steps = last[true], step;
    if (steps.kind == FEATURE_ABSENT)
        return print_feature(printer, context, false, err);
    text_add(&printer->line, "{\"steps\": [");
    while (steps.size) {
        TRY(feature_next_step(&steps, &step, &printer->scratch, err));
        TRY(print_feature(printer, step, true, err));
        text_add(&printer->line, steps.size ? ", " : "");
    }
    text_add(&printer->line, "]");
    if (context.kind != FEATURE_ABSENT) {
        text_add(&printer->line, ", \"context\": ");
        TRY(print_feature(printer, context, false, err));
    }
    text_add(&printer->line, "}");
    return FEEDFS_OK;
}

static void set_key(struct text *key, struct slice name)
{
    text_clear(key);
    if (is_text(name) && !slice_starts_with(name, FORM_NAME_ESCAPE)) {
        text_append(key, name.data, name.size);
    } else {
        text_add(key, FORM_NAME_ESCAPE);
        base64_encode(key, name);
    }
}

feedfs_status printer_print(struct printer *printer, struct slice record, feedfs_error *err)
{
    struct entries entries = {0};
    arena_reset(&printer->scratch);
    TRY(list_entries(printer, record, &entries, err));
    text_clear(&printer->line);
    text_add(&printer->line, "{");
    for (size_t first = 0, end = 0; first < entries.count; first = end) {
        struct slice name = entries.items[first].key.name;
        while (end < entries.count && slice_equal(entries.items[end].key.name, name))
            end++;
        set_key(&printer->key, name);
        text_add(&printer->line, first ? ", " : "");
        text_json_string(&printer->line, text_slice(&printer->key));
        text_add(&printer->line, ": ");
        feedfs_status status = print_namesakes(printer, entries.items + first, end - first, err);
        if (status != FEEDFS_OK) {
            error_prefix(err, "feature '%.200s'", text_string(&printer->key));
            return status;
        }
    }
    text_add(&printer->line, "}\n");
    return printer->line.failed || printer->key.failed ? error_nomem(err) : FEEDFS_OK;
}

void printer_free(struct printer *printer)
{
    text_free(&printer->line);
    text_free(&printer->key);
    kinds_free(&printer->kinds);
    arena_free(&printer->scratch);
}
