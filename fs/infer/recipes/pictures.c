#include "fs/infer/recipes/pictures.h"

#include <inttypes.h>

#include "codec/image/picture.h"
#include "codec/yaml/values.h"
#include "fs/infer/decoding.h"

#define LEAST_FLAT_VALUES 64 /* fewer are no candidate without --shape */

/* How many bytes or numbers each record has, if nothing says how they are arranged; otherwise 0. */
static uint64_t flat_size(const struct schema *schema, const struct choice *choice)
{
    const struct string_contents *strings = &schema_profile(schema, choice)->strings;
    if (choice->kind != FEATURE_BYTES)
        return choice->shape.rank > 0 && !variable_axes(&choice->shape) ? shape_unit(&choice->shape) : 0;
    bool is_raw = choice_is_single(choice) && sizes_are_equal(&strings->sizes) && !strings_are_files(strings);
    return is_raw ? strings->sizes.low : 0;
}

static bool has_planes(const struct choice *choice)
{
    return choice->array.is_picture && choice->heights.count == 0 && choice_is_single(choice) &&
           array_axis_of(&choice->array, AXIS_CHANNELS) == 0;
}

bool may_hold_picture(const struct draft *draft, const struct choice *choice)
{
    const struct string_contents *strings = &draft_profile(draft, choice)->strings;
    uint64_t size = flat_size(draft->schema, choice);
    bool may_be_pixels = choice->kind == FEATURE_BYTES
                             ? strings->binary > 0
                             : choice->shape.rank > 1 || is_named_as_picture(choice->key.name);
    return choice_is_one_picture(choice) || has_planes(choice) ||
           (draft->settings.shape.rank ? size > 1 : may_be_pixels && size >= LEAST_FLAT_VALUES);
}

static const char *inferred_decoding(struct draft *draft, const struct choice *choice)
{
    return draft_format(draft, "%.*s", (int)choice->decoding_size, text_string(&choice->steps));
}

static const char *print_shape(struct draft *draft, const struct spec_shape *shape)
{
    struct text text = {0};
    value_print_dims(&text, shape->dims, shape->rank);
    return draft_keep(draft, &text);
}

static void read_files(struct draft *draft, const struct picture_contents *files, struct picture_reading *out)
{
    const char *formats = strstr(text_string(&out->choice->steps), "formats: all") ? ", formats: all" : "";
    bool is_mixed = !sizes_are_equal(&files->dtypes);
    out->dtype = files->dtypes.high;
    out->channels = files->channels.high;
    if (files->odd_dtypes > 0 || out->channels > MOST_CHANNELS) {
        out->decoding = inferred_decoding(draft, out->choice);
    } else if (out->use == AS_CLASSES && files->palettes + files->plain_greys == files->heights.count) {
        out->channels = 1;
        out->decoding = draft_format(draft, "decode_image: {palette: indices%s%s}",
                                     is_mixed ? ", depth: 16" : "", formats);
    } else {
        bool narrows = out->dtype == FEEDFS_UINT16 && (is_mixed || out->use == AS_PHOTO);
        out->dtype = narrows ? FEEDFS_UINT8 : out->dtype;
        out->channels = max_u64(out->channels, out->choice->lanes) <= 2 ? 1 : 3;
        out->decoding = draft_format(draft, "decode_image: {channels: %" PRIu64 "%s%s}", out->channels,
                                     narrows ? ", depth: 8" : "", formats);
        out->comment = draft_format(draft, "%s%s", narrows ? "Pictures of 16 bits keep their upper 8.\n" : "",
                                    files->alphas ? "Alpha is dropped.\n" : "");
    }
}

static const char *then(struct draft *draft, const char *steps, const char *step)
{
    return draft_format(draft, "%s%s%s", steps, *steps ? ", " : "", step);
}

/* Without it, pictures would be [height, width]. Two sizes that vary can only be kept by their names. */
static void add_channel_axis(struct draft *draft, struct picture_reading *out)
{
    struct array_form form = out->choice->array;
    if ((form.is_listed || form.is_serialized) && array_varying_axes(&form) > 1) {
        out->layout = "# No axis of channels, as in the records.";
        return;
    }
    struct array_axis *channels = &form.axes[form.rank++];
    *channels = (struct array_axis){.role = AXIS_CHANNELS};
    size_stats_add(&channels->sizes, 1);
    struct text step = {0};
    text_add(&step, "reshape: ");
    array_print_shape(&step, &form);
    out->decoding = then(draft, out->decoding, draft_keep(draft, &step));
}

static void read_array(struct draft *draft, struct picture_reading *out)
{
    const struct choice *choice = out->choice;
    const struct array_form *form = &choice->array;
    int channel_axis = array_axis_of(form, AXIS_CHANNELS);
    out->heights = form->axes[array_axis_of(form, AXIS_HEIGHT)].sizes;
    out->widths = form->axes[array_axis_of(form, AXIS_WIDTH)].sizes;
    out->channels = channel_axis < 0 ? 1 : form->axes[channel_axis].sizes.low;
    out->dtype = form->dtype;
    out->decoding = has_planes(choice) ? then(draft, text_string(&choice->steps), "transpose: [1, 2, 0]")
                                       : inferred_decoding(draft, choice);
    if (choice->shape.rank > 0)
        out->shape = print_shape(draft, &choice->shape);
    if (channel_axis < 0)
        add_channel_axis(draft, out);
}

static void read_flat(struct draft *draft, struct spec_shape shape, struct picture_reading *out)
{
    if (shape.rank == 2)
        shape.dims[shape.rank++] = 1;
    bool is_planar = shape.dims[0] <= MOST_CHANNELS && shape.dims[2] > MOST_CHANNELS;
    out->heights = out->widths = (struct size_stats){0};
    size_stats_add(&out->heights, shape.dims[is_planar]);
    size_stats_add(&out->widths, shape.dims[is_planar + 1]);
    out->channels = shape.dims[is_planar ? 0 : 2];
    if (out->choice->kind == FEATURE_BYTES)
        out->decoding = draft_format(draft, "decode_raw: {dtype: %s, shape: %s}", dtype_name(out->dtype),
                                     print_shape(draft, &shape));
    else
        out->shape = print_shape(draft, &shape);
    if (is_planar)
        out->decoding = then(draft, out->decoding, "transpose: [1, 2, 0]");
}

static feedfs_status ask_for_shape(struct draft *draft, const struct picture_reading *picture,
                                   uint64_t values, feedfs_error *err)
{
    uint64_t grey = square_side(values), side = values % 3 ? 0 : square_side(values / 3);
    const char *example = "HEIGHTxWIDTH or HEIGHTxWIDTHxCHANNELS";
    if (grey)
        example = draft_format(draft, "HEIGHTxWIDTH, such as %" PRIu64 "x%" PRIu64, grey, grey);
    else if (side)
        example = draft_format(draft,
                               "%" PRIu64 "x%" PRIu64 "x3, or 3x%" PRIu64 "x%" PRIu64
                               " if the channels come first, or whatever else they are",
                               side, side, side, side);
    return error_set(err, FEEDFS_ERR_USAGE,
                     "cannot tell the shape of the %" PRIu64 " values in %s; give --shape %s", values,
                     picture->from, example);
}

/* The shape that --shape, features.json or a mask's picture gives, or one of rank 0. */
static struct spec_shape given_shape(const struct draft *draft, const struct choice *choice,
                                     const struct picture_reading *like)
{
    const struct tfds_feature *claim = choice->claim;
    if (!like && draft->settings.shape.rank)
        return draft->settings.shape;
    if (claim && choice->has_claimed_shape && claim->outer.rank == 0 && !variable_axes(&claim->shape) &&
        (claim->shape.rank == 2 || claim->shape.rank == 3))
        return claim->shape;
    if (like && sizes_are_equal(&like->heights) && sizes_are_equal(&like->widths))
        return (struct spec_shape){2, {(int64_t)like->heights.low, (int64_t)like->widths.low}};
    return (struct spec_shape){0};
}

static feedfs_status shape_flat(struct draft *draft, const struct schema *schema,
                                const struct picture_reading *like, struct picture_reading *out,
                                feedfs_error *err)
{
    const struct choice *choice = out->choice;
    struct spec_shape shape = given_shape(draft, choice, like);
    uint64_t size = flat_size(schema, choice), item = 1;
    out->dtype = choice->kind == FEATURE_FLOAT ? FEEDFS_FLOAT32 : FEEDFS_INT64;
    if (choice->kind == FEATURE_BYTES) {
        out->dtype = choice->raw.is_sure && shape_unit(&shape) != size ? choice->raw.dtype : FEEDFS_UINT8;
        out->dtype = choice->claim && choice->claim->has_dtype ? choice->claim->dtype : out->dtype;
        item = dtype_size(out->dtype);
    }
    if (shape.rank == 0 && out->dtype == FEEDFS_UINT8) {
        TRY(find_square(draft->inference, schema, choice, size, &shape, err));
        out->comment =
            "The records give no shape. This one fits their length and values; --shape gives another.";
    }
    if (shape.rank == 0)
        return ask_for_shape(draft, out, size / item, err);
    if (shape_unit(&shape) * item != size)
        return error_set(err, FEEDFS_ERR_USAGE,
                         "%s has %" PRIu64 " %s, which do not make pictures of the shape %s", out->from, size,
                         choice->kind == FEATURE_BYTES ? "bytes" : "values", print_shape(draft, &shape));
    read_flat(draft, shape, out);
    return FEEDFS_OK;
}

feedfs_status picture_read(struct draft *draft, const struct schema *schema, struct choice *choice,
                           enum picture_use use, const struct picture_reading *like,
                           struct picture_reading *out, feedfs_error *err)
{
    const struct picture_contents *files = &schema_profile(schema, choice)->strings.pictures;
    bool is_flat = flat_size(schema, choice) > 0, has_shape = !like && draft->settings.shape.rank > 0;
    *out = (struct picture_reading){choice,
                                    use,
                                    draft_name(draft, choice),
                                    .shape = "",
                                    .decoding = "",
                                    .comment = "",
                                    .layout = "layout: chw",
                                    .heights = files->heights,
                                    .widths = files->widths};
    if (has_shape && !is_flat)
        return error_set(err, FEEDFS_ERR_USAGE,
                         "--shape is for raw pixels of one length, which %s does not hold", out->from);
    if (!has_shape && choice->array.is_picture && (choice_is_one_picture(choice) || has_planes(choice)))
        read_array(draft, out);
    else if (is_flat)
        TRY(shape_flat(draft, schema, like, out, err));
    else if (choice->heights.count > 0)
        read_files(draft, files, out);
    else
        return error_set(err, FEEDFS_ERR_USAGE, "%s does not hold pictures", out->from);
    if (use == AS_PHOTO && (out->dtype != FEEDFS_UINT8 || (out->channels != 1 && out->channels != 3)))
        return error_set(
            err, FEEDFS_ERR_USAGE,
            "the recipe %s changes colors, and so needs uint8 pictures with 1 or 3 channels; those in "
            "%s are %s with %" PRIu64 ". The recipe imagenet takes any",
            draft->request->name, out->from, dtype_name(out->dtype), out->channels);
    return FEEDFS_OK;
}

feedfs_status picture_read_in(struct draft *draft, struct draft_view *view,
                              const struct picture_reading *main, struct picture_reading *out,
                              feedfs_error *err)
{
    struct choice *own = draft_require(draft, view, main->choice);
    *out = *main;
    if (!own || view->group->schema == draft->schema)
        return FEEDFS_OK;
    feedfs_status status = picture_read(draft, view->group->schema, own, main->use,
                                        main->use == AS_CLASSES ? main : NULL, out, err);
    bool is_alike = status == FEEDFS_OK && out->channels == main->channels && out->dtype == main->dtype &&
                    choice_is_one_picture(own) == choice_is_one_picture(main->choice);
    if (!is_alike)
        draft_leave_out(
            draft, view,
            draft_format(draft, "its %s is unlike that of %s", main->from, draft->main->group->name));
    return status == FEEDFS_ERR_USAGE ? FEEDFS_OK : status;
}

/* A step's arguments are in brackets, so a comma outside them ends it. */
static void list_steps(struct text *yaml, const char *steps)
{
    int depth = 0;
    bool is_quoted = false;
    text_add(yaml, *steps ? "    - " : "");
    for (const char *at = steps; *at; at++) {
        size_t size = is_quoted && *at == '\\' ? 2 : 1;
        is_quoted ^= *at == '"';
        depth += is_quoted ? 0 : !!strchr("[{", *at) - !!strchr("]}", *at);
        if (*at == ',' && depth == 0 && !is_quoted)
            text_add(yaml, "\n    -");
        else
            text_append(yaml, at, size);
        at += size - 1;
    }
    text_add(yaml, *steps ? "\n" : "");
}

void picture_add(struct draft *draft, struct draft_view *view, const char *name,
                 const struct picture_reading *picture, const char *steps, const char *keys)
{
    struct text yaml = {0};
    text_printf(&yaml, "%s:\n  from: %s\n", name, picture->from);
    if (*picture->shape)
        text_printf(&yaml, "  shape: %s\n", picture->shape);
    text_add(&yaml, *picture->decoding || *steps ? "  steps:\n" : "");
    list_steps(&yaml, picture->decoding);
    print_indented(&yaml, 4, steps);
    draft_add(draft, &view->tensors, picture->comment, "%s  %s", draft_keep(draft, &yaml), keys);
}

const char *mask_scale(const struct picture_reading *mask, const struct picture_reading *picture)
{
    bool is_within = mask->heights.low >= picture->heights.low &&
                     mask->heights.high <= picture->heights.high && mask->widths.low >= picture->widths.low &&
                     mask->widths.high <= picture->widths.high;
    bool may_differ = mask->heights.count == picture->heights.count && choice_is_one_picture(mask->choice) &&
                      mask->heights.sum != picture->heights.sum;
    return is_within && !may_differ ? "" : ", scale: 1";
}
