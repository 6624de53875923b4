/* Records to JSON. */
#ifndef FEEDFS_TOOLS_RECORDS_PRINT_H
#define FEEDFS_TOOLS_RECORDS_PRINT_H

#include "codec/base/text.h"
#include "tools/records/form.h"

/* One stream of records. Starts as {0}. */
struct printer {
    struct text line; /* the last record, with its line feed */
    bool left_out;    /* it had fields that Example and SequenceExample do not define */
    struct text key;  /* of the feature being printed */
    struct kinds kinds;
    struct arena scratch;
};

/* `record` is followed by READ_SLACK readable bytes. Features come in bytewise order of name. */
feedfs_status printer_print(struct printer *printer, struct slice record, feedfs_error *err);

void printer_free(struct printer *printer);

#endif
