/* Writes the shard that sample.yaml describes to standard output. Nothing in it comes from the clock. */
#include <png.h>
#include <stdio.h>

#include "codec/base/text.h"
#include "codec/kernels/kernels.h"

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

int main(void)
{
    for (uint32_t id = 0; id < RECORDS; id++) {
        struct text record = {0};
        add_feature(&record, "id", INT64_LIST, counting(id, 1));
        add_feature(&record, "row", INT64_LIST, counting(100 * id, 100));
        add_feature(&record, "tokens", INT64_LIST, counting(id, id % 64 < 8 ? 0 : id * id % 701));
        add_feature(&record, "png", BYTES_LIST, noise_picture(id));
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
