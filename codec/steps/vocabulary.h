/* The table behind `lookup`: one entry a line, numbered from 0. Immutable once read. */
#ifndef FEEDFS_CODEC_STEPS_VOCABULARY_H
#define FEEDFS_CODEC_STEPS_VOCABULARY_H

#include "codec/base/arena.h"
#include "codec/base/digest.h"
#include "codec/base/error.h"

struct named_file;
struct vocabulary;

/* The vocabulary lives in `arena`. A repeated entry is a spec error that names both lines. */
feedfs_status vocabulary_load(const struct vocabulary **out, const struct named_file *file,
                              struct arena *arena, feedfs_error *err);

uint64_t vocabulary_size(const struct vocabulary *vocabulary);

/* `index` is below the size. */
struct slice vocabulary_entry(const struct vocabulary *vocabulary, uint32_t index);

/* -1 if there is no such entry. */
int64_t vocabulary_find(const struct vocabulary *vocabulary, struct slice entry);

/* Of the entries, however the file's lines end. */
struct digest vocabulary_digest(const struct vocabulary *vocabulary);

#endif
