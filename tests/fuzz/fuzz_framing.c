/* Input: flags, and a shard. It is sniffed, indexed, inflated and read, and must agree with a plain reader.
 */
#include <unistd.h>
#include <zlib.h>

#include "tests/fuzz/opened.h"

enum { MEND_LENGTHS = 1, MEND_PAYLOADS = 2, DEFLATE = 4, AS_GZIP = 8, MAPPED = 16, IN_RUNS = 32 };

#define LARGEST_INFLATED (1 << 16)

static char path[PATH_MAX];

void fuzz_prepare(void)
{
    scratch_path(path, "a.tfrecord");
}

static bool starts_with_header(struct slice bytes)
{
    return bytes.size >= FRAME_HEADER_BYTES && frame_header_valid(kernels_best(), bytes.data);
}

static bool holds_frame(struct slice bytes)
{
    return bytes.size >= FRAME_BYTES && load_u64(bytes.data) <= bytes.size - FRAME_BYTES;
}

static struct slice mended(struct slice input, uint8_t flags)
{
    struct slice shard = {copy_of(input), input.size};
    for (struct slice rest = shard; rest.size >= FRAME_HEADER_BYTES;) {
        uint8_t *frame = (uint8_t *)rest.data, *payload = frame + FRAME_HEADER_BYTES;
        uint64_t length = load_u64(frame);
        if (flags & MEND_LENGTHS)
            frame_write_header(kernels_best(), frame, length);
        if (!holds_frame(rest))
            break;
        if (flags & MEND_PAYLOADS)
            store_u32(payload + length, frame_checksum(kernels_best(), payload, length));
        take_bytes(&rest, length + FRAME_BYTES);
    }
    return shard;
}

/* Empty unless zlib finds the file to be one sound stream. */
static struct slice inflated(struct slice file)
{
    static uint8_t plain[LARGEST_INFLATED];
    z_stream stream = {
        .next_in = (uint8_t *)file.data, .avail_in = file.size, .next_out = plain, .avail_out = sizeof plain};
    REQUIRE(inflateInit2(&stream, 32 + MAX_WBITS) == Z_OK);
    bool whole = inflate(&stream, Z_FINISH) == Z_STREAM_END && stream.avail_in == 0;
    inflateEnd(&stream);
    return (struct slice){plain, whole ? stream.total_out : 0};
}

static void compare_records(struct opened *opened, struct slice plain, bool in_runs)
{
    uint64_t record = 0;
    REQUIRE(opened->shard);
    for (; starts_with_header(plain) && holds_frame(plain); record++) {
        struct slice expected = {plain.data + FRAME_HEADER_BYTES, load_u64(plain.data)}, payload;
        bool sound = frame_checksum(kernels_best(), expected.data, expected.size) ==
                     load_u32(expected.data + expected.size);
        REQUIRE(record < opened->shard->records);
        REQUIRE(shard_read(opened, record, in_runs, &payload) == (sound ? FEEDFS_OK : FEEDFS_ERR_DATA));
        REQUIRE(!sound || slice_equal(payload, expected));
        take_bytes(&plain, expected.size + FRAME_BYTES);
    }
    REQUIRE(record == opened->shard->records && (plain.size > 0) == (opened->shard->damage != NULL));
}

static void read_what_is_left(struct opened *opened, bool in_runs)
{
    struct slice payload;
    for (uint64_t record = 0; opened->shard && record < min_u64(opened->shard->records, 256); record++) {
        feedfs_status status = shard_read(opened, record, in_runs, &payload);
        REQUIRE(status == FEEDFS_OK || status == FEEDFS_ERR_DATA);
    }
}

void fuzz(struct slice input)
{
    uint8_t flags = take_byte(&input);
    struct slice file = mended(input, flags);
    struct text packed = {0};
    if (flags & DEFLATE) {
        add_deflated(&packed, file, flags & AS_GZIP);
        file = text_slice(&packed);
    }
    save_file(path, file);

    struct store *store = scratch_store();
    struct opened opened;
    shard_open(&opened, store, path, flags & MAPPED);
    struct slice plain = starts_with_header(file) ? file : inflated(file);
    if (starts_with_header(plain))
        compare_records(&opened, plain, flags & IN_RUNS);
    else
        read_what_is_left(&opened, flags & IN_RUNS);
    shard_close(&opened);

    /* The next input may come within the same tick, and would pass for this file. */
    char index[PATH_MAX];
    store_key_path(store, STORE_INDEX, index_key(path), index);
    unlink(index);
    store_close(store);
    text_free(&packed);
}
