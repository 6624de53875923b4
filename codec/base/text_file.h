/* Text that people save in an editor: specs, vocabularies and metadata. */
#ifndef FEEDFS_CODEC_BASE_TEXT_FILE_H
#define FEEDFS_CODEC_BASE_TEXT_FILE_H

#include "codec/base/error.h"
#include "codec/base/text.h"

/* Appends the file's bytes; a pipe works too. One of more than `limit` bytes is a spec error. */
feedfs_status text_file_read(struct text *out, const char *path, uint64_t limit, feedfs_error *err);

/* Appends the rest of `fd`, and closes it. Returns 0 or an errno: EFBIG past `limit` bytes, and errno itself
 * if `fd` is -1. */
int text_file_read_fd(struct text *out, int fd, uint64_t limit);

/* Appends `bytes` without their byte order mark, converted to UTF-8 if the mark says UTF-16. Returns NULL, or
 * what the text is instead, such as "broken UTF-16"; `out` then ends where the fault is. */
const char *text_file_decode(struct text *out, struct slice bytes);

bool text_file_has_mark(struct slice bytes);

#endif
