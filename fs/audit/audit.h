/* Warns of what a spec and its data allow, but is seldom meant. It changes no batch. */
#ifndef FEEDFS_FS_AUDIT_AUDIT_H
#define FEEDFS_FS_AUDIT_AUDIT_H

#include "codec/base/string_map.h"
#include "fs/dataset/dataset.h"

/* The caller fills the first part, and leaves the rest zero. */
struct audit {
    const struct spec *spec;
    const struct dataset_resources *resources;
    bool thorough; /* compare every record's sizes under `draws_like`, not only a sample's */
    feedfs_error *err;

    struct string_map subjects;    /* of the warnings so far */
    struct string_map features[2]; /* that some view reads and finds, by `in_lists` */
};

/* The datasets are those of some or all of the spec's views, and none is a mixture. */
feedfs_status audit_views(struct audit *audit, struct dataset *const *datasets, size_t count);

/* The rest is for the parts of an audit. */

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
