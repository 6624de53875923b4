/* Sorts shards into the groups that become views, and names them. */
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "codec/base/address.h"
#include "codec/spec/parts.h"
#include "codec/yaml/scalar.h"
#include "fs/infer/editions.h"
#include "fs/infer/inference.h"
#include "fs/infer/strays.h"

#define LONGEST_NAME 60

struct grouping {
    struct inference *inference;
    size_t group_count;
    struct string_map outlines; /* of the shards' paths */
    struct string_map links;    /* for a shard's name, a name through a linked folder that tells its split */
    struct strays strays;
    struct editions editions;
    struct text path;     /* the current one, without strays */
    struct split split;   /* of the current path */
    shard_vector foreign; /* TFRecords of other messages */
    shard_vector blank;   /* with records or damage, but nothing that tells where they belong */
};

/* One writer's shards stay together however rare their features are. Others must look alike. */
static bool belongs(const struct group *group, const struct shard *shard, const struct data_profile *profile)
{
    if (paths_are_siblings(group->shards.items[group->shards.count - 1]->name, shard->name))
        return !data_profiles_conflict(profile, &group->profile);
    return data_profiles_resemble(profile, &group->profile);
}

/* With `train` and `val` as links to two folders here, only the links' names say what those hold. */
static bool note_link(struct grouping *grouping, const struct passed_over *file)
{
    return split_of_path(&grouping->split, file->name, &(struct tfds){0}, &grouping->outlines) &&
           (grouping->split.name.size == 0 ||
            string_map_put(&grouping->links, slice_of(file->original), &file->name, sizeof file->name));
}

const struct tfds *inference_tfds_of(const struct inference *inference, const char *shard_name)
{
    const struct tfds *tfds = string_map_find(&inference->folders, path_folder(shard_name));
    return tfds->features.count > 0 || tfds->splits.count > 0 ? tfds : NULL;
}

/* Sets the grouping's `split`, all but its edition. False when out of memory. */
static bool read_split(struct grouping *grouping, const struct shard *shard)
{
    struct split *split = &grouping->split;
    const struct tfds *tfds = string_map_find(&grouping->inference->folders, path_folder(shard->name));
    const char *const *linked = string_map_find(&grouping->links, slice_of(shard->name));
    strays_blank(&grouping->strays, shard->name, &grouping->path);
    return !grouping->path.failed &&
           split_of_path(split, text_string(&grouping->path), tfds, &grouping->outlines) &&
           (!linked || split->name.size > 0 || split_of_path(split, *linked, tfds, &grouping->outlines));
}

/* Whether each split is one set named like "-of-00008", which holds no record twice unless it is meant to.
 * `writers` has the first set of each split so far. */
static bool note_writer(struct string_map *writers, const struct split *split, const char *path,
                        bool *is_tidy)
{
    struct text writer = {0};
    path_write_writer(&writer, path, 0);
    struct digest own = {0}, *first = string_map_add(writers, text_slice(&split->key), sizeof *first);
    digest_add_string(&own, strstr(path, "-of-") ? text_string(&writer) : path);
    if (first && digest_equal(*first, (struct digest){0}))
        *first = own;
    *is_tidy &= first && digest_equal(*first, own);
    bool noted = first && !writer.failed;
    text_free(&writer);
    return noted;
}

bool inference_names_seem_tidy(const struct inference *inference, const char *const *names, size_t count)
{
    struct string_map outlines = {0}, writers = {0};
    struct split split = {0};
    bool fine = true, is_tidy = true;
    for (size_t i = 0; i < count && fine; i++)
        fine = split_note_path(&outlines, names[i]);
    for (size_t i = 0; i < count && fine && is_tidy; i++)
        fine = split_of_path(&split, names[i], string_map_find(&inference->folders, path_folder(names[i])),
                             &outlines) &&
               note_writer(&writers, &split, names[i], &is_tidy);
    split_free(&split);
    string_map_free(&writers);
    string_map_free(&outlines);
    return fine && is_tidy;
}

/* A folder that TFDS describes gets its own views in any case. */
static bool look_for_copies(struct grouping *grouping)
{
    struct inference *inference = grouping->inference;
    struct string_map writers = {0};
    bool fine = true, is_tidy = true;
    for (size_t i = 0; i < inference->shards.count && fine; i++) {
        const struct shard *shard = inference->shards.shards[i];
        fine = read_split(grouping, shard) &&
               note_writer(&writers, &grouping->split, shard->name, &is_tidy) &&
               (inference_tfds_of(inference, shard->name) ||
                editions_note(&grouping->editions, shard, &grouping->split));
    }
    string_map_free(&writers);
    editions_judge(&grouping->editions);
    if (!is_tidy)
        repeats_start(&inference->repeats, inference->shards);
    return fine;
}

static feedfs_status note_paths(struct grouping *grouping, feedfs_error *err)
{
    struct inference *inference = grouping->inference;
    bool fine = true;
    for (size_t i = 0; i < inference->shards.count && fine; i++) {
        const struct shard *shard = inference->shards.shards[i];
        fine = split_note_path(&grouping->outlines, shard->name) &&
               (inference_tfds_of(inference, shard->name) || strays_note(&grouping->strays, shard));
    }
    if (fine)
        strays_judge(&grouping->strays, &inference->warnings);
    struct passed_over file;
    for (size_t cursor = 0; fine && source_next_passed_over(inference->source, &cursor, &file);)
        fine = !file.original || note_link(grouping, &file);
    return fine && look_for_copies(grouping) ? FEEDFS_OK : error_nomem(err);
}

static feedfs_status join_group(struct grouping *grouping, struct shard *shard,
                                const struct data_profile *profile, feedfs_error *err)
{
    struct split *split = &grouping->split;
    struct inference *inference = grouping->inference;
    const struct tfds *tfds = inference_tfds_of(inference, shard->name);
    if (!read_split(grouping, shard) || (!tfds && !editions_apply(&grouping->editions, shard, split)))
        return error_nomem(err);
    struct group **link = &inference->groups;
    while (*link &&
           ((*link)->tfds != tfds || !slice_equal(text_slice(&(*link)->split.key), text_slice(&split->key)) ||
            !belongs(*link, shard, profile)))
        link = &(*link)->next;
    if (!*link) {
        if (profile->records == 0)
            return error_set(
                err, FEEDFS_ERR_DATA, "%s%s", shard->damage ? shard->damage->message : shard->name,
                shard->damage ? "" : ": every record is damaged; restore the file or move it away");
        if (++grouping->group_count > MAX_VIEWS)
            return error_set(err, FEEDFS_ERR_DATA,
                             "the shards fall into more than %d splits and schemas; write a spec", MAX_VIEWS);
        *link = arena_zeroed(&inference->memory, 1, sizeof **link);
        if (!*link)
            return error_nomem(err);
        **link = (struct group){.split = *split, .tfds = tfds};
        *split = (struct split){0};
    }
    if (!vector_push(&(*link)->shards, shard))
        return error_nomem(err);
    resolutions_note(&(*link)->resolutions, shard, profile);
    return data_profile_merge(&(*link)->profile, profile, err);
}

static feedfs_status take_shard(void *context, struct shard *shard, const struct data_profile *profile,
                                feedfs_error *err)
{
    struct grouping *grouping = context;
    if (2 * profile->foreign > profile->intact)
        return vector_push(&grouping->foreign, shard) ? FEEDFS_OK : error_nomem(err);
    if (profile->records > 0)
        return join_group(grouping, shard, profile, err);
    bool is_empty = shard->records == 0 && !shard->damage;
    return is_empty || vector_push(&grouping->blank, shard) ? FEEDFS_OK : error_nomem(err);
}

static bool has_sibling_in_use(const struct inference *inference, const struct shard *shard)
{
    for (const struct group *group = inference->groups; group; group = group->next) {
        for (size_t i = 0; i < group->shards.count; i++) {
            if (paths_are_siblings(group->shards.items[i]->name, shard->name))
                return true;
        }
    }
    return false;
}

/* A shard of other messages is left out with a warning. It is an error if there is no other data, or if it is
 * named like a shard in use. */
static feedfs_status judge_foreign(struct grouping *grouping, bool has_values, feedfs_error *err)
{
    static const char cause[] = "holds TFRecords, but they are not Examples or SequenceExamples";
    for (size_t i = 0; i < grouping->foreign.count; i++) {
        const struct shard *shard = grouping->foreign.items[i];
        if (!has_values || has_sibling_in_use(grouping->inference, shard))
            return error_set(
                err, FEEDFS_ERR_DATA, "%s %s; %s", shard->name, cause,
                has_values
                    ? "move it away, or write a spec whose `files` leave it out"
                    : "a spec can read each whole, as in `x: {from: \"@bytes\", steps: [decode_tensor]}`");
        scalar_print_text(&grouping->inference->warnings, slice_of(shard->name));
        text_printf(&grouping->inference->warnings, " is left out: it %s\n", cause);
    }
    return FEEDFS_OK;
}

static int compare_shards(const void *a, const void *b)
{
    return strcmp((*(struct shard *const *)a)->name, (*(struct shard *const *)b)->name);
}

static feedfs_status settle_leftovers(struct grouping *grouping, feedfs_error *err)
{
    struct inference *inference = grouping->inference;
    bool has_values = false;
    for (const struct group *group = inference->groups; group; group = group->next)
        has_values |= data_profile_has_values(&group->profile);
    TRY(judge_foreign(grouping, has_values, err));
    for (size_t i = 0; i < grouping->blank.count; i++) {
        struct shard *shard = grouping->blank.items[i];
        TRY(join_group(grouping, shard, &(struct data_profile){.damaged = shard->records}, err));
    }
    if (!inference->groups)
        return error_set(err, FEEDFS_ERR_DATA, "%.*s holds no records", BARE(inference->options->path));
    if (!has_values)
        return error_set(err, FEEDFS_ERR_DATA, "%s: no record has a feature with values; are they Examples?",
                         inference->groups->shards.items[0]->name);
    for (struct group *group = inference->groups; group; group = group->next)
        qsort((void *)group->shards.items, group->shards.count, sizeof(struct shard *), compare_shards);
    return FEEDFS_OK;
}

const char *take_name(struct string_map *taken, const char *name)
{
    struct text numbered = {0};
    uint64_t *repeats = string_map_find(taken, slice_of(name));
    text_add(&numbered, name);
    while (repeats && !numbered.failed && string_map_find(taken, text_slice(&numbered))) {
        text_clear(&numbered);
        text_printf(&numbered, "%s_%" PRIu64, name, ++*repeats + 1);
    }
    bool added = !numbered.failed && string_map_add(taken, text_slice(&numbered), sizeof *repeats);
    text_free(&numbered);
    return added ? (const char *)taken->entries[taken->count - 1].key.data : NULL;
}

/* Keeps letters, digits and what is not ASCII, with one '_' for each run of anything else. */
static void add_name_part(struct text *name, const char *part, size_t size)
{
    bool gap = true;
    for (size_t at = 0, step; at < size && name->size < LONGEST_NAME; at += step ? step : 1) {
        uint32_t c;
        step = utf8_decode((struct slice){(const uint8_t *)part + at, size - at}, &c);
        bool keep = step > 1 ? !utf8_is_control(c) : step == 1 && (isalnum((int)c) || (c == '-' && !gap));
        if (keep) {
            text_add(name, gap && name->size ? "_" : "");
            text_append(name, part + at, step);
        }
        gap = !keep;
    }
}

/* What the group's paths start with, up to their extension or shard numbers; or only their first folder. */
static void add_stem(struct text *name, const struct group *group, bool briefly)
{
    const char *first = group->shards.items[0]->name,
               *last = group->shards.items[group->shards.count - 1]->name;
    size_t folder = path_folder(first).size, size = 0;
    while (first[size] && first[size] == last[size] && (size <= folder || first[size] != '.') &&
           (size <= folder || first[size] != '-' || strspn(first + size + 1, DIGITS) < 3))
        size++;
    while (first[size] != last[size] && size > 0 && strchr(DIGITS "-", first[size - 1]))
        size--;
    add_name_part(name, first, briefly ? min_u64(size, strcspn(first, "/")) : size);
}

static void add_unless_there(struct text *name, const char *words)
{
    struct text part = {0};
    add_name_part(&part, words, strlen(words));
    if (!strcasestr(text_string(name), words))
        text_printf(name, "%s%s", name->size ? "_" : "", text_string(&part));
    name->failed |= part.failed;
    text_free(&part);
}

static feedfs_status name_group(struct inference *inference, struct group *group, feedfs_error *err)
{
    bool has_namesake = false;
    for (const struct group *other = inference->groups; other; other = other->next)
        has_namesake |= other != group &&
                        slice_equal(text_slice(&other->split.name), text_slice(&group->split.name)) &&
                        slice_equal(text_slice(&other->split.edition), text_slice(&group->split.edition));
    const char *split = text_string(&group->split.name), *edition = text_string(&group->split.edition);
    struct text name = {0};
    if (has_namesake || (!*split && !*edition && inference->groups->next))
        add_stem(&name, group, !has_namesake);
    add_unless_there(&name, split);
    add_unless_there(&name, edition);
    if (spec_view_name_fault(text_slice(&name))) {
        text_clear(&name);
        text_add(&name, inference->groups->next ? "other" : "all");
    }
    group->name = name.failed ? NULL : take_name(&inference->names, text_string(&name));
    text_free(&name);
    return group->name ? FEEDFS_OK : error_nomem(err);
}

bool inference_needs_ranges(const struct inference *inference)
{
    bool has_dtypes = false;
    for (size_t i = 0; i < inference->folders.count; i++)
        has_dtypes |= ((const struct tfds *)inference->folders.entries[i].value)->features.count > 0;
    return has_dtypes || inference->needs_ranges;
}

feedfs_status inference_group(struct inference *inference, feedfs_error *err)
{
    for (size_t i = 0; i < inference->folders.count; i++) {
        const struct string_entry *folder = &inference->folders.entries[i];
        const struct tfds *tfds = folder->value;
        if (tfds->unreadable) {
            text_printable(&inference->warnings, folder->key);
            text_printf(&inference->warnings, "%s is not used: it cannot be read as JSON\n",
                        tfds->unreadable);
        }
    }
    struct grouping grouping = {.inference = inference};
    feedfs_status status = note_paths(&grouping, err);
    if (status == FEEDFS_OK)
        status = profile_shards(inference, inference_needs_ranges(inference), take_shard, &grouping, err);
    if (status == FEEDFS_OK)
        status = settle_leftovers(&grouping, err);
    string_map_free(&grouping.outlines);
    string_map_free(&grouping.links);
    strays_free(&grouping.strays);
    editions_free(&grouping.editions);
    text_free(&grouping.path);
    split_free(&grouping.split);
    vector_free(&grouping.foreign);
    vector_free(&grouping.blank);
    TRY(status);
    for (struct group *group = inference->groups; group; group = group->next)
        TRY(name_group(inference, group, err));
    return FEEDFS_OK;
}
