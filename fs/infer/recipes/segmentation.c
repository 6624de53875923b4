/* The recipe segmentation. */
#include <inttypes.h>

#include "fs/infer/recipes/pictures.h"

#define SEGMENTATION_SIZE 512

static enum fitness judge_mask(const struct draft *draft, const struct choice *choice, const void *image)
{
    if (choice == image || !may_hold_picture(draft, choice))
        return UNFIT;
    if (is_named_exactly(choice->key.name,
                         WORDS("image/segmentation/class/encoded", "segmentation_mask", "mask")))
        return USUAL;
    return choice->is_mask || is_named_as_mask(choice->key.name) ? LIKELY : POSSIBLE;
}

static feedfs_status warn_of_mask(struct draft *draft, const struct picture_reading *mask, feedfs_error *err)
{
    enum mask_values values = MASK_CLASSES;
    if (mask->channels > 1)
        text_printf(&draft->warnings,
                    "%s has %" PRIu64 " channels, so it holds colors and not numbers of classes\n",
                    mask->from, mask->channels);
    else if (mask->dtype == FEEDFS_UINT8 && choice_is_one_picture(mask->choice))
        TRY(mask_judge_values(draft->inference, draft->schema, mask->choice, &values, err));
    if (values == MASK_SHADES)
        text_printf(&draft->warnings,
                    "%s seems to hold shades of grey, as JPEG or smoothing leaves them, and not numbers of "
                    "classes; for two classes, add the step `bucketize: [128]` to the mask\n",
                    mask->from);
    if (values == MASK_BLACK_AND_WHITE)
        text_printf(&draft->warnings,
                    "%s seems to hold only 0 and 255, and 255 marks padding; if it is a class, add the step "
                    "`clip: [0, 1]` to the mask\n",
                    mask->from);
    return FEEDFS_OK;
}

feedfs_status write_segmentation(struct draft *draft, feedfs_error *err)
{
    struct input input;
    struct picture_reading mask, image, own;
    draft->title = "Semantic segmentation. The mask moves with its picture, and is 255 on padding: have the "
                   "loss ignore that.";
    draft->batch_size = 16;
    TRY(input_pick(draft, AS_NUMBERS, SEGMENTATION_SIZE, &input, err));
    struct role role = {FLAG_MASK, "the mask", "a second picture in each record", judge_mask,
                        .context = input.main.choice};
    TRY(role_pick(draft, &role, &mask.choice, err));
    TRY(picture_read(draft, draft->schema, mask.choice, AS_CLASSES, &input.main, &mask, err));
    TRY(warn_of_mask(draft, &mask, err));
    for (struct draft_view *view = draft->views; view < draft->views_end; view++) {
        TRY(input_add_scaled(draft, view, &input, "[0.5, 2]", &image, err));
        if (!view_choice(view, mask.choice))
            continue;
        TRY(picture_read_in(draft, view, &mask, &own, err));
        picture_add(draft, view, "mask", &own, "",
                    draft_format(draft, "follows: {tensor: image, as: labels, fill: 255%s}",
                                 mask_scale(&own, &image)));
    }
    return FEEDFS_OK;
}
