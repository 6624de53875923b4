#include "codec/plan/size_features.h"

#include <math.h>

#include "codec/plan/leader.h"
#include "codec/steps/named_shape.h"

size_t size_features_list(const struct spec_tensor *tensor, struct slice names[MAX_SIZE_FEATURES])
{
    size_t count = 0;
    for (size_t i = 0; i < tensor->step_count; i++) {
        const struct step *step = &tensor->steps[i];
        const struct named_shape *named = step->type->shape ? step->type->shape(step->args) : NULL;
        for (int axis = 0; named && axis < named->shape.rank; axis++) {
            struct slice name = named->names[axis];
            if (name.data && size_features_find((struct size_features){names, count}, name) == count)
                names[count++] = name;
        }
    }
    return count;
}

static feedfs_status check_kind(struct feature_key key, const struct spec_tensor *tensor,
                                const struct first_features *features, feedfs_error *err)
{
    enum feature_kind kind;
    size_t index = wanted_index(features->wanted, key.name, false);
    struct text hint = {0};
    if (first_features_kind(features, index, !tensor->optional, &kind, NULL) == FEEDFS_OK) {
        if (kind != FEATURE_BYTES)
            return FEEDFS_OK;
        return error_set(err, FEEDFS_ERR_SPEC,
                         "a shape names the feature \"%s\", which holds bytes, not numbers", key.name.data);
    }
    bool is_list = wanted_missing_hint(key, features->first_records, &hint);
    error_format(err, FEEDFS_ERR_SPEC, 0, "a shape names the feature \"%s\", which no record has%s%s",
                 key.name.data, hint.size ? "; " : "",
                 is_list ? "sizes cannot come from a feature list" : text_string(&hint));
    text_free(&hint);
    return FEEDFS_ERR_SPEC;
}

feedfs_status size_features_compile(struct origin *origin, const struct spec_tensor *tensor,
                                    const struct first_features *features, struct arena *memory,
                                    feedfs_error *err)
{
    struct slice names[MAX_SIZE_FEATURES];
    size_t count = size_features_list(tensor, names), *keys;
    if (count == 0)
        return FEEDFS_OK;
    if (origin->concat)
        return error_set(
            err, FEEDFS_ERR_SPEC,
            "with `concat` it reads no feature, so its shape cannot name \"%s\"; reshape the parts",
            names[0].data);
    origin->sizes = (struct size_features){arena_copy(memory, names, count * sizeof *names), count};
    origin->size_keys = keys = arena_zeroed(memory, count, sizeof *keys);
    if (!origin->sizes.names || !keys)
        return error_nomem(err);
    for (size_t i = 0; i < count; i++) {
        keys[i] = wanted_index(features->wanted, names[i], false);
        TRY(check_kind((struct feature_key){names[i], false}, tensor, features, err));
    }
    return FEEDFS_OK;
}

static feedfs_status read_sizes(struct feature feature, struct ragged *sizes, struct run *run)
{
    bool is_float = feature.kind == FEATURE_FLOAT;
    *sizes = (struct ragged){0};
    if (feature.size == 0)
        return FEEDFS_OK;
    if (feature.kind == FEATURE_BYTES)
        return error_set(run->err, FEEDFS_ERR_DATA, "it holds bytes, where a shape needs numbers");
    size_t count = is_float ? feature.size / 4 : run->kernels->count_varints(feature.data, feature.size);
    int64_t *integers;
    uint32_t *lengths;
    TRY(op_allocate(run, count, sizeof *integers, &integers));
    TRY(op_allocate(run, count, sizeof *lengths, &lengths));
    if (is_float ? feature.size % 4
                 : !run->kernels->decode_varints(integers, count, feature.data, feature.size))
        return feature_malformed(run->err);
    for (size_t i = 0; i < count; i++) {
        float real = 0;
        if (is_float)
            memcpy(&real, feature.data + 4 * i, sizeof real);
        double size = is_float ? real : (double)integers[i];
        if (!(size >= 0 && size <= INT32_MAX && size == floor(size)))
            return error_set(run->err, FEEDFS_ERR_DATA, "%.10g is not the size of an axis", size);
        lengths[i] = (uint32_t)size;
    }
    *sizes = (struct ragged){lengths, count};
    return FEEDFS_OK;
}

feedfs_status size_features_read(const struct origin *origin, const struct feature *found,
                                 struct value *value, struct run *run)
{
    struct ragged *sizes;
    TRY(op_allocate(run, origin->sizes.count, sizeof *sizes, &sizes));
    value->sizes = sizes;
    size_t named = origin->sizes.count - (origin->leader != NULL);
    for (size_t i = 0; i < named; i++) {
        feedfs_status status = read_sizes(found[origin->size_keys[i]], &sizes[i], run);
        if (status == FEEDFS_ERR_DATA)
            error_prefix(run->err, "feature \"%s\"", origin->sizes.names[i].data);
        TRY(status);
    }
    return origin->leader ? leader_measure(origin->leader, found, &sizes[named], run) : FEEDFS_OK;
}
