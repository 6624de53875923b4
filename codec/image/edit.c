#include "codec/image/edit.h"

#include <math.h>

static uint8_t clip(double value)
{
    return value <= 0 ? 0 : value >= 255 ? 255 : (uint8_t)value;
}

static uint8_t mix(int base, int value, float factor)
{
    return clip((float)base + factor * (float)(value - base));
}

static int grey_of(const uint8_t *pixel, size_t colors)
{
    return colors == 1 ? *pixel : (pixel[0] * 19595 + pixel[1] * 38470 + pixel[2] * 7471 + 0x8000) >> 16;
}

static void fill_table(uint8_t *table, struct edit edit, const uint64_t *counts, uint64_t total, int mean)
{
    int low = 0, high = 255;
    while (!counts[low])
        low++;
    while (!counts[high])
        high--;
    uint64_t step = (total - counts[high]) / 255, below = step / 2;
    double scale = high > low ? 255.0 / (high - low) : 0;
    for (int i = 0; i < 256; below += counts[i++]) {
        table[i] = i;
        if (edit.kind == EDIT_BRIGHTNESS || edit.kind == EDIT_CONTRAST)
            table[i] = mix(edit.kind == EDIT_CONTRAST ? mean : 0, i, (float)edit.amount);
        if (edit.kind == EDIT_INVERT || (edit.kind == EDIT_SOLARIZE && i >= edit.amount))
            table[i] = 255 - i;
        if (edit.kind == EDIT_SOLARIZE_ADD && i < 128)
            table[i] = clip(i + edit.amount);
        if (edit.kind == EDIT_POSTERIZE)
            table[i] = i & 0xff00 >> (int)edit.amount;
        if (edit.kind == EDIT_AUTOCONTRAST && high > low)
            table[i] = clip(i * scale - low * scale);
        if (edit.kind == EDIT_EQUALIZE && step)
            table[i] = min_u64(below / step, 255);
    }
}

feedfs_status edit_picture(const struct edit_job *job, feedfs_error *err)
{
    size_t channels = job->channels, colors = channels < 3 ? 1 : 3, row = job->source.width * channels,
           height = job->source.height, size = row * height, total = size / channels;
    uint8_t *pixels = job->pixels, *old = arena_alloc(job->temporary, size);
    if (!old)
        return error_nomem(err);
    for (size_t y = 0; y < height; y++)
        memcpy(pixels + y * row, job->source.pixels + y * job->source.stride, row);
    for (const struct edit *edit = job->edits; edit < job->edits + job->count; edit++) {
        uint64_t counts[3][256] = {0}, sum = 0;
        memcpy(old, pixels, size);
        for (size_t at = 0; at < size; at += channels) {
            sum += grey_of(old + at, colors);
            for (size_t c = 0; c < colors; c++)
                counts[c][old[at + c]]++;
        }
        for (size_t c = 0; c < colors; c++) {
            uint8_t table[256];
            fill_table(table, *edit, counts[c], total, (int)((double)sum / (double)total + 0.5));
            for (size_t at = c; at < size; at += channels) {
                pixels[at] = table[old[at]];
                if (edit->kind == EDIT_SATURATION || edit->kind == EDIT_GREY)
                    pixels[at] = mix(grey_of(old + at - c, colors), old[at],
                                     edit->kind == EDIT_GREY ? 0 : (float)edit->amount);
                if (edit->kind != EDIT_SHARPNESS || at < row || at >= size - row || at % row < channels ||
                    at % row >= row - channels)
                    continue;
                int around = 4 * old[at];
                for (size_t i = 0; i < 9; i++)
                    around += old[at - row - channels + i / 3 * row + i % 3 * channels];
                pixels[at] = mix((around + 6) / 13, old[at], (float)edit->amount);
            }
        }
    }
    return FEEDFS_OK;
}
