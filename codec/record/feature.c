/* Turns a Feature or FeatureList message, however it was encoded, into a struct feature. */
#include "codec/record/example.h"
#include "codec/record/wire.h"

const char *feature_kind_name(enum feature_kind kind)
{
    static const char *const names[] = {"absent", "bytes", "float", "int64", "no kind", "feature list"};
    return names[kind];
}

static feedfs_status foreign_field(const struct wire_field *field, feedfs_error *err)
{
    return error_set(err, FEEDFS_ERR_DATA, "a Feature has no such field as %u", field->number);
}

/* The pieces of a value, joined. One piece stays where it is; only a second one costs a copy. */
struct pieces {
    struct slice joined;
    uint8_t *copy;
    size_t most; /* the size of the message, which bounds the sum of its pieces */
};

static bool pieces_add(struct pieces *pieces, struct slice piece, struct arena *scratch)
{
    struct slice *joined = &pieces->joined;
    if (!scratch) {
        joined->size += piece.size;
        return true;
    }
    if (!pieces->copy) {
        if (joined->size == 0)
            joined->data = piece.data;
        if (joined->data + joined->size == piece.data) {
            joined->size += piece.size;
            return true;
        }
        pieces->copy = arena_alloc(scratch, pieces->most);
        if (!pieces->copy)
            return false;
        joined->data = memcpy(pieces->copy, joined->data, joined->size);
    }
    memcpy(pieces->copy + joined->size, piece.data, piece.size);
    joined->size += piece.size;
    return true;
}

static bool is_whole_run(enum feature_kind kind, struct slice run)
{
    return kind == FEATURE_FLOAT ? run.size % 4 == 0 : run.size == 0 || run.data[run.size - 1] < 0x80;
}

/* Strings and steps are kept with their tags and lengths; numbers, packed or not, without. */
static feedfs_status add_list(struct pieces *pieces, enum feature_kind kind, struct slice list, bool strict,
                              struct arena *scratch, feedfs_error *err)
{
    bool framed = kind == FEATURE_BYTES || kind == FEATURE_STEPS;
    enum wire_type one_number = kind == FEATURE_FLOAT ? WIRE_FIXED32 : WIRE_VARINT;
    while (list.size > 0) {
        const uint8_t *start = list.data;
        struct wire_field field;
        if (!wire_next(&list, &field))
            return feature_malformed(err);
        if (field.number != 1 || (field.type != WIRE_BYTES && (framed || field.type != one_number))) {
            if (strict)
                return foreign_field(&field, err);
            if (field.number == 1) /* to pass it over would silently drop a value */
                return feature_malformed(err);
            continue;
        }
        if (!framed && !is_whole_run(kind, field.bytes))
            return feature_malformed(err);
        if (!pieces_add(pieces, framed ? (struct slice){start, list.data - start} : field.bytes, scratch))
            return error_nomem(err);
    }
    return FEEDFS_OK;
}

feedfs_status feature_parse(struct slice message, bool is_list, bool strict, struct feature *out,
                            struct arena *scratch, feedfs_error *err)
{
    enum feature_kind kind = is_list ? FEATURE_STEPS : FEATURE_NO_KIND;
    struct pieces pieces = {.joined = {message.data, 0}, .most = message.size};
    if (is_list)
        TRY(add_list(&pieces, kind, message, strict, scratch, err));
    while (!is_list && message.size > 0) {
        struct wire_field field;
        if (!wire_next(&message, &field))
            return feature_malformed(err);
        if (field.number > FEATURE_INT64) {
            if (strict)
                return foreign_field(&field, err);
            continue;
        }
        if (field.type != WIRE_BYTES)
            return feature_malformed(err);
        if (field.number != kind) /* a oneof keeps its last member */
            pieces.joined.size = 0;
        kind = (enum feature_kind)field.number;
        TRY(add_list(&pieces, kind, field.bytes, strict, scratch, err));
    }
    *out = (struct feature){pieces.joined.data, pieces.joined.size, kind};
    return FEEDFS_OK;
}

feedfs_status feature_next_string(struct feature *strings, struct slice *string, feedfs_error *err)
{
    struct slice rest = {strings->data, strings->size};
    uint64_t tag, size;
    if (!wire_varint(&rest, &tag) || !wire_varint(&rest, &size) || !slice_take(&rest, size, string))
        return feature_malformed(err);
    *strings = (struct feature){rest.data, rest.size, strings->kind};
    return FEEDFS_OK;
}

feedfs_status feature_next_step(struct feature *steps, struct feature *step, struct arena *scratch,
                                feedfs_error *err)
{
    struct slice message;
    TRY(feature_next_string(steps, &message, err));
    return feature_parse(message, false, false, step, scratch, err);
}
