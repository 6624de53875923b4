#include "fs/engine/options.h"

#include <inttypes.h>
#include <stdio.h>

#include "cache/system/host_mode.h"
#include "codec/base/address.h"
#include "codec/base/quantity.h"

static feedfs_status refuse(struct setting setting, const char *need, feedfs_error *err)
{
    return error_set(err, FEEDFS_ERR_USAGE, "%s%s needs %s, not \"%s\"", setting.dashes, setting.name, need,
                     setting.value);
}

feedfs_status setting_read_count(struct setting setting, uint64_t least, uint64_t most, uint64_t *count,
                                 feedfs_error *err)
{
    uint64_t value;
    if (!quantity_parse_count(slice_of(setting.value), &value) || value < least || value > most)
        return error_set(err, FEEDFS_ERR_USAGE,
                         "%s%s needs a whole number from %" PRIu64 " to %" PRIu64 ", not \"%s\"",
                         setting.dashes, setting.name, least, most, setting.value);
    *count = value;
    return FEEDFS_OK;
}

feedfs_status setting_read_size(struct setting setting, uint64_t least, uint64_t *bytes, feedfs_error *err)
{
    uint64_t value;
    bool is_size;
    IN_PLAIN_MODE(is_size = quantity_parse_size(setting.value, &value));
    if (!is_size || value < least)
        return refuse(setting, "a size such as 512M or 8G", err);
    *bytes = value;
    return FEEDFS_OK;
}

/* Exactly one of `text`, `count`, `size` and `is_on` points to the option's field. */
struct named_option {
    const char *name, **text;
    uint64_t *count, *size, least, most;
    bool *is_on, *was_given;
};

static feedfs_status set(const struct named_option *option, struct setting setting, feedfs_error *err)
{
    if (option->count) {
        TRY(setting_read_count(setting, option->least, option->most, option->count, err));
    } else if (option->size) {
        TRY(setting_read_size(setting, option->least, option->size, err));
    } else if (option->text) {
        if (!*setting.value)
            return refuse(setting, "a value", err);
        *option->text = setting.value;
    } else if (option->is_on) {
        if (strcmp(setting.value, "true") != 0 && strcmp(setting.value, "false") != 0)
            return refuse(setting, "true or false", err);
        *option->is_on = strcmp(setting.value, "true") == 0;
    }
    if (option->was_given)
        *option->was_given = true;
    return FEEDFS_OK;
}

/* False past the last. */
static bool option_at(struct engine_options *options, size_t index, struct named_option *option)
{
    struct spec_overrides *overrides = &options->overrides;
    struct storage_options *storage = &options->storage;
    const struct named_option table[] = {
        {"spec", .text = &options->spec_path},
        {"spec-text", .text = &options->spec_text},
        {"view", .text = &options->only_view},
        {"batch-size", .count = &overrides->batch_size, .least = 1, .most = MAX_BATCH_SIZE},
        {"seed", .count = &overrides->seed, .most = UINT64_MAX, .was_given = &overrides->has_seed},
        {"threads", .count = &options->threads, .least = 1, .most = MAX_THREADS},
        {"sharers", .count = &options->sharers, .least = 1, .most = MAX_THREADS},
        {"memory", .size = &options->memory, .least = 1},
        {"cache-dir", .text = &options->cache_dir},
        {"cache-size", .size = &options->cache_size, .was_given = &options->has_cache_size},
        {"no-cache", .is_on = &options->no_cache},
        {"reindex", .is_on = &options->reindex},
        {"index", .text = &options->index},
        {"endpoint", .text = &storage->remote.endpoint},
        {"credentials-command", .text = &storage->remote.credentials_command},
        {"anonymous", .is_on = &storage->remote.anonymous},
        {"local-copy", .size = &storage->local_copy, .was_given = &storage->has_local_copy},
    };
    if (index < COUNT_OF(table))
        *option = table[index];
    return index < COUNT_OF(table);
}

feedfs_status engine_options_set(struct engine_options *options, struct setting setting, feedfs_error *err)
{
    if (strcmp(setting.name, "cache-dir") == 0 && path_has_scheme(setting.value))
        return error_set(err, FEEDFS_ERR_USAGE, "%scache-dir must be a local folder, not an address",
                         setting.dashes);
    struct named_option option;
    for (size_t i = 0; option_at(options, i, &option); i++) {
        if (strcmp(option.name, setting.name) == 0)
            return set(&option, setting, err);
    }
    return error_set(err, FEEDFS_ERR_USAGE, "unknown option \"%s\"", setting.name);
}

void engine_options_visit(const struct engine_options *options, option_visitor *visit, void *context)
{
    struct engine_options copy = *options;
    struct named_option option;
    for (size_t i = 0; option_at(&copy, i, &option); i++) {
        const uint64_t *number = option.count ? option.count : option.size;
        if (number && (option.was_given ? *option.was_given : *number != 0)) {
            char digits[24];
            snprintf(digits, sizeof digits, "%" PRIu64, *number);
            visit(context, option.name, digits);
        } else if (option.text && *option.text) {
            visit(context, option.name, *option.text);
        } else if (option.is_on && *option.is_on) {
            visit(context, option.name, "true");
        }
    }
}
