/* A file that a step's key names, such as a vocabulary. */
#ifndef FEEDFS_CODEC_STEPS_NAMED_FILE_H
#define FEEDFS_CODEC_STEPS_NAMED_FILE_H

#include "codec/base/address.h"
#include "codec/yaml/field.h"

struct named_file {
    const char *path;  /* absolute, or a bare address: for messages and for printing */
    const char *whole; /* for reading: with the query, if there is one */
    const struct fetcher *fetcher;
};

/* For a path, which may be relative to the spec's folder, or an address. The strings are in the spec's
 * memory. */
feedfs_status named_file_find(struct named_file *out, struct parser *parser, const struct node *name);

/* The spec's error for a file that could not be loaded. `if_missing` is the remedy if there is none. */
feedfs_status named_file_fail(const struct named_file *file, struct parser *parser, int line,
                              const feedfs_error *cause, const char *if_missing);

#endif
