#include "codec/plan/lookup_tally.h"

#include <inttypes.h>

#include "codec/steps/category.h"
#include "codec/steps/vocabulary.h"

#define VALUES_PER_RECORD 256
#define VALUES_KEPT 1024
#define ENOUGH_FOUND 16
#define ENTRIES_COMPARED (1 << 18)
#define BYTES_COMPARED 80

#define WRAPPING " \t\"'"
#define SEPARATORS " \t,;"
#define NUMBER_SIGNS "0123456789.-+e"

struct unknown_value {
    uint64_t count;
    size_t size;
    uint8_t bytes[BYTES_COMPARED];
};

static bool is_among(uint8_t c, const char *signs)
{
    return c && strchr(signs, c);
}

static struct slice trim(struct slice text)
{
    while (text.size > 1 && is_among(text.data[0], WRAPPING))
        text = (struct slice){text.data + 1, text.size - 1};
    while (text.size > 1 && is_among(text.data[text.size - 1], WRAPPING))
        text.size--;
    return text;
}

/* Trimmed and in lower case. */
static struct slice loosen(struct slice text, uint8_t loose[BYTES_COMPARED])
{
    text = trim(text);
    size_t size = min_u64(text.size, BYTES_COMPARED);
    for (size_t i = 0; i < size; i++)
        loose[i] = text.data[i] >= 'A' && text.data[i] <= 'Z' ? text.data[i] - 'A' + 'a' : text.data[i];
    return (struct slice){loose, size};
}

static bool is_default(const struct spec_default *fallback, struct slice value)
{
    return fallback->count > 0 && slice_equal(fallback->strings[0], value);
}

static feedfs_status count_value(struct lookup_tally *tally, struct slice value, feedfs_error *err)
{
    if (value.size == 0 || is_default(&tally->tensor->spec->fallback, value))
        return FEEDFS_OK;
    if (vocabulary_find(step_vocabulary(tally->op->step)->vocabulary, value) >= 0) {
        tally->found++;
        return FEEDFS_OK;
    }
    tally->unknown++;
    uint8_t buffer[BYTES_COMPARED];
    struct slice loose = loosen(value, buffer);
    struct unknown_value *kept = string_map_find(&tally->unknown_values, loose);
    if (!kept && tally->unknown_values.count == VALUES_KEPT)
        return FEEDFS_OK;
    if (!kept && !(kept = string_map_add(&tally->unknown_values, loose, sizeof *kept)))
        return error_nomem(err);
    if (kept->count++ == 0) {
        kept->size = min_u64(value.size, BYTES_COMPARED);
        memcpy(kept->bytes, value.data, kept->size);
    }
    return FEEDFS_OK;
}

static feedfs_status count_record(struct lookup_tally *tally, const struct feature *found, struct run *run)
{
    struct value value;
    TRY(origin_read(&tally->tensor->origin, found, 0, &value, run));
    for (const struct op *op = tally->tensor->ops; op < tally->op; op++)
        TRY(op->run(op, &value, run));
    struct categories categories;
    value.count = min_u64(value.count, VALUES_PER_RECORD);
    TRY(categories_open(&categories, &tally->op->in, &value, run));
    for (size_t i = 0; i < value.count; i++)
        TRY(count_value(tally, category_text(&categories, i), run->err));
    return FEEDFS_OK;
}

feedfs_status lookup_tally_add(struct lookup_tally *tally, const struct feature *found, struct run *run)
{
    feedfs_status status = count_record(tally, found, run);
    return status == FEEDFS_ERR_NOMEM ? status : FEEDFS_OK;
}

bool lookup_tally_is_settled(const struct lookup_tally *tally)
{
    return tally->found >= ENOUGH_FOUND && tally->found >= tally->unknown;
}

static struct slice without_last_number(struct slice entry)
{
    size_t end = entry.size;
    while (end > 0 && is_among(entry.data[end - 1], NUMBER_SIGNS))
        end--;
    return end > 1 && is_among(entry.data[end - 1], SEPARATORS) ? (struct slice){entry.data, end - 1} : entry;
}

static struct slice without_first_number(struct slice entry)
{
    size_t at = 0;
    while (at < entry.size && is_among(entry.data[at], NUMBER_SIGNS))
        at++;
    if (at + 1 >= entry.size || !is_among(entry.data[at], SEPARATORS))
        return entry;
    return (struct slice){entry.data + at + 1, entry.size - at - 1};
}

/* The unknown value that the entry was probably meant to match, or NULL. */
static const struct unknown_value *meant_by(const struct lookup_tally *tally, struct slice entry)
{
    entry = trim(entry);
    struct slice readings[] = {entry, without_last_number(entry), without_first_number(entry)};
    const struct unknown_value *value = NULL;
    uint8_t buffer[BYTES_COMPARED];
    for (size_t i = 0; i < COUNT_OF(readings) && !value; i++)
        value = string_map_find(&tally->unknown_values, loosen(readings[i], buffer));
    return value;
}

static void quote(struct text *out, const uint8_t *bytes, size_t size)
{
    text_add(out, "\"");
    for (size_t i = 0; i < min_u64(size, BYTES_COMPARED); i++) {
        if (bytes[i] == '\t')
            text_add(out, "\\t");
        else if (bytes[i] == '\0')
            text_add(out, "\\0");
        else
            text_append(out, &bytes[i], 1);
    }
    text_add(out, "\"");
}

void lookup_tally_judge(const struct lookup_tally *tally, struct text *fault)
{
    if (tally->unknown <= tally->found)
        return;
    const struct vocabulary *vocabulary = step_vocabulary(tally->op->step)->vocabulary;
    const struct unknown_value *shown = tally->unknown_values.entries[0].value;
    uint64_t near = 0, shown_index = 0;
    for (uint64_t i = 0; i < min_u64(vocabulary_size(vocabulary), ENTRIES_COMPARED) && near <= tally->found;
         i++) {
        const struct unknown_value *value = meant_by(tally, vocabulary_entry(vocabulary, i));
        if (value && near == 0) {
            shown = value;
            shown_index = i;
        }
        near += value ? value->count : 0;
    }
    if (tally->found > 0 && near <= tally->found)
        return;
    struct slice entry = vocabulary_entry(vocabulary, shown_index);
    text_printf(fault, "%s finds %" PRIu64 " of %" PRIu64 " sampled values in %s: line %" PRIu64 " there is ",
                tally->op->type->name, tally->found, tally->found + tally->unknown,
                step_vocabulary(tally->op->step)->name, shown_index + 1);
    quote(fault, entry.data, entry.size);
    text_add(fault, ", and a value is ");
    quote(fault, shown->bytes, shown->size);
    text_add(fault, near ? "; a line must be the value alone, byte for byte, as `feedfs vocab` writes it"
                         : "; is it this feature's vocabulary?");
}

void lookup_tally_free(struct lookup_tally *tally)
{
    string_map_free(&tally->unknown_values);
}
