/* A plain shard's *entries* in a portable index: each record's length and stored checksum, in about half the
 * bytes that they take in the cache folder. */
#ifndef FEEDFS_FS_SOURCE_PORTABLE_ENTRIES_H
#define FEEDFS_FS_SOURCE_PORTABLE_ENTRIES_H

#include "cache/index_writer.h"
#include "fs/source/portable/portable.h"

/* A compressed shard has none, since inflating finds its records. */
static inline bool facts_have_entries(const struct file_facts *facts)
{
    return facts_suffice(facts) && facts->compression == COMPRESSION_NONE;
}

/* Appends the file of entries for an index of the cache folder. FEEDFS_ERR_DATA if that index is damaged. */
feedfs_status entries_print(const struct file_facts *facts, struct lazy_file *index, struct text *out,
                            feedfs_error *err);

/* Gives the writer what a scan of the shard would. The caller compares its contents with the facts. */
feedfs_status entries_fetch(struct portable *portable, const struct file_facts *facts,
                            struct index_writer *writer, feedfs_error *err);

#endif
