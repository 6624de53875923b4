#include "fs/source/finding/sharded.h"

#include <inttypes.h>
#include <stdio.h>

#include "cache/system/host_mode.h"
#include "fs/source/finding/names.h"
#include "fs/source/finding/patterns.h"

#define LEAST_DIGITS 5 /* TensorFlow, TFDS and Beam pad both numbers to this */

/* A file that is numbered, and has the pattern's stem and ending. */
struct member {
    struct numbered name;
    size_t place; /* in the listing */
};

/* For the pattern STEM "@" TOTAL ENDING. */
struct search {
    const struct listing *listing;
    const char *pattern;
    char unnumbered[PATH_MAX]; /* STEM "@" ENDING */
    int stem_size;
    uint64_t total; /* 0 for "*" */
    bool is_glob;   /* the stem and the ending are, and not names */
    VECTOR(struct member) members;
    const char *other; /* a file that only has another total */
    listing_finder *found;
    void *context;
    bool found_any;
};

bool sharded_name_read(const char *pattern, struct sharded_name *out)
{
    const char *at_sign = strrchr(pattern, '@');
    if (!at_sign || strchr(at_sign, '/'))
        return false;
    const char *total = at_sign + 1, *ending = total + (*total == '*' ? 1 : strspn(total, "0123456789"));
    *out = (struct sharded_name){(int)(at_sign - pattern), strtoull(total, NULL, 10), ending};
    return ending > total && ending - total <= NUMBERED_MOST_DIGITS && (*total == '*' || out->total > 0) &&
           (!*ending || *ending == '.');
}

static bool read_pattern(struct search *search)
{
    struct sharded_name name;
    if (!sharded_name_read(search->unnumbered, &name))
        return false;
    search->total = name.total;
    search->stem_size = name.stem_size;
    memmove(search->unnumbered + name.stem_size + 1, name.ending, strlen(name.ending) + 1);
    return true;
}

static void pass_on(void *context, size_t place, enum claim claim)
{
    struct search *search = context;
    search->found_any = true;
    search->found(search->context, place, claim);
}

static void consider(struct search *search, size_t place)
{
    const char *file = search->listing->files.items[place].name;
    struct numbered name;
    char unnumbered[PATH_MAX];
    if (!name_take_apart(file, &name) || name.stem_size == 0 || file[name.stem_size - 1] != '-' ||
        name.digits < LEAST_DIGITS || name.total_digits < LEAST_DIGITS || name.index == name.total)
        return;
    snprintf(unnumbered, sizeof unnumbered, "%.*s@%s", name.stem_size - 1, file, name.ending);
    if (search->is_glob ? !glob_matches(search->unnumbered, unnumbered) || name_excludes(file)
                        : strcmp(search->unnumbered, unnumbered) != 0)
        return;
    if (search->total && name.total != search->total)
        search->other = file;
    else
        vector_push(&search->members, (struct member){name, place});
}

static void consider_match(void *context, size_t place, enum claim claim)
{
    struct search *search = context;
    if (search->listing->files.items[place].unlistable)
        pass_on(search, place, claim);
    else
        consider(search, place);
}

/* The stem and the ending are taken as they are if such files exist, whatever brackets or stars they hold. */
static feedfs_status find_members(struct search *search, feedfs_error *err)
{
    const struct listing *listing = search->listing;
    char start[PATH_MAX + sizeof "-*"];
    size_t size = (size_t)snprintf(start, sizeof start, "%.*s-", search->stem_size, search->unnumbered);
    for (size_t place = listing_lower_bound(listing, start);
         place < listing->files.count && strncmp(listing->files.items[place].name, start, size) == 0; place++)
        consider(search, place);
    feedfs_status status = FEEDFS_OK;
    if (search->members.count == 0) {
        search->is_glob = true;
        memcpy(start + size, "*", sizeof "*");
        IN_PLAIN_MODE(status = listing_match(listing, start, consider_match, search, err));
    }
    return search->members.failed ? error_nomem(err) : status;
}

static int compare_sets(const struct numbered *a, const struct numbered *b)
{
    int order = numbered_compare_stems(a, b);
    return order ? order : strcmp(a->ending, b->ending);
}

static int by_set_and_index(const void *left, const void *right)
{
    const struct numbered *a = &((const struct member *)left)->name,
                          *b = &((const struct member *)right)->name;
    int order = compare_sets(a, b);
    return order ? order : (a->index > b->index) - (a->index < b->index);
}

/* The members have one stem and ending, and rise by index. */
static feedfs_status check_set(const struct search *search, const struct member *set, size_t count,
                               feedfs_error *err)
{
    const struct numbered *first = &set->name;
    uint64_t missing = 0;
    for (size_t i = 0; i < count; i++) {
        if (set[i].name.total != first->total)
            return error_set(err, FEEDFS_ERR_SPEC,
                             "files: \"%s\" fits two sets, that of %s and that of %s; write the number of "
                             "shards after the @",
                             search->pattern, first->name, set[i].name.name);
        missing += set[i].name.index == missing;
    }
    if (missing == first->total)
        return FEEDFS_OK;
    return error_set(err, FEEDFS_ERR_SPEC,
                     "files: \"%s\" needs %.*s%0*" PRIu64 "%s, which is missing: %s has %zu of the %" PRIu64
                     " shards; restore the rest, or pick those that are there with a wildcard",
                     search->pattern, first->stem_size, first->name, first->digits, missing,
                     first->name + first->stem_size + first->digits, search->listing->folder, count,
                     first->total);
}

static feedfs_status match_sets(struct search *search, feedfs_error *err)
{
    TRY(find_members(search, err));
    struct member *members = search->members.items;
    size_t count = search->members.count;
    if (count == 0 && search->total && !search->found_any)
        return error_set(err, FEEDFS_ERR_SPEC,
                         "files: \"%s\" needs %.*s-00000-of-%05" PRIu64
                         "%s and the rest of that set, but %s has none of them%s%s",
                         search->pattern, search->stem_size, search->unnumbered, search->total,
                         search->unnumbered + search->stem_size + 1, search->listing->folder,
                         search->other ? "; it holds " : "", search->other ? search->other : "");
    if (count == 0)
        return FEEDFS_OK;
    qsort(members, count, sizeof *members, by_set_and_index);
    for (size_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && compare_sets(&members[first].name, &members[end].name) == 0;)
            end++;
        TRY(check_set(search, members + first, end - first, err));
    }
    for (size_t i = 0; i < count; i++)
        pass_on(search, members[i].place, search->is_glob ? CLAIM_MATCHED : CLAIM_NAMED);
    return FEEDFS_OK;
}

feedfs_status sharded_match(const struct listing *listing, const char *pattern, listing_finder *found,
                            void *context, feedfs_error *err)
{
    if (!strchr(pattern, '@'))
        return listing_match(listing, pattern, found, context, err);
    struct search search = {.listing = listing, .pattern = pattern, .found = found, .context = context};
    TRY(listing_match(listing, pattern, pass_on, &search, err));
    TRY(pattern_tidy(listing, pattern, search.unnumbered, err));
    feedfs_status status = !search.found_any && read_pattern(&search) ? match_sets(&search, err) : FEEDFS_OK;
    vector_free(&search.members);
    return status;
}
