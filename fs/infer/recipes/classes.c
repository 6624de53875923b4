/* The recipes for whole pictures: imagenet, deit and dino. */
#include <inttypes.h>

#include "fs/infer/recipes/pictures.h"

#define CROP_SIZE 224
#define UNCROPPED_SIZE 256 /* of the shorter side, before the crop for evaluation */
#define LOCAL_SIZE 96
#define LOCAL_CROPS 8
#define TINY_SIZE 32               /* up to which DeiT shifts pictures and does not resize them */
#define MOST_UNTOLD_CLASSES 100000 /* larger numbers are more likely ids */

struct label {
    struct choice *choice; /* or NULL */
    uint64_t classes;      /* 0 if the labels are not those of classes */
    bool starts_at_one;
    int64_t lowest, highest;
    const char *comment;
};

static enum fitness judge_label(const struct draft *draft, const struct choice *choice, const void *context)
{
    (void)draft, (void)context;
    if (choice->kind != FEATURE_INT64 || !choice_is_single(choice))
        return UNFIT;
    if (is_named_exactly(choice->key.name, WORDS("label", "image/class/label")))
        return USUAL;
    bool is_likely = is_named_as_class(choice->key.name) || (choice->claim && choice->claim->classes > 0);
    return is_likely && !is_named_as_object(choice->key.name) ? LIKELY : POSSIBLE;
}

/* TFDS gives -1 to every record of a split without labels. */
static bool has_labels(const struct draft_view *view, const struct choice *label)
{
    const struct choice *own = view_choice(view, label);
    return own && choice_is_single(own) && view_profile(view, own)->highest >= 0;
}

static void find_range(const struct draft *draft, struct label *label)
{
    label->lowest = view_profile(draft->main, label->choice)->lowest;
    label->highest = view_profile(draft->main, label->choice)->highest;
    for (const struct draft_view *view = draft->views; view < draft->views_end; view++) {
        if (!has_labels(view, label->choice))
            continue;
        const struct feature_profile *values = view_profile(view, label->choice);
        label->lowest = values->lowest < label->lowest ? values->lowest : label->lowest;
        label->highest = values->highest > label->highest ? values->highest : label->highest;
    }
}

static feedfs_status count_classes(struct draft *draft, struct label *label, feedfs_error *err)
{
    const struct tfds_feature *claim = label->choice->claim;
    const char *name = draft_name(draft, label->choice);
    const char *range = draft_format(draft, "from %" PRId64 " to %" PRId64, label->lowest, label->highest);
    int64_t given = (int64_t)draft->settings.numbers[FLAG_CLASSES];
    int64_t claimed = claim && claim->classes > label->highest ? claim->classes : 0, told = given ?: claimed;
    label->starts_at_one = told ? label->lowest >= 1 && label->highest == told : label->lowest == 1;
    if (given && (label->lowest < 0 || label->highest - label->starts_at_one >= given))
        return error_set(err, FEEDFS_ERR_USAGE, "--classes %" PRId64 " does not fit %s, which runs %s", given,
                         name, range);
    if (label->lowest < 0 || (!told && (label->lowest > 1 || label->highest >= MOST_UNTOLD_CLASSES))) {
        label->starts_at_one = false;
        label->comment = draft_format(draft, "As stored, %s.", range);
        return FEEDFS_OK;
    }
    label->classes = told ? told : label->highest + !label->starts_at_one;
    const char *reason =
        told ? ", as features.json says" : ", by the labels of all records; --classes gives another number";
    label->comment = draft_format(draft, "%" PRIu64 " classes%s.", label->classes, given ? "" : reason);
    if (label->starts_at_one)
        label->comment =
            draft_format(draft, "%s\nThey are stored %s, and served from 0.", label->comment, range);
    if (label->starts_at_one && !told)
        text_printf(&draft->warnings,
                    "%s runs %s, so 1 is taken off; --classes %" PRId64 " keeps the labels as they are\n",
                    name, range, label->highest + 1);
    return FEEDFS_OK;
}

/* Says what is wrong with a feature that is named as a label. */
static const char *explain_misfit(struct draft *draft)
{
    for (size_t i = 0; i < draft->schema->feature_count; i++) {
        const struct choice *choice = &draft->schema->choices[i];
        if (!is_named_as_class(choice->key.name) || choice->is_mask || !view_choice(draft->main, choice))
            continue;
        const char *name = draft_name(draft, choice);
        if (choice->shape.rank > 0)
            return draft_format(draft, ": %.200s holds lists", name);
        if (choice->kind == FEATURE_BYTES)
            return draft_format(
                draft, ": %.200s holds strings. For names of classes, write a spec with `lookup`", name);
        if (choice->kind == FEATURE_FLOAT)
            return draft_format(draft, ": %.200s holds floats", name);
        return draft_format(draft, ": some records lack %.200s", name);
    }
    return NULL;
}

static feedfs_status pick_label(struct draft *draft, bool is_optional, struct label *label, feedfs_error *err)
{
    struct role role = {FLAG_LABEL,
                        "the label",
                        "one integer in each record",
                        judge_label,
                        .is_optional = is_optional && !draft->request->flags[FLAG_CLASSES],
                        .hint = explain_misfit(draft)};
    *label = (struct label){0};
    TRY(role_pick(draft, &role, &label->choice, err));
    if (!label->choice)
        return FEEDFS_OK;
    find_range(draft, label);
    return count_classes(draft, label, err);
}

static void add_label(struct draft *draft, struct draft_view *view, const struct label *label,
                      bool is_one_hot)
{
    if (!has_labels(view, label->choice))
        return;
    const char *steps = label->starts_at_one ? "add: -1" : "";
    if (is_one_hot)
        steps = draft_format(draft, "%s%sone_hot: %" PRIu64, steps, *steps ? ", " : "", label->classes);
    draft_add(draft, &view->tensors, label->comment, "label: {from: %s%s%s%s}",
              draft_name(draft, label->choice), *steps ? ", steps: [" : "", steps, *steps ? "]" : "");
}

static bool is_tiny(const struct input *input, const struct picture_reading *picture)
{
    return input->size <= TINY_SIZE && sizes_are_equal(&picture->heights) &&
           sizes_are_equal(&picture->widths) && picture->heights.low == input->size &&
           picture->widths.low == input->size;
}

/* `method` is "" or that key, after a comma. */
static void add_evaluation(struct draft *draft, struct draft_view *view, const struct input *input,
                           const struct picture_reading *picture, const char *method)
{
    const char *crop = draft_format(draft, "- resize: {shorter: %" PRIu64 "%s}\n- center_crop: %" PRIu64 "\n",
                                    input->size * UNCROPPED_SIZE / CROP_SIZE, method, input->size);
    picture_add(draft, view, "image", picture,
                draft_format(draft, "%s- %s", is_tiny(input, picture) ? "" : crop, input->normalize),
                picture->layout);
}

typedef void training_writer(struct draft *draft, struct draft_view *view, const struct input *input,
                             const struct picture_reading *picture, const struct label *label);

static feedfs_status add_views(struct draft *draft, const struct input *input, const struct label *label,
                               training_writer *add_training, const char *method, feedfs_error *err)
{
    for (struct draft_view *view = draft->views; view < draft->views_end; view++) {
        struct picture_reading picture;
        TRY(picture_read_in(draft, view, &input->main, &picture, err));
        if (view->is_training) {
            add_training(draft, view, input, &picture, label);
        } else {
            add_evaluation(draft, view, input, &picture, method);
            add_label(draft, view, label, false);
        }
    }
    return FEEDFS_OK;
}

static void add_imagenet(struct draft *draft, struct draft_view *view, const struct input *input,
                         const struct picture_reading *picture, const struct label *label)
{
    picture_add(draft, view, "image", picture,
                draft_format(draft, "- random_resized_crop: {size: %" PRIu64 "}\n- random_flip\n- %s",
                             input->size, input->normalize),
                picture->layout);
    add_label(draft, view, label, false);
}

feedfs_status write_imagenet(struct draft *draft, feedfs_error *err)
{
    struct input input;
    struct label label;
    draft->title = "ImageNet's recipe: a random crop and flip to train on, and the middle to evaluate on.";
    draft->batch_size = 256;
    TRY(input_pick(draft, AS_NUMBERS, CROP_SIZE, &input, err));
    TRY(pick_label(draft, false, &label, err));
    return add_views(draft, &input, &label, add_imagenet, "", err);
}

static void add_deit(struct draft *draft, struct draft_view *view, const struct input *input,
                     const struct picture_reading *picture, const struct label *label)
{
    if (!has_labels(view, label->choice))
        draft_leave_out(draft, view, "it has no labels to blend");
    const char *crop =
        is_tiny(input, picture)
            ? draft_format(draft,
                           "random_crop: {size: %" PRIu64 ", padding: 4}  # DeiT's, for pictures this small",
                           input->size)
            : draft_format(draft, "random_resized_crop: {size: %" PRIu64 ", method: bicubic}", input->size);
    picture_add(draft, view, "image", picture,
                draft_format(draft,
                             "- %s\n- random_flip\n"
                             "- rand_augment: {count: 2, magnitude: 9, std: 0.5, fill: %s, method: bicubic}\n"
                             "- %s\n- random_erase: {chance: 0.25, fill: noise}",
                             crop, input->fill, input->normalize),
                picture->layout);
    add_label(draft, view, label, true);
    draft_add(draft, &view->keys, "",
              "echo: 3  # repeated augmentation: each picture comes three times, with other draws");
    draft_add(draft, &view->keys, "",
              "blend: {tensor: image, labels: [label], mixup: 0.8, cutmix: 1.0, smoothing: 0.1}");
}

feedfs_status write_deit(struct draft *draft, feedfs_error *err)
{
    struct input input;
    struct label label;
    draft->title =
        "DeiT's recipe: RandAugment, erasing, Mixup and CutMix. Training labels are shares of each class.";
    draft->batch_size = 256;
    TRY(input_pick(draft, AS_PHOTO, CROP_SIZE, &input, err));
    TRY(pick_label(draft, false, &label, err));
    if (label.classes < 2)
        return error_set(err, FEEDFS_ERR_USAGE, "%s runs from %" PRId64 " to %" PRId64 ", so %s",
                         draft_name(draft, label.choice), label.lowest, label.highest,
                         label.lowest < 0
                             ? "some labels are no class; the recipe imagenet serves them as they are"
                             : "the number of classes is not plain; give --classes N");
    draft->row_bytes += label.classes * sizeof(float);
    return add_views(draft, &input, &label, add_deit, ", method: bicubic", err);
}

/* `keys` and `last_steps` are whole lines. */
static void add_crop(struct draft *draft, struct draft_view *view, const struct input *input,
                     const char *name, const char *keys, uint64_t size, const char *scale,
                     const char *last_steps)
{
    const char *colors =
        input->main.channels == 1 ? "}\n" : ", saturation: 0.2, hue: 0.1}\n    - grayscale: {chance: 0.2}\n";
    draft_add(draft, &view->tensors, "",
              "%s:\n  from_tensor: picture\n%s  steps:\n"
              "    - random_resized_crop: {size: %" PRIu64 ", scale: %s, method: bicubic}\n"
              "    - random_flip\n"
              "    - color_jitter: {chance: 0.8, brightness: 0.4, contrast: 0.4%s%s"
              "    - %s\n  %s",
              name, keys, size, scale, colors, last_steps, input->normalize, input->main.layout);
}

static uint64_t local_size(const struct input *input)
{
    return divide_up(input->size * LOCAL_SIZE, CROP_SIZE);
}

static void add_dino(struct draft *draft, struct draft_view *view, const struct input *input,
                     const struct picture_reading *picture, const struct label *label)
{
    picture_add(draft, view, "picture", picture, "", "output: false  # decoded once for all ten crops");
    add_crop(draft, view, input, "global_1", "", input->size, "[0.4, 1]", "    - blur: {sigma: [0.1, 2]}\n");
    add_crop(draft, view, input, "global_2", "", input->size, "[0.4, 1]",
             "    - blur: {chance: 0.1, sigma: [0.1, 2]}\n    - solarize: {chance: 0.2, threshold: 128}\n");
    add_crop(draft, view, input, "local", draft_format(draft, "  copies: %d\n", LOCAL_CROPS),
             local_size(input), "[0.05, 0.4]", "    - blur: {chance: 0.5, sigma: [0.1, 2]}\n");
    add_label(draft, view, label, false);
}

feedfs_status write_dino(struct draft *draft, feedfs_error *err)
{
    struct input input;
    struct label label;
    draft->title = "DINO's recipe: two large crops of each picture, and eight small ones. Labels are only "
                   "for evaluating.";
    draft->batch_size = 64;
    TRY(input_pick(draft, AS_PHOTO, CROP_SIZE, &input, err));
    TRY(pick_label(draft, true, &label, err));
    uint64_t local = local_size(&input);
    draft->row_bytes =
        2 * draft->row_bytes + LOCAL_CROPS * local * local * input.main.channels * sizeof(float);
    return add_views(draft, &input, &label, add_dino, ", method: bicubic", err);
}
