#include "cache/samples/segment.h"

#include <isa-l/crc.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "cache/system/file.h"

static const char MAGIC[8] = {'f', 'e', 'e', 'd', 'f', 's', 'S', 'G'};

_Static_assert(sizeof(struct frame) == 16 && sizeof(struct segment_footer) == 40, "stored as they are");

uint32_t frame_seed(struct digest recipe, struct digest contents)
{
    struct digest both[] = {recipe, contents};
    return (uint32_t)XXH3_64bits(both, sizeof both) | 1; /* from 0, a run of zeros would pass as a frame */
}

static uint32_t crc_add(uint32_t crc, const void *bytes, size_t size)
{
    return crc32_iscsi((unsigned char *)bytes, (int)size, crc);
}

uint32_t segment_frame_checksum(const struct frame *frame, const void *payload, uint32_t seed)
{
    size_t size = row_size(frame->row);
    if (payload == frame + 1 && size <= MAX_SAMPLE_ON_DISK - sizeof frame->row)
        return crc_add(seed, &frame->row, sizeof frame->row + size);
    return crc_add(crc_add(seed, &frame->row, sizeof frame->row), payload, size);
}

bool frame_is_sound(struct slice bytes, uint32_t seed)
{
    const struct frame *frame = (const void *)bytes.data;
    return bytes.size >= sizeof *frame && row_size(frame->row) <= bytes.size - sizeof *frame &&
           frame->checksum == segment_frame_checksum(frame, frame + 1, seed);
}

int segment_write_tail(int fd, uint64_t offset, const struct segment_row *rows, uint32_t count,
                       struct digest manifest)
{
    size_t table_bytes = count * sizeof *rows;
    struct segment_footer footer = {
        .version = SEGMENT_VERSION,
        .rows = count,
        .manifest = manifest,
        .table_checksum = XXH3_64bits(rows, table_bytes),
    };
    memcpy(footer.magic, MAGIC, sizeof MAGIC);
    int failure = write_fully(fd, rows, table_bytes, offset);
    return failure ? failure : write_fully(fd, &footer, sizeof footer, offset + table_bytes);
}

static enum segment_state read_footer(int fd, struct segment_footer *footer, uint64_t *table_offset)
{
    struct stat file;
    if (fstat(fd, &file) != 0)
        return SEGMENT_UNREADABLE;
    uint64_t size = (uint64_t)file.st_size;
    if (size < sizeof *footer)
        return SEGMENT_DAMAGED;
    if (read_fully(fd, footer, sizeof *footer, size - sizeof *footer) != sizeof *footer)
        return SEGMENT_UNREADABLE;
    if (memcmp(footer->magic, MAGIC, sizeof MAGIC) != 0 || footer->version != SEGMENT_VERSION ||
        footer->rows == 0 || footer->rows > SEGMENT_MAX_ROWS || segment_tail_bytes(footer->rows) > size)
        return SEGMENT_DAMAGED;
    *table_offset = size - segment_tail_bytes(footer->rows);
    return SEGMENT_SOUND;
}

static bool frames_end_at(const struct segment_row *rows, uint32_t count, uint64_t end)
{
    uint64_t last = 0;
    for (uint32_t i = 0; i + 1 < count; i++)
        last += frame_bytes(rows[i]);
    return last <= SEGMENT_BYTES && last + frame_bytes(rows[count - 1]) == end;
}

enum segment_state segment_read_table(int fd, struct digest manifest, struct segment_row **rows,
                                      uint32_t *count)
{
    struct segment_footer footer;
    uint64_t offset;
    enum segment_state state = read_footer(fd, &footer, &offset);
    if (state != SEGMENT_SOUND)
        return state;
    if (!digest_equal(footer.manifest, manifest))
        return SEGMENT_DAMAGED;

    size_t size = footer.rows * sizeof **rows;
    struct segment_row *table = malloc(size);
    if (!table || read_fully(fd, table, size, offset) != (ssize_t)size)
        state = SEGMENT_UNREADABLE;
    else if (XXH3_64bits(table, size) != footer.table_checksum || !frames_end_at(table, footer.rows, offset))
        state = SEGMENT_DAMAGED;
    if (state != SEGMENT_SOUND) {
        free(table);
        return state;
    }
    *rows = table;
    *count = footer.rows;
    return SEGMENT_SOUND;
}

uint32_t segment_count_rows(int fd)
{
    struct segment_footer footer;
    uint64_t offset;
    return read_footer(fd, &footer, &offset) == SEGMENT_SOUND ? footer.rows : 0;
}
