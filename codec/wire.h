/* The protobuf wire format, read in place with every bound checked. */
#ifndef FEEDFS_CODEC_WIRE_H
#define FEEDFS_CODEC_WIRE_H

#include "codec/base.h"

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

/* Takes a field from the front of `rest`; a group is taken whole. False if it is malformed. */
bool wire_next(struct slice *rest, struct wire_field *field);

#endif
