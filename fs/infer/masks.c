#include "fs/infer/masks.h"

#include <ctype.h>
#include <strings.h>

#include "codec/image/formats.h"
#include "fs/source/source.h"

#define RECORDS_TRIED 64
#define PICTURES_TRIED 8
#define LARGEST_TRIED (UINT64_C(16) << 20) /* bytes of pixels */
#define MOST_CLASSES 64
#define PIXELS_PER_CHANGE 4 /* at least, along the rows of a flat picture */
#define PIXELS_PER_CLASS 8  /* at least, or a tiny photo would pass */

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

static bool holds_any(const char *name, const char *const *parts)
{
    while (*parts && !strcasestr(name, *parts))
        parts++;
    return *parts;
}

/* With no letter on either side. */
static bool holds_any_word(const char *name, const char *const *words)
{
    for (; *words; words++) {
        for (const char *at = name; (at = strcasestr(at, *words)); at++) {
            if ((at == name || !isalpha((uint8_t)at[-1])) && !isalpha((uint8_t)at[strlen(*words)]))
                return true;
        }
    }
    return false;
}

static bool is_named_as_mask(const char *name)
{
    return holds_any(name, WORDS("mask", "segment", "label", "annotation", "class", "instance", "trimap",
                                 "semantic", "panoptic")) ||
           holds_any_word(name, WORDS("seg", "segm", "segmap", "semseg"));
}

/* These are masks in some data sets, and photos in others. */
static bool is_named_as_target(const char *name)
{
    return holds_any(name, WORDS("target", "truth")) || holds_any_word(name, WORDS("gt"));
}

/* Scans and line drawings have few colors too. */
static bool is_named_as_input(const char *name)
{
    const char *last = strrchr(name, '/');
    return strcasecmp(name, "image/encoded") == 0 ||
           holds_any_word(last ? last + 1 : name,
                          WORDS("image", "images", "img", "photo", "frame", "frames"));
}

/* What a feature's first pictures show. */
struct look {
    size_t pictures;
    bool many_colors, several_colors;
    bool shaded; /* many colors, and not in flat patches as the many instances of a mask are */
    bool lossy;
    struct arena scratch;
};

/* Stops counting past MOST_CLASSES. */
static size_t count_colors(const uint8_t *pixels, size_t count, size_t pixel_size)
{
    uint64_t colors[MOST_CLASSES + 1];
    size_t known = 0;
    for (size_t i = 0, at = 0; i < count && known <= MOST_CLASSES; i++) {
        uint64_t color = 0;
        memcpy(&color, pixels + i * pixel_size, pixel_size);
        if (known > 0 && colors[at] == color)
            continue;
        for (at = 0; at < known && colors[at] != color;)
            at++;
        colors[at] = color;
        known += at == known;
    }
    return known;
}

static bool is_flat(const uint8_t *pixels, size_t count, size_t pixel_size)
{
    size_t changes = 0;
    for (size_t i = 1; i < count; i++)
        changes += memcmp(pixels + i * pixel_size, pixels + (i - 1) * pixel_size, pixel_size) != 0;
    return changes * PIXELS_PER_CHANGE <= count;
}

static feedfs_status look_at_picture(struct look *look, struct slice file, feedfs_error *err)
{
    struct arena temporary = {0};
    struct decode_job job = {.file = file, .temporary = &temporary};
    TRY(picture_probe(&job.info, file, err));
    look->lossy |= job.info.format == PICTURE_JPEG;
    job.channels = job.info.channels <= 2 ? 1 : 3;
    job.needed = (struct region){0, 0, job.info.height, job.info.width};
    size_t count = (size_t)job.info.height * job.info.width,
           pixel_size = (size_t)job.channels * job.info.depth / 8;
    if (look->lossy || count * pixel_size > LARGEST_TRIED)
        return FEEDFS_OK;
    if (!(job.pixels = arena_alloc(&look->scratch, count * pixel_size)))
        return error_nomem(err);
    feedfs_status status = (job.info.format == PICTURE_PNG ? png_file_decode : webp_file_decode)(&job, err);
    arena_free(&temporary);
    TRY(status);
    size_t colors = count_colors(job.pixels, count, pixel_size);
    look->pictures++;
    look->many_colors |= colors > MOST_CLASSES;
    look->shaded |= colors > MOST_CLASSES && !is_flat(job.pixels, count, pixel_size);
    look->several_colors |= colors > 1 && colors * PIXELS_PER_CLASS <= count;
    return FEEDFS_OK;
}

static feedfs_status look_at_record(struct look *look, const struct feature_finder *finder,
                                    struct slice record, feedfs_error *err)
{
    struct feature feature;
    struct slice file;
    arena_reset(&look->scratch);
    TRY(example_find(finder, record, &feature, &look->scratch, err));
    if (feature.kind == FEATURE_STEPS && feature.size > 0) {
        struct feature steps = feature;
        TRY(feature_next_step(&steps, &feature, &look->scratch, err));
    }
    if (feature.kind != FEATURE_BYTES || feature.size == 0)
        return FEEDFS_OK;
    TRY(feature_next_string(&feature, &file, err));
    return look_at_picture(look, file, err);
}

static feedfs_status look_at_shards(struct look *look, struct reader *reader, struct shard_list shards,
                                    const struct feature_finder *finder, feedfs_error *err)
{
    size_t tried = 0;
    for (size_t i = 0; i < shards.count; i++) {
        for (uint64_t number = 0; number < shards.shards[i]->records; number++) {
            if (tried++ == RECORDS_TRIED || look->pictures == PICTURES_TRIED || look->many_colors ||
                look->lossy)
                return FEEDFS_OK;
            struct slice record;
            feedfs_status status = reader_read(reader, shards.shards[i], number, 0, &record, err);
            if (status == FEEDFS_OK)
                status = look_at_record(look, finder, record, err);
            if (status != FEEDFS_OK && status != FEEDFS_ERR_DATA) {
                shard_blame(shards.shards[i], number, err);
                return status;
            }
        }
    }
    return FEEDFS_OK;
}

/* In the first view that has the feature. */
static feedfs_status look_at_feature(struct look *look, const struct inference *inference,
                                     const struct schema *schema, struct feature_key key, feedfs_error *err)
{
    const struct group *group = inference->groups;
    while (group->schema != schema || !string_map_find(&group->survey.columns[key.in_lists], key.name))
        group = group->next;
    struct arena memory = {0};
    const struct feature_finder *finder = feature_finder_new(&key, 1, &memory);
    struct reader *reader = source_new_reader(inference->source);
    feedfs_status status =
        finder && reader ? look_at_shards(look, reader, group->shards, finder, err) : error_nomem(err);
    reader_free(reader);
    arena_free(&memory);
    arena_free(&look->scratch);
    return status;
}

static const struct string_contents *strings_of(const struct schema *schema, struct feature_key key)
{
    const struct feature_profile *column = string_map_find(&schema->survey.columns[key.in_lists], key.name);
    return &column->strings;
}

feedfs_status masks_find(const struct inference *inference, struct schema *schema, feedfs_error *err)
{
    size_t picture_features = 0;
    for (size_t i = 0; i < schema->choice_count; i++)
        picture_features += strings_of(schema, schema->choices[i].key)->pictures.heights.count > 0;
    for (struct choice *choice = schema->choices; choice < schema->choices + schema->choice_count; choice++) {
        const struct string_contents *strings = strings_of(schema, choice->key);
        const char *name = (const char *)choice->key.name.data;
        if (strings->pictures.heights.count == 0)
            continue;
        choice->is_mask =
            is_named_as_mask(name) || strings->pictures.palettes == strings->pictures.heights.count;
        bool is_grey = strings->pictures.channels.high == 1, is_target = is_named_as_target(name);
        bool is_input = is_named_as_input(name) || picture_features == 1;
        if (choice->is_mask || (is_input && !is_target))
            continue;
        struct look look = {0};
        TRY(look_at_feature(&look, inference, schema, choice->key, err));
        choice->is_mask = !look.lossy && ((is_grey && is_target && !look.shaded) ||
                                          (look.several_colors && !look.many_colors));
    }
    return FEEDFS_OK;
}
