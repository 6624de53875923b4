/* What a batch file's metadata says that its tensors mean. */
#include "codec/base/json_load.h"
#include "codec/batch/file.h"

static feedfs_status damaged(const char *key, feedfs_error *err)
{
    return error_set(err, FEEDFS_ERR_DATA, "its '%s' is not valid", key);
}

/* The word's index in `words`, whose first entry stands for an absent key. */
static feedfs_status read_word(const json_t *object, const char *key, const char *const *words, size_t count,
                               int *index, feedfs_error *err)
{
    const json_t *value = json_object_get(object, key);
    for (*index = (int)count - 1; *index > 0; --*index) {
        if (json_is_string(value) && strcmp(json_string_value(value), words[*index]) == 0)
            return FEEDFS_OK;
    }
    return value ? damaged(key, err) : FEEDFS_OK;
}

static feedfs_status read_list(const json_t *object, const char *key, struct arena *arena,
                               struct trait_list *list, feedfs_error *err)
{
    const json_t *array = json_object_get(object, key);
    if (!array)
        return FEEDFS_OK;
    if (!json_is_array(array))
        return damaged(key, err);
    size_t count = json_array_size(array);
    double *values = arena_zeroed(arena, count, sizeof *values);
    if (!values)
        return error_nomem(err);
    for (size_t i = 0; i < count; i++) {
        if (!json_is_number(json_array_get(array, i)))
            return damaged(key, err);
        values[i] = json_number_value(json_array_get(array, i));
    }
    *list = (struct trait_list){values, count};
    return FEEDFS_OK;
}

static feedfs_status read_form(const json_t *object, struct arena *arena, struct trait_form *form,
                               feedfs_error *err)
{
    static const char *const layouts[] = {[TRAIT_HW] = "hw", [TRAIT_HWC] = "hwc", [TRAIT_CHW] = "chw"};
    int layout;
    TRY(read_word(object, "layout", layouts, COUNT_OF(layouts), &layout, err));
    form->layout = (enum trait_layout)layout;
    TRY(read_list(object, "scale", arena, &form->scale, err));
    TRY(read_list(object, "mean", arena, &form->mean, err));
    return read_list(object, "std", arena, &form->std, err);
}

static feedfs_status read_follows(const json_t *object, struct arena *arena, struct trait_follows *follows,
                                  feedfs_error *err)
{
    static const char *const roles[] = {[TRAIT_AS_PICTURE] = "picture",
                                        [TRAIT_AS_LABELS] = "labels",
                                        [TRAIT_AS_BOXES] = "boxes",
                                        [TRAIT_AS_POINTS] = "points"};
    static const char *const formats[] = {[TRAIT_XYXY] = "xyxy",
                                          [TRAIT_YXYX] = "yxyx",
                                          [TRAIT_XYWH] = "xywh",
                                          [TRAIT_XY] = "xy",
                                          [TRAIT_YX] = "yx"};
    enum { FRACTION = 1, PIXELS };
    static const char *const units[] = {[FRACTION] = "fraction", [PIXELS] = "pixels"};
    int role, format, unit;
    TRY(read_word(object, "as", roles, COUNT_OF(roles), &role, err));
    TRY(read_word(object, "format", formats, COUNT_OF(formats), &format, err));
    TRY(read_word(object, "units", units, COUNT_OF(units), &unit, err));
    const char *leader = json_string_value(json_object_get(object, "tensor"));
    if (!leader || role == TRAIT_LEADS)
        return damaged("follows", err);
    if ((role == TRAIT_AS_BOXES) != (format >= TRAIT_XYXY && format <= TRAIT_XYWH) ||
        (role == TRAIT_AS_POINTS) != (format >= TRAIT_XY))
        return damaged("format", err);
    *follows = (struct trait_follows){.role = (enum trait_role)role,
                                      .leader = arena_copy(arena, leader, strlen(leader)),
                                      .format = (enum trait_format)format,
                                      .in_pixels = unit == PIXELS,
                                      .fill = json_number_value(json_object_get(object, "fill"))};
    return follows->leader ? FEEDFS_OK : error_nomem(err);
}

static feedfs_status read_copies(const json_t *object, uint64_t *copies, feedfs_error *err)
{
    const json_t *value = json_object_get(object, "copies");
    double count = json_number_value(value);
    if (value && !(count >= 1 && count <= UINT32_MAX))
        return damaged("copies", err);
    *copies = (uint64_t)count;
    return FEEDFS_OK;
}

static feedfs_status read_traits(const json_t *object, struct arena *arena, struct tensor_traits *traits,
                                 feedfs_error *err)
{
    static const char *const kinds[] = {
        [TRAIT_NUMBERS] = "numbers", [TRAIT_STRING] = "string", [TRAIT_PICTURE] = "picture"};
    int kind;
    TRY(read_word(object, "kind", kinds, COUNT_OF(kinds), &kind, err));
    if (kind == TRAIT_GENERATED)
        return damaged("kind", err);
    traits->kind = (enum trait_kind)kind;
    TRY(read_form(object, arena, &traits->stored, err));
    const char *side = json_string_value(json_object_get(object, "pad_side"));
    traits->pads_left = side && strcmp(side, "left") == 0;
    const char *why = json_string_value(json_object_get(object, "why_host_decodes"));
    if (why && !(traits->why_host_decodes = arena_copy(arena, why, strlen(why))))
        return error_nomem(err);
    TRY(read_copies(object, &traits->copies, err));
    const json_t *follows = json_object_get(object, "follows");
    if (follows)
        TRY(read_follows(follows, arena, &traits->follows, err));

    const json_t *deferred = json_object_get(object, "deferred");
    if (!deferred)
        return FEEDFS_OK;
    const char *dtype = json_string_value(json_object_get(deferred, "dtype"));
    if (!dtype || !dtype_from_name(dtype, &traits->deferred_dtype))
        return damaged("deferred", err);
    traits->is_deferred = true;
    TRY(read_list(deferred, "decoded_shape", arena, &traits->decoded_shape, err));
    return read_form(deferred, arena, &traits->deferred, err);
}

feedfs_status batch_file_traits(const struct batch_file *file, struct arena *arena,
                                const struct tensor_traits **out, feedfs_error *err)
{
    struct tensor_traits *traits = arena_zeroed(arena, file->tensor_count, sizeof *traits);
    if (!traits)
        return error_nomem(err);
    json_t *root;
    TRY(json_load_slice(&root, slice_of(file->traits), JSON_DECODE_INT_AS_REAL | JSON_REJECT_DUPLICATES,
                        err));
    feedfs_status status = FEEDFS_OK;
    if (!json_is_object(root))
        status = error_set(err, FEEDFS_ERR_DATA, "damaged batch header: 'tensors' is not a JSON object");
    for (size_t i = 0; i < file->tensor_count && status == FEEDFS_OK; i++) {
        const json_t *object = json_object_get(root, file->tensors[i].name);
        if (object)
            status = read_traits(object, arena, &traits[i], err);
        if (status == FEEDFS_ERR_DATA)
            error_prefix(err, "damaged batch header: the description of '%s'", file->tensors[i].name);
    }
    json_decref(root);
    *out = traits;
    return status;
}
