/* Every pattern must pick a shard. For one that does not, this says what is there instead. */
#include "codec/base/address.h"
#include "fs/source/finding/braces.h"
#include "fs/source/finding/sharded.h"
#include "fs/source/state.h"

#define NAMES_SHOWN 3

struct match_count {
    const struct source *source;
    size_t shards, passed_over;
    size_t examples[NAMES_SHOWN];
    const struct candidate *largest; /* of those whose format is known: most likely the data */
};

static void count_match(void *context, size_t index, enum claim claim)
{
    (void)claim;
    struct match_count *matches = context;
    const struct candidate *candidate = &matches->source->candidates[index];
    if (!candidate->passed_over || source_is_second_name(matches->source, candidate->file)) {
        matches->shards++;
        return;
    }
    if (matches->passed_over < NAMES_SHOWN)
        matches->examples[matches->passed_over] = index;
    matches->passed_over++;
    if (candidate->sniffed.format.what && (!matches->largest || candidate->size > matches->largest->size))
        matches->largest = candidate;
}

static void describe_what_is_there(const struct match_count *matches, struct text *out)
{
    const struct listing *listing = &matches->source->listing;
    if (matches->largest)
        text_printf(out, "%s is %s; %s%s", matches->largest->file->name, matches->largest->sniffed.what,
                    matches->largest->sniffed.format.advice, matches->passed_over > 1 ? "; " : "");
    if (matches->largest && matches->passed_over == 1)
        return;
    size_t count = matches->passed_over ? matches->passed_over : listing->files.count;
    const char *opening = matches->passed_over ? "left out: " : "it holds ";
    text_add(out, count ? opening : "it holds no files");
    for (size_t i = 0; i < min_u64(count, NAMES_SHOWN); i++) {
        size_t index = matches->passed_over ? matches->examples[i] : i;
        text_printf(out, "%s%s", i ? ", " : "", listing->files.items[index].name);
        if (matches->passed_over)
            text_printf(out, " (%s)", matches->source->candidates[index].passed_over);
    }
    if (count > NAMES_SHOWN)
        text_printf(out, " and %zu more", count - NAMES_SHOWN);
}

struct requirement {
    const struct source *source;
    const char *pattern; /* NULL stands for the whole source */
};

static feedfs_status require_shards(void *context, const char *alternative, feedfs_error *err)
{
    const struct requirement *requirement = context;
    const char *pattern = requirement->pattern, *folder = requirement->source->listing.folder;
    struct match_count matches = {.source = requirement->source};
    TRY(sharded_match(&requirement->source->listing, alternative, count_match, &matches, err));
    if (matches.shards)
        return FEEDFS_OK;
    struct text there = {0};
    describe_what_is_there(&matches, &there);
    feedfs_status status = pattern ? FEEDFS_ERR_SPEC : FEEDFS_ERR_DATA;
    if (!pattern)
        error_format(err, status, 0, "there is no TFRecord file of training data in %s; %s", folder,
                     text_string(&there));
    else if (alternative == pattern)
        error_format(err, status, 0, "files: \"%s\" matches no TFRecord file in %s; %s", pattern, folder,
                     text_string(&there));
    else
        error_format(err, status, 0,
                     "files: \"%s\", an alternative of \"%.200s\", matches no TFRecord file in %s; %s",
                     alternative, pattern, folder, text_string(&there));
    text_free(&there);
    return status;
}

feedfs_status source_require_shards(const struct source *source, const char *const *patterns,
                                    size_t pattern_count, feedfs_error *err)
{
    for (size_t i = 0; i < max_u64(pattern_count, 1); i++) {
        struct requirement requirement = {source, pattern_count ? patterns[i] : NULL};
        if (requirement.pattern && address_is_https(requirement.pattern)) /* its files must all be shards */
            continue;
        TRY(braces_expand(&source->listing, requirement.pattern ? requirement.pattern : "", require_shards,
                          &requirement, err));
    }
    return FEEDFS_OK;
}
