/* The JSON of a batch file's header. */
#ifndef FEEDFS_CODEC_BATCH_FILE_JSON_H
#define FEEDFS_CODEC_BATCH_FILE_JSON_H

#include "codec/batch/file.h"

/* Fills `file` with what the header claims. The caller checks that against the file. */
feedfs_status batch_file_read_json(struct batch_file *file, struct slice json, feedfs_error *err);

#endif
