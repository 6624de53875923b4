/* Serialized TensorProto messages of numbers, read in place. */
#ifndef FEEDFS_CODEC_RECORD_TENSOR_PROTO_H
#define FEEDFS_CODEC_RECORD_TENSOR_PROTO_H

#include "codec/base/bounds.h"
#include "codec/base/dtype.h"
#include "codec/base/error.h"

struct tensor_proto {
    feedfs_dtype dtype;
    int rank;
    int64_t dims[MAX_RANK]; /* none is negative */
    uint64_t count;         /* of values, which take under MAX_VALUE_BYTES */
    struct slice content; /* all the values, borrowed; empty if they are in a typed list, or there are none */
};

/* Checks all but the values in a typed list. Anything that cannot be decoded is FEEDFS_ERR_DATA. Two stray
 * bytes can pass for a tensor, so a guess at what a string holds should also ask for `content`. */
feedfs_status tensor_proto_probe(struct tensor_proto *tensor, struct slice message, feedfs_error *err);

/* Writes the `count` values of a tensor that was probed from `message`. */
feedfs_status tensor_proto_read(void *dst, const struct tensor_proto *tensor, struct slice message,
                                feedfs_error *err);

#endif
