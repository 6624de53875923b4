/* A register holds a row of a block. */
#include "codec/jpeg/kernels.h"

#ifdef __aarch64__
#include <arm_neon.h>

#define INLINE static ALWAYS_INLINE
#define UNROLL _Pragma("GCC unroll 8")

INLINE int32x4_t dot(int16x4_t a, int16x4_t b, const int16_t factors[2])
{
    return vmlal_n_s16(vmull_n_s16(a, factors[0]), b, factors[1]);
}

INLINE void accurate_lines(int16x8_t x[8], int shift)
{
    int16x4_t out[2][8];
    int32x4_t down = vdupq_n_s32(-shift);
    UNROLL
    for (int high = 0; high < 2; high++) {
        int16x4_t in[8];
        int32x4_t even[4];
        UNROLL
        for (int i = 0; i < 8; i++)
            in[i] = high ? vget_high_s16(x[i]) : vget_low_s16(x[i]);
        UNROLL
        for (int i = 0; i < 2; i++) {
            int32x4_t base = dot(in[0], in[4], (int16_t[]){8192, i ? -8192 : 8192});
            int32x4_t turned = dot(in[2], in[6], jpeg_even_factors[i]);
            even[i] = vaddq_s32(base, turned);
            even[3 - i] = vsubq_s32(base, turned);
        }
        UNROLL
        for (int i = 0; i < 4; i++) {
            int32x4_t odd =
                vaddq_s32(dot(in[1], in[3], jpeg_odd_factors[i]), dot(in[5], in[7], jpeg_odd_factors[i] + 2));
            out[high][i] = vmovn_s32(vrshlq_s32(vaddq_s32(even[i], odd), down));
            out[high][7 - i] = vmovn_s32(vrshlq_s32(vsubq_s32(even[i], odd), down));
        }
    }
    UNROLL
    for (int i = 0; i < 8; i++)
        x[i] = vcombine_s16(out[0][i], out[1][i]);
}

#define ADD vaddq_s16
#define SUBTRACT vsubq_s16

/* For a factor from 1 up. The instruction takes its fraction. */
INLINE int16x8_t fast_product(int16x8_t value, int factor)
{
    return vmlaq_n_s16(vqdmulhq_n_s16(value, (int16_t)(factor % 256 * 128)), value, (int16_t)(factor / 256));
}

INLINE void fast_lines(int16x8_t x[8], int shift)
{
    int16x8_t major = ADD(x[2], x[6]),
              minor = SUBTRACT(fast_product(SUBTRACT(x[2], x[6]), FAST_1_414), major);
    int16x8_t sum = ADD(x[0], x[4]), difference = SUBTRACT(x[0], x[4]);
    int16x8_t even[4] = {ADD(sum, major), ADD(difference, minor), SUBTRACT(difference, minor),
                         SUBTRACT(sum, major)};
    int16x8_t outer = SUBTRACT(x[1], x[7]), inner_negated = SUBTRACT(x[3], x[5]);
    int16x8_t outer_sum = ADD(x[1], x[7]), inner_sum = ADD(x[5], x[3]);
    int16x8_t turn = fast_product(SUBTRACT(outer, inner_negated), FAST_1_847), odd[4];
    odd[0] = ADD(outer_sum, inner_sum);
    odd[1] = SUBTRACT(ADD(turn, fast_product(inner_negated, FAST_2_613)), odd[0]);
    odd[2] = SUBTRACT(fast_product(SUBTRACT(outer_sum, inner_sum), FAST_1_414), odd[1]);
    odd[3] = SUBTRACT(SUBTRACT(turn, fast_product(outer, FAST_1_082)), odd[2]);
    int16x8_t down = vdupq_n_s16((int16_t)-shift);
    UNROLL
    for (int i = 0; i < 4; i++) {
        x[i] = vshlq_s16(ADD(even[i], odd[i]), down);
        x[7 - i] = vshlq_s16(SUBTRACT(even[i], odd[i]), down);
    }
}

/* Three perfect shuffles. */
INLINE void transpose(int16x8_t x[8])
{
    UNROLL
    for (int round = 0; round < 3; round++) {
        int16x8_t zipped[8];
        UNROLL
        for (int i = 0; i < 8; i++)
            zipped[i] = i % 2 ? vzip2q_s16(x[i / 2], x[i / 2 + 4]) : vzip1q_s16(x[i / 2], x[i / 2 + 4]);
        UNROLL
        for (int i = 0; i < 8; i++)
            x[i] = zipped[i];
    }
}

INLINE void transform_one(struct jpeg_block block, size_t stride, bool fast)
{
    int16x8_t x[8];
    UNROLL
    for (int i = 0; i < 8; i++)
        x[i] = vmulq_s16(vld1q_s16(block.coefficients + 8 * i), vld1q_s16(block.multipliers + 8 * i));
    fast ? fast_lines(x, 0) : accurate_lines(x, ACCURATE_COLUMN_SHIFT);
    transpose(x);
    fast ? fast_lines(x, FAST_ROW_SHIFT) : accurate_lines(x, ACCURATE_ROW_SHIFT);
    transpose(x);
    UNROLL
    for (int i = 0; i < 8; i++)
        vst1_u8(block.to + i * stride, vqmovun_s16(ADD(x[i], vdupq_n_s16(128))));
}

static void transform(const struct jpeg_block *blocks, size_t count, size_t stride, bool fast)
{
    for (size_t i = 0; i < count; i++) {
        if (fast)
            transform_one(blocks[i], stride, true);
        else
            transform_one(blocks[i], stride, false);
    }
}

/* For the 16 pixels from `x` on. */
INLINE uint8x16_t load_chroma(const struct jpeg_row *row, int c, size_t x)
{
    if (row->across == 1)
        return vld1q_u8(row->near[c] + x);
    uint16x8_t columns[3], blended[2];
    UNROLL
    for (int i = 0; i < 3; i++)
        columns[i] = vmlal_u8(vmovl_u8(vld1_u8(row->far[c] + x / 2 + i - 1)),
                              vld1_u8(row->near[c] + x / 2 + i - 1), vdup_n_u8(3));
    UNROLL
    for (int odd = 0; odd < 2; odd++) {
        uint16x8_t rounding = vdupq_n_u16((uint16_t)jpeg_chroma_rounding(odd, row->down));
        blended[odd] = vshrq_n_u16(vaddq_u16(vmlaq_n_u16(columns[2 * odd], columns[1], 3), rounding), 4);
    }
    return vreinterpretq_u8_u16(vsliq_n_u16(blended[0], blended[1], 8));
}

INLINE int16x4_t green_fraction(int16x4_t cb, int16x4_t cr)
{
    return vrshrn_n_s32(dot(cb, cr, (int16_t[]){GREEN_BY_CB, GREEN_BY_CR}), 16);
}

INLINE void convert_eight(uint8_t *dst, uint8x8_t lumas, uint8x8_t cbs, uint8x8_t crs)
{
    int16x8_t luma = vreinterpretq_s16_u16(vmovl_u8(lumas));
    int16x8_t cb = vreinterpretq_s16_u16(vsubl_u8(cbs, vdup_n_u8(128)));
    int16x8_t cr = vreinterpretq_s16_u16(vsubl_u8(crs, vdup_n_u8(128)));
    int16x8_t green = vcombine_s16(green_fraction(vget_low_s16(cb), vget_low_s16(cr)),
                                   green_fraction(vget_high_s16(cb), vget_high_s16(cr)));
    uint8x8x3_t rgb = {{vqmovun_s16(ADD(ADD(luma, cr), vqrdmulhq_n_s16(cr, RED_BY_CR))),
                        vqmovun_s16(ADD(SUBTRACT(luma, cr), green)),
                        vqmovun_s16(ADD(ADD(luma, cb), vqrdmulhq_n_s16(cb, BLUE_BY_CB)))}};
    vst3_u8(dst, rgb);
}

static void to_rgb(uint8_t *restrict dst, const struct jpeg_row *row, size_t count)
{
    for (size_t x = 0; x < count; x += 16) {
        uint8x16_t luma = vld1q_u8(row->luma + x), cb = load_chroma(row, 0, x), cr = load_chroma(row, 1, x);
        convert_eight(dst + 3 * x, vget_low_u8(luma), vget_low_u8(cb), vget_low_u8(cr));
        convert_eight(dst + 3 * x + 24, vget_high_u8(luma), vget_high_u8(cb), vget_high_u8(cr));
    }
}

const struct jpeg_kernels jpeg_kernels_neon = {transform, to_rgb};
#endif
