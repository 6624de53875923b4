/* Says what a selection lacks: the gaps in sets of shards that are named like "train-00003-of-00008", and the
 * shards that it held back. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "codec/base/address.h"
#include "codec/base/string_map.h"
#include "fs/source/finding/braces.h"
#include "fs/source/finding/inflater.h"
#include "fs/source/finding/names.h"
#include "fs/source/finding/patterns.h"
#include "fs/source/state.h"

#define MOST_TRIED 4096 /* missing names of one set */
#define MOST_SETS 16
#define MOST_MATCHES (1 << 18) /* of a missing name with an alternative, in all */

struct gap_search {
    const struct source *source;
    const char *const *patterns;
    size_t pattern_count;
    struct string_map alternatives; /* of their braces, without those that name one file */
    const char *expanding;
    size_t matches;
    struct text *lines;
    size_t sets_reported;
};

static int by_total_and_index(const void *left, const void *right)
{
    const struct numbered *a = left, *b = right;
    if (a->total != b->total)
        return a->total < b->total ? -1 : 1;
    if (a->index != b->index)
        return a->index < b->index ? -1 : 1;
    return strcmp(a->name, b->name);
}

static int by_stem_and_index(const void *a, const void *b)
{
    int order = numbered_compare_stems(a, b);
    return order ? order : by_total_and_index(a, b);
}

static feedfs_status keep_alternative(void *context, const char *alternative, feedfs_error *err)
{
    struct gap_search *search = context;
    const struct listing *listing = &search->source->listing;
    bool names_file = listing_find(listing, alternative) < listing->files.count;
    return alternative == search->expanding || names_file ||
                   string_map_add(&search->alternatives, slice_of(alternative), 0)
               ? FEEDFS_OK
               : error_nomem(err);
}

static bool would_pick(struct gap_search *search, const char *name)
{
    struct listing alone = {.folder = source_folder(search->source),
                            .files = {&(struct listed){.name = name}, .count = 1}};
    bool picked = search->pattern_count == 0;
    for (size_t i = 0; i < search->pattern_count && !picked; i++)
        picked = pattern_finds_files(&alone, search->patterns[i]);
    for (size_t i = 0; i < search->alternatives.count && !picked && search->matches++ < MOST_MATCHES; i++)
        picked = pattern_finds_files(&alone, (const char *)search->alternatives.entries[i].key.data);
    return picked;
}

static uint64_t count_indexes(const struct numbered *set, size_t count)
{
    uint64_t distinct = 1;
    for (size_t i = 1; i < count; i++)
        distinct += set[i].index != set[i - 1].index;
    return distinct;
}

/* The names have one stem and total, and rise by index. If the last index is the total, they count from 1. */
static void check_set(struct gap_search *search, const struct numbered *set, size_t count)
{
    uint64_t present = count_indexes(set, count), index = set[count - 1].index == set->total ? 1 : 0;
    uint64_t end = present < set->total ? index + set->total : 0;
    char name[PATH_MAX];
    bool picked = false;
    for (size_t at = 0, attempts = 0; index < end && attempts < MOST_TRIED && !picked; index++) {
        while (at < count && set[at].index < index)
            at++;
        if (at < count && set[at].index == index)
            continue;
        snprintf(name, sizeof name, "%.*s%0*" PRIu64 "%s", set->stem_size, set->name, set->digits, index,
                 set->name + set->stem_size + set->digits);
        picked = would_pick(search, name);
        attempts++;
    }
    if (!picked)
        return;
    text_printable(search->lines, slice_of(name));
    text_printf(search->lines, " is missing: only %" PRIu64 " of %" PRIu64 " shards so named are read\n",
                present, set->total);
    search->sets_reported++;
}

/* The names have one total, and rise by index. */
static void check_total(struct gap_search *search, struct numbered *names, size_t count)
{
    bool has_every_index = count == names->total && count_indexes(names, count) == count;
    qsort(names, count, sizeof *names, by_stem_and_index);
    size_t stems = 1;
    for (size_t i = 1; i < count; i++)
        stems += numbered_compare_stems(&names[i - 1], &names[i]) != 0;
    if (has_every_index && stems == count) /* one whole set, with a folder or a stem for each shard */
        return;
    for (size_t first = 0, end; first < count && search->sets_reported < MOST_SETS; first = end) {
        for (end = first + 1; end < count && numbered_compare_stems(&names[first], &names[end]) == 0;)
            end++;
        check_set(search, names + first, end - first);
    }
}

static int compare_with_shard(const void *name, const void *shard)
{
    return strcmp(name, (*(struct shard *const *)shard)->name);
}

static void describe_held_back(struct gap_search *search, struct shard_list shards)
{
    const struct source *source = search->source;
    const struct candidate *first = NULL;
    size_t count = 0;
    for (size_t i = 0; i < source->listing.files.count; i++) {
        const struct candidate *candidate = &source->candidates[i];
        const char *name = candidate->file->name;
        if (candidate->was_held_back &&
            !bsearch(name, (void *)shards.shards, shards.count, sizeof(struct shard *), compare_with_shard) &&
            would_pick(search, name) && count++ == 0)
            first = candidate;
    }
    if (!first)
        return;
    text_printable(search->lines, slice_of(first->file->name));
    text_printf(search->lines, " holds records compressed by %s, but is left out",
                compression_name(first->sniffed.compression));
    if (count > 1)
        text_printf(search->lines, " with %zu more such files", count - 1);
    text_add(search->lines, ": beside other shards, a file like that is read only if it is named like one, "
                            "or `files` has its name or a wildcard for it\n");
}

feedfs_status source_describe_gaps(const struct source *source, const char *const *patterns,
                                   size_t pattern_count, struct shard_list shards, struct text *lines,
                                   feedfs_error *err)
{
    if (source->listing.single)
        return FEEDFS_OK;
    struct numbered *names = calloc(shards.count + 1, sizeof *names);
    if (!names)
        return error_nomem(err);
    size_t count = 0;
    for (size_t i = 0; i < shards.count; i++)
        if (!address_is_https(shards.shards[i]->name))
            count += name_take_apart(shards.shards[i]->name, &names[count]);
    qsort(names, count, sizeof *names, by_total_and_index);
    struct gap_search search = {
        .source = source, .patterns = patterns, .pattern_count = pattern_count, .lines = lines};
    feedfs_status status = FEEDFS_OK;
    for (size_t i = 0; i < pattern_count && status == FEEDFS_OK; i++) {
        search.expanding = patterns[i];
        if (!address_is_https(patterns[i]))
            status = braces_expand(&source->listing, patterns[i], keep_alternative, &search, err);
    }
    for (size_t first = 0, end; first < count && status == FEEDFS_OK; first = end) {
        for (end = first + 1; end < count && names[first].total == names[end].total;)
            end++;
        check_total(&search, names + first, end - first);
    }
    if (status == FEEDFS_OK)
        describe_held_back(&search, shards);
    string_map_free(&search.alternatives);
    free(names);
    return status == FEEDFS_OK && lines->failed ? error_nomem(err) : status;
}
