#include "fs/infer/tfds.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "codec/base/json_load.h"
#include "codec/base/text_file.h"

#define FEATURES_FILE "features.json"
#define INFO_FILE "dataset_info.json"
#define MAX_METADATA_BYTES (UINT64_C(1) << 26)
#define MAX_NESTING 32

enum family {
    FAMILY_DICT,
    FAMILY_SEQUENCE,
    FAMILY_OPTIONAL,
    FAMILY_TENSOR,
    FAMILY_SOUND,
    FAMILY_PICTURE,
    FAMILY_VIDEO,
    FAMILY_BOX,
    FAMILY_SCALAR,
    FAMILY_TRANSLATION,
    FAMILY_TRANSLATIONS
};

/* Newer files say what a node is by the member it has, and older ones by its class. */
static const struct {
    const char *member, *class;
    enum family family;
} families[] = {
    {"featuresDict", "FeaturesDict", FAMILY_DICT},
    {"sequence", "Sequence", FAMILY_SEQUENCE},
    {"sequence", "Dataset", FAMILY_SEQUENCE},
    {"optional", "Optional", FAMILY_OPTIONAL},
    {"tensor", "Tensor", FAMILY_TENSOR},
    {"tensor", "Scalar", FAMILY_TENSOR},
    {"audio", "Audio", FAMILY_SOUND},
    {"image", "Image", FAMILY_PICTURE},
    {"image", "LabeledImage", FAMILY_PICTURE},
    {"video", "Video", FAMILY_VIDEO},
    {"boundingBox", "BBoxFeature", FAMILY_BOX},
    {"classLabel", "ClassLabel", FAMILY_SCALAR},
    {"text", "Text", FAMILY_SCALAR},
    {"translation", "Translation", FAMILY_TRANSLATION},
    {"translation", "TranslationVariableLanguages", FAMILY_TRANSLATIONS},
};

static const char *string_at(const json_t *object, const char *key)
{
    const char *string = json_string_value(json_object_get(object, key));
    return string ? string : "";
}

/* Integers are often strings, and an unknown size is -1 or null. */
static int64_t size_of(const json_t *value)
{
    int64_t size =
        json_is_string(value) ? strtoll(json_string_value(value), NULL, 10) : json_integer_value(value);
    return size > 0 ? size : DIM_RAGGED;
}

static bool add_axis(struct spec_shape *shape, int64_t size)
{
    if (shape->rank == MAX_RANK)
        return false;
    shape->dims[shape->rank++] = size;
    return true;
}

/* Newer files spell a key in camel case, and older ones with underscores. */
static const json_t *member_at(const json_t *object, const char *newer, const char *older)
{
    const json_t *member = json_object_get(object, newer);
    return member ? member : json_object_get(object, older);
}

/* Files from before there were several formats name none, and mean the first. */
static const struct tfds_box *box_of(const json_t *body)
{
    static const struct tfds_box boxes[] = {
        {"REL_YXYX", "yxyx", false, "ymin, xmin, ymax, xmax, in fractions of the picture"},
        {"REL_XYXY", "xyxy", false, "xmin, ymin, xmax, ymax, in fractions of the picture"},
        {"YXYX", "yxyx", true, "ymin, xmin, ymax, xmax, in pixels"},
        {"XYXY", "xyxy", true, "xmin, ymin, xmax, ymax, in pixels"},
        {"XYWH", "xywh", true, "x, y, width, height, in pixels"},
    };
    const char *name = json_string_value(member_at(body, "bboxFormat", "bbox_format"));
    for (size_t i = 0; i < COUNT_OF(boxes); i++) {
        if (!name || strcasecmp(name, boxes[i].name) == 0)
            return &boxes[i];
    }
    return NULL;
}

static enum tfds_encoding encoding_of(const json_t *body, enum family family)
{
    if (family == FAMILY_PICTURE || family == FAMILY_VIDEO)
        return TFDS_PICTURE;
    if (json_is_true(member_at(body, "lazyDecode", "lazy_decode")))
        return TFDS_SOUND_FILE;
    const char *encoding = string_at(body, "encoding");
    if (strcasecmp(encoding, "bytes") == 0)
        return TFDS_BYTES;
    return strcasecmp(encoding, "zlib") == 0 ? TFDS_ZLIB : TFDS_VALUES;
}

static bool describe_leaf(const json_t *body, enum family family, struct tfds_feature *feature)
{
    feature->is_optional |= json_is_true(json_object_get(body, "optional"));
    if (family == FAMILY_SCALAR) {
        feature->classes = size_of(member_at(body, "numClasses", "num_classes"));
        return true;
    }
    if (family == FAMILY_BOX) {
        feature->box = box_of(body);
        return add_axis(&feature->shape, 4);
    }
    const json_t *shape = json_object_get(body, "shape");
    if (json_is_object(shape))
        shape = json_object_get(shape, "dimensions");
    for (size_t axis = 0; axis < json_array_size(shape); axis++) {
        bool is_frames = family == FAMILY_VIDEO && axis == 0;
        if (!add_axis(is_frames ? &feature->outer : &feature->shape, size_of(json_array_get(shape, axis))))
            return false;
    }
    feature->encoding = encoding_of(body, family);
    feature->has_dtype = dtype_from_name(string_at(body, "dtype"), &feature->dtype);
    feature->rate = size_of(member_at(body, "sampleRate", "sample_rate"));
    feature->has_classes =
        member_at(body, "label", "labels") || json_is_true(member_at(body, "useColormap", "use_colormap"));
    return true;
}

/* The functions below return false when memory runs out. What they cannot understand they pass over. */

static bool put_key(struct tfds *tfds, const char *key, const char *ending,
                    const struct tfds_feature *feature)
{
    struct text whole = {0};
    text_printf(&whole, "%s%s", key, ending);
    bool fine =
        !whole.failed && string_map_put(&tfds->features, text_slice(&whole), feature, sizeof *feature);
    text_free(&whole);
    return fine;
}

/* TFDS stores nested sequences as a ragged tensor: all items under one key, and each level's lengths under
 * another. Other writers put those of fixed lengths under the key itself. */
static bool put_stored(struct tfds *tfds, const char *key, const char *ending, struct tfds_feature feature)
{
    const struct tfds_feature lengths = {.outer = {1, {DIM_RAGGED}}};
    char longer[64];
    bool fine = put_key(tfds, key, ending, &feature), inner_varies = false;
    for (int axis = 1; axis < feature.outer.rank; axis++) {
        snprintf(longer, sizeof longer, "%s" TFDS_LENGTHS_KEY "%d", ending, axis - 1);
        fine = fine && put_key(tfds, key, longer, &lengths);
        inner_varies |= feature.outer.dims[axis] == DIM_RAGGED;
    }
    if (!fine || feature.outer.rank < 2)
        return fine;
    feature.flattened_levels = inner_varies ? feature.outer.rank - 1 : 0;
    feature.has_shape_key = false;
    feature.outer = inner_varies ? lengths.outer : feature.outer;
    snprintf(longer, sizeof longer, "%s" TFDS_FLAT_KEY, ending);
    return put_key(tfds, key, longer, &feature);
}

static bool put_leaf(struct tfds *tfds, const char *key, struct tfds_feature feature)
{
    if (!put_stored(tfds, key, "", feature))
        return false;
    if ((feature.encoding != TFDS_BYTES && feature.encoding != TFDS_ZLIB) ||
        variable_axes(&feature.shape) < 2)
        return true;
    struct tfds_feature sizes = {
        .outer = feature.outer, .shape = {1, {feature.shape.rank}}, .has_dtype = true, .dtype = FEEDFS_INT32};
    feature.has_shape_key = true;
    return put_stored(tfds, key, TFDS_SHAPE_KEY, sizes) && put_stored(tfds, key, TFDS_VALUE_KEY, feature);
}

/* A text for each language, or two sequences for whichever languages a record has. */
static bool put_translation(struct tfds *tfds, const json_t *body, enum family family, const char *key,
                            struct tfds_feature around)
{
    const json_t *languages = json_object_get(body, "languages");
    bool varies = family == FAMILY_TRANSLATIONS || json_is_true(member_at(body, "variableLanguagesPerExample",
                                                                          "variable_languages_per_example"));
    if (varies && !add_axis(&around.outer, DIM_RAGGED))
        return true;
    bool fine = true;
    for (size_t i = 0; fine && i < (varies ? 2 : json_array_size(languages)); i++) {
        static const char *const pair[] = {"language", "translation"};
        const char *name = varies ? pair[i] : json_string_value(json_array_get(languages, i));
        struct text path = {0};
        text_printf(&path, "%s%s%s", key, *key ? "/" : "", name ? name : "");
        fine = !path.failed && put_leaf(tfds, text_string(&path), around);
        text_free(&path);
    }
    return fine;
}

/* `around` has what the enclosing nodes say. */
static bool walk_node(struct tfds *tfds, json_t *node, const char *key, struct tfds_feature around,
                      int depth);

static bool walk_members(struct tfds *tfds, json_t *members, const char *key, struct tfds_feature around,
                         int depth)
{
    const char *name;
    json_t *member;
    json_object_foreach(members, name, member)
    {
        struct text path = {0};
        text_printf(&path, "%s%s%s", key, *key ? "/" : "", name);
        bool fine = !path.failed && walk_node(tfds, member, text_string(&path), around, depth + 1);
        text_free(&path);
        if (!fine)
            return false;
    }
    return true;
}

static bool is_node(const json_t *value)
{
    return *string_at(value, "type") || *string_at(value, "pythonClassName");
}

static bool walk_body(struct tfds *tfds, json_t *body, enum family family, const char *key,
                      struct tfds_feature around, int depth)
{
    if (family == FAMILY_DICT) {
        json_t *members = json_object_get(body, "features");
        return walk_members(tfds, members && !is_node(members) ? members : body, key, around, depth);
    }
    if (family == FAMILY_SEQUENCE && !add_axis(&around.outer, size_of(json_object_get(body, "length"))))
        return true;
    around.is_optional |= family == FAMILY_OPTIONAL;
    if (family == FAMILY_SEQUENCE || family == FAMILY_OPTIONAL)
        return walk_node(tfds, json_object_get(body, "feature"), key, around, depth + 1);
    if (family == FAMILY_TRANSLATION || family == FAMILY_TRANSLATIONS)
        return put_translation(tfds, body, family, key, around);
    return !describe_leaf(body, family, &around) || put_leaf(tfds, key, around);
}

static bool walk_node(struct tfds *tfds, json_t *node, const char *key, struct tfds_feature around, int depth)
{
    /* A class with no member of its own has the older form, as text in "jsonFeature". */
    json_t *text = json_object_get(json_object_get(node, "jsonFeature"), "json");
    json_t *content = text ? text : json_object_get(node, "content");
    const char *type = string_at(node, text ? "pythonClassName" : "type"), *dot = strrchr(type, '.');
    for (size_t i = 0; i < COUNT_OF(families) && depth < MAX_NESTING; i++) {
        bool is_old = strcmp(dot ? dot + 1 : type, families[i].class) == 0;
        json_t *body = is_old ? content : json_object_get(node, families[i].member);
        if (!body)
            continue;
        if (!json_is_string(body))
            json_incref(body);
        else if (json_load_slice(&body, slice_of(json_string_value(body)), 0, NULL) != FEEDFS_OK)
            return false;
        bool fine = walk_body(tfds, body, families[i].family, key, around, depth);
        json_decref(body);
        return fine;
    }
    return true;
}

static bool walk_splits(struct tfds *tfds, const json_t *splits)
{
    for (size_t i = 0; i < json_array_size(splits); i++) {
        const json_t *split = json_array_get(splits, i), *lengths = json_object_get(split, "shardLengths");
        if (!*string_at(split, "name"))
            continue;
        uint64_t *records =
            string_map_add(&tfds->splits, slice_of(string_at(split, "name")), sizeof *records);
        if (!records)
            return false;
        for (size_t shard = 0; shard < json_array_size(lengths); shard++) {
            int64_t length = size_of(json_array_get(lengths, shard));
            *records += length > 0 ? length : 0;
        }
    }
    return true;
}

/* Returns whether there is such a file. *status tells whether it was read. */
static bool read_if_there(const char *path, const struct fetcher *fetcher, struct text *raw,
                          feedfs_status *status, feedfs_error *why)
{
    struct stat info;
    /* A web server is asked only for what its user has named. */
    if (address_is_https(path) ||
        (!path_is_address(path) && (stat(path, &info) != 0 || !S_ISREG(info.st_mode))))
        return false;
    *status = fetcher_read(fetcher, path, MAX_METADATA_BYTES, raw, why);
    return *status != FEEDFS_ERR_IO || why->sys_errno != ENOENT;
}

/* *json is NULL if the file is missing or of no use. */
static feedfs_status load(struct tfds *tfds, const char *folder, const char *name,
                          const struct fetcher *fetcher, json_t **json, feedfs_error *err)
{
    struct text path = {0}, raw = {0}, text = {0};
    feedfs_status status, outcome = FEEDFS_OK;
    feedfs_error why;
    *json = NULL;
    text_printf(&path, "%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", name);
    if (read_if_there(text_string(&path), fetcher, &raw, &status, &why)) {
        /* A temporary failure is an error, since going on without the file would give another spec. */
        if (status != FEEDFS_OK && status != FEEDFS_ERR_SPEC && why.sys_errno != EACCES)
            outcome = status;
        if (outcome != FEEDFS_OK && err)
            *err = why;
        if (status == FEEDFS_OK && !text_file_decode(&text, text_slice(&raw)))
            outcome = json_load_slice(json, text_slice(&text), 0, err);
        if (!*json)
            tfds->unreadable = name;
        digest_add_string(&tfds->digest, name);
        digest_add(&tfds->digest, text_string(&text), text.size);
    }
    bool failed = path.failed || raw.failed || text.failed;
    text_free(&text);
    text_free(&raw);
    text_free(&path);
    return failed ? error_nomem(err) : outcome;
}

feedfs_status tfds_read(struct tfds *tfds, const char *folder, const struct fetcher *fetcher,
                        feedfs_error *err)
{
    json_t *features = NULL, *info = NULL;
    feedfs_status status = load(tfds, folder, FEATURES_FILE, fetcher, &features, err);
    if (status == FEEDFS_OK)
        status = load(tfds, folder, INFO_FILE, fetcher, &info, err);
    if (status == FEEDFS_OK && (!walk_node(tfds, features, "", (struct tfds_feature){0}, 0) ||
                                !walk_splits(tfds, json_object_get(info, "splits"))))
        status = error_nomem(err);
    json_decref(info);
    json_decref(features);
    return status;
}

void tfds_free(struct tfds *tfds)
{
    string_map_free(&tfds->features);
    string_map_free(&tfds->splits);
}

bool tfds_reads(const char *name)
{
    return strcmp(name, FEATURES_FILE) == 0 || strcmp(name, INFO_FILE) == 0;
}
