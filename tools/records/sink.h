/* Frames records into a stream, with or without gzip. */
#ifndef FEEDFS_TOOLS_RECORDS_SINK_H
#define FEEDFS_TOOLS_RECORDS_SINK_H

#include <stdio.h>

#include "codec/base/base.h"

struct sink;

/* Borrows `file`, where a failed write shows in ferror. NULL when out of memory. */
struct sink *sink_new(FILE *file, bool gzip);

void sink_add(struct sink *sink, struct slice record);

/* Ends the stream, and frees the sink. */
void sink_finish(struct sink *sink);

#endif
