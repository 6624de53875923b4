/* What a file's name suggests. Names never make a file a TFRecord: they say which files to leave out even if
 * they are, and which must not be left out in silence if they are not. Each takes a relative path. */
#ifndef FEEDFS_FS_SOURCE_FINDING_NAMES_H
#define FEEDFS_FS_SOURCE_FINDING_NAMES_H

#include "codec/base/digest.h"

/* Why the file holds no training data whatever its contents, or NULL. */
const char *name_excludes(const char *name);

/* Whether it is named as another kind of file: "labels.txt", "README". */
bool name_is_foreign(const char *name);

bool name_is_like_shard(const char *name);

/* Equal for names that differ only in their numbers. */
struct digest name_family(const char *name);

#define NUMBERED_MOST_DIGITS 9

/* A name taken apart: STEM INDEX "-of-" TOTAL ENDING. */
struct numbered {
    const char *name;
    int stem_size, digits; /* of the index */
    uint64_t index, total;
    int total_digits;
    const char *ending;
};

/* False unless the name is so made, with an index of at most the total. */
bool name_take_apart(const char *name, struct numbered *out);
int numbered_compare_stems(const struct numbered *a, const struct numbered *b);

#endif
