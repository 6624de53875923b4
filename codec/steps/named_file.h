/* A file that a step's key names, such as a vocabulary. */
#ifndef FEEDFS_CODEC_STEPS_NAMED_FILE_H
#define FEEDFS_CODEC_STEPS_NAMED_FILE_H

#include "codec/yaml/field.h"

/* The absolute path of a name that is relative to the spec's folder, in the spec's memory. NULL when that
 * runs out. */
const char *named_file_path(struct parser *parser, const char *name);

#endif
