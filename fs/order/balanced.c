/* `balance`: a mixture of the classes, each of which goes through its own epochs. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "codec/plan/keys.h"
#include "fs/order/classes.h"
#include "fs/order/schedule.h"

#define MOST_CLASSES_DESCRIBED 1000

static uint64_t stored_key(struct kept_record record)
{
    size_t last = record.part->dataset->plan->extent_count - 1;
    return (uint64_t)kept_record_extent(record, last) << 32 | kept_record_extent(record, last - 1);
}

/* A bad record has no value. It joins a real class, where it fails its batch. */
static uint64_t key_of(const void *for_bad_records, struct kept_record record)
{
    return kept_record_is_bad(record) ? *(const uint64_t *)for_bad_records : stored_key(record);
}

/* By square roots, which are exact on every machine, as pow is not. */
static double to_the_power(double base, double power)
{
    double result = 1, left = fabs(power);
    for (; left >= 1; left--)
        result *= base;
    for (int bit = 0; left > 0 && bit < 52; bit++) {
        base = sqrt(base);
        left *= 2;
        result *= left >= 1 ? base : 1;
        left -= left >= 1;
    }
    return power < 0 ? 1 / result : result;
}

/* As JSON. A string is known by its hash alone, unless `weights` names it, so a record stands for it. */
static void name_class(const struct dataset *dataset, const struct class *class, struct text *out)
{
    const struct spec_balance *balance = &dataset->spec->balance;
    if (!dataset->plan->balanced->is_string) {
        text_add(out, "\"value\": ");
        key_print_number(out, dataset->plan->balanced, class->key);
        return;
    }
    for (size_t i = 0; i < balance->count; i++) {
        if (dataset->plan->class_keys[i] == class->key) {
            text_add(out, "\"value\": ");
            text_json_string(out, balance->values[i]);
            return;
        }
    }
    text_printf(out, "\"value_of_record\": %" PRIu64, kept_record_number(class_example(dataset, class)));
}

static void blame_class(const struct dataset *dataset, const struct class *class, const char *before,
                        const char *after, feedfs_error *err)
{
    const struct plan_tensor *by = dataset->plan->balanced;
    struct kept_record example = class_example(dataset, class);
    struct text value = {0};
    text_add(&value, "the value ");
    if (!by->is_string) {
        key_print_number(&value, by, class->key);
        text_add(&value, " ");
    }
    (void)spec_fail(dataset->spec, dataset->spec->balance.line, err,
                    "`balance` of view \"%s\" %s %sthat \"%s\" has in record %" PRIu32 " of %s; %s",
                    dataset->spec->name, before, text_string(&value), by->name, example.record,
                    example.part->shard->name, after);
    text_free(&value);
}

static int compare_key_with_class(const void *key, const void *class)
{
    return compare_u64(key, &((const struct class *)class)->key);
}

static feedfs_status take_weights(const struct dataset *dataset, double *weights, feedfs_error *err)
{
    const struct spec_balance *balance = &dataset->spec->balance;
    const struct classes *classes = dataset->groundwork->classes;
    for (size_t i = 0; i < classes->count; i++)
        weights[i] = balance->count ? NAN : to_the_power((double)classes->all[i].count, balance->power.real);
    for (size_t i = 0; i < balance->count; i++) {
        const struct class *class = bsearch(&dataset->plan->class_keys[i], classes->all, classes->count,
                                            sizeof *class, compare_key_with_class);
        if (class)
            weights[class - classes->all] = balance->weights[i];
        else if (balance->weights[i] > 0)
            return spec_fail(
                dataset->spec, balance->line, err,
                "`balance` of view \"%s\" has a weight for %.100s, but no kept record has that value "
                "of \"%s\"",
                dataset->spec->name, balance->values[i].data, dataset->plan->balanced->name);
    }
    for (size_t i = 0; i < classes->count; i++) {
        if (isnan(weights[i])) {
            blame_class(dataset, &classes->all[i], "has no weight for", "a weight of 0 leaves it out", err);
            return FEEDFS_ERR_SPEC;
        }
    }
    return FEEDFS_OK;
}

static feedfs_status prepare(struct preparation *work)
{
    const struct dataset *dataset = work->dataset;
    uint64_t first_good = 0;
    if (dataset->kept == 0)
        return FEEDFS_OK;
    while (first_good + 1 < dataset->kept && kept_record_is_bad(dataset_kept_record(dataset, first_good)))
        first_good++;
    uint64_t for_bad_records = stored_key(dataset_kept_record(dataset, first_good));
    TRY(classes_prepare(work, key_of, &for_bad_records, dataset->spec->balance.line));

    size_t count = work->groundwork->classes->count;
    double *weights = arena_zeroed(work->scratch, count, sizeof *weights);
    if (!weights)
        return error_nomem(work->err);
    TRY(take_weights(dataset, weights, work->err));
    uint64_t rows = dataset->spec->rows ? dataset->spec->rows : work->groundwork->items;
    return schedule_prepare(work, &(struct spec_phase){weights, count, rows}, 1);
}

static void init(struct order *order)
{
    const struct schedule *schedule = order->dataset->groundwork->schedule;
    order->all_rows = schedule ? schedule->rows : 0;
}

static feedfs_status list_class(const struct order *order, size_t index, row_number first,
                                const uint32_t *slots, size_t count, struct lister *lister)
{
    const struct classes *classes = order->dataset->groundwork->classes;
    const struct class *class = &classes->all[index];
    uint64_t epoch = (uint64_t)(first / class->count), place = (uint64_t)first - epoch * class->count,
             items[256];
    for (size_t done = 0, some; done < count; done += some) {
        uint64_t key = random_derive(epoch_key(order, epoch, PURPOSE_ORDER), class->key);
        some = min_u64(COUNT_OF(items), min_u64(count - done, class->count - place));
        class_members(classes, class, order->shuffle->is_random ? &key : NULL, place, some, items);
        lister_put_items(lister, order, epoch, items, slots + done, some);
        epoch += (place += some) == class->count;
        place = place == class->count ? 0 : place;
    }
    return FEEDFS_OK;
}

static feedfs_status list(const struct order *order, struct places rows, const uint32_t *slots,
                          struct lister *lister)
{
    return schedule_list(order, rows, slots, order->shuffle->is_random, list_class, lister);
}

static void warn(const struct order *order, const struct reporter *reporter)
{
    const struct groundwork *groundwork = order->dataset->groundwork;
    size_t class = schedule_first_starved(groundwork->schedule);
    feedfs_error why;
    if (class == SIZE_MAX)
        return;
    blame_class(order->dataset, &groundwork->classes->all[class], "never draws",
                "its share of an epoch rounds to 0, so raise `rows`", &why);
    reporter_notice(reporter, "warning: %s", why.message);
}

static void describe(const struct order *order, struct text *out)
{
    const struct groundwork *groundwork = order->dataset->groundwork;
    const struct classes *classes = groundwork->classes;
    text_printf(out, "  \"class_count\": %zu,\n  \"classes\": [", classes->count);
    for (size_t i = 0; i < min_u64(classes->count, MOST_CLASSES_DESCRIBED); i++) {
        text_add(out, i ? ",\n    {" : "\n    {");
        name_class(order->dataset, &classes->all[i], out);
        text_printf(out, ", \"rows\": %" PRIu64 ", ", classes->all[i].count);
        schedule_describe(groundwork->schedule, i, classes->all[i].count, out);
        text_add(out, "}");
    }
    text_add(out, "\n  ],\n");
}

const struct order_type balanced_order = {
    .prepare = prepare, .init = init, .list = list, .warn = warn, .describe = describe};
