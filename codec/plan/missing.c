#include "codec/plan/missing.h"

#include "codec/base/typo.h"

struct nearest {
    struct feature_key missing, best;
    size_t distance;
};

static feedfs_status note_if_nearer(void *context, struct feature_key key, struct feature feature)
{
    (void)feature;
    struct nearest *nearest = context;
    size_t distance = typo_distance(nearest->missing.name, key.name);
    if (distance < nearest->distance) {
        nearest->distance = distance;
        nearest->best = key;
    }
    return FEEDFS_OK;
}

bool missing_feature_hint(struct feature_key key, struct first_records first_records, struct text *hint)
{
    struct nearest nearest = {.missing = key, .distance = TYPO_FAR};
    struct arena scratch = {0};
    for (size_t i = 0; i < first_records.count; i++)
        example_walk(first_records.records[i], false, note_if_nearer, &nearest, &scratch, NULL);
    arena_free(&scratch);
    if (nearest.distance == 0)
        text_add(hint, key.in_lists ? "it is a plain feature, so leave out `feature_list`"
                                    : "it is a feature list, so add `feature_list: true`");
    else if (nearest.distance != TYPO_FAR)
        text_printf(hint, "the nearest name is \"%.*s\"", (int)nearest.best.name.size,
                    nearest.best.name.data);
    return nearest.distance == 0;
}
