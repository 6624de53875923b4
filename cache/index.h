/* A shard's record index. Its file is, in order:
 *
 *     the header below
 *     for each record, the u64 offset of its frame and the u32 that index_check_word makes of its checksum
 *     the u64 offset at which the last record ends
 *     for each INDEX_COPY_BLOCK of the inflated copy, if there is one, its u64 XXH3
 *     the shard's absolute path, whose digest is the KEY of both files
 *
 * Opening reads only the header. An entry is checked when it is used, against the record it points to. */
#ifndef FEEDFS_CACHE_INDEX_H
#define FEEDFS_CACHE_INDEX_H

#include "cache/folder.h"
#include "cache/system/lazy_file.h"

#define INDEX_MAGIC "feedidx1"
#define INDEX_ENTRY_BYTES 12
#define INDEX_PLACE_BYTES (INDEX_ENTRY_BYTES + 8) /* an entry and the offset after it */
#define INDEX_CHUNK_BYTES ((size_t)4096 * INDEX_ENTRY_BYTES)
#define INDEX_COPY_BLOCK ((size_t)256 << 10)

/* Ends the path in an index that was made on a portable one's word, and so gives it a key of its own. */
#define INDEX_DEFERRED_SUFFIX "/."

/* The numbers are stored. */
enum compression {
    COMPRESSION_NONE,
    COMPRESSION_GZIP,
    COMPRESSION_ZLIB,
    COMPRESSION_ZSTD,
    COMPRESSION_SNAPPY_HADOOP,
    COMPRESSION_SNAPPY_TENSORFLOW,
    COMPRESSION_SNAPPY_FRAMED,
    COMPRESSION_KINDS,
};

/* Why a shard's records end early. The numbers are stored. */
enum damage {
    DAMAGE_NONE,
    DAMAGE_LENGTH,   /* a length fails its checksum */
    DAMAGE_CUT,      /* the data ends inside a record */
    DAMAGE_TOO_LONG, /* a record is past MAX_RECORD_BYTES */
    DAMAGE_TOO_MANY, /* the shard is past MAX_SHARD_RECORDS */
    DAMAGE_STREAM_CUT,
    DAMAGE_STREAM_INVALID,
    DAMAGE_STREAM_CHECKSUM,
    DAMAGE_STREAM_TAIL,       /* something else follows the compressed data */
    DAMAGE_STREAM_DICTIONARY, /* a zstd frame needs one */
    DAMAGE_KINDS,
};

struct index_header {
    char magic[8];
    struct digest key;
    struct digest stamp;       /* of the shard's size, mtime and ctime */
    struct digest contents;    /* of the entries and the last offset, added INDEX_CHUNK_BYTES at a time */
    struct digest copy_digest; /* of the copy's checksums, likewise */
    uint64_t records;
    uint64_t bytes;   /* where the last record ends */
    uint64_t largest; /* the size of the largest frame */
    uint64_t copy_bytes;
    uint64_t lost_bytes;
    uint64_t claimed_length; /* by the damaged record, if that is known */
    uint16_t compression, damage;
    uint32_t path_size;
    uint64_t checksum; /* XXH3 of all the above */
};

/* Mixing in the record's number keeps an entry from passing for another. It is its own inverse. */
static inline uint32_t index_check_word(uint32_t stored_checksum, uint64_t record)
{
    return stored_checksum ^ (uint32_t)(record * 0x9e3779b1u);
}

static inline uint64_t index_entry_at(uint64_t record)
{
    return sizeof(struct index_header) + record * INDEX_ENTRY_BYTES;
}

struct digest index_key(const char *shard_path);
uint64_t index_file_size(const struct index_header *header);
uint64_t index_header_checksum(const struct index_header *header);

/* False unless the header is sound, and the index and any copy have the sizes it gives. */
bool index_load_header(struct store *store, struct digest key, struct index_header *header);

/* When a check below returns false and errno is a shortage, it could not tell: the files may be sound. */

/* Whether both files hold what `header` describes. Reads all of them. `copy` is unused for a plain shard. */
bool index_matches(const struct index_header *header, struct lazy_file *index, struct lazy_file *copy);

/* The same for the blocks of the copy that hold a range. */
bool index_copy_matches(const struct index_header *header, struct lazy_file *index, struct lazy_file *copy,
                        uint64_t offset, uint64_t size);

/* For listing a store: the path of the shard that an index or a copy was made from, and whether the index
 * and its copy are both intact. */
bool index_shard_path(struct store *store, struct digest key, char path[PATH_MAX]);
bool index_intact(struct store *store, struct digest key);

#endif
