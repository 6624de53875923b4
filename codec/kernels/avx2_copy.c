#include "codec/kernels/avx2.h"

#ifdef __x86_64__

#define LINE 64
#define AHEAD 2048

/* Streaming stores neither fetch the lines that they replace nor push the source out of the cache. With
 * memcpy, serving cached arrays of 1 MiB takes 1.26 times the CPU time. */
AVX2 void avx2_copy_away(void *dst, const void *src, size_t size)
{
    assert(!ranges_overlap(dst, size, src, size));
    uint8_t *to = dst;
    const uint8_t *from = src;
    size_t at = min_u64(size, -(uintptr_t)to % LINE);
    memcpy(to, from, at);
    for (; size - at >= LINE; at += LINE) {
        __builtin_prefetch(from + min_u64(at + AHEAD, size));
        _mm256_stream_si256((__m256i *)(void *)(to + at), load_256(from + at));
        _mm256_stream_si256((__m256i *)(void *)(to + at + LINE / 2), load_256(from + at + LINE / 2));
    }
    memcpy(to + at, from + at, size - at);
    _mm_sfence(); /* unlike other stores, these are not ordered before the unlock that publishes them */
}

#endif
