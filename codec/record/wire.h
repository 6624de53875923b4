/* The protobuf wire format, read in place with every bound checked. */
#ifndef FEEDFS_CODEC_RECORD_WIRE_H
#define FEEDFS_CODEC_RECORD_WIRE_H

#include "codec/base/base.h"

enum wire_type { WIRE_VARINT, WIRE_FIXED64, WIRE_BYTES, WIRE_GROUP, WIRE_GROUP_END, WIRE_FIXED32 };

struct wire_field {
    uint32_t number;
    enum wire_type type;
    uint64_t varint;    /* the value of a WIRE_VARINT */
    struct slice bytes; /* the value as written, without its tag and length */
};

/* Takes a varint from the front of `rest`. False if it is cut or longer than ten bytes. */
static inline bool wire_varint(struct slice *rest, uint64_t *value)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < rest->size && i < 10; i++) {
        sum |= (uint64_t)(rest->data[i] & 0x7f) << 7 * i;
        if (rest->data[i] < 0x80) {
            *rest = (struct slice){rest->data + i + 1, rest->size - i - 1};
            *value = sum;
            return true;
        }
    }
    return false;
}

/* wire_next for any field. */
bool wire_next_any(struct slice *rest, struct wire_field *field);

/* Takes a field from the front of `rest`; a group is taken whole. False if it is malformed. */
static inline bool wire_next(struct slice *rest, struct wire_field *field)
{
    /* Nearly every field of a record is bytes, with a tag of one byte. */
    if (rest->size == 0 || (rest->data[0] & 0x87) != WIRE_BYTES || rest->data[0] == WIRE_BYTES)
        return wire_next_any(rest, field);
    struct slice after = {rest->data + 1, rest->size - 1};
    uint64_t size;
    *field = (struct wire_field){.number = rest->data[0] >> 3, .type = WIRE_BYTES};
    if (!wire_varint(&after, &size) || !slice_take(&after, size, &field->bytes))
        return false;
    *rest = after;
    return true;
}

#endif
