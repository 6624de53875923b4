/* Advice on random steps that, if followed, keeps a record's pictures and masks in line. */
#include "codec/yaml/scalar.h"
#include "fs/infer/inference.h"

/* One that follows another needs no steps, and so no advice. */
static bool has_pictures(const struct choice *choice)
{
    return choice->heights.count > 0 && !choice->leader;
}

static bool is_resized(const struct choice *choice)
{
    return has_pictures(choice) && !(sizes_are_equal(&choice->heights) && sizes_are_equal(&choice->widths));
}

/* Only the smallest and largest sizes are known. */
static bool sizes_agree(const struct choice *a, const struct choice *b)
{
    return a->heights.low == b->heights.low && a->heights.high == b->heights.high &&
           a->widths.low == b->widths.low && a->widths.high == b->widths.high;
}

/* The picture whose draws the others take: the first that is no mask, and of those one in color. */
static struct choice *choose_leader(struct schema *schema)
{
    struct choice *leader = NULL;
    for (struct choice *choice = schema->choices; choice < schema->choices + schema->choice_count; choice++) {
        /* `lanes` is a picture's number of channels, and 0 for a mask. */
        if (has_pictures(choice) && (!leader || choice->lanes > leader->lanes))
            leader = choice;
    }
    return leader;
}

/* A random crop draws the same part only from pictures of one size, so others keep their resize before it. */
static void advise_steps(struct choice *choice, bool one_size)
{
    const char *method = choice->is_mask ? ", method: nearest" : "";
    if (!is_resized(choice))
        text_add(&choice->advice, "append `");
    else
        text_add(&choice->advice, one_size ? "replace `resize` by `" : "after `resize` append `");
    if (!is_resized(choice) && !one_size)
        text_printf(&choice->advice, "resize: {size: [224, 224]%s}, ", method);
    text_printf(&choice->advice, "random_resized_crop: {size: [224, 224]%s}, random_flip`", method);
}

void schema_advise_augmentation(struct schema *schema)
{
    struct choice *leader = choose_leader(schema), *end = schema->choices + schema->choice_count;
    bool one_size = true, any_resized = false, any_follows = false;
    for (const struct choice *choice = schema->choices; choice < end; choice++) {
        one_size &= !has_pictures(choice) || sizes_agree(choice, leader);
        any_resized |= is_resized(choice);
        any_follows |= has_pictures(choice) && choice != leader;
    }
    for (struct choice *choice = schema->choices; choice < end; choice++) {
        if (choice->is_mask && has_pictures(choice))
            text_add(&choice->advice,
                     "Taken for a mask: resize it only with `method: nearest`, which keeps its classes.\n");
        if (!has_pictures(choice) || (!any_resized && (choice == leader || !choice->is_mask)))
            continue;
        if (any_resized) {
            text_add(&choice->advice, "For training, ");
            advise_steps(choice, one_size);
        } else {
            text_add(&choice->advice, "For training, give it its picture's size and random steps");
        }
        if (choice != leader) {
            text_add(&choice->advice, ",\nand add `draws_like: ");
            scalar_print_text(&choice->advice, slice_of(leader->name));
            text_add(&choice->advice, "` to keep the two in line");
        } else if (any_follows) {
            text_add(&choice->advice, ",\nand change the pictures that go with it as their comments say");
        }
        text_add(&choice->advice, ".\n");
    }
}
