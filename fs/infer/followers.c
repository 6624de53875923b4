/* Makes boxes, points and masks follow their picture, where the writer's conventions say which that is. */
#include <inttypes.h>

#include "codec/yaml/scalar.h"
#include "fs/infer/coordinates.h"

/* The Object Detection API's and DeepLab's, or one that TFDS describes. */
static bool is_known_mask(const struct choice *choice)
{
    const struct tfds_feature *claim = choice->claim;
    if (claim)
        return claim->encoding == TFDS_PICTURE && claim->outer.rank <= 1 &&
               !(claim->has_dtype && dtype_is_float(claim->dtype));
    return is_named_exactly(choice->key.name, WORDS("image/object/mask", "image/segmentation/class/encoded"));
}

/* A record's one picture, or of several the one with the usual name. NULL if there is no such picture. */
static const struct choice *find_leader(const struct schema *schema)
{
    const struct choice *leader = NULL;
    size_t count = 0;
    for (const struct choice *choice = schema->choices; choice < schema->choices + schema->feature_count;
         choice++) {
        if (choice->is_mask || !choice_is_one_picture(choice))
            continue;
        if (is_named_exactly(choice->key.name, WORDS("image/encoded", "image")))
            return choice;
        leader = choice;
        count++;
    }
    return count == 1 ? leader : NULL;
}

static bool is_always_there(const struct inference *inference, const struct schema *schema,
                            const struct choice *leader)
{
    for (const struct group *group = inference->groups; group; group = group->next) {
        if (group->schema == schema && !group_serves(group, leader))
            return false;
    }
    return true;
}

static const struct choice *usable_leader(const struct inference *inference, const struct schema *schema)
{
    const struct choice *leader = find_leader(schema);
    return leader && is_always_there(inference, schema, leader) ? leader : NULL;
}

static bool are_in_picture(const struct coordinates *coordinates)
{
    return coordinates->part_count < BOX_NUMBERS || is_named_as_object(coordinates->stem);
}

void schema_find_objects(struct schema *schema)
{
    struct choice *end = schema->choices + schema->feature_count;
    struct coordinates boxes;
    for (struct choice *first = schema->choices; first < end; first++) {
        if (!coordinates_at(schema, first, &boxes) || boxes.fault || boxes.part_count == 1 ||
            !are_in_picture(&boxes))
            continue;
        struct slice family = coordinates_family(&boxes);
        for (struct choice *choice = schema->choices; choice < end; choice++)
            choice->is_per_object |= choice->key.name.size >= family.size &&
                                     memcmp(choice->key.name.data, family.data, family.size) == 0 &&
                                     coordinates_per_value(&schema->profile, &boxes, choice) == 1;
    }
}

/* A list of masks may be empty, so its sizes need not reach the picture's extremes. */
static bool has_sizes_of(const struct size_stats *mask, const struct size_stats *picture, bool is_list)
{
    if (is_list || mask->count != picture->count)
        return mask->count > 0 && mask->low >= picture->low && mask->high <= picture->high;
    return mask->low == picture->low && mask->high == picture->high && mask->sum == picture->sum;
}

void schema_lead_masks(const struct inference *inference, struct schema *schema)
{
    const struct choice *leader = usable_leader(inference, schema);
    for (struct choice *mask = schema->choices; leader && mask < schema->choices + schema->feature_count;
         mask++) {
        const struct feature_profile *feature = schema_profile(schema, mask);
        const struct picture_contents *files = &feature->strings.pictures;
        bool is_list = feature->lengths[FEATURE_BYTES].high > 1;
        if (mask->is_mask && !mask->key.in_lists && is_known_mask(mask) &&
            has_sizes_of(&files->heights, &leader->heights, is_list) &&
            has_sizes_of(&files->widths, &leader->widths, is_list))
            mask->leader = leader;
    }
}

static void finish_mask(struct choice *mask)
{
    if (mask->heights.count == 0) {
        mask->leader = NULL;
        return;
    }
    text_add(&mask->follows, "as: labels");
    text_add(&mask->advice, "A mask: it is resized, cropped and flipped with its picture.\n");
}

/* The parts stay as they are stored, for programs that read them by name. NULL when out of memory.
 */
static struct choice *add_stack(struct schema *schema, const struct coordinates *coordinates)
{
    const struct choice *first = coordinates->parts[0];
    struct choice *stack = &schema->choices[schema->choice_count++];
    *stack = (struct choice){.key = first->key,
                             .kind = first->kind,
                             .optional = first->optional,
                             .shape = first->shape,
                             .dtype = FEEDFS_FLOAT32,
                             .row_bytes = saturating_product(first->row_bytes, coordinates->numbers)};
    text_add(&stack->advice, text_string(&first->advice));
    coordinates_print_from(&stack->stack, coordinates);
    struct text name = {0};
    if (utf8_valid(coordinates->stem) && !memchr(coordinates->stem.data, '\0', coordinates->stem.size))
        text_append(&name, coordinates->stem.data, coordinates->stem.size);
    text_add(&name, name.size ? "" : "boxes");
    stack->name = name.failed ? NULL : take_name(&schema->names, text_string(&name));
    text_free(&name);
    for (int i = 0; stack->name && i < coordinates->part_count; i++) {
        struct text *advice = &coordinates->parts[i]->advice;
        text_add(advice, "As stored. Only ");
        scalar_print_text(advice, slice_of(stack->name));
        text_add(advice, " moves with the picture.\n");
    }
    return stack->name ? stack : NULL;
}

/* A batch would make this tensor for the follower. */
static bool has_visible(const struct schema *schema, struct slice follower, struct text *name)
{
    text_clear(name);
    text_append(name, follower.data, follower.size);
    text_add(name, ".visible");
    return string_map_find(&schema->names, text_slice(name));
}

/* 0 unless every box has the same number. */
static uint64_t count_points_per_box(const struct schema *schema, const struct coordinates *points)
{
    struct coordinates boxes;
    for (size_t i = 0; i < schema->feature_count; i++) {
        if (coordinates_at(schema, &schema->choices[i], &boxes) && boxes.part_count == BOX_NUMBERS &&
            slice_equal(coordinates_family(&boxes), coordinates_family(points)))
            return coordinates_per_value(&schema->profile, points, boxes.parts[0]);
    }
    return 0;
}

static void arrange_points(const struct schema *schema, struct choice *follower,
                           const struct coordinates *points)
{
    uint64_t count = count_points_per_box(schema, points);
    if (count > 1 && follower->shape.rank > 0)
        text_printf(&follower->steps, "reshape: [-1, %" PRIu64 ", %d]", count, points->numbers);
    text_printf(&follower->advice,
                "The points of %s, as x, y%s. They move with their picture.\n"
                "A flip exchanges left and right ones only if `follows` has `swap`.\n",
                count ? "each box" : "all objects", points->numbers > 2 ? " and visibility" : "");
}

static void make_follower(const struct schema *schema, struct choice *follower, const struct choice *leader,
                          const struct coordinates *coordinates)
{
    follower->leader = leader;
    follower->lanes = 0;
    coordinates_print_follows(&follower->follows, coordinates);
    if (coordinates->numbers == BOX_NUMBERS)
        text_add(
            &follower->advice,
            "These boxes move with their picture. None is removed: `.visible` marks those left in it.\n");
    else
        arrange_points(schema, follower, coordinates);
    if (coordinates->strays)
        coordinates_print_strays(choice_warn(follower), coordinates);
}

feedfs_status schema_add_followers(const struct inference *inference, struct schema *schema,
                                   feedfs_error *err)
{
    const struct choice *leader = usable_leader(inference, schema);
    struct coordinates found;
    struct text name = {0};
    bool failed = false;
    for (size_t i = 0; leader && i < schema->feature_count && !failed; i++) {
        struct choice *choice = &schema->choices[i];
        if (choice->leader)
            finish_mask(choice);
        if (!coordinates_at(schema, choice, &found) || !are_in_picture(&found) ||
            (found.part_count == 1 && !choice->has_claimed_shape) || has_visible(schema, found.stem, &name))
            continue;
        coordinates_check_views(inference, schema, &found);
        if (found.fault) {
            text_printf(choice_warn(choice), "does not follow its picture, since the coordinates %s",
                        found.fault);
            continue;
        }
        struct choice *follower = found.part_count > 1 ? add_stack(schema, &found) : choice;
        failed = !follower;
        if (follower)
            make_follower(schema, follower, leader, &found);
    }
    failed |= name.failed;
    text_free(&name);
    return failed ? error_nomem(err) : FEEDFS_OK;
}
