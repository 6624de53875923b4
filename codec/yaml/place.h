/* Where in a spec a message points. */
#ifndef FEEDFS_CODEC_YAML_PLACE_H
#define FEEDFS_CODEC_YAML_PLACE_H

#include "codec/base/error.h"

/* A top-level key in the text that the Python package writes for a dict, with one key or item a line. Its
 * user never sees those lines, so messages give the path to the value instead. */
#define PLACE_BY_PATH_KEY "x-from-dict"

struct node;

/* Puts "ORIGIN:LINE" in front of the message, or with a `dict_root` "spec: tensors.image.steps[1]". */
void place_blame(const char *origin, const struct node *dict_root, int line, feedfs_error *err);

#endif
