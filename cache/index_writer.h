/* Writes an index and its inflated copy, to drafts in a store or to memory. After a failure `failure` stays
 * set and further calls do nothing, so check it now and then. */
#ifndef FEEDFS_CACHE_INDEX_WRITER_H
#define FEEDFS_CACHE_INDEX_WRITER_H

#include "cache/index.h"
#include "codec/base/vector.h"

struct index_output {
    struct store_draft draft;
    VECTOR(uint8_t) bytes; /* without a store; they are charged to the budget */
    uint64_t size;
};

struct index_writer {
    struct index_header header; /* the caller fills in what it found out about the shard */
    int failure;                /* an errno; ENOMEM when the budget is spent */
    struct store *store;
    struct budget *memory;
    struct index_output index, copy;
    VECTOR(uint64_t) sums; /* of the blocks of the copy */
    size_t buffered;
    uint8_t buffer[INDEX_CHUNK_BYTES];
};

/* A NULL store writes to memory. NULL if out of memory. */
struct index_writer *index_writer_new(struct store *store, struct budget *memory,
                                      enum compression compression);

/* Drops whatever was not published or handed over. Accepts NULL. */
void index_writer_free(struct index_writer *writer);

/* Adds the record that starts where the last one ended. */
void index_writer_add(struct index_writer *writer, uint64_t length, uint32_t stored_checksum);

/* Each block but the last has INDEX_COPY_BLOCK bytes. */
void index_writer_copy(struct index_writer *writer, const uint8_t *block, size_t size);

/* Completes the files and the header. */
void index_writer_finish(struct index_writer *writer, const char *shard_path);

/* Makes the files what `index` and `copy` read from now on. `copy` is unused for a plain shard. */
void index_writer_publish(struct index_writer *writer, struct lazy_file *index, struct lazy_file *copy);

#endif
