/* TFRecord framing: u64 length, its u32 masked CRC-32C, the payload, and its u32 masked CRC-32C. */
#ifndef FEEDFS_CODEC_RECORD_FRAME_H
#define FEEDFS_CODEC_RECORD_FRAME_H

#include "codec/kernels/kernels.h"

#define FRAME_HEADER_BYTES 12
#define FRAME_TRAILER_BYTES 4
#define FRAME_BYTES (FRAME_HEADER_BYTES + FRAME_TRAILER_BYTES)

/* The checksum as a file stores it. */
static inline uint32_t frame_checksum(const struct kernels *kernels, const void *bytes, size_t size)
{
    uint32_t crc = kernels->crc32c(bytes, size);
    return (crc >> 15 | crc << 17) + 0xa282ead8u;
}

static inline bool frame_header_valid(const struct kernels *kernels, const uint8_t *header)
{
    return frame_checksum(kernels, header, 8) == load_u32(header + 8);
}

static inline void frame_write_header(const struct kernels *kernels, uint8_t *header, uint64_t length)
{
    store_u64(header, length);
    store_u32(header + 8, frame_checksum(kernels, header, 8));
}

#endif
