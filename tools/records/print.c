#include "tools/records/print.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "codec/base/base64.h"
#include "codec/kernels/element.h"
#include "codec/record/wire.h"

static feedfs_status add_entry(void *context, struct feature_key key, struct feature feature)
{
    struct printer *printer = context;
    struct printed_entry entry = {key, feature, printer->entries.count};
    return vector_push(&printer->entries, entry) ? FEEDFS_OK : FEEDFS_ERR_NOMEM;
}

static int compare_entries(const void *left, const void *right)
{
    const struct printed_entry *a = left, *b = right;
    int order = slice_compare(a->key.name, b->key.name);
    return order ? order : (a->place > b->place) - (a->place < b->place);
}

static feedfs_status walk_entries(struct printer *printer, struct slice record, bool strict,
                                  feedfs_error *err)
{
    printer->entries.count = 0;
    feedfs_status status = example_walk(record, strict, add_entry, printer, &printer->scratch, err);
    return status == FEEDFS_ERR_NOMEM ? error_nomem(err) : status;
}

static feedfs_status list_entries(struct printer *printer, struct slice record, feedfs_error *err)
{
    feedfs_status strictly = walk_entries(printer, record, true, NULL);
    if (strictly == FEEDFS_ERR_NOMEM)
        return error_nomem(err);
    printer->left_out = strictly != FEEDFS_OK;
    if (!printer->left_out)
        return FEEDFS_OK;
    TRY(walk_entries(printer, record, false, err));
    /* Other messages often parse by accident, as features without values. */
    for (size_t i = 0; i < printer->entries.count; i++) {
        if (printer->entries.items[i].feature.size > 0)
            return FEEDFS_OK;
    }
    return error_set(err, FEEDFS_ERR_DATA, "not a tf.train.Example or SequenceExample");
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
    float value = float_from_bits(bits);
    if (isnan(value) && bits != FORM_USUAL_NAN) {
        text_printf(line, "{\"float\": \"" FORM_OTHER_NAN "%08" PRIx32 "\"}", bits);
    } else if (!isfinite(value)) {
        const char *infinity = value < 0 ? "-inf" : "inf";
        text_printf(line, "{\"float\": \"%s\"}", isnan(value) ? "nan" : infinity);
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
    enum feature_kind *bare_kind =
        string_map_add(&printer->kinds[in_lists], text_slice(&printer->key), sizeof *bare_kind);
    if (!bare_kind)
        return error_nomem(err);
    if (feature.size && *bare_kind == FEATURE_ABSENT)
        *bare_kind = feature.kind;
    bool bare = *bare_kind == feature.kind;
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
static feedfs_status print_namesakes(struct printer *printer, const struct printed_entry *namesakes,
                                     size_t count, feedfs_error *err)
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
    arena_reset(&printer->scratch);
    TRY(list_entries(printer, record, err));
    struct printed_entry *entries = printer->entries.items;
    size_t count = printer->entries.count;
    if (count > 0)
        qsort(entries, count, sizeof *entries, compare_entries);
    text_clear(&printer->line);
    text_add(&printer->line, "{");
    for (size_t first = 0, end = 0; first < count; first = end) {
        struct slice name = entries[first].key.name;
        while (end < count && slice_equal(entries[end].key.name, name))
            end++;
        set_key(&printer->key, name);
        text_add(&printer->line, first ? ", " : "");
        text_json_string(&printer->line, text_slice(&printer->key));
        text_add(&printer->line, ": ");
        feedfs_status status = print_namesakes(printer, entries + first, end - first, err);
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
    vector_free(&printer->entries);
    string_map_free(&printer->kinds[0]);
    string_map_free(&printer->kinds[1]);
    arena_free(&printer->scratch);
}
