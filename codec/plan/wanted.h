/* The features that a view reads, and what the first records show of them. */
#ifndef FEEDFS_CODEC_PLAN_WANTED_H
#define FEEDFS_CODEC_PLAN_WANTED_H

#include "codec/record/example.h"
#include "codec/spec/spec.h"

struct wanted_features {
    const struct feature_key *keys; /* sorted and distinct */
    size_t count;
    const struct feature_finder *finder; /* NULL if records are not parsed */
    bool reads_bytes;                    /* of the whole record */
};

feedfs_status wanted_from_view(struct wanted_features *wanted, const struct spec_view *view,
                               struct arena *memory, feedfs_error *err);

/* Fills found[i] for key i, and then found[count] with the record itself. */
static inline feedfs_status wanted_find(const struct wanted_features *wanted, struct slice record,
                                        struct feature *found, struct arena *scratch, feedfs_error *err)
{
    found[wanted->count] = (struct feature){record.data, record.size, FEATURE_BYTES};
    return wanted->finder ? example_find(wanted->finder, record, found, scratch, err) : FEEDFS_OK;
}

/* The key must be one that the view reads. */
size_t wanted_index(const struct wanted_features *wanted, struct slice name, bool in_lists);

/* How much one record shows of a feature. */
enum evidence { EVIDENCE_NONE, EVIDENCE_NAME, EVIDENCE_KIND, EVIDENCE_VALUES };

/* Also gives the kind, which for a feature list is that of its first step with values. */
enum evidence feature_evidence(struct feature feature, enum feature_kind *kind);

/* Records from which a plan learns what its spec leaves open, in the view's order. For each feature, some of
 * them have the best evidence that any record has. Each is followed by READ_SLACK readable bytes. */
struct first_records {
    const struct slice *records;
    size_t count;
};

/* For a feature that no record has: appends the likeliest fix, or nothing if no name is near. Returns whether
 * the records have that very name, but need the other setting of `feature_list`. */
bool wanted_missing_hint(struct feature_key key, struct first_records first_records, struct text *hint);

/* The spec error for a feature that no record has, with the likeliest fix. */
feedfs_status wanted_missing(struct feature_key key, struct first_records first_records, feedfs_error *err);

#endif
