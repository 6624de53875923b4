/* Turns a Feature or FeatureList message, however it was encoded, into a struct feature. */
#ifndef FEEDFS_CODEC_RECORD_FEATURE_H
#define FEEDFS_CODEC_RECORD_FEATURE_H

#include "codec/record/example.h"

/* With `strict`, unknown fields are errors. With no `scratch`, only the kind and the size come out. */
feedfs_status feature_parse(struct slice message, bool strict, struct feature *out, struct arena *scratch,
                            feedfs_error *err);
feedfs_status feature_list_parse(struct slice message, bool strict, struct feature *out,
                                 struct arena *scratch, feedfs_error *err);

#endif
