/* A picture's first decoding, which checks every symbol and notes the entry points. */
#include "codec/jpeg/huffman.h"
#include "codec/jpeg/passes.h"
#include "codec/jpeg/planes.h"
#include "codec/jpeg/range.h"
#include "codec/kernels/avx2.h"

#define MARKER_FIRST_RESTART 0xd0
#define MARKER_END 0xd9
#define DC_LIMIT (1 << (JPEG_ENTRY_DC_BITS - 1))

/* An interval is the part of the scan between two markers. */
struct learner {
    struct huffman_tables tables;
    int16_t coefficients[JPEG_MOST_SEGMENT_BLOCKS * JPEG_BLOCK];
    int32_t weights[3][JPEG_BLOCK];
    const struct jpeg_frame *frame;
    bool (*read_mcu)(struct learner *learner, int16_t *coefficients);
    struct slice scan, rest; /* `rest` starts with the marker after the interval */
    uint8_t *bits;           /* the interval, unstuffed */
    size_t size, position;   /* its bytes; the next bit */
    size_t counted, skipped; /* how far it has been searched for 0xff; the scan's other bytes before there */
    uint32_t intervals, mcus_left;
    int32_t dc[3];
    unsigned verdict;
};

/* Each symbol waits for the one before, so the next bits are fetched without waiting for its length: `window`
 * is made from the last symbol's place, and `index` from the last window. */
struct cursor {
    size_t position, index;
    uint64_t window; /* 39 bits or more */
};

static ALWAYS_INLINE struct cursor cursor_at(const uint8_t *bits, size_t position)
{
    uint64_t window = huffman_peek(bits, position);
    return (struct cursor){position, window >> (64 - HUFFMAN_BITS), window};
}

static ALWAYS_INLINE bool read_block(struct learner *learner, uint32_t c, struct cursor *cursor,
                                     int16_t *restrict coefficients)
{
    const struct jpeg_frame *frame = learner->frame;
    const struct huffman_tables *tables = &learner->tables;
    const uint8_t *bits = learner->bits, *lengths = tables->lengths + (frame->dc_table[c] << HUFFMAN_BITS);
    const uint8_t *ac_lengths = tables->lengths + (frame->ac_table[c] << HUFFMAN_BITS);
    const int32_t *weights = learner->weights[c];
    uint64_t energy = 0;
    for (size_t slot = SIZE_MAX; slot != JPEG_BLOCK - 1; lengths = ac_lengths) {
        size_t at = lengths - tables->lengths + cursor->index, length = lengths[cursor->index];
        int64_t value;
        if (LIKELY(length)) {
            slot = (slot + tables->advances[at]) | tables->masks[at];
            value = huffman_value(cursor->window, length, tables->biases[at]);
            *cursor =
                (struct cursor){cursor->position + length, cursor->window << length >> (64 - HUFFMAN_BITS),
                                huffman_peek(bits, cursor->position) << length};
        } else {
            struct huffman_symbol rare = huffman_search(frame, at >> HUFFMAN_BITS, cursor->window);
            slot = rare.length ? (slot + rare.advance) | rare.mask : JPEG_BLOCK;
            value = huffman_value(cursor->window, rare.length, rare.bias);
            *cursor = cursor_at(bits, cursor->position + rare.length);
        }
        if (UNLIKELY(slot >= JPEG_BLOCK))
            return false;
        coefficients[jpeg_zigzag[slot]] = (int16_t)value;
        value *= weights[slot];
        energy += value * value;
    }
    int32_t dc = learner->dc[c] += coefficients[0];
    coefficients[0] = (int16_t)dc;
    learner->verdict &= jpeg_judge_block(frame, c, coefficients, energy);
    return dc >= -DC_LIMIT && dc < DC_LIMIT;
}

static ALWAYS_INLINE bool read_mcu(struct learner *learner, int16_t *coefficients)
{
    struct cursor cursor = cursor_at(learner->bits, learner->position);
    for (uint32_t b = 0; b < learner->frame->blocks; b++, coefficients += JPEG_BLOCK)
        if (!read_block(learner, jpeg_component_of(learner->frame, b), &cursor, coefficients))
            return false;
    learner->position = cursor.position;
    return cursor.position <= 8 * learner->size;
}

static bool read_mcu_plain(struct learner *learner, int16_t *coefficients)
{
    return read_mcu(learner, coefficients);
}

#ifdef __x86_64__
static AVX2 bool read_mcu_bmi(struct learner *learner, int16_t *coefficients)
{
    return read_mcu(learner, coefficients);
}
#endif

static void begin_interval(struct learner *learner)
{
    learner->skipped = learner->rest.data - learner->scan.data;
    learner->size = huffman_unstuff(learner->bits, &learner->rest);
    learner->position = learner->counted = 0;
    learner->mcus_left = learner->frame->restart ? learner->frame->restart : UINT32_MAX;
    memset(learner->dc, 0, sizeof learner->dc);
}

/* libjpeg warns of any byte between the last MCU and the marker. */
static bool end_interval(struct learner *learner, uint8_t marker)
{
    struct slice found;
    return divide_up(learner->position, 8) == learner->size && slice_take(&learner->rest, 2, &found) &&
           found.data[1] == marker;
}

static uint64_t entry_here(struct learner *learner)
{
    const uint8_t *at = learner->bits + learner->counted, *end = learner->bits + learner->position / 8;
    for (; (at = memchr(at, 0xff, end - at)); at++)
        learner->skipped++;
    learner->counted = learner->position / 8;
    uint64_t entry = learner->position + 8 * learner->skipped;
    for (uint32_t c = 0; c < 3; c++)
        entry |= (uint64_t)(learner->dc[c] & (2 * DC_LIMIT - 1))
                 << (JPEG_ENTRY_PLACE_BITS + c * JPEG_ENTRY_DC_BITS);
    return entry;
}

static bool read_segment(struct learner *learner, uint32_t count, uint64_t *entry)
{
    for (uint32_t i = 0; i < count; i++, learner->mcus_left--) {
        if (!learner->mcus_left) {
            if (!end_interval(learner, MARKER_FIRST_RESTART + learner->intervals++ % 8))
                return false;
            begin_interval(learner);
        }
        if (i == 0)
            *entry = entry_here(learner);
        if (!learner->read_mcu(learner, learner->coefficients + i * learner->frame->blocks * JPEG_BLOCK))
            return false;
    }
    return learner->verdict != 0;
}

static bool read_scan(struct learner *learner, struct planes *planes, uint64_t *entry)
{
    const struct jpeg_frame *frame = learner->frame;
    begin_interval(learner);
    for (struct mcu_run run = {0}; run.row < frame->rows; planes_write(planes, ++run.row)) {
        for (run.column = 0; run.column < frame->columns; run.column += run.count) {
            run.count = min_u64(frame->spacing, frame->columns - run.column);
            if (!read_segment(learner, run.count, entry++))
                return false;
            planes_add(planes, run, learner->coefficients);
        }
    }
    *entry = entry_here(learner);
    return end_interval(learner, MARKER_END);
}

feedfs_status jpeg_pass_learn(const struct jpeg_file *file, const struct decode_job *job,
                              enum simd_level level, feedfs_error *err)
{
    const struct jpeg_frame *frame = &file->frame;
    struct planes planes;
    struct learner *learner = arena_alloc(job->temporary, sizeof *learner);
    /* An MCU may run past the end before that is noticed. */
    uint8_t *bits = arena_alloc(job->temporary, file->scan.size + frame->blocks * HUFFMAN_BLOCK_BYTES);
    if (!learner || !bits || !planes_open(&planes, frame, job, level, 0))
        return error_nomem(err);
    huffman_build(&learner->tables, frame);
    memset(learner->coefficients, 0, frame->spacing * frame->blocks * JPEG_BLOCK * sizeof(int16_t));
    for (uint32_t c = 0; c < frame->components; c++)
        jpeg_energy_weights(learner->weights[c], frame, c);
    learner->frame = frame;
    learner->read_mcu = read_mcu_plain;
#ifdef __x86_64__
    if (level == SIMD_AVX2)
        learner->read_mcu = read_mcu_bmi;
#endif
    learner->scan = learner->rest = file->scan;
    learner->bits = bits;
    learner->intervals = 0;
    learner->verdict = JPEG_ALWAYS_IN_RANGE;
    if (read_scan(learner, &planes, file->table->entries))
        file->table->verdict = learner->verdict;
    else
        memset(file->table, 0, file->table_size);
    return FEEDFS_OK;
}
