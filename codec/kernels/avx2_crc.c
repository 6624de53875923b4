#include "codec/kernels/avx2.h"

#ifdef __x86_64__

/* Below this size, a plain loop of CRC instructions is faster than ISA-L's setup of three parallel ones. */
#define CHAIN_BYTES 128

AVX2 uint32_t avx2_crc32c(const void *bytes, size_t size)
{
    if (size >= CHAIN_BYTES)
        return plain_crc32c(bytes, size);
    const uint8_t *at = bytes;
    uint64_t crc = UINT32_MAX;
    for (; size >= 8; at += 8, size -= 8)
        crc = _mm_crc32_u64(crc, load_u64(at));
    for (; size > 0; at++, size--)
        crc = _mm_crc32_u8((uint32_t)crc, *at);
    return ~(uint32_t)crc;
}

#endif
