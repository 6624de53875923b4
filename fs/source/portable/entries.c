#include "fs/source/portable/entries.h"

#include "codec/record/frame.h"

#define ENTRIES_MAGIC "feedfsPE"
#define MAGIC_BYTES 8
#define CHECKSUM_BYTES 4

/* An entry is the checksum, and then the length in as few bytes as the shard's largest needs. */
static size_t entry_size(const struct file_facts *facts)
{
    size_t size = CHECKSUM_BYTES + 1;
    for (uint64_t rest = (facts->largest - FRAME_BYTES) >> 8; rest; rest >>= 8)
        size++;
    return size;
}

static bool index_is_sound(const struct file_facts *facts, struct lazy_file *index, uint8_t *chunk)
{
    struct digest contents = {0};
    uint64_t end = index_entry_at(facts->records) + sizeof(uint64_t);
    for (uint64_t at = index_entry_at(0); at < end; at += INDEX_CHUNK_BYTES) {
        size_t size = min_u64(end - at, INDEX_CHUNK_BYTES);
        if (lazy_file_read(index, chunk, size, at) != (ssize_t)size)
            return false;
        digest_add(&contents, chunk, size);
    }
    return digest_equal(contents, facts->contents);
}

static bool print_all(const struct file_facts *facts, struct lazy_file *index, uint8_t *chunk,
                      struct text *out)
{
    size_t size = entry_size(facts);
    text_append(out, ENTRIES_MAGIC, MAGIC_BYTES);
    for (uint64_t record = 0; record < facts->records;) {
        uint64_t count = min_u64(facts->records - record, INDEX_CHUNK_BYTES / INDEX_ENTRY_BYTES - 1);
        size_t wanted = count * INDEX_ENTRY_BYTES + sizeof(uint64_t);
        if (lazy_file_read(index, chunk, wanted, index_entry_at(record)) != (ssize_t)wanted)
            return false;
        for (const uint8_t *at = chunk; count > 0; count--, record++, at += INDEX_ENTRY_BYTES) {
            uint32_t entry[] = {index_check_word(load_u32(at + sizeof(uint64_t)), record),
                                (uint32_t)(load_u64(at + INDEX_ENTRY_BYTES) - load_u64(at) - FRAME_BYTES)};
            text_append(out, entry, size);
        }
    }
    return true;
}

feedfs_status entries_print(const struct file_facts *facts, struct lazy_file *index, struct text *out,
                            feedfs_error *err)
{
    uint8_t *chunk = malloc(INDEX_CHUNK_BYTES);
    if (!chunk)
        return error_nomem(err);
    bool printed = print_all(facts, index, chunk, out) && index_is_sound(facts, index, chunk);
    free(chunk);
    if (out->failed)
        return error_nomem(err);
    return printed ? FEEDFS_OK : error_set(err, FEEDFS_ERR_DATA, "its index in the cache folder is damaged");
}

struct entry_reader {
    struct index_writer *writer;
    size_t size;      /* of an entry */
    size_t magic_due; /* bytes */
    uint8_t entry[CHECKSUM_BYTES + sizeof(uint32_t)];
    size_t filled;
};

/* The magic is only passed over: the digest of the entries proves more. */
static feedfs_status take_entries(void *context, struct slice bytes, feedfs_error *err)
{
    struct entry_reader *reader = context;
    size_t at = min_u64(reader->magic_due, bytes.size);
    for (reader->magic_due -= at; at < bytes.size; at++) {
        reader->entry[reader->filled++] = bytes.data[at];
        if (reader->filled < reader->size)
            continue;
        index_writer_add(reader->writer, load_u32(reader->entry + CHECKSUM_BYTES), load_u32(reader->entry));
        reader->filled = 0;
    }
    return reader->writer->failure ? error_sys(err, reader->writer->failure, "cannot keep its index")
                                   : FEEDFS_OK;
}

feedfs_status entries_fetch(struct portable *portable, const struct file_facts *facts,
                            struct index_writer *writer, feedfs_error *err)
{
    struct entry_reader reader = {.writer = writer, .size = entry_size(facts), .magic_due = MAGIC_BYTES};
    char name[PORTABLE_NAME_BYTES];
    portable_name_file(name, facts->contents, ENTRIES_ENDING);
    uint64_t size = MAGIC_BYTES + facts->records * reader.size;
    return portable_fetch(portable, name, size, size, (struct byte_sink){take_entries, &reader}, err);
}
