/* Input: flags, edits to a shard's index, and edits to its inflated copy. */
#include "tests/fuzz/opened.h"

enum { COMPRESSED = 1, MEND_HEADER = 2, MAPPED = 4, IN_RUNS = 8, CUT = 16 };

#define RECORDS 12
#define LARGEST_INDEX 4096

static struct original {
    char path[PATH_MAX], index_path[PATH_MAX], copy_path[PATH_MAX];
    struct slice index, copy;
} originals[2];

static struct slice record_at(uint64_t record)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyz";
    return (struct slice){(const uint8_t *)letters + record, 1 + record / 2};
}

static void make_original(struct original *original, const char *name, struct slice file)
{
    struct store *store = scratch_store();
    struct opened opened;
    scratch_path(original->path, name);
    save_file(original->path, file);
    shard_open(&opened, store, original->path, false);
    store_key_path(store, STORE_INDEX, index_key(original->path), original->index_path);
    store_key_path(store, STORE_INFLATED, index_key(original->path), original->copy_path);
    original->index = load_file(original->index_path);
    REQUIRE(opened.shard);
    if (opened.shard->compressed)
        original->copy = load_file(original->copy_path);
    shard_close(&opened);
    store_close(store);
}

void fuzz_prepare(void)
{
    struct text plain = {0}, packed = {0};
    for (uint64_t record = 0; record < RECORDS; record++)
        add_frame(&plain, record_at(record));
    add_deflated(&packed, text_slice(&plain), true);
    make_original(&originals[0], "a.tfrecord", text_slice(&plain));
    make_original(&originals[COMPRESSED], "b.tfrecord", text_slice(&packed));
    text_free(&packed);
    text_free(&plain);
}

static struct slice edited_index(const struct original *original, uint8_t flags, struct slice edits)
{
    size_t size = original->index.size;
    struct index_header *header = memcpy(allocate(LARGEST_INDEX), original->index.data, size);
    apply_edits((uint8_t *)header, size, edits);
    if (flags & MEND_HEADER) {
        header->checksum = index_header_checksum(header);
        size = min_u64(index_file_size(header), LARGEST_INDEX);
    }
    return (struct slice){(const uint8_t *)header, flags & CUT ? min_u64(size, edits.size) : size};
}

/* A new check word is as good as a new checksum: with it, an entry may lead to another record. */
static bool entry_is_forged(const struct original *original, struct slice index, uint64_t record)
{
    size_t at = index_entry_at(record) + 8;
    return record >= RECORDS ||
           (at + 4 <= index.size && load_u32(index.data + at) != load_u32(original->index.data + at));
}

void fuzz(struct slice input)
{
    uint8_t flags = take_byte(&input);
    const struct original *original = &originals[flags & COMPRESSED];
    struct slice index = edited_index(original, flags, take_part(&input));
    save_file(original->index_path, index);
    if (flags & COMPRESSED) {
        uint8_t *copy = copy_of(original->copy);
        apply_edits(copy, original->copy.size, input);
        save_file(original->copy_path, (struct slice){copy, original->copy.size});
    }

    /* Any other damage is repaired, and costs no record. */
    bool forged =
        flags & MEND_HEADER && memcmp(index.data, original->index.data, sizeof(struct index_header)) != 0;
    struct store *store = scratch_store();
    struct opened opened;
    index_intact(store, index_key(original->path));
    shard_open(&opened, store, original->path, flags & MAPPED);
    REQUIRE(forged || (opened.shard && opened.shard->records == RECORDS && !opened.shard->damage));
    for (uint64_t record = 0; opened.shard && record < opened.shard->records; record++) {
        struct slice payload;
        shard_prefetch_place(opened.shard, record);
        shard_prefetch_record(opened.shard, record);
        if (shard_read(&opened, record, flags & IN_RUNS, &payload) == FEEDFS_OK)
            REQUIRE(entry_is_forged(original, index, record) || slice_equal(payload, record_at(record)));
        else
            REQUIRE(forged);
    }
    shard_close(&opened);
    store_close(store);
}
