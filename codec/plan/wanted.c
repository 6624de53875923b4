#include "codec/plan/wanted.h"

#include <stdlib.h>

#include "codec/plan/missing.h"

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
        return spec_fail(view, view->line, err, "the view reads %zu features, and the limit is %d", distinct,
                         MAX_FEATURES);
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

enum evidence feature_evidence(struct feature feature, enum feature_kind *kind)
{
    struct feature best = feature, step;
    if (feature.kind == FEATURE_STEPS) {
        best = (struct feature){.kind = FEATURE_NO_KIND};
        while (best.size == 0 && feature.size > 0 &&
               feature_next_step(&feature, &step, NULL, NULL) == FEEDFS_OK) {
            if (evidence_of_values(step) > evidence_of_values(best))
                best = step;
        }
    }
    *kind = best.kind;
    return evidence_of_values(best);
}

feedfs_status wanted_missing(struct feature_key key, struct first_records first_records, feedfs_error *err)
{
    struct text fix = {0};
    if (!missing_feature_hint(key, first_records, &fix))
        text_printf(&fix, "%s`optional: true` lets a tensor do without", fix.size ? "; " : "");
    error_format(err, FEEDFS_ERR_SPEC, 0, "no record has the feature%s \"%.*s\": %s",
                 key.in_lists ? " list" : "", (int)key.name.size, key.name.data, text_string(&fix));
    text_free(&fix);
    return FEEDFS_ERR_SPEC;
}
