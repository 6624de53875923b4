/* What a spec may have meant by a feature that no record has. */
#ifndef FEEDFS_CODEC_PLAN_MISSING_H
#define FEEDFS_CODEC_PLAN_MISSING_H

#include "codec/plan/wanted.h"

/* Appends the likeliest fix, or nothing if the first_records have no name that is near. Returns whether they
 * have the very name, on the other side of `feature_list`. */
bool missing_feature_hint(struct feature_key key, struct first_records first_records, struct text *hint);

#endif
