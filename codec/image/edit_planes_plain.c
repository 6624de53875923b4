#include <assert.h>
#include <math.h>

#include "codec/image/edit_planes.h"

const uint8_t hues_that_fall_short[32] = {0xfe, 0xff, 0xff, 0xff, 0x00, 0x00, 0x00, 0x00, 0x00, 0x00, 0x00,
                                          0x11, 0x11, 0x01, 0x00, 0x00, 0xaa, 0xaa, 0x2a, 0x22, 0x22, 0x22,
                                          0x23, 0x23, 0x22, 0x22, 0x02, 0x00, 0x00, 0x00, 0x00, 0x00};

static void split(uint8_t *const *planes, const uint8_t *pixels, size_t channels, size_t count)
{
    if (channels == 1) {
        memcpy(planes[0], pixels, count);
        return;
    }
    for (size_t c = 0; c < channels; c++) {
        uint8_t *plane = planes[c];
        for (size_t i = 0; i < count; i++)
            plane[i] = pixels[i * channels + c];
    }
}

static void merge(uint8_t *pixels, uint8_t *const *planes, size_t channels, size_t count)
{
    if (channels == 1) {
        memcpy(pixels, planes[0], count);
        return;
    }
    for (size_t c = 0; c < channels; c++) {
        const uint8_t *plane = planes[c];
        for (size_t i = 0; i < count; i++)
            pixels[i * channels + c] = plane[i];
    }
}

static uint64_t sum(const uint8_t *plane, size_t count)
{
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += plane[i];
    return total;
}

static struct byte_range range(const uint8_t *plane, size_t count)
{
    struct byte_range found = {UINT8_MAX, 0};
    for (size_t i = 0; i < count; i++)
        found = (struct byte_range){min_u64(found.low, plane[i]), max_u64(found.high, plane[i])};
    return found;
}

static void look_up(uint8_t *plane, const uint8_t table[256], size_t count)
{
    for (size_t i = 0; i < count; i++)
        plane[i] = table[plane[i]];
}

static uint8_t mix_value(int value, int base, float factor)
{
    int mixed = (int)((float)base + factor * (float)(value - base));
    return mixed < 0 ? 0 : mixed > UINT8_MAX ? UINT8_MAX : mixed;
}

static void mix(uint8_t *plane, const uint8_t *base, float factor, size_t count)
{
    assert(fabsf(factor) <= LARGEST_MIX_FACTOR);
    for (size_t i = 0; i < count; i++)
        plane[i] = mix_value(plane[i], base[i], factor);
}

static void grey(uint8_t *dst, uint8_t *const rgb[3], size_t count)
{
    const uint8_t *red = rgb[0], *green = rgb[1], *blue = rgb[2];
    for (size_t i = 0; i < count; i++)
        dst[i] = (red[i] * GREY_OF_RED + green[i] * GREY_OF_GREEN + blue[i] * GREY_OF_BLUE + 0x8000) >> 16;
}

static int sum_of_three(const uint8_t *middle)
{
    return middle[-1] + middle[0] + middle[1];
}

/* A thirteenth is never near a half, so Pillow's floats round the same way. */
static void smooth(uint8_t *dst, const uint8_t *src, size_t width, size_t count)
{
    for (const uint8_t *at = src; at < src + count; at++)
        *dst++ = (sum_of_three(at - width) + sum_of_three(at) + sum_of_three(at + width) + 4 * *at + 6) / 13;
}

/* A turn has 255 steps. `spread` is the greatest channel less the least, and above 0. */
static unsigned hue_of(int red, int green, int blue, int greatest, int spread)
{
    int sixths = red == greatest     ? green - blue
                 : green == greatest ? 2 * spread + blue - red
                                     : 4 * spread + red - green;
    unsigned scaled = 85 * (sixths < 0 ? sixths + 6 * spread : sixths), hue = scaled / (2 * spread);
    bool falls_short = scaled % (2 * spread) == 0 && hues_that_fall_short[hue / 8] >> hue % 8 & 1;
    return hue - falls_short;
}

static void turn_hue(uint8_t *const rgb[3], uint8_t turn, size_t count)
{
    /* In each sixth of a turn, the channels from the greatest to the least. */
    static const uint8_t ranks[7][3] = {{0, 1, 2}, {1, 0, 2}, {1, 2, 0}, {2, 1, 0},
                                        {2, 0, 1}, {0, 2, 1}, {0, 1, 2}};
    for (size_t i = 0; i < count; i++) {
        int red = rgb[0][i], green = rgb[1][i], blue = rgb[2][i];
        int value = (int)max_u64(red, max_u64(green, blue)),
            spread = value - (int)min_u64(red, min_u64(green, blue));
        if (spread == 0)
            continue;
        unsigned hue = (hue_of(red, green, blue, value, spread) + turn) % 256;
        unsigned sixth = 6 * hue / 255, past = 6 * hue % 255, fall = sixth % 2 ? past : 255 - past;
        unsigned chroma = 255 * spread / value * value;
        rgb[ranks[sixth][0]][i] = value;
        rgb[ranks[sixth][1]][i] = value - (chroma * fall + 255 * 255 / 2) / (255 * 255);
        rgb[ranks[sixth][2]][i] = value - (chroma + 255 / 2) / 255;
    }
}

const struct plane_kernels plane_kernels_plain = {split, merge, sum,    range,   look_up,
                                                  mix,   grey,  smooth, turn_hue};
