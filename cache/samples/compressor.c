#include "cache/samples/compressor.h"

#include <stdlib.h>

#include "cache/samples/segment.h"
#include "cache/system/clock.h"

#define LEVEL 1
#define PROBE_BYTES ((size_t)32 << 10)
#define MAX_PAUSE 256

/* About what it costs to write a byte to the page cache and from there to a disk. */
#define WRITE_NS_PER_BYTE 1

void compressor_free(struct compressor *compressor)
{
    ZSTD_freeCCtx(compressor->packer);
    ZSTD_freeDCtx(compressor->unpacker);
    free(compressor->buffer);
    *compressor = (struct compressor){0};
}

/* Compresses into the buffer. Returns the size, or 0 if that would be more than half. */
static size_t halve(struct compressor *compressor, struct slice bytes)
{
    size_t half = bytes.size / 2;
    if (half > compressor->capacity) {
        free(compressor->buffer);
        compressor->buffer = malloc(half);
        compressor->capacity = compressor->buffer ? half : 0;
    }
    if (!compressor->packer)
        compressor->packer = ZSTD_createCCtx();
    if (!compressor->buffer || !compressor->packer)
        return 0;
    size_t size =
        ZSTD_compressCCtx(compressor->packer, compressor->buffer, half, bytes.data, bytes.size, LEVEL);
    return ZSTD_isError(size) ? 0 : size;
}

static struct slice middle_of(struct slice sample)
{
    size_t size = min_u64(sample.size, PROBE_BYTES);
    return (struct slice){sample.data + (sample.size - size) / 2, size};
}

struct slice compressor_pack(struct compressor *compressor, struct slice sample, uint64_t made_ns)
{
    if (compressor->paused++ < compressor->pause)
        return (struct slice){0};
    size_t size = 0;
    if (compressor->paying || halve(compressor, middle_of(sample))) {
        uint64_t start = clock_ns();
        size = halve(compressor, sample);
        compressor->paying =
            size && clock_ns() - start <= made_ns / 4 + (sample.size - size) * WRITE_NS_PER_BYTE;
    }
    compressor->pause = compressor->paying ? 0 : (unsigned)min_u64(compressor->pause * 2 + 1, MAX_PAUSE);
    compressor->paused = 0;
    return (struct slice){compressor->buffer, size};
}

feedfs_status compressor_unpack(struct compressor *compressor, struct slice *sample, struct arena *arena)
{
    unsigned long long size = ZSTD_getFrameContentSize(sample->data, sample->size);
    if (size == 0 || size > MAX_SAMPLE_ON_DISK) /* zstd's two errors are larger */
        return FEEDFS_ERR_DATA;
    if (!compressor->unpacker)
        compressor->unpacker = ZSTD_createDCtx();
    uint8_t *data = arena_alloc(arena, size);
    if (!data || !compressor->unpacker)
        return FEEDFS_ERR_NOMEM;
    /* This allocates nothing, so it fails only on damage. */
    if (ZSTD_decompressDCtx(compressor->unpacker, data, size, sample->data, sample->size) != size)
        return FEEDFS_ERR_DATA;
    *sample = (struct slice){data, size};
    return FEEDFS_OK;
}
