/* A *portable index*: a folder, or a prefix in a store, that describes a source by its files' relative names
 * and sizes. Only its catalog is read at first. */
#ifndef FEEDFS_FS_SOURCE_PORTABLE_PORTABLE_H
#define FEEDFS_FS_SOURCE_PORTABLE_PORTABLE_H

#include "fs/source/finding/listing.h"
#include "fs/source/portable/catalog.h"
#include "fs/source/storage/storage.h"

#define PORTABLE_FOLDER "feedfs-index"
#define ENTRIES_ENDING ".idx"
#define TABLES_ENDING ".tables.idx"
#define DRAFT_ENDING ".idx.tmp"
#define PORTABLE_NAME_BYTES (DIGEST_HEX_SIZE + sizeof TABLES_ENDING)

struct portable;

/* `folder` is absolute, or an address. Contacts nothing. NULL if out of memory. */
struct portable *portable_new(struct storage *storage, struct store *store, const char *folder);

/* Accepts NULL. */
void portable_free(struct portable *portable);

/* Takes the files of this and any other portable index out of a source's listing; `portable` may be NULL.
 * What the listing knows of its own files saves requests later. */
feedfs_status portable_claim_files(struct portable *portable, struct listing *listing, feedfs_error *err);

/* Whether its catalog was among those. */
bool portable_was_listed(const struct portable *portable);

/* Reads the catalog, which otherwise stays empty. A missing one fails with ENOENT. */
feedfs_status portable_load(struct portable *portable, feedfs_error *err);

const char *portable_folder(const struct portable *portable);
const struct catalog *portable_catalog(const struct portable *portable);

void portable_name_file(char name[PORTABLE_NAME_BYTES], struct digest digest, const char *ending);

/* Whether a portable index may have a file of this name. */
bool portable_owns_name(const char *name);

/* Gives the sink all of a file. FEEDFS_ERR_DATA if its size is not within these bounds. Thread-safe. */
feedfs_status portable_fetch(struct portable *portable, const char *name, uint64_t least, uint64_t most,
                             struct byte_sink sink, feedfs_error *err);

/* As store_load_table, but NULL for a miss. The first hit fetches all tables. Thread-safe. */
void *portable_load_table(struct portable *portable, struct digest key, size_t *size);

/* Frees what was fetched of the tables. Fails if they were wanted, and could not be had. */
feedfs_status portable_drop_tables(struct portable *portable, feedfs_error *err);

#endif
