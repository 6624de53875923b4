#include "codec/jpeg/huffman.h"

#define TABLE_SIZE (1 << HUFFMAN_BITS)
#define FILL_GROUP 16

static struct huffman_symbol make_symbol(uint32_t table, uint32_t code, uint32_t length, uint8_t symbol,
                                         bool is_positive)
{
    uint32_t size = symbol % 16, bias = (is_positive ? 0 : 1 - (1u << size)) - (code << size);
    bool ends_block = table >= JPEG_DC_TABLES && symbol == 0;
    return (struct huffman_symbol){(uint8_t)(length + size), (uint8_t)(symbol / 16 + 1), (uint16_t)bias,
                                   ends_block ? JPEG_BLOCK - 1 : 0};
}

static ALWAYS_INLINE void fill_group(struct huffman_tables *tables, size_t at, size_t count,
                                     struct huffman_symbol symbol)
{
    for (size_t i = 0; i < count; i++) {
        tables->lengths[at + i] = symbol.length;
        tables->advances[at + i] = symbol.advance;
        tables->biases[at + i] = symbol.bias;
        tables->masks[at + i] = symbol.mask;
    }
}

/* In groups of a fixed size, which the compiler vectorizes. */
static inline void fill(struct huffman_tables *tables, size_t at, size_t count, struct huffman_symbol symbol)
{
    for (; count >= FILL_GROUP; count -= FILL_GROUP, at += FILL_GROUP)
        fill_group(tables, at, FILL_GROUP, symbol);
    fill_group(tables, at, count, symbol);
}

static void build_table(struct huffman_tables *tables, uint32_t table, const struct jpeg_codes *codes)
{
    const struct huffman_symbol lacking = {.mask = HUFFMAN_STALLED};
    const uint8_t *symbol = codes->symbols;
    size_t at = table * TABLE_SIZE, end = at + TABLE_SIZE;
    for (uint32_t length = 1, code = 0; length <= HUFFMAN_BITS; length++, code *= 2) {
        size_t span = TABLE_SIZE >> length;
        for (int i = 0; i < codes->counts[length - 1]; i++, code++, symbol++, at += span) {
            uint32_t size = *symbol % 16;
            if ((size && length == HUFFMAN_BITS) || length + size > HUFFMAN_LONGEST) {
                fill(tables, at, span, lacking);
                continue;
            }
            fill(tables, at, span / 2, make_symbol(table, code, length, *symbol, false));
            fill(tables, at + span / 2, span - span / 2, make_symbol(table, code, length, *symbol, true));
        }
    }
    fill(tables, at, end - at, lacking);
}

void huffman_build(struct huffman_tables *tables, const struct jpeg_frame *frame)
{
    for (uint32_t table = 0; table < JPEG_TABLES; table++)
        build_table(tables, table, &frame->codes[table]);
    fill(tables, HUFFMAN_IDLE_TABLE * TABLE_SIZE, TABLE_SIZE, (struct huffman_symbol){0});
}

struct huffman_symbol huffman_search(const struct jpeg_frame *frame, uint32_t table, uint64_t window)
{
    const struct jpeg_codes *codes = &frame->codes[table];
    const uint8_t *symbols = codes->symbols;
    for (uint32_t length = 1, first = 0; length <= JPEG_CODE_BITS; length++) {
        uint32_t code = (uint32_t)(window >> (64 - length)), count = codes->counts[length - 1];
        if (code - first < count)
            return make_symbol(table, code, length, symbols[code - first], window << length >> 63);
        symbols += count;
        first = 2 * (first + count);
    }
    return (struct huffman_symbol){.advance = 1};
}

size_t huffman_unstuff(uint8_t *to, struct slice *rest)
{
    const uint8_t *at = rest->data, *end = at + rest->size;
    uint8_t *next = to;
    while (at < end) {
        const uint8_t *mark = memchr(at, 0xff, end - at);
        if (!mark || mark + 1 == end || mark[1] != 0) {
            const uint8_t *stop = mark && mark + 1 < end ? mark : end;
            next = mempcpy(next, at, stop - at);
            at = stop;
            break;
        }
        next = mempcpy(next, at, mark + 1 - at);
        at = mark + 2;
    }
    *rest = (struct slice){at, end - at};
    return next - to;
}
