/* Finds the gaps in sets of shards that are named like "train-00003-of-00008". */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "fs/source/state.h"

#define DIGITS "0123456789"
#define MARK "-of-"
#define MOST_DIGITS 9
#define MOST_TRIED 4096 /* missing names of one set */
#define MOST_SETS 16

/* A name taken apart: STEM INDEX "-of-" TOTAL ENDING. */
struct numbered {
    const char *name;
    int stem_size, digits; /* of the index */
    uint64_t index, total;
};

struct gap_search {
    const struct source *source;
    const char *const *patterns;
    size_t pattern_count;
    struct text *lines;
    size_t sets_reported;
};

static bool take_apart(const char *name, struct numbered *out)
{
    const char *slash = strrchr(name, '/');
    bool found = false;
    for (const char *mark = slash ? slash : name; (mark = strstr(mark, MARK)); mark++) {
        const char *start = mark, *total = mark + strlen(MARK);
        while (start > name && strchr(DIGITS, start[-1]))
            start--;
        size_t total_digits = strspn(total, DIGITS);
        if (start == mark || mark - start > MOST_DIGITS || total_digits == 0 || total_digits > MOST_DIGITS)
            continue;
        *out = (struct numbered){name, (int)(start - name), (int)(mark - start), strtoull(start, NULL, 10),
                                 strtoull(total, NULL, 10)};
        found = out->index <= out->total;
    }
    return found;
}

static int compare_stems(const struct numbered *a, const struct numbered *b)
{
    return slice_compare((struct slice){(const uint8_t *)a->name, a->stem_size},
                         (struct slice){(const uint8_t *)b->name, b->stem_size});
}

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
    int order = compare_stems(a, b);
    return order ? order : by_total_and_index(a, b);
}

static void note_match(void *context, size_t index, enum claim claim)
{
    (void)index, (void)claim;
    *(bool *)context = true;
}

static feedfs_status would_pick(const struct gap_search *search, const char *name, bool *picked,
                                feedfs_error *err)
{
    struct listing alone = {.folder = source_folder(search->source),
                            .files = {&(struct listed){.name = name}, .count = 1}};
    *picked = search->pattern_count == 0;
    for (size_t i = 0; i < search->pattern_count && !*picked; i++)
        TRY(listing_match(&alone, search->patterns[i], note_match, picked, err));
    return FEEDFS_OK;
}

static uint64_t count_indexes(const struct numbered *set, size_t count)
{
    uint64_t distinct = 1;
    for (size_t i = 1; i < count; i++)
        distinct += set[i].index != set[i - 1].index;
    return distinct;
}

/* The names have one stem and total, and rise by index. If the last index is the total, they count from 1. */
static feedfs_status check_set(struct gap_search *search, const struct numbered *set, size_t count,
                               feedfs_error *err)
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
        TRY(would_pick(search, name, &picked, err));
        attempts++;
    }
    if (!picked)
        return FEEDFS_OK;
    text_printable(search->lines, slice_of(name));
    text_printf(search->lines, " is missing: only %" PRIu64 " of %" PRIu64 " shards so named are read\n",
                present, set->total);
    search->sets_reported++;
    return FEEDFS_OK;
}

/* The names have one total, and rise by index. */
static feedfs_status check_total(struct gap_search *search, struct numbered *names, size_t count,
                                 feedfs_error *err)
{
    bool has_every_index = count == names->total && count_indexes(names, count) == count;
    qsort(names, count, sizeof *names, by_stem_and_index);
    size_t stems = 1;
    for (size_t i = 1; i < count; i++)
        stems += compare_stems(&names[i - 1], &names[i]) != 0;
    if (has_every_index && stems == count) /* one whole set, with a folder or a stem for each shard */
        return FEEDFS_OK;
    for (size_t first = 0, end; first < count && search->sets_reported < MOST_SETS; first = end) {
        for (end = first + 1; end < count && compare_stems(&names[first], &names[end]) == 0;)
            end++;
        TRY(check_set(search, names + first, end - first, err));
    }
    return FEEDFS_OK;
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
        count += take_apart(shards.shards[i]->name, &names[count]);
    qsort(names, count, sizeof *names, by_total_and_index);
    struct gap_search search = {source, patterns, pattern_count, lines, 0};
    feedfs_status status = FEEDFS_OK;
    for (size_t first = 0, end; first < count && status == FEEDFS_OK; first = end) {
        for (end = first + 1; end < count && names[first].total == names[end].total;)
            end++;
        status = check_total(&search, names + first, end - first, err);
    }
    free(names);
    return status == FEEDFS_OK && lines->failed ? error_nomem(err) : status;
}
