/* The wire parser against protobuf-c, on seeded records that take every liberty of the wire format. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "codec/base/text.h"
#include "codec/record/example.h"
#include "codec/record/wire.h"
#include "tools/records/example.pb-c.h"

/* Names that differ only late, in the middle or in length; and sizes around a vector's and a length byte's.
 */
#define X16 "xxxxxxxxxxxxxxxx"
static const char *const NAMES[] = {
    "",
    "a",
    "b",
    "ab",
    "C1",
    "C10",
    "C11",
    "label",
    "1234567",
    "12345678",
    "123456789",
    "image/class/label",
    "image/class/text",
    "image/object/bbox/xmin",
    "image/object/bbox/ymin",
    X16,
    (X16 "a" X16),
    (X16 "b" X16),
    (X16 X16 X16 X16 X16 X16 X16 X16 "long"),
    "caf\xc3\xa9",
};

struct writer {
    uint64_t state;
    unsigned oddness; /* the chance of each liberty, in percent */
    bool split_lists; /* protobuf merges a list that comes in two messages; protobuf-c keeps the second */
};

static uint64_t draw(struct writer *writer)
{
    writer->state = writer->state * 6364136223846793005u + 1442695040888963407u;
    return (writer->state ^ writer->state >> 32) * 0x9e3779b97f4a7c15u;
}

static size_t below(struct writer *writer, size_t limit)
{
    return (draw(writer) >> 32) % limit;
}

static bool odd(struct writer *writer)
{
    return below(writer, 100) < writer->oddness;
}

/* Sometimes padded with zero groups, up to `longest` bytes. */
static void put_varint(struct writer *writer, struct text *out, uint64_t value, size_t longest)
{
    size_t least = odd(writer) ? 1 + below(writer, longest) : 1;
    for (size_t size = 1;; size++, value >>= 7) {
        bool more = value > 127 || size < least;
        text_append(out, &(uint8_t){(value & 127) | more << 7}, 1);
        if (!more)
            return;
    }
}

static void put_tag(struct writer *writer, struct text *out, uint32_t number, enum wire_type type)
{
    put_varint(writer, out, number << 3 | type, 5);
}

static void put_noise(struct writer *writer, struct text *out, size_t size)
{
    while (size--)
        text_append(out, &(uint8_t){below(writer, 256)}, 1);
}

/* Frees `body`. */
static void put_message(struct writer *writer, struct text *out, uint32_t number, struct text *body)
{
    put_tag(writer, out, number, WIRE_BYTES);
    put_varint(writer, out, body->size, 5);
    text_append(out, body->data, body->size);
    text_free(body);
}

static void maybe_put_unknown(struct writer *writer, struct text *out)
{
    if (!odd(writer))
        return;
    static const enum wire_type types[] = {WIRE_VARINT, WIRE_FIXED64, WIRE_BYTES, WIRE_FIXED32};
    enum wire_type type = types[below(writer, COUNT_OF(types))];
    put_tag(writer, out, 4 + below(writer, below(writer, 2) ? 10 : 100000), type);
    size_t size = type == WIRE_BYTES ? below(writer, 20) : type == WIRE_FIXED64 ? 8 : 4;
    if (type == WIRE_VARINT || type == WIRE_BYTES)
        put_varint(writer, out, size, 5);
    if (type != WIRE_VARINT)
        put_noise(writer, out, size);
}

static void put_number(struct writer *writer, struct text *out, enum feature_kind kind)
{
    size_t shift = below(writer, 64);
    if (kind == FEATURE_FLOAT)
        put_noise(writer, out, 4);
    else
        put_varint(writer, out, draw(writer) >> shift, 10);
}

/* One string, one number that is not packed, or one packed run. */
static void put_run(struct writer *writer, struct text *out, enum feature_kind kind)
{
    struct text run = {0};
    size_t count = below(writer, 2) ? 1 : below(writer, below(writer, 8) ? 6 : 200);
    maybe_put_unknown(writer, out);
    if (kind != FEATURE_BYTES && odd(writer)) {
        put_tag(writer, out, 1, kind == FEATURE_FLOAT ? WIRE_FIXED32 : WIRE_VARINT);
        put_number(writer, out, kind);
        return;
    }
    if (kind == FEATURE_BYTES)
        put_noise(writer, &run, count);
    else
        while (count--)
            put_number(writer, &run, kind);
    put_message(writer, out, 1, &run);
}

static void put_list(struct writer *writer, struct text *out, enum feature_kind kind)
{
    struct text list = {0};
    for (size_t runs = kind == FEATURE_BYTES || odd(writer) ? below(writer, 4) : 1; runs; runs--) {
        put_run(writer, &list, kind);
        if (odd(writer) && writer->split_lists)
            put_message(&(struct writer){0}, out, kind, &list);
    }
    maybe_put_unknown(writer, &list);
    put_message(writer, out, kind, &list);
}

/* Of several kinds, the last counts. */
static void put_feature(struct writer *writer, struct text *out, uint32_t number)
{
    struct text feature = {0};
    size_t first = below(writer, 3), kinds = odd(writer) ? below(writer, 4) : 1;
    maybe_put_unknown(writer, &feature);
    for (size_t i = 0; i < kinds; i++)
        put_list(writer, &feature, FEATURE_BYTES + (first + i) % 3);
    maybe_put_unknown(writer, &feature);
    put_message(writer, out, number, &feature);
}

static void put_steps(struct writer *writer, struct text *out)
{
    struct text list = {0};
    for (size_t steps = below(writer, 4); steps; steps--) {
        put_feature(writer, &list, 1);
        maybe_put_unknown(writer, &list);
    }
    put_message(writer, out, 2, &list);
}

/* "k" is a key and "v" a value. Two keys leave the last, and two feature lists join. */
static void put_entry(struct writer *writer, struct text *out, bool in_lists)
{
    static const char *const orders[] = {"vk", "k", "v", "", "kkv", "kvk", "kvv"};
    struct text entry = {0}, key = {0};
    for (const char *part = odd(writer) ? orders[below(writer, 6 + in_lists)] : "kv"; *part; part++) {
        if (*part == 'k') {
            text_add(&key, NAMES[below(writer, COUNT_OF(NAMES))]);
            put_message(writer, &entry, 1, &key);
        } else if (in_lists) {
            put_steps(writer, &entry);
        } else {
            put_feature(writer, &entry, 2);
        }
        maybe_put_unknown(writer, &entry);
    }
    put_message(writer, out, 1, &entry);
}

static struct text make_record(uint64_t seed, bool split_lists)
{
    static const unsigned oddness[] = {0, 2, 10, 40};
    struct writer writer = {seed, oddness[seed % COUNT_OF(oddness)], split_lists};
    struct text record = {0}, map = {0};
    for (size_t maps = below(&writer, 8) ? 1 + below(&writer, 2) : below(&writer, 5); maps; maps--) {
        bool in_lists = below(&writer, 4) == 0;
        for (size_t entries = below(&writer, 14); entries; entries--) {
            put_entry(&writer, &map, in_lists);
            maybe_put_unknown(&writer, &map);
        }
        put_message(&writer, &record, 1 + in_lists, &map);
        maybe_put_unknown(&writer, &record);
    }
    return record;
}

/* Both parsers' results are spelled out in one form, and compared as text. */
static void describe_string(struct text *out, struct slice bytes)
{
    text_append(out, &bytes.size, sizeof bytes.size);
    text_append(out, bytes.data, bytes.size);
}

static void describe_expected(struct text *out, const Pb__Feature *feature)
{
    enum feature_kind kind = feature && feature->kind_case ? (int)feature->kind_case : FEATURE_NO_KIND;
    text_append(out, &kind, sizeof kind);
    for (size_t i = 0; kind == FEATURE_BYTES && i < feature->strings->n_values; i++)
        describe_string(out,
                        (struct slice){feature->strings->values[i].data, feature->strings->values[i].len});
    if (kind == FEATURE_FLOAT)
        text_append(out, feature->floats->values, feature->floats->n_values * sizeof(float));
    if (kind == FEATURE_INT64)
        text_append(out, feature->integers->values, feature->integers->n_values * sizeof(int64_t));
}

static void describe_reference(struct text *out, const Pb__Record *message, struct feature_key key)
{
    const Pb__FeatureEntry *feature = NULL;
    const Pb__ListEntry *list = NULL;
    for (size_t i = 0; !key.in_lists && message->features && i < message->features->n_entries; i++) {
        const Pb__FeatureEntry *entry = message->features->entries[i];
        feature = slice_equal(key.name, (struct slice){entry->key.data, entry->key.len}) ? entry : feature;
    }
    for (size_t i = 0; key.in_lists && message->lists && i < message->lists->n_entries; i++) {
        const Pb__ListEntry *entry = message->lists->entries[i];
        list = slice_equal(key.name, (struct slice){entry->key.data, entry->key.len}) ? entry : list;
    }
    if (feature) {
        describe_expected(out, feature->value);
        return;
    }
    text_append(out, &(enum feature_kind){list ? FEATURE_STEPS : FEATURE_ABSENT}, sizeof(enum feature_kind));
    for (size_t i = 0; list && list->value && i < list->value->n_steps; i++)
        describe_expected(out, list->value->steps[i]);
}

static feedfs_status describe_found(struct text *out, struct feature feature, struct arena *scratch)
{
    text_append(out, &feature.kind, sizeof feature.kind);
    struct slice rest = {feature.data, feature.size}, string;
    struct feature step;
    uint64_t integer;
    if (feature.kind == FEATURE_FLOAT)
        text_append(out, feature.data, feature.size);
    while (feature.kind == FEATURE_INT64 && rest.size) {
        if (!wire_varint(&rest, &integer))
            return FEEDFS_ERR_DATA;
        text_append(out, &integer, sizeof integer);
    }
    while (feature.kind == FEATURE_BYTES && feature.size) {
        TRY(feature_next_string(&feature, &string, NULL));
        describe_string(out, string);
    }
    while (feature.kind == FEATURE_STEPS && feature.size) {
        TRY(feature_next_step(&feature, &step, scratch, NULL));
        TRY(describe_found(out, step, scratch));
    }
    return FEEDFS_OK;
}

struct query {
    struct feature_key keys[2 * COUNT_OF(NAMES)];
    struct feature found[2 * COUNT_OF(NAMES)];
    size_t count;
};

static feedfs_status keep_last(void *context, struct feature_key key, struct feature feature)
{
    struct query *query = context;
    for (size_t i = 0; i < query->count; i++)
        if (query->keys[i].in_lists == key.in_lists && slice_equal(query->keys[i].name, key.name))
            query->found[i] = feature;
    return FEEDFS_OK;
}

static feedfs_status describe_parse(struct text *out, struct query query, struct slice record, bool by_walk,
                                    struct arena *scratch)
{
    if (by_walk)
        TRY(example_walk(record, false, keep_last, &query, scratch, NULL));
    else
        TRY(example_find(feature_finder_new(query.keys, query.count, scratch), record, query.found, scratch,
                         NULL));
    for (size_t i = 0; i < query.count; i++)
        TRY(describe_found(out, query.found[i], scratch));
    return FEEDFS_OK;
}

/* protobuf-c lets through some of what protobuf refuses: field number 0, tags and lengths past 32 bits, and a
 * packed run that ends inside a number. */
static bool well_formed(struct slice rest, const ProtobufCMessageDescriptor *type)
{
    uint64_t tag, size, ignored;
    while (rest.size) {
        if (!wire_varint(&rest, &tag) || tag < 8 || tag > UINT32_MAX)
            return false;
        size = (tag & 7) == WIRE_FIXED64 ? 8 : (tag & 7) == WIRE_FIXED32 ? 4 : 0;
        if ((size == 0 && !wire_varint(&rest, (tag & 7) == WIRE_BYTES ? &size : &ignored)) ||
            size > rest.size)
            return false;
        const ProtobufCFieldDescriptor *field = protobuf_c_message_descriptor_get_field(type, tag >> 3);
        if (field && field->type == PROTOBUF_C_TYPE_MESSAGE &&
            !well_formed((struct slice){rest.data, size}, field->descriptor))
            return false;
        if (field && field->type == PROTOBUF_C_TYPE_INT64 && size && rest.data[size - 1] > 127)
            return false;
        rest = (struct slice){rest.data + size, rest.size - size};
    }
    return true;
}

/* Parses `record` both ways, and says whether protobuf-c accepts `equivalent`. If so, all three must agree.
 */
static bool compare(uint64_t seed, struct slice record, struct slice equivalent)
{
    struct writer chooser = {.state = ~seed};
    struct query query = {0};
    for (size_t i = 0, share = 1 + below(&chooser, 4); i < COUNT_OF(query.keys); i++)
        if (below(&chooser, share) == 0)
            query.keys[query.count++] = (struct feature_key){slice_of(NAMES[i / 2]), i % 2};
    Pb__Record *message = NULL;
    if (well_formed(equivalent, &pb__record__descriptor))
        message = pb__record__unpack(NULL, equivalent.size, equivalent.data);
    struct text expected = {0};
    for (size_t i = 0; message && i < query.count; i++)
        describe_reference(&expected, message, query.keys[i]);
    struct arena scratch = {0};
    record.data = arena_copy(&scratch, record.data, record.size);
    for (int by_walk = 0; by_walk < 2; by_walk++) {
        struct text actual = {0};
        feedfs_status status = describe_parse(&actual, query, record, by_walk, &scratch);
        assert_true(status == FEEDFS_OK || status == FEEDFS_ERR_DATA);
        if (message && (status != FEEDFS_OK || !slice_equal(text_slice(&actual), text_slice(&expected))))
            fail_msg("seed %llu: %s %s", (unsigned long long)seed, by_walk ? "example_walk" : "example_find",
                     status == FEEDFS_OK ? "differs from protobuf-c" : "refuses what protobuf-c accepts");
        text_free(&actual);
    }
    arena_free(&scratch);
    text_free(&expected);
    bool accepted = message;
    pb__record__free_unpacked(message, NULL);
    return accepted;
}

static void every_encoding_gives_the_reference_values(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 4000; seed++) {
        struct text record = make_record(seed, true), equivalent = make_record(seed, false);
        assert_true(compare(seed, text_slice(&record), text_slice(&equivalent)));
        text_free(&record);
        text_free(&equivalent);
    }
}

static void mutated_records_agree_wherever_the_reference_accepts_them(void **state)
{
    (void)state;
    const uint64_t rounds = 12000;
    uint64_t accepted = 0;
    for (uint64_t seed = 0; seed < rounds; seed++) {
        struct text record = make_record(seed, false);
        struct writer mutator = {.state = seed * 31};
        for (size_t edits = 1 + below(&mutator, 3); edits && record.size; edits--) {
            size_t at = below(&mutator, record.size), how = below(&mutator, 8);
            if (how == 0)
                record.size = at;
            else
                record.data[at] ^= (char)(how < 5 ? 1u << below(&mutator, 8) : below(&mutator, 256));
        }
        accepted += compare(seed, text_slice(&record), text_slice(&record));
        text_free(&record);
    }
    assert_in_range(accepted, rounds / 5, rounds - rounds / 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_encoding_gives_the_reference_values),
        cmocka_unit_test(mutated_records_agree_wherever_the_reference_accepts_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
