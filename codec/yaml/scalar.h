/* Single values as YAML spells them. The thread must have the "C" locale, as it does in the plain mode. */
#ifndef FEEDFS_CODEC_YAML_SCALAR_H
#define FEEDFS_CODEC_YAML_SCALAR_H

#include "codec/base/text.h"

struct spec_number {
    bool is_integer; /* written as one, and `integer` holds it */
    int64_t integer;
    double real; /* always set */
};

static inline bool number_is_below(struct spec_number a, struct spec_number b)
{
    return a.is_integer && b.is_integer ? a.integer < b.integer : a.real < b.real;
}

/* 12, -0x1f, 1_000, 1e-3, 1/255, .inf or .nan. */
bool scalar_read_number(struct slice text, struct spec_number *number);

/* A whole number in [0, 2^64), however it is written. */
bool scalar_read_count(struct slice text, uint64_t *count);

/* Always in a form that no YAML reader takes for an integer or for text. */
void scalar_print_real(struct text *out, double value, bool single);
void scalar_print_number(struct text *out, struct spec_number number);

/* Bare where every YAML reader takes that for the same text, else quoted; !!binary unless it is UTF-8. */
void scalar_print_text(struct text *out, struct slice bytes);
void scalar_print_quoted(struct text *out, struct slice bytes);

/* A name for `from`, where "@record" and "@bytes" must not be taken for the record itself. */
void scalar_print_feature(struct text *out, struct slice name);

/* Starts a line of a block mapping, up to and with the colon. */
void scalar_print_key(struct text *out, int indent, struct slice key);

#endif
