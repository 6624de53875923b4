/* Decoding from entry points. A symbol cannot be read before the last one's length is known, so one stream
 * leaves most of a core idle. Several streams, each in a segment of its own, take turns. */
#include "codec/jpeg/huffman.h"
#include "codec/jpeg/passes.h"
#include "codec/jpeg/planes.h"
#include "codec/kernels/avx2.h"

#define STREAMS 4
#define SYMBOLS_PER_ROUND 3
#define BAND_BLOCKS 4096

/* A stream's first block takes what is written while it stalls, and it may run on for a round past its end.
 */
#define SPARE_BLOCKS (1 + SYMBOLS_PER_ROUND)
#define MOST_SLOTS ((JPEG_MOST_SEGMENT_BLOCKS + SPARE_BLOCKS) * JPEG_BLOCK)
_Static_assert(MOST_SLOTS <= HUFFMAN_STALLED, "a slot must not look stalled");

/* A stream reads one piece of a segment at a time, which ends at a restart marker if there is one. */
struct stream {
    const uint8_t *from; /* in `bits` */
    uint32_t bit;        /* the next, counted from there */
    uint32_t slot, last_slot;
    uint8_t *bits; /* the piece, unstuffed */
    struct mcu_run piece;
    int32_t dc[3];
    struct slice rest;   /* of the segment, after the piece */
    uint32_t end_column; /* of what is needed of the segment */
};

/* All that the inner loop touches lies at a fixed distance from one register. */
struct streams {
    int16_t coefficients[STREAMS]
                        [MOST_SLOTS + 32]; /* the extra keeps streams out of each other's cache sets */
    struct huffman_tables tables;
    uint16_t table_after[HUFFMAN_STALLED + MOST_SLOTS]; /* by slot: where the next symbol's table starts */
    uint16_t place_of[HUFFMAN_STALLED + MOST_SLOTS];    /* by slot: where its coefficient goes */
    struct stream all[STREAMS];

    const struct jpeg_file *file;
    struct planes planes;
    size_t room;           /* of a stream's `bits` */
    uint32_t row, segment; /* the next to be started */
};

/* What a stream keeps in registers. The window's lowest set bit is a sentinel, which counts the bits used. */
struct cursor {
    uint64_t window;
    size_t slot;
};

static ALWAYS_INLINE void enter(const struct streams *streams, int s, struct cursor *cursor)
{
    *cursor = (struct cursor){UINT64_C(1) << streams->all[s].bit, streams->all[s].slot};
}

static ALWAYS_INLINE void refill(struct streams *streams, int s, struct cursor *cursor)
{
    size_t used = __builtin_ctzll(cursor->window);
    cursor->window = (huffman_peek(streams->all[s].from += used / 8, 0) | 1) << used % 8;
}

static ALWAYS_INLINE void read_symbol(struct streams *streams, int s, struct cursor *cursor)
{
    uint64_t window = cursor->window;
    size_t at = streams->table_after[cursor->slot] + (window >> (64 - HUFFMAN_BITS));
    size_t length = streams->tables.lengths[at];
    size_t slot = (cursor->slot + streams->tables.advances[at]) | streams->tables.masks[at];
    streams->coefficients[s][streams->place_of[slot]] =
        huffman_value(window, length, streams->tables.biases[at]);
    window <<= length;
    __asm__("" : "+r"(window), "+r"(slot) : : "memory"); /* reordered, the streams would spill registers */
    *cursor = (struct cursor){window, slot};
}

static ALWAYS_INLINE bool goes_on(const struct streams *streams, int s, struct cursor cursor)
{
    return LIKELY((uint32_t)cursor.slot < streams->all[s].last_slot);
}

static ALWAYS_INLINE void leave(struct streams *streams, int s, const struct cursor *cursor)
{
    size_t used = __builtin_ctzll(cursor->window);
    streams->all[s].from += used / 8;
    streams->all[s].bit = used % 8;
    streams->all[s].slot = cursor->slot;
}

/* Runs until a stream has ended or stalled. No branch depends on a symbol, not even at the end of a block.
 * The cursors are no array, which the compiler would keep in memory. */
static ALWAYS_INLINE void advance(struct streams *streams)
{
#define EACH(step) (step(streams, 0, &a), step(streams, 1, &b), step(streams, 2, &c), step(streams, 3, &d))
    struct cursor a, b, c, d;
    EACH(enter);
    do {
        EACH(refill);
#pragma GCC unroll 4
        for (int symbol = 0; symbol < SYMBOLS_PER_ROUND; symbol++)
            EACH(read_symbol);
    } while (goes_on(streams, 0, a) && goes_on(streams, 1, b) && goes_on(streams, 2, c) &&
             goes_on(streams, 3, d));
    EACH(leave);
#undef EACH
}

static __attribute__((noinline)) void advance_plain(struct streams *streams)
{
    advance(streams);
}

#ifdef __x86_64__
static AVX2 __attribute__((noinline)) void advance_bmi(struct streams *streams)
{
    advance(streams);
}
#endif

/* Reads the symbol that stalled the stream, unless that lay past its end. */
static void unstall(struct streams *streams, int s)
{
    struct stream *stream = &streams->all[s];
    if ((stream->slot -= HUFFMAN_STALLED) >= stream->last_slot)
        return;
    uint64_t window = huffman_peek(stream->from, stream->bit);
    struct huffman_symbol symbol =
        huffman_search(&streams->file->frame, streams->table_after[stream->slot] >> HUFFMAN_BITS, window);
    stream->slot = (stream->slot + symbol.advance) | symbol.mask;
    streams->coefficients[s][streams->place_of[stream->slot]] =
        huffman_value(window, symbol.length, symbol.bias);
    stream->from += (stream->bit + symbol.length) / 8;
    stream->bit = (stream->bit + symbol.length) % 8;
}

static void begin_piece(const struct jpeg_frame *frame, struct stream *stream)
{
    struct mcu_run *piece = &stream->piece;
    piece->count = stream->end_column - piece->column;
    if (frame->restart)
        piece->count = min_u64(piece->count, frame->restart - (piece->row * frame->columns + piece->column) %
                                                                  frame->restart);
    huffman_unstuff(stream->bits, &stream->rest);
    stream->from = stream->bits;
    stream->slot = JPEG_BLOCK - 1;
    stream->last_slot = stream->slot + piece->count * frame->blocks * JPEG_BLOCK;
}

static void begin_segment(struct streams *streams, struct stream *stream)
{
    const struct jpeg_frame *frame = &streams->file->frame;
    struct jpeg_window window = streams->planes.window;
    const uint64_t *entry = jpeg_file_entry(streams->file, streams->row, streams->segment);
    stream->rest = jpeg_file_bytes(streams->file, entry[0], entry[1]);
    stream->rest.size = min_u64(stream->rest.size, streams->room);
    stream->bit = jpeg_entry_bit(*entry) % 8;
    for (uint32_t c = 0; c < 3; c++)
        stream->dc[c] = jpeg_entry_dc(*entry, c);
    stream->piece = (struct mcu_run){streams->row, streams->segment * frame->spacing, 0};
    stream->end_column = min_u64(stream->piece.column + frame->spacing, window.right);
    begin_piece(frame, stream);
    streams->segment++;
    if (stream->end_column == window.right) {
        streams->segment = window.left / frame->spacing;
        streams->row++;
    }
}

/* Returns whether the segment goes on after a restart marker. */
static bool end_piece(struct streams *streams, int s)
{
    const struct jpeg_frame *frame = &streams->file->frame;
    struct stream *stream = &streams->all[s];
    int16_t *first = streams->coefficients[s] + JPEG_BLOCK, *block = first;
    for (uint32_t i = 0; i < stream->piece.count; i++)
        for (uint32_t b = 0; b < frame->blocks; b++, block += JPEG_BLOCK)
            *block = (int16_t)(stream->dc[jpeg_component_of(frame, b)] += *block);
    planes_add(&streams->planes, stream->piece, first);
    memset(block, 0, (SPARE_BLOCKS - 1) * JPEG_BLOCK * sizeof *block);
    if ((stream->piece.column += stream->piece.count) == stream->end_column)
        return false;
    slice_take(&stream->rest, 2, &(struct slice){0});
    stream->bit = 0;
    memset(stream->dc, 0, sizeof stream->dc);
    begin_piece(frame, stream);
    return true;
}

/* Gives a stream that has stopped its next work. With none left it stalls for good, and this returns false.
 */
static bool attend(struct streams *streams, int s, uint32_t end_row)
{
    struct stream *stream = &streams->all[s];
    bool is_idle = stream->last_slot == UINT32_MAX;
    if (!is_idle && stream->slot >= HUFFMAN_STALLED)
        unstall(streams, s);
    if (!is_idle && (stream->slot < stream->last_slot || end_piece(streams, s)))
        return true;
    if (streams->row < end_row) {
        begin_segment(streams, stream);
        return true;
    }
    stream->slot = HUFFMAN_STALLED;
    stream->last_slot = UINT32_MAX;
    return false;
}

static void map_slots(struct streams *streams, const struct jpeg_frame *frame, uint32_t blocks)
{
    for (uint32_t b = 0; b < blocks; b++) {
        uint16_t *restrict tables = streams->table_after + b * JPEG_BLOCK;
        uint16_t *restrict places = streams->place_of + b * JPEG_BLOCK;
        uint32_t own = jpeg_component_of(frame, (b + frame->blocks - 1) % frame->blocks);
        uint16_t ac_table = frame->ac_table[own] << HUFFMAN_BITS, start = b * JPEG_BLOCK;
        for (size_t i = 0; i < JPEG_BLOCK; i++) {
            tables[i] = ac_table;
            places[i] = start + jpeg_zigzag[i];
            tables[HUFFMAN_STALLED + i] = HUFFMAN_IDLE_TABLE << HUFFMAN_BITS;
            places[HUFFMAN_STALLED + i] = 0;
        }
        tables[JPEG_BLOCK - 1] = frame->dc_table[jpeg_component_of(frame, b % frame->blocks)] << HUFFMAN_BITS;
    }
}

static bool open_streams(struct streams *streams, const struct jpeg_file *file, struct arena *memory)
{
    const struct jpeg_frame *frame = &file->frame;
    uint32_t blocks = frame->spacing * frame->blocks + SPARE_BLOCKS;
    streams->file = file;
    streams->room = blocks * HUFFMAN_BLOCK_BYTES;
    streams->row = streams->planes.window.top;
    streams->segment = streams->planes.window.left / frame->spacing;
    huffman_build(&streams->tables, frame);
    map_slots(streams, frame, blocks);
    for (int s = 0; s < STREAMS; s++) {
        uint8_t *bits = arena_alloc(memory, streams->room);
        if (!bits)
            return false;
        streams->all[s] = (struct stream){.from = bits, .bits = bits, .last_slot = UINT32_MAX};
        memset(streams->coefficients[s], 0, blocks * JPEG_BLOCK * sizeof(int16_t));
    }
    return true;
}

feedfs_status jpeg_pass_segments(const struct jpeg_file *file, const struct decode_job *job,
                                 enum simd_level level, feedfs_error *err)
{
    struct streams *streams = arena_alloc(job->temporary, sizeof *streams);
    if (!streams || !planes_open(&streams->planes, &file->frame, job, level, BAND_BLOCKS) ||
        !open_streams(streams, file, job->temporary))
        return error_nomem(err);
    void (*advance_all)(struct streams *) = advance_plain;
#ifdef __x86_64__
    if (level == SIMD_AVX2)
        advance_all = advance_bmi;
#endif
    struct planes *planes = &streams->planes;
    for (; streams->row < planes->window.bottom; planes_write(planes, streams->row)) {
        uint32_t end_row = min_u64(streams->row + planes->band, planes->window.bottom);
        for (;; advance_all(streams)) {
            bool is_busy = false;
            for (int s = 0; s < STREAMS; s++)
                is_busy |= attend(streams, s, end_row);
            if (!is_busy)
                break;
        }
    }
    return FEEDFS_OK;
}
