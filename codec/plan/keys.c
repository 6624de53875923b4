#include "codec/plan/keys.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define SIGN (UINT64_C(1) << 63)

static uint64_t key_of_string(struct slice string)
{
    struct digest digest = {0};
    digest_add(&digest, string.data, string.size);
    return digest.low;
}

static struct keyed key_of_number(feedfs_dtype dtype, const void *item)
{
    union wide wide;
    kernels_best()->cast(&wide, dtype_widest(dtype), item, dtype, 1);
    if (dtype == FEEDFS_UINT64)
        return (struct keyed){wide.natural, wide.natural};
    if (!dtype_is_float(dtype))
        return (struct keyed){wide.natural ^ SIGN, wide.integer};
    if (isnan(wide.real))
        return (struct keyed){UINT64_MAX, NAN};
    uint64_t bits = wide.real == 0 ? 0 : wide.natural;
    return (struct keyed){bits & SIGN ? ~bits : bits | SIGN, wide.real};
}

struct keyed key_of_value(const struct plan_tensor *tensor, const struct value *value)
{
    if (tensor->is_string)
        return (struct keyed){.key = key_of_string((struct slice){value->items, value->count})};
    return key_of_number(tensor->type.dtype, value->items);
}

void key_print_number(struct text *out, const struct plan_tensor *tensor, uint64_t key)
{
    feedfs_dtype dtype = tensor->type.dtype;
    union wide wide = {.natural = key & SIGN ? key ^ SIGN : ~key};
    if (dtype == FEEDFS_UINT64) {
        text_printf(out, "%" PRIu64, key);
    } else if (!dtype_is_float(dtype)) {
        text_printf(out, "%" PRId64, (int64_t)(key ^ SIGN));
    } else {
        text_add(out, isfinite(wide.real) ? "" : "\"");
        text_real(out, wide.real, dtype != FEEDFS_FLOAT64);
        text_add(out, isfinite(wide.real) ? "" : "\"");
    }
}

static bool holds(struct key_set set, uint64_t key)
{
    return bsearch(&key, set.keys, set.count, sizeof key, compare_u64) != NULL;
}

bool filter_keeps_value(const struct plan_filter *filter, struct keyed value)
{
    const struct spec_filter *spec = filter->spec;
    if ((spec->min.count && !(value.number >= filter->min)) ||
        (spec->max.count && !(value.number <= filter->max)))
        return false;
    return (!spec->in.given || holds(filter->in, value.key)) && !holds(filter->not_in, value.key);
}

static feedfs_status check_one_value(const struct plan_tensor *tensor, feedfs_error *err)
{
    const struct type *type = &tensor->type;
    if (type_items_from(type, 0) != 1 || type_ragged_axes(type) != tensor->is_string)
        return error_set(err, FEEDFS_ERR_SPEC,
                         "it needs a tensor with one number or string, and \"%s\" has a list; `take` would "
                         "pick one",
                         tensor->name);
    if (tensor->varies)
        return error_set(err, FEEDFS_ERR_SPEC,
                         "\"%s\" differs from row to row, by a random step or a `take` at the step; use a "
                         "tensor that has neither",
                         tensor->name);
    return FEEDFS_OK;
}

/* A float is rounded as the tensor's values were, so that 0.1 means the 0.1 that the records hold. */
static long double as_stored(feedfs_dtype dtype, struct spec_number number)
{
    uint64_t item;
    if (!dtype_is_float(dtype))
        return number.is_integer ? (long double)number.integer : number.real;
    kernels_best()->cast(&item, dtype, &number.real, FEEDFS_FLOAT64, 1);
    return key_of_number(dtype, &item).number;
}

static feedfs_status key_of_text(const struct plan_tensor *tensor, struct slice text, uint64_t *key,
                                 feedfs_error *err)
{
    feedfs_dtype dtype = tensor->type.dtype;
    struct spec_number number;
    bool truth;
    if (tensor->is_string) {
        *key = key_of_string(text);
        return FEEDFS_OK;
    }
    if (dtype == FEEDFS_UINT64 && scalar_read_count(text, key))
        return FEEDFS_OK;
    bool is_number = scalar_read_number(text, &number);
    if (!is_number && (is_number = value_as_flag(&(struct node){.text = text}, &truth)))
        number = (struct spec_number){true, truth, truth};
    long double value = is_number ? as_stored(dtype, number) : NAN;
    if (is_number && dtype_is_float(dtype)) {
        *key = key_of_number(FEEDFS_FLOAT64, &(double){(double)value}).key;
        return FEEDFS_OK;
    }
    if (dtype != FEEDFS_UINT64 && value >= INT64_MIN && value <= INT64_MAX && value == (int64_t)value) {
        *key = key_of_number(FEEDFS_INT64, &(int64_t){(int64_t)value}).key;
        return FEEDFS_OK;
    }
    return error_set(err, FEEDFS_ERR_SPEC, "\"%s\" holds %s values, and \"%.*s\" is not one", tensor->name,
                     dtype_name(dtype), (int)min_u64(text.size, 100), text.data);
}

static feedfs_status list_keys(const struct plan_tensor *tensor, const struct slice *texts, size_t count,
                               uint64_t **keys, struct arena *memory, feedfs_error *err)
{
    if (!(*keys = arena_zeroed(memory, count, sizeof **keys)))
        return error_nomem(err);
    for (size_t i = 0; i < count; i++)
        TRY(key_of_text(tensor, texts[i], &(*keys)[i], err));
    return FEEDFS_OK;
}

static feedfs_status make_set(struct key_set *set, const struct plan_tensor *tensor,
                              const struct slice *texts, size_t count, struct arena *memory,
                              feedfs_error *err)
{
    uint64_t *keys;
    TRY(list_keys(tensor, texts, count, &keys, memory, err));
    qsort(keys, count, sizeof *keys, compare_u64);
    *set = (struct key_set){keys, count};
    return FEEDFS_OK;
}

feedfs_status filter_compile(struct plan_filter *filter, struct arena *memory, feedfs_error *err)
{
    const struct spec_filter *spec = filter->spec;
    const struct plan_tensor *tensor = filter->tensor;
    TRY(check_one_value(tensor, err));
    if (tensor->is_string && (spec->min.count || spec->max.count))
        return error_set(err, FEEDFS_ERR_SPEC,
                         "`min` and `max` are for numbers, and \"%s\" is a string; use `in` or `min_length`",
                         tensor->name);
    filter->min = spec->min.count ? as_stored(tensor->type.dtype, *spec->min.items) : 0;
    filter->max = spec->max.count ? as_stored(tensor->type.dtype, *spec->max.items) : 0;
    TRY(make_set(&filter->in, tensor, spec->in.strings, spec->in.count, memory, err));
    return make_set(&filter->not_in, tensor, spec->not_in.strings, spec->not_in.count, memory, err);
}

feedfs_status balance_compile(struct plan *plan, struct arena *memory, feedfs_error *err)
{
    const struct spec_balance *balance = &plan->view->balance;
    struct key_set sorted;
    uint64_t *keys;
    TRY(check_one_value(plan->balanced, err));
    TRY(list_keys(plan->balanced, balance->values, balance->count, &keys, memory, err));
    plan->class_keys = keys;
    TRY(make_set(&sorted, plan->balanced, balance->values, balance->count, memory, err));
    for (size_t i = 1; i < sorted.count; i++) {
        if (sorted.keys[i] != sorted.keys[i - 1])
            continue;
        size_t written = 0;
        while (keys[written] != sorted.keys[i])
            written++;
        return error_set(err, FEEDFS_ERR_SPEC, "the value %.100s has two weights",
                         balance->values[written].data);
    }
    return FEEDFS_OK;
}
