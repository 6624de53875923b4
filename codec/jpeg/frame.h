/* A JPEG that our own decoder takes, and its entry points. This compiles as C and as CUDA C++.
 *
 * The scan is a row-major series of MCUs: `across` by `down` blocks of luma, then one block of each chroma.
 * A segment is a few neighbouring MCUs of one row, and its entry point says where it starts. */
#ifndef FEEDFS_CODEC_JPEG_FRAME_H
#define FEEDFS_CODEC_JPEG_FRAME_H

#include <stdbool.h>

#include "codec/kernels/element.h"

#define JPEG_BLOCK 64     /* coefficients */
#define JPEG_CODE_BITS 16 /* of the longest Huffman code */
#define JPEG_DC_TABLES 2  /* the AC tables follow them */
#define JPEG_TABLES 4

/* A Huffman table as the file has it. A symbol is a run of zeros times 16, plus the size of a value. */
struct jpeg_codes {
    uint8_t counts[JPEG_CODE_BITS], symbols[256];
};

struct jpeg_frame {
    int16_t multipliers[2][3][JPEG_BLOCK]; /* by `fast`, component and row-major place */
    struct jpeg_codes codes[JPEG_TABLES];  /* empty where the scan does not use one */
    uint8_t dc_table[4], ac_table[4];      /* by component */
    uint32_t width, height;
    uint32_t components;           /* 1 or 3 */
    uint32_t across, down, blocks; /* of an MCU */
    uint32_t columns, rows;        /* of MCUs */
    uint32_t restart;              /* MCUs from one restart marker to the next, or 0 */
    uint32_t spacing;              /* MCUs in a segment; the last of a row may have fewer */
};

/* The MCUs that some pixels need. */
struct jpeg_window {
    uint32_t top, left, bottom, right; /* the last two are past the end */
};

ELEMENT_FUNCTION uint32_t jpeg_component_of(const struct jpeg_frame *frame, uint32_t block)
{
    uint32_t luma = frame->across * frame->down;
    return block < luma ? 0 : block - luma + 1;
}

/* How many segments hold the first `columns` MCUs of a row. */
ELEMENT_FUNCTION uint32_t jpeg_segments_in(const struct jpeg_frame *frame, uint32_t columns)
{
    return (columns + frame->spacing - 1) / frame->spacing;
}

/* An entry point is 64 bits: the place of the segment's first bit in the scan as stored, and above that the
 * DC value that each component had before it. */
#define JPEG_ENTRY_PLACE_BITS 28
#define JPEG_ENTRY_DC_BITS 12

ELEMENT_FUNCTION uint32_t jpeg_entry_bit(uint64_t entry)
{
    return (uint32_t)entry & ((1u << JPEG_ENTRY_PLACE_BITS) - 1);
}

ELEMENT_FUNCTION int32_t jpeg_entry_dc(uint64_t entry, uint32_t component)
{
    return (int32_t)((int64_t)(entry << (2 - component) * JPEG_ENTRY_DC_BITS) >> (64 - JPEG_ENTRY_DC_BITS));
}

/* The row-major place of each coefficient, in the order in which they are coded. */
ELEMENT_TABLE uint8_t jpeg_zigzag[JPEG_BLOCK] = {
    0,  1,  8,  16, 9,  2,  3,  10, 17, 24, 32, 25, 18, 11, 4,  5,  12, 19, 26, 33, 40, 48,
    41, 34, 27, 20, 13, 6,  7,  14, 21, 28, 35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23,
    30, 37, 44, 51, 58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63};

#endif
