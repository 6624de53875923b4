#include "codec/image/formats.h"
#include "codec/kernels/element.h"

static ALWAYS_INLINE void convert(uint8_t *dst, int to, const uint8_t *src, int from, size_t count,
                                  size_t size)
{
    if (from > 4 || to > 4)
        __builtin_unreachable(); /* at -O3, GCC otherwise warns of a fifth channel */
    for (size_t i = 0; i < count; i++, dst += to * size, src += from * size) {
        uint32_t in[4] = {0}, out[4];
        for (int c = 0; c < from; c++)
            memcpy(&in[c], src + c * size, size);
        if (from < 3)
            out[0] = out[1] = out[2] = in[0];
        else if (to < 3)
            out[0] = out[1] = out[2] = grey_of(in[0], in[1], in[2]);
        else
            memcpy(out, in, sizeof out);
        out[to == 2 ? 1 : 3] = from % 2 ? UINT32_MAX : in[from - 1];
        for (int c = 0; c < to; c++)
            memcpy(dst + c * size, &out[c], size);
    }
}

void channels_convert(void *dst, int to, const void *src, int from, size_t count, int depth)
{
    if (to == from)
        memcpy(dst, src, count * to * depth / 8);
    else if (depth == 16)
        convert(dst, to, src, from, count, 2);
    else if (to == 1 && from == 3)
        convert(dst, 1, src, 3, count, 1);
    else if (to == 3 && from == 1)
        convert(dst, 3, src, 1, count, 1);
    else if (to == 3 && from == 4)
        convert(dst, 3, src, 4, count, 1);
    else
        convert(dst, to, src, from, count, 1);
}
