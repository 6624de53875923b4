/* Gives the groups of one data set one schema, and names its tensors. */
#include <stdlib.h>

#include "codec/yaml/scalar.h"
#include "fs/infer/decoding.h"
#include "fs/infer/inference.h"

static feedfs_status join_schema(struct inference *inference, struct group *group, feedfs_error *err)
{
    struct schema **link = &inference->schemas;
    while (*link &&
           ((*link)->tfds != group->tfds || !digest_equal((*link)->resolution, group->split.resolution) ||
            !data_profiles_resemble(&group->profile, &(*link)->profile)))
        link = &(*link)->next;
    if (!*link)
        *link = arena_zeroed(&inference->memory, 1, sizeof **link);
    if (!*link)
        return error_nomem(err);
    group->schema = *link;
    group->schema->tfds = group->tfds;
    group->schema->resolution = group->split.resolution;
    return data_profile_merge(&group->schema->profile, &group->profile, err);
}

bool group_serves(const struct group *group, const struct choice *choice)
{
    const struct feature_profile *feature = data_profile_find(&group->profile, choice->key);
    if (choice->left_out || feature_usual_kind(feature) == FEATURE_ABSENT)
        return choice->optional;
    /* Without values, a view takes the kind from its empty lists. */
    return feature_filled_items(feature) > 0 || feature->empty[choice->kind] == feature_empty_items(feature);
}

/* Puts nested sequences together again, if the records have the lengths of every level. */
static void nest_sequences(const struct data_profile *profile, struct choice *choice)
{
    struct text key = {0}, steps = {0};
    int stem = (int)(choice->key.name.size - strlen(TFDS_FLAT_KEY)), level = choice->claim->flattened_levels;
    bool has_lengths = has_room(choice, level + 3, level + 1); /* with a picture's axes, or a string's */
    while (has_lengths && level-- > 0) {
        text_clear(&key);
        text_printf(&key, "%.*s" TFDS_LENGTHS_KEY "%d", stem, choice->key.name.data, level);
        has_lengths =
            feature_usual_kind(data_profile_find(profile, (struct feature_key){text_slice(&key), false})) ==
            FEATURE_INT64;
        text_add(&steps, steps.size ? ", nest: " : "nest: ");
        scalar_print_text(&steps, text_slice(&key));
    }
    if (has_lengths) {
        text_add(next_step(choice), text_string(&steps));
        choice->name_cut = strlen(TFDS_FLAT_KEY);
    }
    choice->steps.failed |= key.failed || steps.failed;
    text_free(&key);
    text_free(&steps);
}

/* A split that lacks the feature altogether, as test data may lack labels, is not counted, so that the others
 * keep a fixed shape. */
static void choose(const struct inference *inference, const struct schema *schema, struct choice *choice)
{
    struct feature_profile feature = *schema_profile(schema, choice);
    uint64_t records = 0;
    bool everywhere = true;
    feature.records = feature.kindless = 0;
    for (const struct group *group = inference->groups; group; group = group->next) {
        if (group->schema != schema)
            continue;
        const struct feature_profile *part = data_profile_find(&group->profile, choice->key);
        if (feature_usual_kind(part) == FEATURE_ABSENT) {
            everywhere = false;
            continue;
        }
        records += group->profile.records;
        feature.records += part->records;
        feature.kindless += part->kindless;
    }
    choice_make(choice, &feature, records);
    if (choice->has_claimed_shape && choice->claim->flattened_levels)
        nest_sequences(&schema->profile, choice);
    else if (choice->has_claimed_shape && choice->claim->has_shape_key)
        choice->name_cut = strlen(TFDS_VALUE_KEY);
    choice->optional = !everywhere && choice->can_be_optional;
}

/* Whether a batch may make a tensor of this name by itself, such as "x.offsets" for a feature "x". */
static bool looks_generated(const struct data_profile *profile, struct slice name)
{
    const char *dot = memrchr(name.data, '.', name.size);
    if (!dot || (strncmp(dot, ".offsets", 8) != 0 && strcmp(dot, ".lengths") != 0 &&
                 strcmp(dot, ".present") != 0 && strcmp(dot, ".shapes") != 0))
        return false;
    struct slice base = {name.data, (const uint8_t *)dot - name.data};
    return string_map_find(&profile->features[0], base) || string_map_find(&profile->features[1], base);
}

static bool keeps_its_name(const struct data_profile *profile, struct feature_key key)
{
    return key.name.size > 0 && !memchr(key.name.data, '\0', key.name.size) && utf8_valid(key.name) &&
           !slice_equal(key.name, slice_of("__metadata__")) && !looks_generated(profile, key.name) &&
           !(key.in_lists && string_map_find(&profile->features[0], key.name));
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
static feedfs_status name_tensors(struct schema *schema, feedfs_error *err)
{
    for (int keeps = 1; keeps >= 0; keeps--) {
        for (size_t i = 0; i < schema->choice_count; i++) {
            struct choice *choice = &schema->choices[i];
            struct feature_key key = choice->key;
            key.name.size -= choice->name_cut;
            bool is_fit = keeps_its_name(&schema->profile, key);
            if ((is_fit && !choice->name_cut) != keeps)
                continue;
            struct text wanted = {0};
            if (is_fit)
                text_append(&wanted, key.name.data, key.name.size);
            else
                write_other_name(&wanted, key);
            choice->name = wanted.failed ? NULL : take_name(&schema->names, text_string(&wanted));
            text_free(&wanted);
            if (!choice->name || choice_failed(choice))
                return error_nomem(err);
        }
    }
    return FEEDFS_OK;
}

static int compare_choices(const void *a, const void *b)
{
    const struct feature_key *left = &((const struct choice *)a)->key,
                             *right = &((const struct choice *)b)->key;
    return left->in_lists != right->in_lists ? left->in_lists - right->in_lists
                                             : slice_compare(left->name, right->name);
}

struct choice *schema_find_choice(const struct schema *schema, struct slice feature)
{
    struct choice wanted = {.key.name = feature};
    return bsearch(&wanted, schema->choices, schema->feature_count, sizeof wanted, compare_choices);
}

static void choose_some(const struct inference *inference, struct schema *schema, bool masks)
{
    for (size_t i = 0; i < schema->choice_count; i++) {
        if (schema->choices[i].is_mask == masks)
            choose(inference, schema, &schema->choices[i]);
    }
}

static feedfs_status choose_all(struct inference *inference, struct schema *schema, feedfs_error *err)
{
    const struct string_map *features = schema->profile.features;
    schema->feature_count = features[0].count + features[1].count;
    size_t most_stacks = schema->feature_count / 2;
    schema->choices =
        arena_zeroed(&inference->memory, schema->feature_count + most_stacks, sizeof *schema->choices);
    if (!schema->choices)
        return error_nomem(err);
    for (int in_lists = 0; in_lists < 2; in_lists++) {
        for (size_t i = 0; i < features[in_lists].count; i++)
            schema->choices[schema->choice_count++].key =
                (struct feature_key){features[in_lists].entries[i].key, in_lists};
    }
    qsort(schema->choices, schema->choice_count, sizeof *schema->choices, compare_choices);
    for (struct choice *choice = schema->choices; choice < schema->choices + schema->choice_count; choice++) {
        choice->kind = feature_usual_kind(schema_profile(schema, choice));
        if (schema->tfds && !choice->key.in_lists)
            choice->claim = string_map_find(&schema->tfds->features, choice->key.name);
    }
    TRY(schema_find_arrays(inference, schema, err));
    schema_find_pictures(schema);
    TRY(schema_find_masks(inference, schema, err));
    TRY(schema_check_rates(inference, schema, err));
    schema_find_objects(schema);
    choose_some(inference, schema, false);
    schema_lead_masks(inference, schema);
    choose_some(inference, schema, true);
    TRY(name_tensors(schema, err));
    TRY(schema_add_followers(inference, schema, err));
    schema_advise_augmentation(schema);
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
