/* Writes a shard to standard output. Nothing in it comes from the clock.
 *
 *     make_sample               the one that sample.yaml describes
 *     make_sample jpegs COUNT   the one that jpegs.yaml describes
 *     make_sample photos COUNT  JPEGs of ImageNet's size and bit rate, for timing */
#include <png.h>
#include <stdio.h>

#include "codec/base/text.h"
#include "codec/kernels/kernels.h"
#include "tests/support/jpeg_maker.h"

enum { RECORDS = 4000, HEIGHT = 9, WIDTH = 13 };
enum { BYTES_LIST = 1, INT64_LIST = 3 };

static void add_varint(struct text *out, uint64_t value)
{
    do {
        uint8_t byte = (uint8_t)((value & 0x7f) | (value > 0x7f) << 7);
        text_append(out, &byte, 1);
    } while (value >>= 7);
}

static void add_field(struct text *out, unsigned number, struct slice body)
{
    add_varint(out, number << 3 | 2);
    add_varint(out, body.size);
    text_append(out, body.data, body.size);
}

/* Makes the message a field of a new one. */
static void nest(struct text *message, unsigned number)
{
    struct text outer = {.failed = message->failed};
    add_field(&outer, number, text_slice(message));
    text_free(message);
    *message = outer;
}

/* Takes over `values`. */
static void add_feature(struct text *features, const char *name, unsigned kind, struct text values)
{
    nest(&values, 1);
    nest(&values, kind);
    nest(&values, 2);
    add_field(&values, 1, slice_of(name));
    add_field(features, 1, text_slice(&values));
    features->failed |= values.failed;
    text_free(&values);
}

static struct text counting(uint64_t first, uint64_t count)
{
    struct text values = {0};
    for (uint64_t i = 0; i < count; i++)
        add_varint(&values, first + i);
    return values;
}

static struct text noise_picture(uint32_t seed)
{
    uint8_t pixels[HEIGHT * WIDTH * 3], file[4096];
    for (size_t i = 0; i < sizeof pixels; i++)
        pixels[i] = (uint8_t)((seed = seed * 1664525 + 1013904223) >> 24);
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = WIDTH,
                       .height = HEIGHT,
                       .format = PNG_FORMAT_RGB,
                       .flags = PNG_IMAGE_FLAG_FAST};
    png_alloc_size_t size = sizeof file;
    struct text out = {.failed = !png_image_write_to_memory(&image, file, &size, 0, pixels, 0, NULL)};
    text_append(&out, file, size);
    return out;
}

static bool write_checked(const void *bytes, size_t size)
{
    uint32_t crc = kernels_at(SIMD_NONE)->crc32c(bytes, size), masked = (crc >> 15 | crc << 17) + 0xa282ead8;
    return fwrite(bytes, size, 1, stdout) == 1 && fwrite(&masked, sizeof masked, 1, stdout) == 1;
}

static struct text take_file(struct slice file)
{
    struct text out = {0};
    text_append(&out, file.data, file.size);
    free((void *)file.data);
    return out;
}

static struct text any_picture(uint32_t id)
{
    struct rng dice = {random_mix(id)};
    int height = 1 + (int)rng_below(&dice, 120), width = 1 + (int)rng_below(&dice, 400);
    if (id % 100 == 99)
        return noise_picture(id);
    return take_file(
        jpeg_make(&dice, height, width, (id % 20 == 7 ? jpeg_style_any : jpeg_style_baseline)(&dice)));
}

static struct text photo(uint32_t id)
{
    struct rng dice = {random_mix(id)};
    int sampling = 1 + (int)id % 2;
    struct jpeg_style style = {JCS_YCbCr, sampling, sampling, .quality = 92, .content = CONTENT_GRAIN};
    return take_file(jpeg_make(&dice, 375, 500, style));
}

static void add_features(struct text *record, const char *kind, uint32_t id)
{
    if (strcmp(kind, "photos") == 0) {
        add_feature(record, "image/class/label", INT64_LIST, counting(id % 1000, 1));
        add_feature(record, "image/encoded", BYTES_LIST, photo(id));
        return;
    }
    add_feature(record, "id", INT64_LIST, counting(id, 1));
    if (strcmp(kind, "jpegs") == 0) {
        add_feature(record, "jpeg", BYTES_LIST, any_picture(id));
        add_feature(record, "boxes", INT64_LIST, counting(id % 40, id % 3 * 4));
        return;
    }
    add_feature(record, "row", INT64_LIST, counting(100 * id, 100));
    add_feature(record, "tokens", INT64_LIST, counting(id, id % 64 < 8 ? 0 : id * id % 701));
    add_feature(record, "png", BYTES_LIST, noise_picture(id));
}

int main(int count, char **words)
{
    uint32_t records = count > 2 ? strtoul(words[2], NULL, 10) : RECORDS;
    for (uint32_t id = 0; id < records; id++) {
        struct text record = {0};
        add_features(&record, count > 1 ? words[1] : "", id);
        nest(&record, 1);
        uint64_t size = record.size;
        bool written =
            !record.failed && write_checked(&size, sizeof size) && write_checked(record.data, size);
        text_free(&record);
        if (!written)
            return 1;
    }
    return fflush(stdout) != 0;
}
