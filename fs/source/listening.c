#include "fs/source/listening.h"

#include "codec/base/address.h"
#include "fs/source/finding/address_patterns.h"
#include "fs/source/finding/sharded.h"
#include "fs/source/state.h"

struct picking {
    const struct listing *listing;
    struct picks *picks;
};

void source_listen(struct source *source, struct scan_listener *listener)
{
    const struct source_options *options = &source->options;
    source->listener = options->reindex || store_problem(options->store) ? NULL : listener;
}

static void pick_file(void *context, size_t index, enum claim claim)
{
    (void)claim;
    ((struct picks *)context)->listed[index] = true;
}

static feedfs_status pick_files(void *context, const char *alternative, feedfs_error *err)
{
    const struct picking *picking = context;
    return sharded_match(picking->listing, alternative, pick_file, picking->picks, err);
}

static feedfs_status pick_address(void *context, const char *name, feedfs_error *err)
{
    return string_map_add(&((struct picks *)context)->addresses, slice_of(name), 1) ? FEEDFS_OK
                                                                                    : error_nomem(err);
}

void picks_find(struct picks *picks, const struct source *source, const char *const *patterns,
                size_t pattern_count)
{
    const struct listing *listing = &source->listing;
    if (!(picks->listed = calloc(listing->files.count + 1, sizeof *picks->listed)))
        return;
    for (size_t i = 0; i < listing->files.count && pattern_count == 0; i++)
        picks->listed[i] = true;
    feedfs_status status = FEEDFS_OK;
    feedfs_error ignored;
    for (size_t i = 0; i < pattern_count && status == FEEDFS_OK; i++) {
        if (address_is_https(patterns[i]))
            status = address_pattern_expand(patterns[i], pick_address, picks, &ignored);
        else
            status =
                braces_expand(listing, patterns[i], pick_files, &(struct picking){listing, picks}, &ignored);
    }
}

void picks_free(struct picks *picks)
{
    free(picks->listed);
    string_map_free(&picks->addresses);
}

bool picks_have(const struct picks *picks, const struct source *source, const char *name)
{
    return (picks->listed && picks->listed[listing_find(&source->listing, name)]) ||
           string_map_find(&picks->addresses, slice_of(name));
}
