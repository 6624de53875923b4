/* Input: flags, edits to a segment of the sample cache, and edits to its manifest. */
#include <unistd.h>
#include <xxhash.h>
#include <zstd.h>

#include "cache/samples/inventory.h"
#include "cache/samples/manifest.h"
#include "cache/samples/segment.h"
#include "tests/fuzz/opened.h"

enum { MEND_FRAMES = 1, MEND_TABLE = 2, MEND_MANIFEST = 4, DISK_ONLY = 8, CUT = 16 };

#define SHARDS 2
#define RECORDS 4
#define ROWS (SHARDS * RECORDS)

static struct sample_shard_id ids[SHARDS] = {{{1, 1}, {3, 3}, RECORDS}, {{2, 2}, {4, 4}, RECORDS}};
static const struct manifest manifest = {{5, 5}, ids, SHARDS, "/data", NULL};
static char folder[FOLDER_NAME_SIZE], segment_file[PATH_MAX], manifest_path[PATH_MAX];
static struct slice segment, manifest_file;

static struct slice sample_at(uint32_t row)
{
    size_t size = row % 4 == 3 ? 3000 * row : 5 * row;
    return (struct slice){memset(allocate(size), 'a' + (int)row, size), size};
}

static void mend_frames(uint8_t *file, size_t size)
{
    for (size_t at = 0; at + sizeof(struct frame) <= size;) {
        struct frame *frame = (void *)(file + at);
        if (frame_bytes(frame->row) > size - at)
            break;
        uint32_t seed = frame_seed(manifest.recipe, ids[frame->row.shard % SHARDS].contents);
        frame->checksum = segment_frame_checksum(frame, frame + 1, seed);
        at += frame_bytes(frame->row);
    }
}

static void mend_table(uint8_t *file, size_t size)
{
    struct segment_footer footer;
    uint8_t *place = file + size - sizeof footer;
    memcpy(&footer, place, sizeof footer);
    if (segment_tail_bytes(footer.rows) > size)
        return;
    size_t table_size = footer.rows * sizeof(struct segment_row);
    footer.table_checksum = XXH3_64bits(place - table_size, table_size);
    memcpy(place, &footer, sizeof footer);
}

/* Written here, since whether the cache compresses a sample depends on timing. */
static void write_segment(const struct store *store)
{
    static _Alignas(8) uint8_t frames[1024];
    struct segment_row rows[ROWS];
    size_t size = 0;
    for (uint32_t i = 0; i < ROWS; i++) {
        struct frame *frame = (void *)(frames + size);
        struct slice sample = sample_at(i);
        uint32_t stored = sample.size;
        if (sample.size > 100)
            stored = ZSTD_compress(frame + 1, 100, sample.data, sample.size, 1) | FRAME_COMPRESSED;
        else
            memcpy(frame + 1, sample.data, sample.size);
        frame->row = rows[i] = (struct segment_row){i / RECORDS, i % RECORDS, stored};
        size += frame_bytes(frame->row);
    }
    mend_frames(frames, size);
    segment_path(store, folder, (struct digest){1, 1}, NAME_SEGMENT, segment_file);
    int fd = store_create(store, segment_file, 0);
    REQUIRE(write_fully(fd, frames, size, 0) == 0 &&
            segment_write_tail(fd, size, rows, ROWS, manifest_digest(&manifest)) == 0);
    close(fd);
}

static void ignore_damage(void *context, const char *path, const char *cause)
{
    (void)context, (void)path, (void)cause;
}

static bool go_on(void *context, uint64_t bytes)
{
    (void)context, (void)bytes;
    return true;
}

/* Returns the hits. Only a frame with a mended checksum may give other bytes than those stored. */
static unsigned find_all(struct store *store, uint8_t flags)
{
    struct budget memory = {.limit = 1 << 24};
    struct samples_options options = {.store = store,
                                      .memory = &memory,
                                      .disk_limit = 1 << 30,
                                      .disk_only = flags & DISK_ONLY,
                                      .label = manifest.label,
                                      .threads = 1};
    struct samples *samples;
    struct sample_shard *shards[SHARDS];
    unsigned hits = 0;
    REQUIRE(samples_open(&samples, &options, &fuzz_error) == FEEDFS_OK);
    REQUIRE(samples_attach(samples, manifest.recipe, ids, SHARDS, shards, &fuzz_error) == FEEDFS_OK);
    struct sample_worker *worker = sample_worker_new(samples, NULL);
    for (uint32_t i = 0; i < ROWS; i++) {
        struct slice sample;
        enum sample_result result =
            sample_find(worker, shards[i / RECORDS], i % RECORDS, &fuzz_memory, &sample);
        if (result == SAMPLE_HIT || result == SAMPLE_HIT_UNCONFIRMED) {
            touch(sample);
            REQUIRE(flags & MEND_FRAMES || slice_equal(sample, sample_at(i)));
            hits++;
        }
        sample_abandon(worker);
    }
    sample_worker_free(worker);
    samples_close(samples);
    REQUIRE(memory.used == 0);
    return hits;
}

void fuzz_prepare(void)
{
    struct store *store = scratch_store();
    manifest_folder_name(&manifest, folder);
    folder_file_path(store, folder, MANIFEST_FILE, manifest_path);
    REQUIRE(manifest_write(&manifest, store) == 0);
    write_segment(store);
    segment = load_file(segment_file);
    manifest_file = load_file(manifest_path);
    REQUIRE(find_all(store, 0) == ROWS);
    store_close(store);
}

void fuzz(struct slice input)
{
    uint8_t flags = take_byte(&input), *file = copy_of(segment), *names = copy_of(manifest_file);
    struct slice edits = take_part(&input);
    apply_edits(file, segment.size, edits);
    apply_edits(names, manifest_file.size, input);
    if (flags & MEND_FRAMES)
        mend_frames(file, segment.size);
    if (flags & MEND_TABLE)
        mend_table(file, segment.size);
    if (flags & MEND_MANIFEST)
        store_u64(names + 8, XXH3_64bits(names + 16, manifest_file.size - 16));
    save_file(segment_file,
              (struct slice){file, flags & CUT ? min_u64(segment.size, edits.size) : segment.size});
    save_file(manifest_path, (struct slice){names, manifest_file.size});

    struct store *store = scratch_store();
    inventory_verify(store, folder, &(struct inventory_check){ignore_damage, go_on, NULL});
    find_all(store, flags);
    store_close(store);
}
