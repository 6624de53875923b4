/* What printing and encoding records as JSON agree on. docs/records.md describes the form. */
#ifndef FEEDFS_TOOLS_RECORDS_FORM_H
#define FEEDFS_TOOLS_RECORDS_FORM_H

#include <jansson.h>

#include "codec/record/example.h"

/* Starts a key that stands for a name which JSON cannot hold. */
#define FORM_NAME_ESCAPE "base64:"

/* A NaN other than the usual one keeps its bits: {"float": "nan:ffc00000"}. */
#define FORM_USUAL_NAN UINT32_C(0x7fc00000)
#define FORM_OTHER_NAN "nan:"

/* The kind that a feature's plain values have throughout one stream. Starts as {0}. */
struct kinds {
    json_t *by_key[2]; /* of features, and of feature lists */
};

/* FEATURE_ABSENT until it is set. */
static inline enum feature_kind kinds_get(const struct kinds *kinds, const char *key, bool in_lists)
{
    return (enum feature_kind)json_integer_value(json_object_get(kinds->by_key[in_lists], key));
}

static inline feedfs_status kinds_set(struct kinds *kinds, const char *key, bool in_lists,
                                      enum feature_kind kind, feedfs_error *err)
{
    if (!kinds->by_key[in_lists])
        kinds->by_key[in_lists] = json_object();
    return json_object_set_new(kinds->by_key[in_lists], key, json_integer(kind)) ? error_nomem(err)
                                                                                 : FEEDFS_OK;
}

static inline void kinds_free(struct kinds *kinds)
{
    json_decref(kinds->by_key[0]);
    json_decref(kinds->by_key[1]);
}

#endif
