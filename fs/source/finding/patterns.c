#include "fs/source/finding/patterns.h"

#include <fnmatch.h>
#include <stdio.h>

#include "cache/system/host_mode.h"
#include "cache/system/path.h"

feedfs_status pattern_tidy(const struct listing *listing, const char *pattern, char tidied[PATH_MAX],
                           feedfs_error *err)
{
    if (strlen(pattern) >= PATH_MAX - sizeof "/**")
        return error_set(err, FEEDFS_ERR_SPEC, "files: \"%s\" is longer than any path", pattern);
    const char *part = pattern;
    bool is_absolute = pattern[0] == '/' || path_is_address(pattern);
    bool outside = is_absolute && !path_within(pattern, listing->folder);
    if (is_absolute && !outside)
        part += strlen(listing->folder);
    size_t used = 0;
    for (size_t size; *part; part += size + (part[size] == '/')) {
        size = strcspn(part, "/");
        outside |= size == 2 && strncmp(part, "..", 2) == 0;
        if (size > 1 || (size == 1 && *part != '.'))
            used +=
                (size_t)snprintf(tidied + used, PATH_MAX - used, "%s%.*s", used ? "/" : "", (int)size, part);
    }
    tidied[used] = '\0';
    if (outside && path_is_address(pattern))
        return error_set(
            err, FEEDFS_ERR_SPEC, "files: \"%.*s\" lies outside %s; %s", BARE(pattern), listing->folder,
            address_is_https(pattern) ? "start the pattern with https://, before any braces"
                                      : "a bucket is read as SOURCE, and `files` picks from that");
    if (outside)
        return error_set(err, FEEDFS_ERR_SPEC,
                         "files: \"%s\" leads outside %s; write a path relative to that "
                         "folder, without \"..\"",
                         pattern, listing->folder);
    return FEEDFS_OK;
}

static const char *next_part(const char *path)
{
    path += strcspn(path, "/");
    return path + (*path == '/');
}

static bool is_any_folders(const char *glob)
{
    return strcspn(glob, "/") == 2 && strncmp(glob, "**", 2) == 0;
}

static bool part_matches(const char *glob, const char *name)
{
    char glob_part[PATH_MAX], name_part[NAME_MAX + 1];
    snprintf(glob_part, sizeof glob_part, "%.*s", (int)strcspn(glob, "/"), glob);
    snprintf(name_part, sizeof name_part, "%.*s", (int)strcspn(name, "/"), name);
    return fnmatch(glob_part, name_part, 0) == 0;
}

/* On a mismatch only the latest ** takes one more folder. That is enough, and keeps the search short. */
bool glob_matches(const char *glob, const char *name)
{
    const char *retry_glob = NULL, *retry_name = NULL;
    while (*name) {
        if (is_any_folders(glob)) {
            retry_glob = glob = next_part(glob);
            retry_name = name;
        } else if (*glob && part_matches(glob, name)) {
            glob = next_part(glob);
            name = next_part(name);
        } else if (retry_glob) {
            glob = retry_glob;
            name = retry_name = next_part(retry_name);
        } else {
            return false;
        }
    }
    return !*glob;
}

/* A name that exists is taken as it is, whatever brackets or stars it holds. */
static bool match_literally(const struct listing *listing, const char *name, listing_finder *found,
                            void *context)
{
    size_t named = listing_find(listing, name);
    if (named < listing->files.count) {
        found(context, named, CLAIM_NAMED);
        return true;
    }
    char prefix[PATH_MAX + 1];
    size_t size = (size_t)snprintf(prefix, sizeof prefix, "%s%s", name, name[0] ? "/" : "");
    size_t first = listing_lower_bound(listing, prefix), index = first;
    for (; index < listing->files.count && strncmp(listing->files.items[index].name, prefix, size) == 0;
         index++)
        found(context, index, CLAIM_IN_FOLDER);
    return index > first;
}

/* Whether the glob may pick something inside a folder whose files are unknown. */
static bool may_reach_into(const char *glob, const char *folder)
{
    for (; *glob && *folder && !is_any_folders(glob); glob = next_part(glob), folder = next_part(folder))
        if (!part_matches(glob, folder))
            return false;
    return true;
}

struct span {
    size_t first, end;
};

/* The files that start as the glob does before any wildcard. */
static struct span span_of(const struct listing *listing, const char *glob)
{
    char start[PATH_MAX];
    size_t size = (size_t)snprintf(start, sizeof start, "%.*s", (int)strcspn(glob, GLOB_SPECIALS), glob);
    struct span span = {listing_lower_bound(listing, start), listing->files.count};
    for (size_t low = span.first; low < span.end;) {
        size_t middle = low + (span.end - low) / 2;
        if (strncmp(listing->files.items[middle].name, start, size) == 0)
            low = middle + 1;
        else
            span.end = middle;
    }
    return span;
}

size_t glob_cost(const struct listing *listing, const char *glob)
{
    struct span span = span_of(listing, glob);
    return span.end - span.first;
}

/* A quick test that every match passes: the name holds each run of the glob's plain characters. */
static bool holds_plain_runs(const char *glob, const char *name)
{
    for (size_t size = strlen(name); *glob && *glob != '[' && *glob != '\\'; glob += strspn(glob, "*?/")) {
        size_t run = strcspn(glob, GLOB_SPECIALS "/");
        if (!memmem(name, size, glob, run))
            return false;
        glob += run;
    }
    return true;
}

/* A folder that the glob names on its way may be one that could not be listed. */
static void match_folders_above(const struct listing *listing, const char *glob, listing_finder *found,
                                void *context)
{
    char folder[PATH_MAX];
    for (size_t at = 0, plain = strcspn(glob, GLOB_SPECIALS); at < plain; at++) {
        folder[at] = '\0';
        size_t index = glob[at] == '/' ? listing_find(listing, folder) : listing->files.count;
        if (index < listing->files.count && listing->files.items[index].unlistable)
            found(context, index, CLAIM_IN_FOLDER);
        folder[at] = glob[at];
    }
}

static void match_glob(const struct listing *listing, const char *glob, listing_finder *found, void *context)
{
    char inside[PATH_MAX + sizeof "/**"];
    snprintf(inside, sizeof inside, "%s/**", glob);
    const char *slash = strrchr(glob, '/');
    enum claim direct = is_any_folders(slash ? slash + 1 : glob) ? CLAIM_IN_FOLDER : CLAIM_MATCHED;
    match_folders_above(listing, glob, found, context);
    struct span span = span_of(listing, glob);
    for (size_t i = span.first; i < span.end; i++) {
        const struct listed *file = &listing->files.items[i];
        if (!file->unlistable && !holds_plain_runs(glob, file->name))
            continue;
        if (glob_matches(glob, file->name))
            found(context, i, direct);
        else if (file->unlistable ? may_reach_into(glob, file->name) : glob_matches(inside, file->name))
            found(context, i, CLAIM_IN_FOLDER);
    }
}

feedfs_status listing_match(const struct listing *listing, const char *pattern, listing_finder *found,
                            void *context, feedfs_error *err)
{
    char tidied[PATH_MAX];
    TRY(pattern_tidy(listing, pattern, tidied, err));
    /* The host program's locale must not change which files a spec reads. */
    if (!match_literally(listing, tidied, found, context))
        IN_PLAIN_MODE(match_glob(listing, tidied, found, context));
    return FEEDFS_OK;
}

static void note_match(void *context, size_t index, enum claim claim)
{
    (void)index, (void)claim;
    *(bool *)context = true;
}

bool pattern_finds_files(const struct listing *listing, const char *pattern)
{
    bool found = false;
    return listing_match(listing, pattern, note_match, &found, NULL) == FEEDFS_OK && found;
}
