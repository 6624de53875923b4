#include <isa-l/crc.h>

#include "codec/kernels/log1p.h"
#include "codec/kernels/tables.h"

/* ISA-L picks the CPU's CRC instructions by itself, on aarch64 too. Its lengths are ints. */
uint32_t plain_crc32c(const void *bytes, size_t size)
{
    uint32_t crc = UINT32_MAX;
    for (size_t done = 0, part; done < size; done += part) {
        part = min_u64(size - done, 1 << 30);
        crc = crc32_iscsi((unsigned char *)bytes + done, (int)part, crc);
    }
    return ~crc;
}

size_t plain_count_varints(const uint8_t *bytes, size_t size)
{
    const uint64_t ones = 0x0101010101010101;
    size_t count = 0, i = 0;
    for (; i + 8 <= size; i += 8)
        count += (~load_u64(bytes + i) >> 7 & ones) * ones >> 56;
    for (; i < size; i++)
        count += bytes[i] < 0x80;
    return count;
}

bool plain_decode_varints(int64_t *dst, size_t count, const uint8_t *bytes, size_t size)
{
    assert(count <= size);
    if (size > 0 && bytes[size - 1] >= 0x80)
        return false;
    for (size_t i = 0; i < count; i++) {
        uint64_t value = 0;
        for (unsigned length = 0;; length++) {
            if (length == VARINT_MAX_BYTES)
                return false;
            uint8_t byte = *bytes++;
            value |= (uint64_t)(byte & 0x7f) << 7 * length;
            if (byte < 0x80)
                break;
        }
        store_u64((uint8_t *)dst + 8 * i, value);
    }
    return true;
}

void plain_rescale(void *dst, const void *src, feedfs_dtype from, size_t count, const struct rescale *how)
{
    assert(arrays_are_valid(dst, FEEDFS_FLOAT32, src, from, count) && how->period > 0);
    if (from != FEEDFS_FLOAT32) {
        plain_cast(dst, FEEDFS_FLOAT32, src, from, count);
        src = dst;
    }
    const struct rescale own = *how;
    for (size_t i = 0, entry = 0; i < count; i++) {
        float x = float_from_bits(load_u32((const uint8_t *)src + 4 * i));
        x = own.normalize ? float_normalize(x, own.operand[entry], own.divisor[entry])
                          : float_scale(x, own.operand[entry]);
        store_u32((uint8_t *)dst + 4 * i, float_bits(x));
        entry = entry + 1 == own.period ? 0 : entry + 1;
    }
}

void plain_log1p(void *dst, const void *src, size_t count)
{
    assert(arrays_are_valid(dst, FEEDFS_FLOAT32, src, FEEDFS_FLOAT32, count));
    for (size_t i = 0; i < count; i++) {
        float x = float_from_bits(load_u32((const uint8_t *)src + 4 * i));
        store_u32((uint8_t *)dst + 4 * i, float_bits(float_log1p(x)));
    }
}

void plain_copy_away(void *dst, const void *src, size_t size)
{
    assert(!ranges_overlap(dst, size, src, size));
    memcpy(dst, src, size);
}
