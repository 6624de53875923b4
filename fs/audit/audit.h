/* Warns of what a spec and its data allow, but is seldom meant. It changes no batch. */
#ifndef FEEDFS_FS_AUDIT_AUDIT_H
#define FEEDFS_FS_AUDIT_AUDIT_H

#include "fs/dataset/dataset.h"

struct audit_job {
    const struct spec *spec;
    struct dataset *datasets; /* of all of the spec's views, or of one */
    size_t dataset_count;
    const struct dataset_resources *resources;
    bool thorough; /* compare every record's sizes under `draws_like`, not only a sample's */
};

feedfs_status audit_views(const struct audit_job *job, feedfs_error *err);

#endif
