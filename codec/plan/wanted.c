#include "codec/plan/wanted.h"

#include <stdlib.h>

static int compare_keys(const void *left, const void *right)
{
    const struct feature_key *a = left, *b = right;
    if (a->in_lists != b->in_lists)
        return a->in_lists - b->in_lists;
    int order = memcmp(a->name.data, b->name.data, min_u64(a->name.size, b->name.size));
    return order ? order : (a->name.size > b->name.size) - (a->name.size < b->name.size);
}

feedfs_status wanted_from_view(struct wanted *wanted, const struct spec_view *view, struct arena *memory,
                               feedfs_error *err)
{
    size_t most = 1, count = 0, distinct = 0;
    for (size_t t = 0; t < view->tensor_count; t++)
        most += view->tensors[t].from_count;
    struct feature_key *keys = arena_zeroed(memory, most, sizeof *keys);
    if (!keys)
        return error_nomem(err);
    for (size_t t = 0; t < view->tensor_count; t++) {
        for (size_t i = 0; i < view->tensors[t].from_count; i++)
            keys[count++] = (struct feature_key){view->tensors[t].from[i], view->tensors[t].feature_list};
    }
    if (view->split.by.data)
        keys[count++] = (struct feature_key){view->split.by, false};
    qsort(keys, count, sizeof *keys, compare_keys);
    for (size_t i = 0; i < count; i++) {
        if (distinct == 0 || compare_keys(&keys[distinct - 1], &keys[i]) != 0)
            keys[distinct++] = keys[i];
    }
    if (distinct > MAX_FEATURES)
        return error_set(err, FEEDFS_ERR_SPEC, "%s:%d: the view reads %zu features, and the limit is %d",
                         view->origin, view->line, distinct, MAX_FEATURES);
    *wanted = (struct wanted){keys, distinct, feature_finder_new(keys, distinct, memory)};
    return wanted->finder ? FEEDFS_OK : error_nomem(err);
}

size_t wanted_index(const struct wanted *wanted, struct slice name, bool in_lists)
{
    const struct feature_key key = {name, in_lists};
    return (const struct feature_key *)bsearch(&key, wanted->keys, wanted->count, sizeof key, compare_keys) -
           wanted->keys;
}

static enum evidence evidence_of_values(struct feature feature)
{
    if (feature.kind == FEATURE_ABSENT)
        return EVIDENCE_NONE;
    return feature.kind == FEATURE_NO_KIND ? EVIDENCE_NAME : feature.size ? EVIDENCE_VALUES : EVIDENCE_KIND;
}

enum evidence feature_evidence(struct feature feature, enum feature_kind *kind, struct arena *scratch)
{
    struct feature best = feature, step;
    if (feature.kind == FEATURE_STEPS) {
        best = (struct feature){.kind = FEATURE_NO_KIND};
        while (best.size == 0 && feature.size > 0 &&
               feature_next_step(&feature, &step, scratch, NULL) == FEEDFS_OK) {
            if (evidence_of_values(step) > evidence_of_values(best))
                best = step;
        }
    }
    *kind = best.kind;
    return evidence_of_values(best);
}

struct nearest {
    struct feature_key missing, best;
    size_t distance;
};

static feedfs_status note_if_nearer(void *context, struct feature_key key, struct feature feature)
{
    (void)feature;
    struct nearest *nearest = context;
    size_t distance = edit_distance(nearest->missing.name, key.name);
    if (distance < nearest->distance) {
        nearest->distance = distance;
        nearest->best = key;
    }
    return FEEDFS_OK;
}

feedfs_status wanted_missing(struct feature_key key, struct witnesses witnesses, feedfs_error *err)
{
    struct nearest nearest = {.missing = key, .distance = SIZE_MAX};
    struct arena scratch = {0};
    for (size_t i = 0; i < witnesses.count; i++)
        example_walk(witnesses.records[i], false, note_if_nearer, &nearest, &scratch, NULL);
    arena_free(&scratch);

    struct text fix = {0};
    if (nearest.distance == 0)
        text_printf(&fix, key.in_lists ? "it is a plain feature, so leave out `feature_list`"
                                       : "it is a feature list, so add `feature_list: true`");
    else if (nearest.distance != SIZE_MAX)
        text_printf(&fix, "the nearest name is \"%.*s\"; ", (int)nearest.best.name.size,
                    nearest.best.name.data);
    if (nearest.distance != 0)
        text_add(&fix, "`optional: true` lets a tensor do without");
    error_format(err, FEEDFS_ERR_SPEC, 0, "no record has the feature%s \"%.*s\": %s",
                 key.in_lists ? " list" : "", (int)key.name.size, key.name.data, text_string(&fix));
    text_free(&fix);
    return FEEDFS_ERR_SPEC;
}
