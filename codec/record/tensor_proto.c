#include "codec/record/tensor_proto.h"

#include <inttypes.h>

#include "codec/record/wire.h"

enum { FIELD_DTYPE = 1, FIELD_SHAPE = 2, FIELD_CONTENT = 4 };
enum { SHAPE_FIELD_DIM = 2, SHAPE_FIELD_UNKNOWN_RANK = 3, DIM_FIELD_SIZE = 1 };

/* TensorFlow's number for each type, and the field of its typed list. */
static const struct {
    uint8_t code, list;
} encodings[DTYPE_COUNT] = {
    [FEEDFS_BOOL] = {10, 11},    [FEEDFS_UINT8] = {4, 7},      [FEEDFS_INT8] = {6, 7},
    [FEEDFS_UINT16] = {17, 7},   [FEEDFS_INT16] = {5, 7},      [FEEDFS_UINT32] = {22, 16},
    [FEEDFS_INT32] = {3, 7},     [FEEDFS_UINT64] = {23, 17},   [FEEDFS_INT64] = {9, 10},
    [FEEDFS_FLOAT16] = {19, 13}, [FEEDFS_BFLOAT16] = {14, 13}, [FEEDFS_FLOAT32] = {1, 5},
    [FEEDFS_FLOAT64] = {2, 6},
};

static feedfs_status malformed(feedfs_error *err)
{
    return error_set(err, FEEDFS_ERR_DATA, "the string is no serialized tensor, or a damaged one");
}

static feedfs_status read_shape(struct tensor_proto *tensor, struct slice shape, feedfs_error *err)
{
    struct wire_field field, inner;
    while (shape.size) {
        if (!wire_next(&shape, &field) || (field.number == SHAPE_FIELD_UNKNOWN_RANK && field.varint))
            return malformed(err);
        if (field.number != SHAPE_FIELD_DIM || field.type != WIRE_BYTES)
            continue;
        uint64_t size = 0;
        while (field.bytes.size) {
            if (!wire_next(&field.bytes, &inner))
                return malformed(err);
            if (inner.number == DIM_FIELD_SIZE && inner.type == WIRE_VARINT)
                size = inner.varint;
        }
        if (size >= MAX_VALUE_BYTES)
            return malformed(err);
        if (tensor->rank == MAX_RANK)
            return error_set(err, FEEDFS_ERR_DATA, "the tensor is past the limit of %d axes", MAX_RANK);
        tensor->dims[tensor->rank++] = (int64_t)size;
        tensor->count = saturating_product(tensor->count, size);
    }
    return FEEDFS_OK;
}

static feedfs_status find_dtype(feedfs_dtype *dtype, uint64_t code, feedfs_error *err)
{
    for (*dtype = 0; *dtype < DTYPE_COUNT; ++*dtype)
        if (encodings[*dtype].code == code)
            return FEEDFS_OK;
    if (!code)
        return malformed(err);
    return error_set(err, FEEDFS_ERR_DATA,
                     "the tensor has TensorFlow's type %" PRIu64 "; only real numbers and bools are decoded",
                     code);
}

feedfs_status tensor_proto_probe(struct tensor_proto *tensor, struct slice message, feedfs_error *err)
{
    *tensor = (struct tensor_proto){.count = 1};
    uint64_t code = 0;
    while (message.size) {
        struct wire_field field;
        if (!wire_next(&message, &field))
            return malformed(err);
        if (field.number == FIELD_DTYPE && field.type == WIRE_VARINT)
            code = field.varint;
        else if (field.number == FIELD_SHAPE && field.type == WIRE_BYTES)
            TRY(read_shape(tensor, field.bytes, err));
        else if (field.number == FIELD_CONTENT && field.type == WIRE_BYTES)
            tensor->content = field.bytes;
    }
    TRY(find_dtype(&tensor->dtype, code, err));
    uint64_t size = saturating_product(tensor->count, dtype_size(tensor->dtype));
    if (size >= MAX_VALUE_BYTES)
        return error_set(err, FEEDFS_ERR_DATA, "the tensor is past the limit of %" PRIu64 " GiB",
                         MAX_VALUE_BYTES >> 30);
    if (tensor->content.size && tensor->content.size != size)
        return error_set(err, FEEDFS_ERR_DATA, "the tensor holds %zu bytes, where its shape needs %" PRIu64,
                         tensor->content.size, size);
    return FEEDFS_OK;
}

/* The low bytes of a varint are the value, also the bits of a half. */
static bool take_value(struct slice *run, feedfs_dtype dtype, uint64_t *value)
{
    if (dtype < FEEDFS_FLOAT32) {
        if (!wire_varint(run, value))
            return false;
        *value = dtype == FEEDFS_BOOL ? *value != 0 : *value;
        return true;
    }
    struct slice bytes;
    if (!slice_take(run, dtype_size(dtype), &bytes))
        return false;
    memcpy(value, bytes.data, bytes.size);
    return true;
}

/* A short list goes on with its last value, and an empty one with zeros. */
static feedfs_status read_list(uint8_t *dst, const struct tensor_proto *tensor, struct slice message,
                               feedfs_error *err)
{
    size_t size = dtype_size(tensor->dtype);
    enum wire_type unpacked = tensor->dtype < FEEDFS_FLOAT32 ? WIRE_VARINT
                              : size == 4                    ? WIRE_FIXED32
                                                             : WIRE_FIXED64;
    uint64_t done = 0, value = 0;
    struct wire_field field;
    while (message.size && wire_next(&message, &field)) {
        if (field.number != encodings[tensor->dtype].list)
            continue;
        if (field.type != WIRE_BYTES && field.type != unpacked)
            return malformed(err);
        for (; field.bytes.size; done++) {
            if (done == tensor->count)
                return error_set(err, FEEDFS_ERR_DATA,
                                 "the tensor holds more values than its shape has room for");
            if (!take_value(&field.bytes, tensor->dtype, &value))
                return malformed(err);
            memcpy(dst + done * size, &value, size);
        }
    }
    for (; done < tensor->count; done++)
        memcpy(dst + done * size, &value, size);
    return FEEDFS_OK;
}

feedfs_status tensor_proto_read(void *dst, const struct tensor_proto *tensor, struct slice message,
                                feedfs_error *err)
{
    if (!tensor->content.size)
        return read_list(dst, tensor, message, err);
    if (tensor->dtype != FEEDFS_BOOL)
        memcpy(dst, tensor->content.data, tensor->content.size);
    else
        for (size_t i = 0; i < tensor->count; i++)
            ((uint8_t *)dst)[i] = tensor->content.data[i] != 0;
    return FEEDFS_OK;
}
