/* JSON is nearly YAML. This closes the gaps, so that one parser reads both and lines keep their numbers. */
#ifndef FEEDFS_CODEC_YAML_JSON_H
#define FEEDFS_CODEC_YAML_JSON_H

#include "codec/base/text.h"

/* False if `text` is not a JSON object, and `yaml` is then of no use. */
bool json_as_yaml(struct slice text, struct text *yaml);

#endif
