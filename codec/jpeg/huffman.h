/* Reading a scan's symbols. One look at a table gives a symbol's whole length and where its coefficient goes,
 * so that a loop over symbols needs no branch.
 *
 * A reader's `slot` is the coded place of the coefficient that it wrote last. */
#ifndef FEEDFS_CODEC_JPEG_HUFFMAN_H
#define FEEDFS_CODEC_JPEG_HUFFMAN_H

#include "codec/base/base.h"
#include "codec/jpeg/frame.h"

#define HUFFMAN_BITS 11                /* that index a table */
#define HUFFMAN_LONGEST 18             /* a symbol with its value, so that three fit in a window */
#define HUFFMAN_STALLED 16384          /* set in the slot by a symbol that the table lacks */
#define HUFFMAN_IDLE_TABLE JPEG_TABLES /* reads nothing and moves nothing */
#define HUFFMAN_ENTRIES ((JPEG_TABLES + 1) << HUFFMAN_BITS)

/* More than a block can take of a scan as stored: 26 bits for each coefficient, with every byte stuffed. */
#define HUFFMAN_BLOCK_BYTES 448

/* The code and the value's bits, read as one number, plus `bias` make the coefficient. The value's first bit
 * is part of a table's index, so its sign costs nothing. The slot becomes (slot + advance) | mask. */
struct huffman_symbol {
    uint8_t length; /* 0 if the table lacks the symbol */
    uint8_t advance;
    uint16_t bias, mask;
};

/* Table T starts at T << HUFFMAN_BITS. An array for each member saves a cycle or two of every symbol's wait.
 */
struct huffman_tables {
    uint8_t lengths[HUFFMAN_ENTRIES], advances[HUFFMAN_ENTRIES];
    uint16_t biases[HUFFMAN_ENTRIES], masks[HUFFMAN_ENTRIES];
};

void huffman_build(struct huffman_tables *tables, const struct jpeg_frame *frame);

/* For a symbol that the table lacks. Bits that are no code give a length of 0. */
struct huffman_symbol huffman_search(const struct jpeg_frame *frame, uint32_t table, uint64_t window);

/* The next 57 bits or more, from the top down. */
static inline uint64_t huffman_peek(const uint8_t *bits, size_t position)
{
    return __builtin_bswap64(load_u64(bits + position / 8)) << position % 8;
}

static inline int16_t huffman_value(uint64_t window, size_t length, uint16_t bias)
{
    return (int16_t)((window >> (-length & 63)) + bias);
}

/* Copies up to the next marker, without the zero that is stuffed after each 0xff. Returns the bytes written,
 * and leaves the marker and what follows in `rest`. */
size_t huffman_unstuff(uint8_t *to, struct slice *rest);

#endif
