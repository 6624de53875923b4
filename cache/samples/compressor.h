/* One thread's compressor. It is used where it halves a sample, in little more time than it saves. */
#ifndef FEEDFS_CACHE_SAMPLES_COMPRESSOR_H
#define FEEDFS_CACHE_SAMPLES_COMPRESSOR_H

#include <zstd.h>

#include "codec/base/arena.h"
#include "codec/base/error.h"

/* Starts as {0}. */
struct compressor {
    ZSTD_CCtx *packer;
    ZSTD_DCtx *unpacker;
    uint8_t *buffer;
    size_t capacity;
    bool paying;            /* the last compression was worth its time */
    unsigned pause, paused; /* samples between two probes, and those passed over since the last */
};

void compressor_free(struct compressor *compressor);

/* Empty if the sample is better left as it is. `made_ns` is what making it took. The result lasts until the
 * next call. */
struct slice compressor_pack(struct compressor *compressor, struct slice sample, uint64_t made_ns);

/* Replaces what compressor_pack gave by the sample, in `arena`. FEEDFS_ERR_DATA means that it is damaged. */
feedfs_status compressor_unpack(struct compressor *compressor, struct slice *sample, struct arena *arena);

#endif
