#include "codec/kernels/avx2.h"

#ifdef __x86_64__

/* Below this, one chain of instructions ends before ISA-L has set up its three. */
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
