/* The value of a tensor that has one number or string, as `filter` and `balance` see it. */
#ifndef FEEDFS_CODEC_PLAN_KEYS_H
#define FEEDFS_CODEC_PLAN_KEYS_H

#include "codec/plan/record.h"

struct keyed {
    uint64_t key;       /* equal for equal values. Numbers' keys rise with them, and a string's is its hash */
    long double number; /* which holds every integer exactly */
};

struct keyed key_of_value(const struct plan_tensor *tensor, const struct value *value);

/* Appends the number that has the key, as JSON. The tensor must not be a string. */
void key_print_number(struct text *out, const struct plan_tensor *tensor, uint64_t key);

bool filter_keeps_value(const struct plan_filter *filter, struct keyed value);

/* These two take the `tensor`, check that it has such a value, and give a spec error that lacks its place. */
feedfs_status filter_compile(struct plan_filter *filter, struct arena *memory, feedfs_error *err);
feedfs_status balance_compile(struct plan *plan, struct arena *memory, feedfs_error *err);

#endif
