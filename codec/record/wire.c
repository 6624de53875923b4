#include "codec/record/wire.h"

#define MAX_GROUP_DEPTH 100

/* A group's two tags come as fields of their own. */
static bool next_token(struct slice *rest, struct wire_field *field)
{
    uint64_t tag, size;
    if (!wire_varint(rest, &tag) || tag > UINT32_MAX || tag >> 3 == 0)
        return false;
    *field = (struct wire_field){.number = tag >> 3, .type = (enum wire_type)(tag & 7), .bytes = *rest};
    switch (field->type) {
    case WIRE_VARINT:
        if (!wire_varint(rest, &field->varint))
            return false;
        field->bytes.size -= rest->size;
        return true;
    case WIRE_FIXED64:
        return slice_take(rest, 8, &field->bytes);
    case WIRE_FIXED32:
        return slice_take(rest, 4, &field->bytes);
    case WIRE_BYTES:
        return wire_varint(rest, &size) && slice_take(rest, size, &field->bytes);
    case WIRE_GROUP:
    case WIRE_GROUP_END:
        return true;
    }
    return false;
}

static bool skip_group(struct slice *rest, uint32_t number)
{
    uint32_t open[MAX_GROUP_DEPTH] = {number};
    for (size_t depth = 1; depth > 0;) {
        struct wire_field inner;
        if (!next_token(rest, &inner))
            return false;
        if (inner.type == WIRE_GROUP) {
            if (depth == MAX_GROUP_DEPTH)
                return false;
            open[depth++] = inner.number;
        } else if (inner.type == WIRE_GROUP_END && inner.number != open[--depth]) {
            return false;
        }
    }
    return true;
}

bool wire_next_any(struct slice *rest, struct wire_field *field)
{
    if (!next_token(rest, field) || field->type == WIRE_GROUP_END)
        return false;
    if (field->type == WIRE_GROUP) {
        if (!skip_group(rest, field->number))
            return false;
        field->bytes.size -= rest->size;
    }
    return true;
}
