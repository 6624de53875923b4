/* Parsing JSON with jansson, which on a shortage of memory reports bad syntax or drops a character. */
#ifndef FEEDFS_CODEC_BASE_JSON_LOAD_H
#define FEEDFS_CODEC_BASE_JSON_LOAD_H

#include <jansson.h>

#include "codec/base/error.h"

/* *out is NULL if the text is not JSON. Only a shortage of memory is a failure. `flags` are jansson's. */
feedfs_status json_load_slice(json_t **out, struct slice text, size_t flags, feedfs_error *err);

#endif
