/* The recipe detection. */
#include <inttypes.h>

#include "codec/yaml/scalar.h"
#include "fs/infer/coordinates.h"
#include "fs/infer/recipes/pictures.h"

#define DETECTION_SIZE 1024
#define PLAIN_NAME "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_" DIGITS

struct objects {
    struct coordinates boxes;
    struct choice *labels;        /* or NULL */
    struct choice *class_names;   /* if there are no labels; or NULL */
    struct picture_reading masks; /* its choice may be NULL */
};

/* Whether the choice is the first of the features that hold some boxes. */
static bool starts_boxes(const struct draft *draft, const struct choice *choice, struct coordinates *boxes)
{
    return coordinates_at(draft->schema, choice, boxes) && boxes->numbers == BOX_NUMBERS;
}

static enum fitness judge_boxes(const struct draft *draft, const struct choice *choice, const void *context)
{
    (void)context;
    struct coordinates boxes;
    if (starts_boxes(draft, choice, &boxes))
        return is_named_exactly(choice->key.name, WORDS("image/object/bbox/xmin", "objects/bbox")) ? USUAL
                                                                                                   : LIKELY;
    const struct size_stats *lengths = &draft_profile(draft, choice)->lengths[choice->kind];
    if (choice->kind == FEATURE_BYTES || lengths->count == 0 || lengths->divisor % BOX_NUMBERS != 0)
        return UNFIT;
    return memmem(choice->key.name.data, choice->key.name.size, "box", 3) ? LIKELY : POSSIBLE;
}

/* --boxes may name the stem of four corners, or list four features. *found stays false if it does neither. */
static feedfs_status find_corners(struct draft *draft, const char *typed, struct coordinates *boxes,
                                  bool *found, feedfs_error *err)
{
    if (schema_find_choice(draft->schema, slice_of(typed)))
        return FEEDFS_OK;
    for (size_t i = 0; i < draft->schema->feature_count && !*found; i++)
        *found = starts_boxes(draft, &draft->schema->choices[i], boxes) &&
                 slice_equal(boxes->stem, slice_of(typed));
    if (*found || !strchr(typed, ','))
        return FEEDFS_OK;
    *boxes = (struct coordinates){.numbers = BOX_NUMBERS};
    const char *at = typed, *end = typed;
    for (; *end && boxes->part_count < BOX_NUMBERS; at = end + 1) {
        end = strchrnul(at, ',');
        struct choice *part =
            schema_find_choice(draft->schema, (struct slice){(const uint8_t *)at, end - at});
        if (!view_choice(draft->main, part))
            return error_set(err, FEEDFS_ERR_USAGE, "--boxes: view %s has no feature \"%.*s\"",
                             draft->main->group->name, (int)(end - at), at);
        boxes->parts[boxes->part_count++] = part;
    }
    if (*end || boxes->part_count < BOX_NUMBERS)
        return error_set(err, FEEDFS_ERR_USAGE, "--boxes needs one feature or four, not \"%s\"", typed);
    boxes->stem = boxes->parts[0]->key.name;
    coordinates_check(draft->schema, boxes);
    *found = true;
    return FEEDFS_OK;
}

static const char *print_from(struct draft *draft, const struct coordinates *boxes)
{
    struct text from = {0};
    coordinates_print_from(&from, boxes);
    return draft_keep(draft, &from);
}

static const char *spell_order(const struct coordinates *boxes)
{
    if (strcmp(boxes->format, "xywh") == 0)
        return "xmin, ymin, width, height";
    return strcmp(boxes->format, "yxyx") == 0 ? "ymin, xmin, ymax, xmax" : "xmin, ymin, xmax, ymax";
}

static feedfs_status pick_boxes(struct draft *draft, struct coordinates *boxes, feedfs_error *err)
{
    const char *typed = draft->request->flags[FLAG_BOXES], *format = draft->request->flags[FLAG_BOX_FORMAT];
    bool found = false;
    if (typed)
        TRY(find_corners(draft, typed, boxes, &found, err));
    if (!found) {
        struct role role = {FLAG_BOXES, "the boxes", "four numbers for each box", judge_boxes,
                            .hint = ". If each has a feature, give --boxes A,B,C,D"};
        struct choice *first;
        TRY(role_pick(draft, &role, &first, err));
        if (!starts_boxes(draft, first, boxes)) {
            *boxes = (struct coordinates){BOX_NUMBERS, {first}, 1, .stem = first->key.name};
            coordinates_check(draft->schema, boxes);
        }
    }
    const char *from = print_from(draft, boxes);
    coordinates_check_views(draft->inference, draft->schema, boxes);
    if (boxes->fault)
        return error_set(err, FEEDFS_ERR_DATA, "the boxes in %s cannot be used: they %s", from, boxes->fault);
    if (format && boxes->format && boxes->part_count > 1 && strcmp(format, boxes->format) != 0)
        return error_set(err, FEEDFS_ERR_USAGE,
                         "--box-format %s contradicts the names %s; to use it, list them as --boxes A,B,C,D",
                         format, from);
    if (!(boxes->format = format ? format : boxes->format))
        return error_set(
            err, FEEDFS_ERR_USAGE,
            "cannot tell what the four numbers of a box in %s are; give --box-format xyxy, yxyx or xywh",
            from);
    if (!format && strcmp(boxes->format, "xyxy") != 0)
        text_printf(&draft->warnings,
                    "the boxes are served as %s, as they are stored; torchvision's models take xmin, ymin, "
                    "xmax, ymax\n",
                    spell_order(boxes));
    if (boxes->strays) {
        text_printf(&draft->warnings, "%s ", draft_name(draft, boxes->parts[0]));
        coordinates_print_strays(&draft->warnings, boxes);
        text_add(&draft->warnings, "\n");
    }
    return FEEDFS_OK;
}

static bool is_per_box(const struct draft_view *view, const struct coordinates *boxes,
                       const struct choice *choice)
{
    for (int i = 0; i < boxes->part_count; i++) {
        if (choice == boxes->parts[i])
            return false;
    }
    return view_choice(view, choice) && coordinates_per_value(&view->group->profile, boxes, choice) == 1;
}

static enum fitness judge_labels(const struct draft *draft, const struct choice *choice, const void *boxes)
{
    if (choice->kind != FEATURE_INT64 || !is_per_box(draft->main, boxes, choice))
        return UNFIT;
    if (is_named_exactly(choice->key.name,
                         WORDS("image/object/class/label", "image/object/bbox/label", "objects/label")))
        return USUAL;
    return is_named_as_class(choice->key.name) ? LIKELY : POSSIBLE;
}

static enum fitness judge_masks(const struct draft *draft, const struct choice *choice, const void *boxes)
{
    if (choice->kind != FEATURE_BYTES || choice->heights.count == 0 || choice->array.is_picture ||
        !is_per_box(draft->main, boxes, choice))
        return UNFIT;
    /* Outside a sequence, TFDS keeps the mask of the whole picture, even if that has just one box. */
    if (!choice->is_mask || (choice->claim && choice->claim->outer.rank == 0))
        return POSSIBLE;
    return is_named_as_object(choice->key.name) ? USUAL : LIKELY;
}

static bool is_of_family(struct slice family, const struct choice *choice)
{
    return family.size > 0 && choice->key.name.size > family.size &&
           memcmp(choice->key.name.data, family.data, family.size) == 0;
}

/* The name of the tensor for more numbers about each object, such as "is_crowd"; or NULL. */
static const char *extra_name(struct draft *draft, const struct objects *objects, const struct choice *choice)
{
    struct slice family = coordinates_family(&objects->boxes), name = choice->key.name;
    if (choice->kind == FEATURE_BYTES || choice->left_out || choice == objects->labels ||
        !is_of_family(family, choice) || !is_per_box(draft->main, &objects->boxes, choice))
        return NULL;
    const char *tail = (const char *)name.data + family.size;
    bool is_taken =
        is_named_exactly(slice_of(tail), WORDS("image", "boxes", "labels", "masks", "valid", "__metadata__"));
    return strspn(tail, PLAIN_NAME) == name.size - family.size && !is_taken ? tail : NULL;
}

/* Labels and masks that are left out for their lengths would be missed without a word. */
static void warn_of_misfits(struct draft *draft, const struct objects *objects)
{
    struct slice family = coordinates_family(&objects->boxes);
    for (size_t i = 0; i < draft->schema->feature_count; i++) {
        const struct choice *choice = &draft->schema->choices[i];
        bool is_missed = choice->kind == FEATURE_INT64
                             ? !objects->labels && is_named_as_class(choice->key.name)
                             : !objects->masks.choice && choice->is_mask;
        if (is_missed && is_of_family(family, choice) &&
            feature_filled_items(draft_profile(draft, choice)) > 0)
            text_printf(&draft->warnings, "%s is left out, since it does not hold %s for each box\n",
                        draft_name(draft, choice), choice->is_mask ? "a picture" : "a number");
    }
}

/* The Object Detection API's script for COCO writes the names of classes, and no numbers. */
static void explain_missing_labels(struct draft *draft, struct objects *objects)
{
    for (size_t i = 0; i < draft->schema->feature_count && !objects->class_names; i++) {
        struct choice *choice = &draft->schema->choices[i];
        if (choice->kind == FEATURE_BYTES && choice->steps.size == 0 && is_named_as_class(choice->key.name) &&
            is_per_box(draft->main, &objects->boxes, choice))
            objects->class_names = choice;
    }
    if (objects->class_names)
        text_printf(
            &draft->warnings,
            "the boxes have no labels, since %s holds names; a comment in the spec says how to number them\n",
            draft_name(draft, objects->class_names));
    else
        text_add(&draft->notes,
                 "The boxes have no labels. --label names a feature with an integer for each.\n");
}

static void advise_lookup(struct draft *draft, struct draft_view *view, const struct choice *class_names)
{
    const char *name = draft_name(draft, class_names);
    draft_add(
        draft, &view->tensors,
        draft_format(draft,
                     "For labels from 0, run `feedfs vocab SOURCE --feature %s > classes.txt`\n"
                     "beside this spec, and uncomment the next line.",
                     name),
        "# labels: {from: %s, shape: [-1], steps: [lookup: classes.txt], pad: {value: -1, fill_rows: true}}",
        name);
}

/* Whether the view has the feature in line with its boxes. */
static bool serves(struct draft *draft, const struct draft_view *view, const struct coordinates *boxes,
                   const struct choice *choice)
{
    bool is_in_line = is_per_box(view, boxes, choice);
    if (!is_in_line && view_choice(view, choice))
        text_printf(&draft->warnings,
                    "view %s leaves out %s, which does not have a value for each box there\n",
                    view->group->name, draft_name(draft, choice));
    return is_in_line;
}

/* A view of another schema has had no say in what the boxes are taken for. */
static bool has_like_boxes(const struct draft_view *view, const struct coordinates *boxes)
{
    struct coordinates own = *boxes;
    for (int i = 0; i < own.part_count; i++) {
        if (!(own.parts[i] = view_choice(view, boxes->parts[i])))
            return false;
    }
    coordinates_check(view->group->schema, &own);
    return !own.fault && own.is_in_pixels == boxes->is_in_pixels;
}

static feedfs_status add_objects(struct draft *draft, struct draft_view *view, const struct objects *objects,
                                 const struct picture_reading *image, feedfs_error *err)
{
    const struct coordinates *boxes = &objects->boxes;
    struct text follows = {0};
    coordinates_print_follows(&follows, boxes);
    draft_add(draft, &view->tensors,
              draft_format(draft,
                           "As %s, in %s of the square, by their values.\n"
                           "None is removed: use those that `boxes.visible` marks.",
                           spell_order(boxes), boxes->is_in_pixels ? "pixels" : "fractions"),
              "boxes:\n  from: %s\n  shape: %s\n  follows: {tensor: image, %s}\n  pad: longest",
              print_from(draft, boxes), boxes->part_count > 1 ? "[-1]" : "[-1, 4]",
              draft_keep(draft, &follows));
    if (serves(draft, view, boxes, objects->labels)) {
        const struct feature_profile *labels = draft_profile(draft, objects->labels);
        draft_add(draft, &view->tensors,
                  draft_format(draft, "One for each box. As stored, from %" PRId64 " to %" PRId64 ".",
                               labels->lowest, labels->highest),
                  "labels: {from: %s, shape: [-1], pad: {value: -1, fill_rows: true}}",
                  draft_name(draft, objects->labels));
    } else if (is_per_box(view, boxes, objects->class_names)) {
        advise_lookup(draft, view, objects->class_names);
    }
    for (size_t i = 0; i < draft->schema->feature_count; i++) {
        const struct choice *choice = &draft->schema->choices[i];
        const char *name = extra_name(draft, objects, choice);
        if (!name || !serves(draft, view, boxes, choice))
            continue;
        struct text key = {0};
        scalar_print_text(&key, slice_of(name));
        draft_add(
            draft, &view->tensors, strcmp(name, "area") ? "" : "As stored, before the picture is scaled.",
            "%s: {from: %s, shape: [-1], pad: longest}", draft_keep(draft, &key), draft_name(draft, choice));
    }
    if (!serves(draft, view, boxes, objects->masks.choice))
        return FEEDFS_OK;
    struct picture_reading masks;
    TRY(picture_read_in(draft, view, &objects->masks, &masks, err));
    masks.shape = "[-1]";
    picture_add(draft, view, "masks", &masks, "",
                draft_format(draft, "follows: {tensor: image, as: labels%s}\n  pad: longest",
                             mask_scale(&masks, image)));
    return FEEDFS_OK;
}

static feedfs_status pick_objects(struct draft *draft, const struct input *input, struct objects *objects,
                                  feedfs_error *err)
{
    const struct coordinates *boxes = &objects->boxes;
    struct role labels = {FLAG_LABEL, "the boxes' labels", "an integer for each box", judge_labels,
                          boxes,      .is_optional = true};
    struct role masks = {FLAG_MASK, "the boxes' masks", "a picture file for each box", judge_masks,
                         boxes,     .is_optional = true};
    TRY(pick_boxes(draft, &objects->boxes, err));
    TRY(role_pick(draft, &labels, &objects->labels, err));
    TRY(role_pick(draft, &masks, &objects->masks.choice, err));
    warn_of_misfits(draft, objects);
    if (!objects->labels)
        explain_missing_labels(draft, objects);
    if (!objects->masks.choice)
        return FEEDFS_OK;
    TRY(picture_read(draft, draft->schema, objects->masks.choice, AS_CLASSES, &input->main, &objects->masks,
                     err));
    uint64_t most = draft_profile(draft, objects->masks.choice)->lengths[FEATURE_BYTES].high;
    draft->row_bytes += most * input->size * input->size * objects->masks.channels;
    return FEEDFS_OK;
}

feedfs_status write_detection(struct draft *draft, feedfs_error *err)
{
    struct input input;
    struct objects objects = {0};
    draft->title = "Detection with large-scale jitter. The boxes move with their picture.";
    draft->batch_size = 16;
    TRY(input_pick(draft, AS_NUMBERS, DETECTION_SIZE, &input, err));
    TRY(pick_objects(draft, &input, &objects, err));
    for (struct draft_view *view = draft->views; view < draft->views_end; view++) {
        struct picture_reading image;
        TRY(input_add_scaled(draft, view, &input, "[0.1, 2]", &image, err));
        if (!view_choice(view, objects.boxes.parts[0]))
            continue;
        if (has_like_boxes(view, &objects.boxes))
            TRY(add_objects(draft, view, &objects, &image, err));
        else
            draft_leave_out(
                draft, view,
                draft_format(draft, "its boxes are unlike those of %s", draft->main->group->name));
    }
    return FEEDFS_OK;
}
