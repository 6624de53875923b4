/* Gives the groups of one data set one schema, and names its tensors. */
#include <stdlib.h>

#include "fs/infer/augmentation.h"
#include "fs/infer/inference.h"
#include "fs/infer/masks.h"

static feedfs_status join_schema(struct inference *inference, struct group *group, feedfs_error *err)
{
    struct schema **link = &inference->schemas;
    while (*link && ((*link)->tfds != group->tfds || !surveys_resemble(&group->survey, &(*link)->survey)))
        link = &(*link)->next;
    if (!*link)
        *link = arena_zeroed(&inference->memory, 1, sizeof **link);
    if (!*link)
        return error_nomem(err);
    group->schema = *link;
    group->schema->tfds = group->tfds;
    return survey_merge(&group->schema->survey, &group->survey, err);
}

static const struct feature_profile *column_of(const struct source_profile *survey,
                                               const struct choice *choice)
{
    return string_map_find(&survey->columns[choice->key.in_lists], choice->key.name);
}

bool group_serves(const struct group *group, const struct choice *choice)
{
    const struct feature_profile *column = column_of(&group->survey, choice);
    if (choice->left_out || column_kind(column) == FEATURE_ABSENT)
        return choice->optional;
    /* Without values, a view takes the kind from its empty lists. */
    return column_filled(column) > 0 || column->empty[choice->kind] == column_empty(column);
}

/* A split that lacks a feature altogether, as test data may lack labels, does not loosen it for the others.
 */
static void choose(const struct inference *inference, const struct schema *schema, struct choice *choice)
{
    struct feature_profile column = *column_of(&schema->survey, choice);
    choice->kind = column_kind(&column);
    uint64_t records = 0;
    bool everywhere = true;
    column.records = column.kindless = 0;
    for (const struct group *group = inference->groups; group; group = group->next) {
        if (group->schema != schema)
            continue;
        const struct feature_profile *part = column_of(&group->survey, choice);
        if (column_kind(part) == FEATURE_ABSENT) {
            everywhere = false;
            continue;
        }
        records += group->survey.records;
        column.records += part->records;
        column.kindless += part->kindless;
    }
    bool has_claims = schema->tfds && !choice->key.in_lists;
    choice_make(choice, &column, records,
                has_claims ? string_map_find(&schema->tfds->features, choice->key.name) : NULL);
    choice->optional = !everywhere && choice->can_be_optional;
}

/* Such as "x.offsets", beside a feature "x". */
static bool looks_generated(const struct source_profile *survey, struct slice name)
{
    const char *dot = memrchr(name.data, '.', name.size);
    if (!dot ||
        (strncmp(dot, ".offsets", 8) != 0 && strcmp(dot, ".lengths") != 0 && strcmp(dot, ".present") != 0))
        return false;
    struct slice base = {name.data, (const uint8_t *)dot - name.data};
    return string_map_find(&survey->columns[0], base) || string_map_find(&survey->columns[1], base);
}

static bool keeps_its_name(const struct source_profile *survey, struct feature_key key)
{
    return key.name.size > 0 && !memchr(key.name.data, '\0', key.name.size) && utf8_valid(key.name) &&
           !slice_equal(key.name, slice_of("__metadata__")) && !looks_generated(survey, key.name) &&
           !(key.in_lists && string_map_find(&survey->columns[0], key.name));
}

static void write_other_name(struct text *name, struct feature_key key)
{
    if (key.name.size == 0 || slice_equal(key.name, slice_of("__metadata__"))) {
        text_add(name, key.name.size ? "metadata" : "unnamed");
        return;
    }
    bool is_text = utf8_valid(key.name);
    for (size_t i = 0; i < key.name.size; i++) {
        uint8_t c = key.name.data[i];
        text_append(name, c == '\0' || c == '.' || (c >= 0x80 && !is_text) ? (const uint8_t *)"_" : &c, 1);
    }
    text_add(name, key.in_lists ? "_list" : "");
}

/* Those that keep their names go first, so that no made-up name takes one. */
static feedfs_status name_tensors(struct schema *schema, struct arena *memory, feedfs_error *err)
{
    struct string_map taken = {0};
    bool fine = true;
    for (int keeps = 1; keeps >= 0; keeps--) {
        for (size_t i = 0; i < schema->choice_count && fine; i++) {
            struct choice *choice = &schema->choices[i];
            if (keeps_its_name(&schema->survey, choice->key) != keeps)
                continue;
            struct text wanted = {0};
            if (keeps)
                text_append(&wanted, choice->key.name.data, choice->key.name.size);
            else
                write_other_name(&wanted, choice->key);
            const char *name = wanted.failed ? NULL : take_name(&taken, text_string(&wanted));
            choice->name = name ? arena_copy(memory, name, strlen(name)) : NULL;
            fine = choice->name && !choice_failed(choice);
            text_free(&wanted);
        }
    }
    string_map_free(&taken);
    return fine ? FEEDFS_OK : error_nomem(err);
}

static int compare_choices(const void *a, const void *b)
{
    const struct feature_key *left = &((const struct choice *)a)->key,
                             *right = &((const struct choice *)b)->key;
    return left->in_lists != right->in_lists ? left->in_lists - right->in_lists
                                             : slice_compare(left->name, right->name);
}

static feedfs_status choose_all(struct inference *inference, struct schema *schema, feedfs_error *err)
{
    const struct string_map *columns = schema->survey.columns;
    schema->choices =
        arena_zeroed(&inference->memory, columns[0].count + columns[1].count, sizeof *schema->choices);
    if (!schema->choices)
        return error_nomem(err);
    for (int in_lists = 0; in_lists < 2; in_lists++) {
        for (size_t i = 0; i < columns[in_lists].count; i++)
            schema->choices[schema->choice_count++].key =
                (struct feature_key){columns[in_lists].entries[i].key, in_lists};
    }
    qsort(schema->choices, schema->choice_count, sizeof *schema->choices, compare_choices);
    TRY(masks_find(inference, schema, err));
    for (size_t i = 0; i < schema->choice_count; i++)
        choose(inference, schema, &schema->choices[i]);
    TRY(name_tensors(schema, &inference->memory, err));
    advise_augmentation(schema);
    return FEEDFS_OK;
}

feedfs_status inference_choose(struct inference *inference, feedfs_error *err)
{
    for (struct group *group = inference->groups; group; group = group->next)
        TRY(join_schema(inference, group, err));
    for (struct schema *schema = inference->schemas; schema; schema = schema->next)
        TRY(choose_all(inference, schema, err));
    return FEEDFS_OK;
}
