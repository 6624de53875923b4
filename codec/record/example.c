#include "codec/record/example.h"

#include "codec/base/text.h"
#include "codec/record/feature_table.h"
#include "codec/record/wire.h"

#define FIELD_FEATURES 1 /* an Example's features, and a SequenceExample's context */
#define FIELD_LISTS 2
#define TAG_1_BYTES 0x0a
#define TAG_2_BYTES 0x12

static feedfs_status not_an_example(const char *why, feedfs_error *err)
{
    return error_set(err, FEEDFS_ERR_DATA, "not a tf.train.Example or SequenceExample: %s", why);
}

/* Takes the next field whose number is from 1 to `last`; those all hold bytes. Its number is 0 at the end.
 * As a call, it adds 5% to the instructions for a record of 800 bytes. */
static ALWAYS_INLINE feedfs_status next_known(struct slice *rest, uint32_t last, bool strict,
                                              struct wire_field *field, feedfs_error *err)
{
    while (rest->size > 0) {
        if (!wire_next(rest, field))
            return not_an_example("its protobuf encoding is broken", err);
        if (field->number <= last)
            return field->type == WIRE_BYTES ? FEEDFS_OK : not_an_example("a field has the wrong type", err);
        if (strict)
            return not_an_example("it has a field that those do not define", err);
    }
    field->number = 0;
    return FEEDFS_OK;
}

/* One entry of the map from names to features. */
struct map_entry {
    struct slice whole, key, value;
    size_t keys, values; /* how often each was written */
};

static feedfs_status entry_split(struct slice whole, bool strict, struct map_entry *entry, feedfs_error *err)
{
    *entry = (struct map_entry){.whole = whole, .key = {whole.data, 0}, .value = {whole.data, 0}};
    for (struct wire_field field;;) {
        TRY(next_known(&whole, 2, strict, &field, err));
        if (field.number == 0)
            return FEEDFS_OK;
        *(field.number == 1 ? &entry->key : &entry->value) = field.bytes;
        ++*(field.number == 1 ? &entry->keys : &entry->values);
    }
}

/* Protobuf merges a message that is written twice, which equals reading the two end to end. */
static feedfs_status join_values(struct map_entry *entry, struct arena *scratch, feedfs_error *err)
{
    uint8_t *joined = arena_alloc(scratch, entry->whole.size);
    if (!joined)
        return error_nomem(err);
    entry->value = (struct slice){joined, 0};
    struct wire_field field;
    for (struct slice rest = entry->whole; rest.size > 0 && wire_next(&rest, &field);) {
        if (field.number == 2) {
            memcpy(joined + entry->value.size, field.bytes.data, field.bytes.size);
            entry->value.size += field.bytes.size;
        }
    }
    return FEEDFS_OK;
}

static feedfs_status entry_parse(struct map_entry *entry, bool in_lists, bool strict, struct feature *out,
                                 struct arena *scratch, feedfs_error *err)
{
    if (entry->values > 1)
        TRY(join_values(entry, scratch, err));
    feedfs_status status = feature_parse(entry->value, in_lists, strict, out, scratch, err);
    if (status == FEEDFS_ERR_DATA)
        error_prefix(err, "feature \"%.*s\"", (int)min_u64(entry->key.size, 200), entry->key.data);
    return status;
}

/* Takes one entry of any encoding from the front of `map`. */
static __attribute__((noinline)) feedfs_status find_next(const struct feature_table *table, struct slice *map,
                                                         bool in_lists, struct feature *found,
                                                         struct arena *scratch, feedfs_error *err)
{
    struct wire_field field;
    TRY(next_known(map, 1, false, &field, err));
    if (field.number == 0)
        return FEEDFS_OK;
    struct map_entry entry;
    TRY(entry_split(field.bytes, false, &entry, err));
    size_t index = feature_table_find(table, entry.key);
    if (index == FEATURE_UNWANTED)
        return FEEDFS_OK;
    return entry_parse(&entry, in_lists, false, &found[index], scratch, err);
}

/* Takes entries from the front for as long as they are short and written the usual way:
 *
 *     0a E  0a K key  12 V  kind V-2  0a V-4  values          with E = K + V + 4 below 128
 *
 * Each length is checked against the one around it, and E against the end, before anything is used. Loads
 * start before the end and are at most 16 bytes long, which READ_SLACK covers. Without this path, records
 * of 40 scalars take 2.4 times the CPU time. */
static __attribute__((noinline)) const uint8_t *
find_short(const struct feature_table *table, const uint8_t *at, const uint8_t *end, struct feature *found)
{
    const uint64_t each_length = UINT64_C(1) << 8 | UINT64_C(1) << 24 | UINT64_C(1) << 40;
    const uint64_t with_no_values =
        TAG_2_BYTES | 4 << 8 | WIRE_BYTES << 16 | 2 << 24 | (uint64_t)TAG_1_BYTES << 32;
    const uint64_t all_but_the_kind = UINT64_C(0xffffffe7ffff);
    while (at < end) {
        size_t entry_size = at[1], key_size = at[3], size = entry_size - key_size - 8;
        const uint8_t *next = at + 2 + entry_size;
        if (UNLIKELY((load_u32(at) & 0x00ff80ff) != (TAG_1_BYTES << 16 | TAG_1_BYTES) || next > end ||
                     size > entry_size))
            break;
        uint64_t word = load_u64(at + 4 + key_size);
        uint32_t kind = word >> 19 & 3;
        if (UNLIKELY((word & all_but_the_kind) != with_no_values + size * each_length || kind == 0))
            break;
        size += kind == FEATURE_BYTES ? 2 : 0; /* a string keeps its tag and length */
        struct feature feature = {next - size, size, kind};
        size_t index = feature_table_find(table, (struct slice){at + 4, key_size});
        if (index != FEATURE_UNWANTED)
            found[index] = feature;
        at = next;
    }
    return at;
}

feedfs_status example_find(const struct feature_finder *finder, struct slice record, struct feature *found,
                           struct arena *scratch, feedfs_error *err)
{
    memset(found, 0, finder->count * sizeof *found);
    for (struct wire_field field;;) {
        TRY(next_known(&record, finder->wants_lists ? FIELD_LISTS : FIELD_FEATURES, false, &field, err));
        if (field.number == 0)
            return FEEDFS_OK;
        bool in_lists = field.number == FIELD_LISTS;
        const uint8_t *end = field.bytes.data + field.bytes.size;
        for (struct slice map = field.bytes; map.size > 0;) {
            if (!in_lists) {
                map.data = find_short(&finder->features, map.data, end, found);
                map.size = end - map.data;
            }
            if (map.size > 0)
                TRY(find_next(in_lists ? &finder->lists : &finder->features, &map, in_lists, found, scratch,
                              err));
        }
    }
}

static feedfs_status check_steps(struct feature steps, struct arena *scratch, feedfs_error *err)
{
    while (steps.size > 0) {
        struct slice message;
        struct feature step;
        TRY(feature_next_string(&steps, &message, err));
        TRY(feature_parse(message, false, true, &step, scratch, err));
    }
    return FEEDFS_OK;
}

feedfs_status example_walk(struct slice record, bool strict, feature_visitor *visit, void *context,
                           struct arena *scratch, feedfs_error *err)
{
    for (struct wire_field map, field;;) {
        TRY(next_known(&record, FIELD_LISTS, strict, &map, err));
        if (map.number == 0)
            return FEEDFS_OK;
        bool in_lists = map.number == FIELD_LISTS;
        for (;;) {
            TRY(next_known(&map.bytes, 1, strict, &field, err));
            if (field.number == 0)
                break;
            struct map_entry entry;
            struct feature feature;
            TRY(entry_split(field.bytes, strict, &entry, err));
            if (strict && (entry.keys != 1 || !utf8_valid(entry.key)))
                return not_an_example("a feature's name is missing or is not text", err);
            TRY(entry_parse(&entry, in_lists, strict, &feature, scratch, err));
            if (strict && in_lists)
                TRY(check_steps(feature, scratch, err));
            TRY(visit(context, (struct feature_key){entry.key, in_lists}, feature));
        }
    }
}

struct signs {
    bool has_values, encoded_key;
};

static feedfs_status note_signs(void *context, struct feature_key key, struct feature feature)
{
    struct signs *signs = context;
    signs->has_values |= !feature_is_blank(feature);
    signs->encoded_key |= feature_key_is_encoded(key);
    return FEEDFS_OK;
}

feedfs_status example_is_other_message(struct slice record, bool *is_other, struct arena *scratch,
                                       feedfs_error *err)
{
    struct signs signs = {0};
    feedfs_status strictly = example_walk(record, true, note_signs, &signs, scratch, NULL);
    feedfs_status status = strictly;
    if (strictly == FEEDFS_ERR_DATA)
        status = example_walk(record, false, note_signs, &signs, scratch, NULL);
    *is_other = !signs.has_values && (signs.encoded_key || strictly != FEEDFS_OK);
    return status == FEEDFS_ERR_NOMEM ? error_nomem(err) : FEEDFS_OK;
}
