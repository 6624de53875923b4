/* A stream of JSON objects as people and programs save them: one a line, spread over lines or inside one
 * array; in UTF-8, or UTF-16 with a byte order mark; with Python's bare NaN and Infinity. */
#ifndef FEEDFS_TOOLS_RECORDS_INPUT_H
#define FEEDFS_TOOLS_RECORDS_INPUT_H

#include <jansson.h>
#include <stdio.h>

#include "codec/base/error.h"
#include "codec/base/text.h"

/* Starts as {.file = FILE}. */
struct input {
    FILE *file;
    FILE *copy;          /* if set, gets the text in UTF-8 as it is read */
    uint64_t first_line; /* of the last object, from 1 */
    uint64_t tiny_line;  /* of the first object with a number too near 0 for a double, or 0 */

    uint16_t utf16_mark;   /* the input's first two bytes, or 0 if it is not UTF-16 */
    struct text converted; /* from UTF-16; the caller frees it */
    size_t converted_taken;
    const char *inserted; /* what jansson gets next */
    uint64_t line_breaks, object_bytes;
    int previous;
    bool started, in_array, in_string, escaped;
};

/* The caller owns *object, which is NULL at the end. An error names its line. */
feedfs_status input_next(struct input *input, json_t **object, feedfs_error *err);

#endif
