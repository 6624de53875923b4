/* ISA-L inflates the deflate streams. Their GZIP and ZLIB headers and trailers are parsed here, since ISA-L
 * cannot say where one member ends and the next begins. */
#include "fs/source/finding/inflater.h"

#include <isa-l/igzip_lib.h>
#include <stdlib.h>

#include "cache/system/file.h"

enum { GZIP_HEADER_CRC = 2, GZIP_EXTRA = 4, GZIP_NAME = 8, GZIP_COMMENT = 16 };

struct inflater {
    int fd, failure;
    enum compression compression;
    enum damage damage;
    bool in_stream, ended;
    uint64_t position, window_at;
    size_t window_size, read_size;
    struct inflate_state state;
    uint8_t window[];
};

enum compression compression_of(const uint8_t *head)
{
    if (head[0] == 0x1f && head[1] == 0x8b && head[2] == 8)
        return COMPRESSION_GZIP;
    bool deflate = (head[0] & 0x8f) == 8, needs_dictionary = head[1] & 0x20;
    return deflate && !needs_dictionary && (head[0] << 8 | head[1]) % 31 == 0 ? COMPRESSION_ZLIB
                                                                              : COMPRESSION_NONE;
}

struct inflater *inflater_new(int fd, enum compression compression, size_t read_size)
{
    struct inflater *inflater = malloc(sizeof *inflater + read_size);
    if (inflater)
        *inflater = (struct inflater){.fd = fd, .compression = compression, .read_size = read_size};
    return inflater;
}

enum damage inflater_damage(const struct inflater *inflater)
{
    return inflater->damage;
}

uint64_t inflater_position(const struct inflater *inflater)
{
    return inflater->position;
}

static void stop(struct inflater *inflater, enum damage damage)
{
    if (!inflater->ended)
        inflater->damage = damage;
    inflater->ended = true;
}

/* How many bytes from `position` on are in the window: 0 at the end of the file. */
static size_t available(struct inflater *inflater)
{
    if (inflater->position - inflater->window_at >= inflater->window_size) {
        ssize_t got = read_fully(inflater->fd, inflater->window, inflater->read_size, inflater->position);
        if (got < 0)
            inflater->failure = errno;
        inflater->window_at = inflater->position;
        inflater->window_size = got < 0 ? 0 : (size_t)got;
    }
    return inflater->window_size - (inflater->position - inflater->window_at);
}

/* A little-endian number. At the end of the file it stops the inflater and gives zeros. */
static uint32_t take(struct inflater *inflater, unsigned size)
{
    uint32_t number = 0;
    for (unsigned i = 0; i < size && !inflater->ended; i++) {
        if (available(inflater))
            number |= (uint32_t)inflater->window[inflater->position++ - inflater->window_at] << 8 * i;
        else
            stop(inflater, DAMAGE_STREAM_CUT);
    }
    return number;
}

static void skip_string(struct inflater *inflater)
{
    while (take(inflater, 1) != 0)
        continue;
}

static void skip_gzip_fields(struct inflater *inflater)
{
    uint32_t flags = take(inflater, 1);
    inflater->position += 6;
    if (flags & GZIP_EXTRA) {
        uint32_t size = take(inflater, 2);
        inflater->position += size;
    }
    if (flags & GZIP_NAME)
        skip_string(inflater);
    if (flags & GZIP_COMMENT)
        skip_string(inflater);
    if (flags & GZIP_HEADER_CRC)
        inflater->position += 2;
}

static void begin_stream(struct inflater *inflater)
{
    bool gzip = inflater->compression == COMPRESSION_GZIP;
    uint64_t start = inflater->position;
    if (!available(inflater)) {
        stop(inflater, DAMAGE_NONE);
        return;
    }
    uint8_t head[4];
    store_u32(head, take(inflater, gzip ? 3 : 2));
    if (compression_of(head) != inflater->compression) {
        inflater->position = start;
        inflater->ended = false;
        stop(inflater, DAMAGE_STREAM_TAIL);
        return;
    }
    if (gzip)
        skip_gzip_fields(inflater);
    isal_inflate_init(&inflater->state);
    inflater->state.crc_flag = gzip ? ISAL_GZIP_NO_HDR : ISAL_ZLIB_NO_HDR;
    inflater->in_stream = true;
}

static void end_stream(struct inflater *inflater)
{
    const struct inflate_state *state = &inflater->state;
    inflater->position -= (uint64_t)state->read_in_length / 8; /* whole bytes that it read ahead */
    inflater->in_stream = false;
    uint32_t checksum = take(inflater, 4);
    bool right = inflater->compression == COMPRESSION_GZIP
                     ? take(inflater, 4) == state->total_out && checksum == state->crc
                     : __builtin_bswap32(checksum) == state->crc;
    if (!right)
        stop(inflater, DAMAGE_STREAM_CHECKSUM);
}

static size_t inflate_some(struct inflater *inflater, uint8_t *bytes, size_t size)
{
    struct inflate_state *state = &inflater->state;
    size_t offered = available(inflater);
    state->next_in = inflater->window + (inflater->position - inflater->window_at);
    state->avail_in = (uint32_t)offered;
    state->next_out = bytes;
    state->avail_out = (uint32_t)size;
    int result = isal_inflate(state);
    size_t made = size - min_u64(state->avail_out, size);
    inflater->position += offered - state->avail_in;
    if (result != ISAL_DECOMP_OK)
        stop(inflater, DAMAGE_STREAM_INVALID);
    else if (state->block_state == ISAL_BLOCK_FINISH)
        end_stream(inflater);
    else if (made == 0 && state->avail_in == offered)
        stop(inflater, offered ? DAMAGE_STREAM_INVALID : DAMAGE_STREAM_CUT);
    return made;
}

ssize_t inflater_read(struct inflater *inflater, uint8_t *bytes, size_t size)
{
    size_t done = 0;
    while (done < size && !inflater->ended && !inflater->failure) {
        if (inflater->in_stream)
            done += inflate_some(inflater, bytes + done, size - done);
        else
            begin_stream(inflater);
    }
    errno = inflater->failure;
    return inflater->failure ? -1 : (ssize_t)done;
}
