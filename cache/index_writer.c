#include "cache/index_writer.h"

#include <stdlib.h>
#include <xxhash.h>

#include "cache/system/file.h"
#include "codec/record/frame.h"

static int append_to_memory(struct index_output *output, struct budget *memory, const void *bytes,
                            size_t size)
{
    if (!vector_reserve(&output->bytes, size) || !budget_take(memory, size))
        return ENOMEM;
    memcpy(output->bytes.items + output->bytes.count, bytes, size);
    output->bytes.count += size;
    return 0;
}

static void append(struct index_writer *writer, struct index_output *output, const void *bytes, size_t size)
{
    if (writer->failure || size == 0)
        return;
    writer->failure = writer->store ? write_fully(output->draft.fd, bytes, size, output->size)
                                    : append_to_memory(output, writer->memory, bytes, size);
    if (!writer->failure)
        output->size += size;
}

struct index_writer *index_writer_new(struct store *store, struct budget *memory,
                                      enum compression compression)
{
    struct index_writer *writer = calloc(1, sizeof *writer);
    if (!writer)
        return NULL;
    writer->store = store;
    writer->memory = memory;
    writer->index.draft.fd = writer->copy.draft.fd = -1;
    writer->header.compression = (uint16_t)compression;
    if (store)
        writer->failure = store_draft_begin(store, &writer->index.draft);
    if (store && compression != COMPRESSION_NONE && !writer->failure)
        writer->failure = store_draft_begin(store, &writer->copy.draft);
    append(writer, &writer->index, &writer->header, sizeof writer->header);
    return writer;
}

static void drop(struct index_writer *writer, struct index_output *output)
{
    if (writer->store)
        store_draft_end(writer->store, &output->draft);
    else
        budget_give(writer->memory, output->bytes.count);
    vector_free(&output->bytes);
}

void index_writer_free(struct index_writer *writer)
{
    if (!writer)
        return;
    drop(writer, &writer->copy);
    drop(writer, &writer->index);
    vector_free(&writer->sums);
    free(writer);
}

static void flush_entries(struct index_writer *writer)
{
    digest_add(&writer->header.contents, writer->buffer, writer->buffered);
    append(writer, &writer->index, writer->buffer, writer->buffered);
    writer->buffered = 0;
}

void index_writer_add(struct index_writer *writer, uint64_t length, uint32_t stored_checksum)
{
    struct index_header *header = &writer->header;
    uint8_t *entry = writer->buffer + writer->buffered;
    store_u64(entry, header->bytes);
    store_u32(entry + 8, index_check_word(stored_checksum, header->records));
    header->records++;
    header->bytes += length + FRAME_BYTES;
    header->largest = max_u64(header->largest, length + FRAME_BYTES);
    writer->buffered += INDEX_ENTRY_BYTES;
    if (writer->buffered == INDEX_CHUNK_BYTES)
        flush_entries(writer);
}

void index_writer_copy(struct index_writer *writer, const uint8_t *block, size_t size)
{
    if (size == 0)
        return;
    vector_push(&writer->sums, XXH3_64bits(block, size));
    append(writer, &writer->copy, block, size);
    writer->header.copy_bytes += size;
}

void index_writer_finish(struct index_writer *writer, const char *shard_path)
{
    struct index_header *header = &writer->header;
    store_u64(writer->buffer + writer->buffered, header->bytes);
    writer->buffered += 8;
    flush_entries(writer);

    const uint8_t *sums = (const uint8_t *)writer->sums.items;
    size_t sums_size = writer->sums.count * sizeof *writer->sums.items;
    if (writer->sums.failed)
        writer->failure = ENOMEM;
    for (size_t at = 0; at < sums_size; at += INDEX_CHUNK_BYTES)
        digest_add(&header->copy_digest, sums + at, min_u64(sums_size - at, INDEX_CHUNK_BYTES));
    append(writer, &writer->index, sums, sums_size);
    append(writer, &writer->index, shard_path, strlen(shard_path));

    memcpy(header->magic, INDEX_MAGIC, sizeof header->magic);
    header->key = index_key(shard_path);
    header->path_size = (uint32_t)strlen(shard_path);
    header->checksum = index_header_checksum(header);
    if (writer->failure)
        return;
    if (writer->store)
        writer->failure = write_fully(writer->index.draft.fd, header, sizeof *header, 0);
    else
        memcpy(writer->index.bytes.items, header, sizeof *header);
}

static void publish(struct index_writer *writer, struct index_output *output, struct lazy_file *file)
{
    if (writer->failure)
        return;
    if (writer->store) {
        writer->failure = store_draft_publish(writer->store, &output->draft, file->path);
        lazy_file_reopen(file);
    } else if (output->size) {
        uint8_t *exact = realloc(output->bytes.items, output->size);
        lazy_file_adopt(file, exact ? exact : output->bytes.items);
        memset(&output->bytes, 0, sizeof output->bytes);
    }
}

void index_writer_publish(struct index_writer *writer, struct lazy_file *index, struct lazy_file *copy)
{
    /* The copy goes first, so that a published index is never newer than it. */
    if (writer->header.compression != COMPRESSION_NONE)
        publish(writer, &writer->copy, copy);
    publish(writer, &writer->index, index);
}
