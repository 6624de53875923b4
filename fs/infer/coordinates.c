#include "fs/infer/coordinates.h"

#include <inttypes.h>

#include "codec/yaml/scalar.h"

#define LONGEST_NAME 256

/* Features whose names differ only in these words, which have one size and are in the order of `format`. */
static const struct spelling {
    const char *words[BOX_NUMBERS];
    const char *format;
    size_t stem_size; /* how much of the first word belongs to the stem */
} spellings[] = {
    {{"xmin", "ymin", "xmax", "ymax"}, "xyxy", 0},
    {{"x_min", "y_min", "x_max", "y_max"}, "xyxy", 0},
    {{"keypoint/x", "keypoint/y"}, "xy", sizeof "keypoint" - 1},
};

static bool find_parts(const struct schema *schema, struct slice first, const struct spelling *spelling,
                       struct coordinates *out)
{
    size_t size = strlen(spelling->words[0]);
    const uint8_t *word = memmem(first.data, first.size, spelling->words[0], size);
    uint8_t name[LONGEST_NAME];
    if (!word || first.size > sizeof name)
        return false;
    memcpy(name, first.data, first.size);
    size_t before = word - first.data, stem = before + spelling->stem_size;
    while (stem > 0 && first.data[stem - 1] && strchr("/_-. ", first.data[stem - 1]))
        stem--;
    *out = (struct coordinates){.format = spelling->format, .stem = {first.data, stem}};
    for (; out->numbers < BOX_NUMBERS && spelling->words[out->numbers]; out->numbers++) {
        memcpy(name + before, spelling->words[out->numbers], size);
        if (!(out->parts[out->part_count++] = schema_find_choice(schema, (struct slice){name, first.size})))
            return false;
    }
    return true;
}

/* The Object Detection API stores a point that is not marked as 0, 0, with a visibility of 0. */
static void add_visibility(const struct schema *schema, struct coordinates *points)
{
    static const char ending[] = "/visibility";
    char name[LONGEST_NAME + sizeof ending];
    memcpy(name, points->stem.data, points->stem.size);
    memcpy(name + points->stem.size, ending, sizeof ending);
    struct choice *third = schema_find_choice(schema, slice_of(name));
    if (third && third->kind == FEATURE_INT64 &&
        coordinates_per_value(&schema->profile, points, third) == 1) {
        points->parts[2] = third;
        points->numbers = points->part_count = 3;
    }
}

bool coordinates_at(const struct schema *schema, const struct choice *choice, struct coordinates *out)
{
    if (choice->key.in_lists || choice->stack.size ||
        feature_filled_items(schema_profile(schema, choice)) == 0)
        return false;
    const struct tfds_feature *claim = choice->claim;
    bool found = claim && claim->box && claim->outer.rank <= 1;
    if (found)
        *out = (struct coordinates){BOX_NUMBERS,
                                    {schema_find_choice(schema, choice->key.name)},
                                    1,
                                    claim->box->format,
                                    .stem = choice->key.name};
    for (size_t i = 0; i < COUNT_OF(spellings) && !found; i++)
        found = find_parts(schema, choice->key.name, &spellings[i], out);
    if (found && out->numbers < BOX_NUMBERS)
        add_visibility(schema, out);
    if (found)
        coordinates_check(schema, out);
    return found;
}

struct units_tally {
    uint64_t records; /* without those that hold only 0 or -1, which writers store for "no object" */
    uint64_t in_pixels;
};

/* A box in pixels may start at 0, but hardly ends there, so the part with most large values counts. */
static struct units_tally tally_units(const struct data_profile *profile,
                                      const struct coordinates *coordinates)
{
    struct units_tally most = {0};
    int places = coordinates->numbers == BOX_NUMBERS ? coordinates->part_count : 2;
    for (int i = 0; i < places; i++) {
        const struct feature_profile *part = data_profile_find(profile, coordinates->parts[i]->key);
        if (!part)
            continue;
        most.records = max_u64(most.records, feature_filled_items(part) - part->blank_floats);
        most.in_pixels = max_u64(most.in_pixels, part->beyond_fractions + part->lengths[FEATURE_INT64].count);
    }
    return most;
}

static void judge_units(const struct schema *schema, struct coordinates *coordinates)
{
    const struct choice *first = coordinates->parts[0];
    struct units_tally tally = tally_units(&schema->profile, coordinates);
    uint64_t records = tally.records, in_pixels = tally.in_pixels;
    coordinates->is_in_pixels = 2 * in_pixels > records;
    /* Points that were not marked are often stored as 0, which is no sign of fractions. */
    if (coordinates->numbers < BOX_NUMBERS && in_pixels * DAMAGE_RARITY > records) {
        coordinates->is_in_pixels = true;
        return;
    }
    coordinates->strays = coordinates->is_in_pixels ? records - in_pixels : in_pixels;
    const struct tfds_box *claimed = first->claim ? first->claim->box : NULL;
    if (coordinates->strays * DAMAGE_RARITY > records)
        coordinates->fault = "are fractions of the picture in some records and pixels in others";
    else if (claimed && claimed->is_in_pixels != coordinates->is_in_pixels)
        coordinates->fault = "do not have the units that features.json says";
}

void coordinates_check(const struct schema *schema, struct coordinates *coordinates)
{
    const struct feature_profile *first = schema_profile(schema, coordinates->parts[0]);
    for (int i = 0; i < coordinates->part_count; i++) {
        const struct choice *choice = coordinates->parts[i];
        const struct feature_profile *part = schema_profile(schema, choice);
        const struct size_stats *lengths = &part->lengths[choice->kind];
        if (choice->kind == FEATURE_BYTES || choice->left_out || lengths->count == 0)
            coordinates->fault = "are not all numbers of one kind";
        else if (part->length_mark != first->length_mark)
            coordinates->fault = "differ in length in some records";
        else if (coordinates->part_count == 1 && lengths->divisor % coordinates->numbers != 0)
            coordinates->fault = "do not come in fours";
    }
    if (!coordinates->fault)
        judge_units(schema, coordinates);
}

void coordinates_check_views(const struct inference *inference, const struct schema *schema,
                             struct coordinates *coordinates)
{
    for (const struct group *group = inference->groups; group && coordinates->strays; group = group->next) {
        struct units_tally tally = tally_units(&group->profile, coordinates);
        if (group->schema == schema && tally.records > 0 &&
            (2 * tally.in_pixels > tally.records) != coordinates->is_in_pixels)
            coordinates->fault = "are fractions of the picture in some views and pixels in others";
    }
}

struct slice coordinates_family(const struct coordinates *coordinates)
{
    struct slice stem = coordinates->stem, first = coordinates->parts[0]->key.name;
    const uint8_t *slash = memrchr(stem.data, '/', stem.size);
    if (!slash && first.size > stem.size && first.data[stem.size] == '/')
        slash = stem.data + stem.size;
    return (struct slice){stem.data, slash ? (size_t)(slash + 1 - stem.data) : 0};
}

uint64_t coordinates_per_value(const struct data_profile *profile, const struct coordinates *coordinates,
                               const struct choice *choice)
{
    const struct choice *part = coordinates->parts[0];
    const struct feature_profile *own = data_profile_find(profile, part->key);
    const struct feature_profile *other = data_profile_find(profile, choice->key);
    if (!own || !other || choice->key.in_lists)
        return 0;
    uint64_t values = other->lengths[choice->kind].sum;
    uint64_t unit = coordinates->numbers / coordinates->part_count;
    uint64_t count = values ? own->lengths[part->kind].sum / unit / values : 1;
    return own->length_mark == other->length_mark * unit * count ? count : 0;
}

void coordinates_print_from(struct text *out, const struct coordinates *coordinates)
{
    bool is_list = coordinates->part_count > 1;
    for (int i = 0; i < coordinates->part_count; i++) {
        text_add(out, i > 0 ? ", " : is_list ? "[" : "");
        scalar_print_feature(out, coordinates->parts[i]->key.name);
    }
    text_add(out, is_list ? "]" : "");
}

void coordinates_print_follows(struct text *out, const struct coordinates *coordinates)
{
    text_printf(out, "as: %s, format: %s, units: %s",
                coordinates->numbers == BOX_NUMBERS ? "boxes" : "points", coordinates->format,
                coordinates->is_in_pixels ? "pixels" : "fraction");
}

void coordinates_print_strays(struct text *out, const struct coordinates *coordinates)
{
    text_printf(out, "seems to be in %s in %" PRIu64 " record%s, unlike the rest",
                coordinates->is_in_pixels ? "fractions" : "pixels", coordinates->strays,
                coordinates->strays == 1 ? "" : "s");
}
