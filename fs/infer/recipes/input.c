/* Picks the picture that a model is given, and its size and means. */
#include <inttypes.h>
#include <math.h>

#include "fs/infer/decoding.h"
#include "fs/infer/recipes/pictures.h"

/* Plain inference makes room for a rare record whose picture is missing or is no picture, by serving a list
 * or bytes. A recipe cannot, so such a record is bad. */
static void require_picture(struct draft *draft, const struct schema *schema, struct choice *choice)
{
    const struct feature_profile *feature = schema_profile(schema, choice);
    if (choice_is_one_picture(choice) || choice->left_out || choice->key.in_lists || choice->is_per_object ||
        feature->lengths[FEATURE_BYTES].high != 1)
        return;
    uint64_t records = 0, pictures = feature->strings.pictures.heights.count;
    for (const struct draft_view *view = draft->views; view < draft->views_end; view++)
        records +=
            view->group->schema == schema && view_choice(view, choice) ? view->group->profile.records : 0;
    if (pictures >= records || (records - pictures) * DAMAGE_RARITY > records)
        return;
    struct string_contents sound = feature->strings;
    sound.sizes.count = pictures;
    sound.pictures.broken = 0;
    choice->shape = (struct spec_shape){0};
    choice->fallback = NULL;
    text_clear(&choice->steps);
    text_clear(&choice->warning);
    decode_pictures(choice, &sound);
    text_printf(choice_warn(choice),
                "has no picture in %" PRIu64 " of %" PRIu64
                " records, which makes those bad; `on_error: skip` at the top of the spec leaves them out",
                records - pictures, records);
    draft->failed |= choice_failed(choice);
}

static void require_pictures(struct draft *draft)
{
    for (const struct draft_view *view = draft->views; view < draft->views_end; view++) {
        struct schema *schema = view->group->schema;
        for (size_t i = 0; i < schema->feature_count; i++)
            require_picture(draft, schema, &schema->choices[i]);
    }
}

static enum fitness judge_picture(const struct draft *draft, const struct choice *choice, const void *context)
{
    (void)context;
    bool is_plain_list =
        choice->kind != FEATURE_BYTES && choice->shape.rank == 1 && !choice->array.is_picture;
    if (!may_hold_picture(draft, choice) ||
        (is_plain_list && !is_named_as_input(choice->key.name) && !draft->settings.shape.rank))
        return UNFIT;
    if (is_named_exactly(choice->key.name, WORDS("image", "image/encoded")))
        return USUAL;
    bool is_likely = choice_is_one_picture(choice) || is_named_as_input(choice->key.name);
    return is_likely && !choice->is_mask ? LIKELY : POSSIBLE;
}

/* Says what is wrong with a feature that is named as pictures. */
static const char *explain_absence(struct draft *draft)
{
    for (size_t i = 0; i < draft->schema->feature_count; i++) {
        const struct choice *choice = &draft->schema->choices[i];
        const struct string_contents *strings = &draft_profile(draft, choice)->strings;
        if (choice->kind != FEATURE_BYTES ||
            !(is_named_as_input(choice->key.name) || strings->pictures.heights.count))
            continue;
        if (strings->sizes.high == 0)
            return draft_format(draft, ": %.200s holds only empty strings", draft_name(draft, choice));
        return draft_format(draft, "; `feedfs infer` without --recipe describes %.200s",
                            draft_name(draft, choice));
    }
    return draft->settings.shape.rank ? NULL : ". Raw pixels may need --shape";
}

/* "[1.4, 2.6]" becomes "[1, 3]". */
static const char *round_numbers(struct draft *draft, const char *yaml)
{
    struct text rounded = {0};
    for (char *end; *yaml; yaml = end) {
        size_t gap = strspn(yaml, "[, ]");
        text_append(&rounded, yaml, gap);
        double value = strtod(yaml + gap, &end);
        if (end == yaml + gap)
            break;
        text_printf(&rounded, "%.0f", rint(value) + 0.0);
    }
    return draft_keep(draft, &rounded);
}

/* Inference measures its own choices, so the picture's is given the recipe's decoding. */
static feedfs_status measure(struct draft *draft, struct input *input, feedfs_error *err)
{
    const struct picture_reading *picture = &input->main;
    struct choice *choice = picture->choice;
    for (size_t i = 0; i < draft->schema->choice_count; i++)
        draft->schema->choices[i].lanes = 0;
    choice->lanes = picture->channels;
    text_clear(&choice->steps);
    if (*picture->shape && !variable_axes(&choice->shape))
        text_printf(next_step(choice), "reshape: %s", picture->shape);
    if (*picture->decoding)
        text_add(next_step(choice), picture->decoding);
    choice->decoding_size = choice->steps.size;
    if (!sizes_are_equal(&picture->heights) || !sizes_are_equal(&picture->widths))
        text_printf(next_step(choice), "resize: {size: %d}", USUAL_SIDE);
    choice->leader = NULL;
    TRY(group_measure(draft->inference, draft->main->group, draft->options, err));
    const char *mean = text_string(&choice->mean);
    input->normalize = draft_format(draft, "normalize: {mean: %s, std: %s}", mean, text_string(&choice->std));
    input->fill = dtype_is_float(picture->dtype) ? mean : round_numbers(draft, mean);
    text_printf(&draft->notes, "The mean and std are measured on view %s.\n", draft->main->group->name);
    return choice_failed(choice) ? error_nomem(err) : FEEDFS_OK;
}

static feedfs_status choose_means(struct draft *draft, struct input *input, feedfs_error *err)
{
    uint64_t channels = input->main.channels;
    if (draft->request->flags[FLAG_NORMALIZE] || input->main.dtype != FEEDFS_UINT8 ||
        (channels != 1 && channels != 3))
        return measure(draft, input, err);
    input->normalize = channels == 1
                           ? "normalize: {mean: 114.5, std: 57.6}"
                           : "normalize: {mean: [123.675, 116.28, 103.53], std: [58.395, 57.12, 57.375]}";
    input->fill = channels == 1 ? "114" : "[124, 116, 104]";
    text_add(&draft->notes, "The mean and std are ImageNet's. --normalize measures yours.\n");
    return FEEDFS_OK;
}

feedfs_status input_pick(struct draft *draft, enum picture_use use, uint64_t usual_size, struct input *input,
                         feedfs_error *err)
{
    require_pictures(draft);
    struct role role = {FLAG_IMAGE, "the picture", "one picture in each record", judge_picture,
                        .hint = explain_absence(draft)};
    struct choice *choice;
    TRY(role_pick(draft, &role, &choice, err));
    TRY(picture_read(draft, draft->schema, choice, use, NULL, &input->main, err));
    uint64_t longest = max_u64(input->main.heights.high, input->main.widths.high);
    for (const struct draft_view *view = draft->views; view < draft->views_end; view++) {
        const struct choice *own = view_choice(view, choice);
        longest = own ? max_u64(longest, max_u64(own->heights.high, own->widths.high)) : longest;
    }
    uint64_t given = draft->settings.numbers[FLAG_SIZE];
    input->size = given ? given : min_u64(usual_size, longest);
    if (!given && longest < usual_size)
        text_printf(&draft->notes,
                    "No picture is larger than %" PRIu64 ", so that is the size, and not %" PRIu64
                    ". --size gives another.\n",
                    longest, usual_size);
    draft->row_bytes = input->size * input->size * input->main.channels * sizeof(float);
    return choose_means(draft, input, err);
}

feedfs_status input_add_scaled(struct draft *draft, struct draft_view *view, const struct input *input,
                               const char *scale, struct picture_reading *picture, feedfs_error *err)
{
    TRY(picture_read_in(draft, view, &input->main, picture, err));
    uint64_t size = input->size;
    const char *steps =
        view->is_training
            ? draft_format(draft,
                           "- random_flip\n- random_scale_crop: {size: %" PRIu64 ", scale: %s, fill: %s}",
                           size, scale, input->fill)
            : draft_format(draft,
                           "- resize: {longer: %" PRIu64 "}\n- center_crop: {size: %" PRIu64 ", fill: %s}",
                           size, size, input->fill);
    picture_add(draft, view, "image", picture, draft_format(draft, "%s\n- %s", steps, input->normalize),
                picture->layout);
    return FEEDFS_OK;
}
