#include "codec/jpeg/kernels.h"

static void transform(const struct jpeg_block *blocks, size_t count, size_t stride, bool fast)
{
    for (const struct jpeg_block *block = blocks; block < blocks + count; block++) {
        if (fast)
            jpeg_write_block(block->to, stride, block->coefficients, block->multipliers, true);
        else
            jpeg_write_block(block->to, stride, block->coefficients, block->multipliers, false);
    }
}

static inline int32_t chroma_at(const struct jpeg_row *row, int c, int32_t x)
{
    if (row->across == 1)
        return row->near[c][x];
    return jpeg_chroma(row->near[c], row->far[c], x / 2, x / 2 + x % 2 * 2 - 1,
                       jpeg_chroma_rounding(x, row->down));
}

static void to_rgb(uint8_t *restrict dst, const struct jpeg_row *row, size_t count)
{
    for (int32_t x = 0; x < (int32_t)count; x++) {
        uint32_t rgb = jpeg_rgb(row->luma[x], chroma_at(row, 0, x), chroma_at(row, 1, x));
        memcpy(dst + 3 * x, &rgb, 3);
    }
}

const struct jpeg_kernels jpeg_kernels_plain = {transform, to_rgb};
