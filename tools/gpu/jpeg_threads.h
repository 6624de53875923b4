/* The kernels that decode each parcel's source rectangle, in the order in which they run. Wrong entry points
 * give wrong pixels, and nothing worse. */
#ifndef FEEDFS_TOOLS_GPU_JPEG_THREADS_H
#define FEEDFS_TOOLS_GPU_JPEG_THREADS_H

#include "codec/jpeg/arithmetic.h"
#include "tools/gpu/parcel_job.h"

#define PARCEL_LOOKUPS (JPEG_TABLES << PARCEL_LOOKUP_BITS)

ELEMENT_FUNCTION void table_set_limits(struct parcel_table *table, const struct jpeg_codes *codes)
{
    for (int32_t length = 1, code = 0, place = 0; length <= JPEG_CODE_BITS; length++, code *= 2) {
        table->first[length] = place - code;
        code += codes->counts[length - 1];
        place += codes->counts[length - 1];
        table->limit[length] = code << (JPEG_CODE_BITS - length);
    }
}

ELEMENT_FUNCTION uint16_t table_look_up(const struct jpeg_codes *codes, uint32_t bits)
{
    for (uint32_t length = 1, first = 0, place = 0; length <= PARCEL_LOOKUP_BITS; length++) {
        uint32_t code = bits >> (PARCEL_LOOKUP_BITS - length), count = codes->counts[length - 1];
        if (code - first < count)
            return (uint16_t)(length << 8 | codes->symbols[place + code - first]);
        place += count;
        first = 2 * (first + count);
    }
    return 0;
}

/* An item is an entry of a table. */
ELEMENT_FUNCTION void jpeg_tables_thread(const struct parcel_job *job, struct share rows, struct share items)
{
    for (uint32_t row = rows.first; row < job->rows; row += rows.step) {
        struct parcel_at_hand at = parcel_of_row(job, row);
        for (uint32_t i = items.first; at.parcel && i < PARCEL_LOOKUPS; i += items.step) {
            uint32_t number = i >> PARCEL_LOOKUP_BITS, bits = i % (1 << PARCEL_LOOKUP_BITS);
            struct parcel_table *table = (struct parcel_table *)(void *)at.scratch + number;
            table->lookup[bits] = table_look_up(&at.parcel->frame.codes[number], bits);
            if (bits == 0)
                table_set_limits(table, &at.parcel->frame.codes[number]);
        }
    }
}

struct bit_reader {
    const uint8_t *bytes;
    uint32_t next, size;
    uint64_t bits; /* `count` of them, from the top down */
    uint32_t count;
};

/* Gives zeros at a marker, and past the end. */
ELEMENT_FUNCTION void reader_fill(struct bit_reader *reader)
{
    for (; reader->count < 32; reader->count += 8) {
        if (reader->next >= reader->size)
            continue;
        uint64_t byte = reader->bytes[reader->next];
        if (byte == 0xff && reader->next + 1 < reader->size && reader->bytes[reader->next + 1] != 0)
            continue;
        reader->next += 1 + (byte == 0xff);
        reader->bits |= byte << (56 - reader->count);
    }
}

ELEMENT_FUNCTION void reader_drop(struct bit_reader *reader, uint32_t count)
{
    reader->bits <<= count;
    reader->count -= count;
}

/* Returns the symbol. */
ELEMENT_FUNCTION uint32_t reader_take(struct bit_reader *reader, const struct parcel_table *table,
                                      const struct jpeg_codes *codes, int32_t *value)
{
    reader_fill(reader);
    uint32_t found = table->lookup[reader->bits >> (64 - PARCEL_LOOKUP_BITS)];
    uint32_t length = found >> 8, symbol = found & 0xff;
    if (!found) {
        int32_t code = (int32_t)(reader->bits >> (64 - JPEG_CODE_BITS));
        for (length = PARCEL_LOOKUP_BITS + 1; length < JPEG_CODE_BITS && code >= table->limit[length];)
            length++;
        symbol = codes->symbols[(table->first[length] + (code >> (JPEG_CODE_BITS - length))) & 0xff];
    }
    uint32_t size = symbol % 16;
    *value = (int32_t)((uint32_t)(reader->bits << length >> 33) >> (31 - size));
    if (2 * *value < 1 << size)
        *value += 1 - (1 << size);
    reader_drop(reader, length + size);
    return symbol;
}

ELEMENT_FUNCTION void read_block(struct bit_reader *reader, struct parcel_at_hand at, uint32_t component,
                                 int32_t *dc, int16_t *coefficients)
{
    const struct jpeg_frame *frame = &at.parcel->frame;
    const struct parcel_table *tables = (const struct parcel_table *)(const void *)at.scratch;
    uint32_t dc_table = frame->dc_table[component], ac_table = frame->ac_table[component];
    int32_t value;
    memset(__builtin_assume_aligned(coefficients, 16), 0, JPEG_BLOCK * sizeof *coefficients);
    reader_take(reader, &tables[dc_table], &frame->codes[dc_table], &value);
    coefficients[0] = (int16_t)(*dc += value);
    for (uint32_t slot = 1; slot < JPEG_BLOCK; slot++) {
        uint32_t symbol = reader_take(reader, &tables[ac_table], &frame->codes[ac_table], &value);
        if ((slot += symbol ? symbol / 16 : JPEG_BLOCK) < JPEG_BLOCK)
            coefficients[jpeg_zigzag[slot]] = (int16_t)value;
    }
}

/* `row` and `column` count from the window's corner. */
ELEMENT_FUNCTION void decode_mcu(struct bit_reader *reader, struct parcel_at_hand at, uint32_t row,
                                 uint32_t column, int32_t *dc)
{
    const struct jpeg_frame *frame = &at.parcel->frame;
    for (uint32_t b = 0; b < frame->blocks; b++) {
        int16_t coefficients[JPEG_BLOCK] __attribute__((aligned(16)));
        uint32_t c = jpeg_component_of(frame, b), stride = at.parcel->scratch.strides[c];
        uint32_t y = c ? row : row * frame->down + b / 2, x = c ? column : column * frame->across + b % 2;
        uint8_t *to = at.scratch + at.parcel->scratch.planes[c] + 8 * (y * stride + x);
        read_block(reader, at, c, &dc[c], coefficients);
        if (at.parcel->fast)
            jpeg_write_block(to, stride, coefficients, frame->multipliers[true][c], true);
        else
            jpeg_write_block(to, stride, coefficients, frame->multipliers[false][c], false);
    }
}

ELEMENT_FUNCTION void decode_segment(struct parcel_at_hand at, uint32_t segment)
{
    const struct jpeg_frame *frame = &at.parcel->frame;
    const uint64_t *entries = (const uint64_t *)(at.parcel + 1), entry = entries[segment];
    struct jpeg_window window = at.parcel->window;
    struct bit_reader reader = {(const uint8_t *)(entries + at.parcel->segments), jpeg_entry_bit(entry) / 8,
                                at.parcel->bytes, 0, 0};
    reader_fill(&reader);
    reader_drop(&reader, jpeg_entry_bit(entry) % 8);
    int32_t dc[3] = {jpeg_entry_dc(entry, 0), jpeg_entry_dc(entry, 1), jpeg_entry_dc(entry, 2)};
    uint32_t columns = window.right - window.left, across = jpeg_segments_in(frame, columns);
    uint32_t row = segment / across, first = segment % across * frame->spacing;
    for (uint32_t column = first; column < first + frame->spacing && column < columns; column++) {
        uint32_t mcu = (window.top + row) * frame->columns + window.left + column;
        if (frame->restart && column > first && mcu % frame->restart == 0) {
            reader.next += 2; /* the last fill stopped at the marker */
            reader.bits = reader.count = 0;
            dc[0] = dc[1] = dc[2] = 0;
        }
        decode_mcu(&reader, at, row, column, dc);
    }
}

/* An item is a segment. */
ELEMENT_FUNCTION void jpeg_segments_thread(const struct parcel_job *job, struct share rows,
                                           struct share items)
{
    for (uint32_t row = rows.first; row < job->rows; row += rows.step) {
        struct parcel_at_hand at = parcel_of_row(job, row);
        for (uint32_t i = items.first; at.parcel && i < at.parcel->segments; i += items.step)
            decode_segment(at, i);
    }
}

/* `y` and `x` count from the picture's corner. */
ELEMENT_FUNCTION int32_t chroma_at(struct parcel_at_hand at, uint32_t c, uint32_t y, uint32_t x)
{
    const struct jpeg_frame *frame = &at.parcel->frame;
    const uint8_t *plane = at.scratch + at.parcel->scratch.planes[c];
    uint32_t stride = at.parcel->scratch.strides[c], top = 8 * at.parcel->window.top,
             left = 8 * at.parcel->window.left;
    if (frame->across == 1)
        return plane[(y - top) * stride + x - left];
    uint32_t near = frame->down == 2 ? y / 2 : y,
             far = frame->down == 2 ? jpeg_far_sample(y, frame->height) : y;
    return jpeg_chroma(plane + (near - top) * stride, plane + (far - top) * stride, (int32_t)(x / 2 - left),
                       (int32_t)(jpeg_far_sample(x, frame->width) - left),
                       jpeg_chroma_rounding(x, frame->down));
}

ELEMENT_FUNCTION uint32_t pixel_at(struct parcel_at_hand at, uint32_t channels, uint32_t y, uint32_t x)
{
    const struct parcel *parcel = at.parcel;
    uint32_t top = 8 * parcel->frame.down * parcel->window.top,
             left = 8 * parcel->frame.across * parcel->window.left;
    uint32_t luma = at.scratch[parcel->scratch.planes[0] + (y - top) * parcel->scratch.strides[0] + x - left];
    if (parcel->frame.components == 1 || parcel->gives_luma)
        return 0xff000000 | luma * 0x010101;
    uint32_t rgb = jpeg_rgb((int32_t)luma, chroma_at(at, 1, y, x), chroma_at(at, 2, y, x));
    return channels == 1 ? grey_of(rgb & 0xff, rgb >> 8 & 0xff, rgb >> 16) : 0xff000000 | rgb;
}

/* An item is a pixel of the source rectangle. */
ELEMENT_FUNCTION void jpeg_colors_thread(const struct parcel_job *job, struct share rows, struct share items)
{
    for (uint32_t row = rows.first; row < job->rows; row += rows.step) {
        struct parcel_at_hand at = parcel_of_row(job, row);
        if (!at.parcel)
            continue;
        struct path_rectangle source = at.parcel->path.source;
        uint32_t *pixels = (uint32_t *)(void *)(at.scratch + at.parcel->scratch.pixels),
                 width = source.size[PATH_ACROSS];
        for (uint32_t i = items.first; i < source.size[PATH_DOWN] * width; i += items.step)
            pixels[i] = pixel_at(at, job->channels, source.start[PATH_DOWN] + i / width,
                                 source.start[PATH_ACROSS] + i % width);
    }
}

#endif
