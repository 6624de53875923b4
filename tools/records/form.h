/* What printing and encoding records as JSON agree on. docs/records.md describes the form. */
#ifndef FEEDFS_TOOLS_RECORDS_FORM_H
#define FEEDFS_TOOLS_RECORDS_FORM_H

#include "codec/base/string_map.h"
#include "codec/record/example.h"

/* Starts a key that stands for a name which JSON cannot hold. */
#define FORM_NAME_ESCAPE "base64:"

/* A NaN other than the usual one keeps its bits: {"float": "nan:ffc00000"}. */
#define FORM_USUAL_NAN UINT32_C(0x7fc00000)
#define FORM_OTHER_NAN "nan:"

#endif
