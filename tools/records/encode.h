/* JSON to records. */
#ifndef FEEDFS_TOOLS_RECORDS_ENCODE_H
#define FEEDFS_TOOLS_RECORDS_ENCODE_H

#include "tools/records/form.h"

/* One stream of records. Starts as {0}. A feature is float if any of its bare values in the stream is, so the
 * stream is encoded twice: the first pass finds the kinds and the errors, and the second gives the records.
 */
struct encoder {
    struct kinds kinds;
    struct arena scratch;
};

/* `record` lasts until the next call. */
feedfs_status encoder_encode(struct encoder *encoder, json_t *object, struct slice *record,
                             feedfs_error *err);

void encoder_free(struct encoder *encoder);

#endif
