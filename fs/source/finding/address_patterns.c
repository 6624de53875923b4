#include "fs/source/finding/address_patterns.h"

#include <inttypes.h>
#include <stdio.h>

#include "codec/base/address.h"
#include "codec/base/bounds.h"
#include "fs/source/finding/sharded.h"

#define NUMBERING_BYTES 32 /* of "-00003-of-00128", at most */

struct expansion {
    const char *pattern; /* bare */
    alternative_visitor *visit;
    void *context;
    uint64_t files;
};

static const char *path_of(const char *address)
{
    return strchrnul(address + strlen("https://"), '/');
}

static feedfs_status check_and_count(void *context, const char *alternative, feedfs_error *err)
{
    struct expansion *expansion = context;
    const char *path = path_of(alternative);
    struct sharded_name set = {0};
    feedfs_error cause;
    if (address_check(alternative, &cause) != FEEDFS_OK)
        return error_set(err, FEEDFS_ERR_SPEC, "files: %s", cause.message);
    if (strpbrk(path, "*[") || !*path || path[strlen(path) - 1] == '/')
        return error_set(err, FEEDFS_ERR_SPEC,
                         "files: \"%s\" is a %s, but a web server cannot be listed; name the files, as in "
                         "part-{000..127}.tfrecord or train.tfrecord@128",
                         expansion->pattern, strpbrk(path, "*[") ? "glob" : "folder");
    expansion->files += sharded_name_read(path, &set) ? set.total : 1;
    if (expansion->files > MAX_ALTERNATIVES)
        return error_set(err, FEEDFS_ERR_SPEC, "files: \"%s\" stands for more than %" PRIu64 " files",
                         expansion->pattern, MAX_ALTERNATIVES);
    return FEEDFS_OK;
}

static feedfs_status visit_files(void *context, const char *alternative, feedfs_error *err)
{
    const struct expansion *expansion = context;
    struct sharded_name set;
    if (!sharded_name_read(alternative, &set))
        return expansion->visit(expansion->context, alternative, err);
    for (uint64_t index = 0; index < set.total; index++) {
        char member[PATH_MAX];
        snprintf(member, sizeof member, "%.*s-%05" PRIu64 "-of-%05" PRIu64 "%s", set.stem_size, alternative,
                 index, set.total, set.ending);
        TRY(expansion->visit(expansion->context, member, err));
    }
    return FEEDFS_OK;
}

feedfs_status address_pattern_expand(const char *pattern, alternative_visitor *visit, void *context,
                                     feedfs_error *err)
{
    char bare[PATH_MAX - NUMBERING_BYTES];
    if (snprintf(bare, sizeof bare, "%.*s", BARE(pattern)) >= (int)sizeof bare)
        return error_set(err, FEEDFS_ERR_SPEC, "files: \"%.100s...\" is longer than any path", bare);
    if (strncmp(pattern + strlen(bare), "??", 2) == 0)
        return error_set(
            err, FEEDFS_ERR_SPEC,
            "files: \"%s\" is followed by the wildcard ?, but a web server cannot be listed, and "
            "a ? starts the query; name the files, as in train.tfrecord@128",
            bare);
    struct expansion expansion = {bare, visit, context, 0};
    TRY(braces_expand(NULL, bare, check_and_count, &expansion, err));
    return braces_expand(NULL, bare, visit_files, &expansion, err);
}
