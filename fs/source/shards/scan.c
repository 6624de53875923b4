/* One pass over a shard that finds its records. It checks each length, and leaves the payloads to its tap. */
#include <stdlib.h>

#include "cache/system/file.h"
#include "codec/base/bounds.h"
#include "codec/record/frame.h"
#include "fs/source/finding/inflater.h"
#include "fs/source/shards/state.h"

#define USUAL_READ ((size_t)256 << 10) /* stays in the CPU's cache */
#define LARGE_READ ((size_t)1 << 20)
#define LARGE_RECORD ((uint64_t)8 << 10) /* costs more to copy than to skip */
#define QUICK_READ_NS 20000
#define LARGE_READS_IN_A_ROW 32

struct record_scan {
    const struct kernels *kernels;
    struct index_writer *writer;
    struct tap *tap;
    uint64_t cut_at; /* the tap's */
    uint64_t length; /* of the last record whose header was seen */
    bool in_record;  /* its trailer is still to come */
};

static bool scanning(const struct record_scan *scan)
{
    return scan->writer->header.damage == DAMAGE_NONE && !scan->writer->failure;
}

/* The offset of the header or trailer that is needed next. */
static uint64_t next_offset(const struct record_scan *scan)
{
    return scan->writer->header.bytes + (scan->in_record ? FRAME_HEADER_BYTES + scan->length : 0);
}

static enum damage take_header(struct record_scan *scan, const uint8_t *header)
{
    if (!frame_header_valid(scan->kernels, header))
        return DAMAGE_LENGTH;
    scan->length = load_u64(header);
    scan->in_record = true;
    if (scan->length > MAX_RECORD_BYTES)
        return DAMAGE_TOO_LONG;
    return scan->writer->header.records == MAX_SHARD_RECORDS ? DAMAGE_TOO_MANY : DAMAGE_NONE;
}

static void cut_piece(struct record_scan *scan, const uint8_t *window, uint64_t start)
{
    const struct index_header *header = &scan->writer->header;
    tap_hold(scan->tap, (struct slice){window, header->bytes - start}, start);
    tap_cut(scan->tap, header->records, header->bytes);
    scan->cut_at = tap_cut_at(scan->tap);
}

/* Takes every header and trailer that lies whole in a window, which starts no later than next_offset. */
static void take_window(struct record_scan *scan, const uint8_t *window, uint64_t start, size_t size)
{
    while (scanning(scan)) {
        uint64_t at = next_offset(scan) - start;
        if (at + (scan->in_record ? FRAME_TRAILER_BYTES : FRAME_HEADER_BYTES) > size)
            break;
        if (scan->in_record) {
            index_writer_add(scan->writer, scan->length, load_u32(window + at));
            scan->in_record = false;
            if (UNLIKELY(scan->writer->header.bytes >= scan->cut_at))
                cut_piece(scan, window, start);
        } else {
            scan->writer->header.damage = (uint16_t)take_header(scan, window + at);
        }
    }
    tap_hold(scan->tap, (struct slice){window, size}, start);
}

static void conclude(const struct record_scan *scan, enum damage stream_damage, uint64_t size)
{
    struct index_header *header = &scan->writer->header;
    if (header->damage == DAMAGE_NONE)
        header->damage = (uint16_t)stream_damage;
    if (header->damage == DAMAGE_NONE && size > header->bytes)
        header->damage = DAMAGE_CUT;
    header->lost_bytes = saturating_difference(size, header->bytes);
    header->claimed_length = scan->in_record ? scan->length : 0;
}

/* The payloads of large records are skipped. Where each read is slow, a few large reads are quicker than many
 * small ones, so then all is read. */
struct read_sizing {
    unsigned slow_reads;  /* in a row */
    unsigned large_reads; /* still to make before skipping is tried again */
};

static size_t next_read_size(const struct record_scan *scan, const struct read_sizing *sizing)
{
    if (sizing->large_reads > 0 && scan->length < LARGE_READ / 2)
        return LARGE_READ;
    const struct index_header *header = &scan->writer->header;
    bool large = scan->length >= LARGE_RECORD && header->bytes >= header->records * LARGE_RECORD / 2;
    return large ? FRAME_BYTES : USUAL_READ;
}

/* A read is slow if it gains less than half a byte a nanosecond. */
static void adapt(struct read_sizing *sizing, uint64_t took_ns, uint64_t gained)
{
    sizing->slow_reads = took_ns > QUICK_READ_NS + 2 * gained ? sizing->slow_reads + 1 : 0;
    if (sizing->large_reads > 0)
        sizing->large_reads--;
    else if (sizing->slow_reads >= 2)
        *sizing = (struct read_sizing){.large_reads = LARGE_READS_IN_A_ROW};
}

static feedfs_status scan_plain(struct record_scan *scan, struct input *input, uint8_t *buffer,
                                struct progress *progress, feedfs_error *err)
{
    uint64_t counted = 0, file_size = input->size;
    struct read_sizing sizing = {0};
    while (scanning(scan) && next_offset(scan) < file_size) {
        /* The tap reads for itself what is skipped, unless the file is far. A large read leaves it no gap. */
        uint64_t needed = next_offset(scan), held = tap_held_until(scan->tap), began = clock_ns();
        size_t size = input->skips_nothing || (input->far && held != UINT64_MAX)
                          ? USUAL_READ
                          : next_read_size(scan, &sizing);
        uint64_t at = size > FRAME_BYTES ? min_u64(needed, held) : needed;
        ssize_t got = input_read(input, buffer, min_u64(size, file_size - at), at);
        if (got < 0)
            return input_fail(input, at, err);
        uint64_t took_ns = clock_ns() - began;
        take_window(scan, buffer, at, (size_t)got);
        adapt(&sizing, took_ns, next_offset(scan) - at);
        if (next_offset(scan) == needed && (at == needed || got == 0))
            break;
        if (!progress_add(progress, needed - counted))
            return FEEDFS_ERR_STOPPED;
        counted = needed;
    }
    progress_add(progress, file_size - counted);
    conclude(scan, DAMAGE_NONE, file_size);
    return FEEDFS_OK;
}

static feedfs_status scan_inflated(struct record_scan *scan, struct inflater *inflater,
                                   const struct input *input, uint8_t *buffer, struct progress *progress,
                                   feedfs_error *err)
{
    /* The end of each block is kept in front of the next, for a header or trailer that lies across both. */
    uint8_t *block = buffer + FRAME_BYTES;
    uint64_t size = 0, used = 0, file_size = input->size;
    for (ssize_t got = INDEX_COPY_BLOCK; got == INDEX_COPY_BLOCK && scanning(scan); size += (uint64_t)got) {
        size_t kept = size ? FRAME_BYTES : 0;
        memcpy(buffer, block + INDEX_COPY_BLOCK - kept, kept);
        got = inflater_read(inflater, block, INDEX_COPY_BLOCK);
        uint64_t position = min_u64(max_u64(inflater_position(inflater), used), file_size);
        if (got < 0 && errno == ENOMEM)
            return error_nomem(err);
        if (got < 0)
            return input_fail(input, position, err);
        take_window(scan, block - kept, size - kept, kept + (size_t)got);
        index_writer_copy(scan->writer, block, (size_t)got);
        if (!progress_add(progress, position - used))
            return FEEDFS_ERR_STOPPED;
        used = position;
    }
    progress_add(progress, file_size - used);
    double ratio = used ? (double)size / (double)used : 1;
    conclude(scan, inflater_damage(inflater), size + (uint64_t)(ratio * (double)(file_size - used)));
    return FEEDFS_OK;
}

feedfs_status scan_shard(struct input *input, struct index_writer *writer, struct tap *tap,
                         struct meter *meter, struct progress *progress, feedfs_error *err)
{
    struct tap untapped = {0};
    tap_end(tap, NULL);                           /* of an earlier try */
    tap = tap && writer->store ? tap : &untapped; /* an index in memory needs all the room there is */
    tap_start(tap, input->fd, progress);
    struct record_scan scan = {
        .kernels = kernels_best(), .writer = writer, .tap = tap, .cut_at = tap_cut_at(tap)};
    enum compression compression = writer->header.compression;
    uint8_t *buffer = malloc(LARGE_READ);
    struct inflater *inflater = NULL;
    feedfs_status status;
    if (buffer && compression == COMPRESSION_NONE)
        status = scan_plain(&scan, input, buffer, progress, err);
    else if (buffer && (inflater = inflater_new(input, compression, LARGE_READ, meter)))
        status = scan_inflated(&scan, inflater, input, buffer, progress, err);
    else
        status = error_nomem(err);
    inflater_free(inflater);
    free(buffer);
    if (status == FEEDFS_OK)
        tap_cut(tap, writer->header.records, writer->header.bytes);
    tap_drain(tap);
    return status;
}
