/* Records to JSON. */
#ifndef FEEDFS_TOOLS_RECORDS_PRINT_H
#define FEEDFS_TOOLS_RECORDS_PRINT_H

#include "codec/base/text.h"
#include "codec/base/vector.h"
#include "tools/records/form.h"

struct printed_entry {
    struct feature_key key;
    struct feature feature;
    size_t place; /* in the record */
};

/* One stream of records. Starts as {0}. */
struct printer {
    struct text line; /* the last record, with its line feed */
    bool left_out;    /* it had fields that Example and SequenceExample do not define */
    struct text key;  /* of the feature being printed */
    struct string_map
        kinds[2]; /* by `in_lists` and key, the enum feature_kind of bare values in this stream */
    VECTOR(struct printed_entry) entries; /* of the last record */
    struct arena scratch;
};

/* `record` is followed by READ_SLACK readable bytes. Features come in bytewise order of name. */
feedfs_status printer_print(struct printer *printer, struct slice record, feedfs_error *err);

void printer_free(struct printer *printer);

#endif
