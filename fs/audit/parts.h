/* What the parts of an audit share. */
#ifndef FEEDFS_FS_AUDIT_PARTS_H
#define FEEDFS_FS_AUDIT_PARTS_H

#include "codec/base/string_map.h"
#include "fs/audit/audit.h"

struct audit {
    const struct audit_job *job;
    struct string_map subjects;    /* of the warnings so far */
    struct string_map features[2]; /* that some view reads and finds, by `in_lists` */
    feedfs_error *err;
};

/* Gives the warning, unless there was one on this subject, as when views share a tensor or a shard. */
feedfs_status audit_warn(struct audit *audit, struct slice subject, const char *message);

/* The same with a tensor's place in front, once for each `kind` of fault on that line. An empty fault is
 * none. Frees the fault. */
feedfs_status audit_warn_of_tensor(struct audit *audit, const struct spec_view *view, const char *tensor,
                                   int line, const char *kind, struct text *fault);

/* Compares tensors with those that they draw like, and looks for other messages among the Examples. */
feedfs_status audit_records(struct audit *audit, struct dataset *dataset);

feedfs_status audit_vocabularies(struct audit *audit, const struct dataset *dataset);

#endif
