/* Files that are read whole, wherever they lie: specs, vocabularies, tokenizers' models and metadata. */
#ifndef FEEDFS_FS_SOURCE_SIDE_FILES_H
#define FEEDFS_FS_SOURCE_SIDE_FILES_H

#include "codec/base/address.h"
#include "fs/source/source.h"

/* Reads objects while the source is being opened, and on that thread. It makes no request for what the
 * listing tells. */
struct fetcher source_fetcher(struct source *source);

/* Appends the path or address of SOURCE/feedfs.yaml, and returns whether there is one. `source` is needed
 * only if `given`, which is SOURCE, is an address. */
bool source_find_spec(const struct source *source, const char *given, struct text *path);

#endif
