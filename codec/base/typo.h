/* Whether one name may be a slip for another, for "did you mean". */
#ifndef FEEDFS_CODEC_BASE_TYPO_H
#define FEEDFS_CODEC_BASE_TYPO_H

#include "codec/base/base.h"

#define TYPO_FAR SIZE_MAX

/* 0 for equal names, more for less likely slips, and TYPO_FAR for names that are not near. Near names differ
 * in case or by one or two letters, or one is the start of the other or whole words of it. */
size_t typo_distance(struct slice typed, struct slice name);

#endif
