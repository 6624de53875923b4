/* The stated limits. Input past one is refused before anything is allocated for it. */
#ifndef FEEDFS_CODEC_BASE_BOUNDS_H
#define FEEDFS_CODEC_BASE_BOUNDS_H

#include <stdint.h>

#define MAX_RECORD_BYTES ((UINT64_C(1) << 31) - 1) /* protobuf's own limit on a message */
#define MAX_SHARD_RECORDS UINT64_C(0xffffffff)
#define MAX_VALUE_BYTES (UINT64_C(1) << 32) /* one tensor of one record, after any step */
#define MAX_BATCH_BYTES (UINT64_C(1) << 36)
#define MAX_BATCH_SIZE (UINT64_C(1) << 24)
#define MAX_BUCKET_RECORDS (UINT64_C(1) << 26) /* in one window */
#define MAX_EPOCH_ROWS (UINT64_C(1) << 48)     /* under `mix` or `balance` */
#define MAX_SORTED_ROWS UINT64_C(0xffffffff)   /* that `balance`, `whole` or `max_values` can order */
#define MAX_ECHO 1024
#define MAX_COPIES 1024
#define MAX_PHASES 256
#define MAX_MIX_DEPTH 8
#define MAX_MIX_SOURCES 4096 /* with those of mixtures within it */
#define MAX_EPOCH UINT64_C(0xffffffff)
#define MAX_WORLD_SIZE (UINT64_C(1) << 24)
#define MAX_PICTURE_PIXELS (UINT64_C(1) << 28)
#define MAX_JPEG_SCANS 500 /* each may cost a pass over the whole picture */
#define MAX_SPEC_BYTES (UINT64_C(1) << 24)
#define MAX_SPEC_NODES (UINT64_C(1) << 21)   /* keys and values, with aliases expanded */
#define MAX_SPEC_TENSORS (UINT64_C(1) << 19) /* summed over the views */
#define MAX_SPEC_DEPTH 32
#define MAX_ALTERNATIVES UINT64_C(1000000)       /* of the braces in one pattern of `files` */
#define MAX_NAME_COMPARISONS UINT64_C(100000000) /* with all of those */
#define MAX_VIEWS 4096
#define MAX_VIEW_NAME 200
#define MAX_VOCABULARY_BYTES (UINT64_C(1) << 31)
#define MAX_TOKENIZER_BYTES (UINT64_C(1) << 26)
#define MAX_TOKENIZED_BYTES (UINT64_C(1) << 26) /* SentencePiece counts in ints, after normalizing */
#define MAX_FEATURES 65535                      /* that one view reads; also its tensors */
#define MAX_DEFERRED_CHANNELS 16                /* a picture with more is finished on the host */
#define MAX_STEPS 32
#define MAX_RANK 8 /* axes of one row */

/* Records and scratch memory are followed by this many readable bytes, so that loads may overshoot. */
#define READ_SLACK 64

#endif
