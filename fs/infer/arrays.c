/* Finds the dtype and the axes of raw bytes, of flat lists of numbers and of serialized tensors. */
#include <inttypes.h>

#include "codec/steps/inflate.h"
#include "codec/yaml/scalar.h"
#include "fs/dataset/first_records.h"
#include "fs/infer/axis_order.h"
#include "fs/infer/samples.h"

#define ENOUGH_STRINGS 16
#define ENOUGH_BYTES (256 << 10) /* in all the strings that are not blank */
#define LARGEST_INFLATED (64 << 20)
#define LEAST_FIXED_CELLS 4
#define MOST_BANDS 16

struct raw_survey {
    struct raw_values values;
    struct size_stats sizes;
    size_t strings;
    bool inflates;
    const char *packed_file;
};

static feedfs_status look_at_bytes(void *context, struct sampled *sample, feedfs_error *err)
{
    struct raw_survey *survey = context;
    struct slice bytes = sample->bytes;
    if (survey->inflates) {
        TRY(inflate_string(&bytes, sample->bytes, LARGEST_INFLATED, sample->scratch, err));
        survey->packed_file = survey->packed_file ? survey->packed_file : content_name(bytes);
    }
    size_stats_add(&survey->sizes, bytes.size);
    raw_values_add(&survey->values, bytes);
    sample->is_enough =
        ++survey->strings >= ENOUGH_STRINGS && 2 * survey->values.by_size[2].nonzero >= ENOUGH_BYTES;
    return FEEDFS_OK;
}

static bool is_sizing_of(const struct sizing *sizing, const struct choice *choice)
{
    return sizing->key.in_lists == choice->key.in_lists && slice_equal(sizing->key.name, choice->key.name) &&
           sizing->per_cell.count > 0;
}

static void take_axes(struct array_form *form, const struct sizing *sizing)
{
    *form = (struct array_form){.rank = sizing->rank, .is_listed = sizing->is_list};
    for (int axis = 0; axis < sizing->rank; axis++) {
        form->axes[axis] = (struct array_axis){.sizes = sizing->dims[axis],
                                               .feature = sizing->sizes[sizing->is_list ? 0 : axis],
                                               .place = sizing->is_list ? axis : 0};
    }
}

static bool holds_colors(const struct array_axis *axis)
{
    return sizes_are_equal(&axis->sizes) && axis->sizes.low > 0 && axis->sizes.low <= MOST_CHANNELS;
}

/* For axes that have only their order to go by. */
static void give_roles_by_size(struct array_form *form)
{
    struct array_axis *axes = form->axes;
    int first = 0;
    if (form->rank == 3 && (holds_colors(&axes[2]) || holds_colors(&axes[0]))) {
        first = !holds_colors(&axes[2]);
        axes[first ? 0 : 2].role = AXIS_CHANNELS;
    } else if (form->rank != 2) {
        return;
    }
    axes[first].role = AXIS_HEIGHT;
    axes[first + 1].role = AXIS_WIDTH;
}

static void give_roles_by_name(struct array_form *form)
{
    form->axes[0].role = AXIS_HEIGHT;
    form->axes[1].role = AXIS_WIDTH;
    for (struct array_axis *axis = form->axes + 2; axis < form->axes + form->rank; axis++) {
        enum size_role named = axis->feature ? size_name_of(slice_of(axis->feature)).role : NAMED_CHANNELS;
        bool is_last = axis == form->axes + form->rank - 1;
        bool is_channels = named == NAMED_CHANNELS || (is_last && axis->sizes.high <= MOST_CHANNELS);
        axis->role = is_channels ? AXIS_CHANNELS : AXIS_THIRD;
    }
    int third = array_axis_of(form, AXIS_THIRD);
    if (third >= 0 && size_name_of(slice_of(form->axes[third].feature)).role == NAMED_SLICES)
        array_put_first(form, AXIS_THIRD);
}

static bool ends_in_channels(const struct array_form *form)
{
    const struct array_axis *last = &form->axes[form->rank - 1];
    return form->rank > 2 && (form->rank > 3 || last->sizes.high <= MOST_CHANNELS ||
                              size_name_of(slice_of(last->feature)).role == NAMED_CHANNELS);
}

/* Shares what each cell holds between a dtype and an axis that no feature names. False if it cannot be. */
static bool fill_cells(struct array_form *form, const struct choice *choice, const struct raw_values *values,
                       uint64_t per_cell)
{
    form->has_dtype = true;
    form->dtype = choice->kind == FEATURE_FLOAT ? FEEDFS_FLOAT32 : FEEDFS_INT64;
    if (choice->kind == FEATURE_BYTES) {
        struct dtype_guess guess = raw_values_guess(values, per_cell);
        bool is_rgba = per_cell == MOST_CHANNELS && !guess.may_be_wide && !ends_in_channels(form);
        form->has_dtype = guess.is_sure || is_rgba;
        form->dtype = guess.dtype;
        form->item_size = form->has_dtype ? dtype_size(form->dtype) : per_cell & -per_cell;
        form->item_size = min_u64(form->item_size, WIDEST_ELEMENT);
        per_cell /= form->item_size;
    }
    if (per_cell == 1)
        return true;
    bool varies = array_varying_axes(form) > 0;
    if (ends_in_channels(form) || per_cell > (varies ? MOST_BANDS : MOST_CHANNELS) ||
        (form->is_listed && varies))
        return false;
    size_stats_add(&form->axes[form->rank++].sizes, per_cell);
    return true;
}

/* Sizes that never vary may fit by chance, so the names have to agree too. */
static bool fixed_sizes_are_meant(const struct schema *schema, const struct choice *choice,
                                  const struct sizing *sizing, enum size_tie tie)
{
    uint64_t cells = 1;
    for (int axis = 0; axis < sizing->rank; axis++)
        cells = saturating_product(cells, sizing->dims[axis].low);
    if (cells < LEAST_FIXED_CELLS ||
        (!sizing->is_list && (sizing->dims[0].low < 2 || sizing->dims[1].low < 2)))
        return false;
    if (is_named_as_table(choice->key.name) && choice->kind != FEATURE_BYTES && !sizing->is_list)
        return false;
    if (tie == TIE_TO_THIS || is_named_as_input(choice->key.name))
        return true;
    bool is_square = sizing->sizes[1] && strcmp(sizing->sizes[0], sizing->sizes[1]) == 0;
    /* A list of `labels` is more often one for each token than a mask. */
    bool may_be_mask = choice->kind == FEATURE_BYTES || (tie != TIE_TO_OTHER && (!is_square || cells >= 256));
    if (may_be_mask && is_named_as_picture(choice->key.name))
        return true;
    const struct string_contents *strings = &schema_profile(schema, choice)->strings;
    if (tie == TIE_TO_OTHER ||
        (choice->kind == FEATURE_BYTES ? strings->binary == 0 && cells < 256 : is_square))
        return false;
    /* Else they are some picture's sizes, which explain a list of numbers only if there is no other. */
    for (size_t i = 0; choice->kind != FEATURE_BYTES && i < schema->choice_count; i++) {
        const struct choice *other = &schema->choices[i];
        if (is_named_as_input(other->key.name) && size_name_of(other->key.name).role == NAMED_NONE)
            return false;
    }
    return true;
}

/* How well the form explains the feature: by names first, then by how much it leaves open. */
static int score(const struct array_form *form, const struct choice *choice, const struct sizing *sizing,
                 enum size_tie tie)
{
    bool is_wide = form->has_dtype && form->item_size > 1 && !is_named_as_input(choice->key.name);
    return 1 + 100 * (int)tie + 40 * form->has_dtype + 20 * (form->rank == sizing->rank) + 10 * is_wide +
           sizing->rank;
}

/* The records of the schema's views that have the feature. */
static uint64_t count_records(const struct inference *inference, const struct schema *schema,
                              struct feature_key key)
{
    uint64_t records = 0;
    for (const struct group *group = inference->groups; group; group = group->next) {
        if (group->schema == schema && feature_usual_kind(data_profile_find(&group->profile, key)))
            records += group->profile.records;
    }
    return records;
}

static bool varies_early(const struct inference *inference, const struct schema *schema,
                         const struct string_entry *entry)
{
    const struct sizing *whole = entry->value;
    for (int axis = 0; axis < whole->rank; axis++) {
        if (whole->dims[axis].low == 0) /* an empty array may hide the sizes of its other axes */
            return false;
    }
    for (const struct group *group = inference->groups; group; group = group->next) {
        const struct sizing *part =
            group->schema == schema ? string_map_find(&group->profile.sizings, entry->key) : NULL;
        uint64_t early = first_records_at_least(group->profile.largest_record);
        for (int axis = 0; part && axis < whole->rank; axis++) {
            if (!sizes_are_equal(&whole->dims[axis]) &&
                part->leading[axis].count >= min_u64(early, part->records))
                return false;
        }
    }
    return true;
}

static void note_near_miss(struct choice *choice, const struct sizing *sizing, uint64_t records)
{
    uint64_t fitting = max_u64(sizing->per_cell.at_low, sizing->per_cell.at_high);
    if (fitting >= records || 2 * fitting <= records)
        return;
    text_add(&choice->advice, "The sizes in ");
    for (int i = 0; i < MOST_NAMED_SIZES && sizing->sizes[i]; i++) {
        text_add(&choice->advice, i ? ", " : "");
        scalar_print_text(&choice->advice, slice_of(sizing->sizes[i]));
    }
    text_printf(&choice->advice, " are not used: they fit only %" PRIu64 " of %" PRIu64 " records.\n",
                fitting, records);
}

static void choose_sizing(const struct inference *inference, const struct schema *schema,
                          struct choice *choice, const struct raw_values *values)
{
    const struct feature_profile *feature = schema_profile(schema, choice);
    uint64_t filled = choice->key.in_lists ? feature->records : feature->lengths[choice->kind].count;
    bool is_everywhere = filled == count_records(inference, schema, choice->key);
    const struct sizing *nearest = NULL;
    int best = 0;
    for (size_t i = 0; i < schema->profile.sizings.count; i++) {
        const struct string_entry *entry = &schema->profile.sizings.entries[i];
        const struct sizing *sizing = entry->value;
        if (!is_sizing_of(sizing, choice))
            continue;
        struct array_form form;
        take_axes(&form, sizing);
        enum size_tie tie = size_name_tie(slice_of(sizing->sizes[0]), sizing->is_list, choice->key.name);
        bool varies = array_varying_axes(&form) > 0;
        if (!varies && !fixed_sizes_are_meant(schema, choice, sizing, tie))
            continue;
        nearest = !nearest || sizing->records >= nearest->records ? sizing : nearest;
        if (sizing->records != filled || !sizes_are_equal(&sizing->per_cell) ||
            (!is_everywhere && (varies || choice->kind != FEATURE_BYTES)) ||
            !fill_cells(&form, choice, values, sizing->per_cell.low) ||
            score(&form, choice, sizing, tie) <= best)
            continue;
        best = score(&form, choice, sizing, tie);
        (form.is_listed ? give_roles_by_size : give_roles_by_name)(&form);
        form.varies_early = varies_early(inference, schema, entry);
        choice->array = form;
    }
    if (best == 0 && nearest)
        note_near_miss(choice, nearest, filled);
}

static void take_own_sizes(const struct inference *inference, const struct schema *schema,
                           struct choice *choice, const char *name)
{
    const struct tfds_feature *claim = choice->claim;
    struct slice sized = claim->encoding == TFDS_BYTES ? choice->key.name : slice_of(name);
    for (size_t i = 0; i < schema->profile.sizings.count; i++) {
        const struct string_entry *entry = &schema->profile.sizings.entries[i];
        const struct sizing *sizing = entry->value;
        const struct size_stats *per_cell = &sizing->per_cell;
        if (!slice_equal(sizing->key.name, sized) || sizing->key.in_lists || !sizing->is_list ||
            strcmp(sizing->sizes[0], name) != 0 || sizing->rank != claim->shape.rank ||
            sizing->records != count_records(inference, schema, choice->key) ||
            (per_cell->count && !(sizes_are_equal(per_cell) && per_cell->low == dtype_size(claim->dtype))))
            continue;
        take_axes(&choice->array, sizing);
        choice->array.varies_early = varies_early(inference, schema, entry);
    }
}

/* In a sequence, the feature has a shape for each string. Only their number is checked. */
static void take_sizes_of_items(const struct schema *schema, struct choice *choice, const char *name)
{
    const struct spec_shape *shape = &choice->claim->shape;
    const struct feature_profile *own = schema_profile(schema, choice);
    const struct feature_profile *other =
        data_profile_find(&schema->profile, (struct feature_key){slice_of(name), false});
    const struct size_stats *strings = &own->lengths[FEATURE_BYTES];
    const struct size_stats *sizes = other ? &other->lengths[FEATURE_INT64] : NULL;
    if (!sizes || sizes->count != strings->count || sizes->low != shape->rank * strings->low ||
        sizes->high != shape->rank * strings->high)
        return;
    choice->array = (struct array_form){.rank = shape->rank, .is_listed = true};
    for (int axis = 0; axis < shape->rank; axis++) {
        choice->array.axes[axis].feature = name;
        if (shape->dims[axis] != DIM_RAGGED)
            size_stats_add(&choice->array.axes[axis].sizes, shape->dims[axis]);
    }
}

/* Takes the sizes that TFDS keeps beside a tensor. Those of a compressed one are taken on trust. */
static feedfs_status take_shape_key(struct inference *inference, const struct schema *schema,
                                    struct choice *choice, feedfs_error *err)
{
    _Static_assert(sizeof TFDS_SHAPE_KEY == sizeof TFDS_VALUE_KEY, "one ending is written over the other");
    char *name = arena_copy(&inference->memory, choice->key.name.data, choice->key.name.size);
    if (!name)
        return error_nomem(err);
    memcpy(name + choice->key.name.size - strlen(TFDS_SHAPE_KEY), TFDS_SHAPE_KEY, sizeof TFDS_SHAPE_KEY);
    if (choice->claim->outer.rank == 0)
        take_own_sizes(inference, schema, choice, name);
    else
        take_sizes_of_items(schema, choice, name);
    choice->array.is_compressed = choice->claim->encoding == TFDS_ZLIB;
    choice->array.has_dtype = true;
    choice->array.dtype = choice->claim->dtype;
    return FEEDFS_OK;
}

static void take_tensor_headers(struct array_form *form, const struct string_contents *strings)
{
    if (!sizes_are_equal(&strings->tensors.dtypes) || !sizes_are_equal(&strings->tensors.ranks))
        return;
    *form = (struct array_form){.rank = (int)strings->tensors.ranks.low,
                                .has_dtype = true,
                                .dtype = (feedfs_dtype)strings->tensors.dtypes.low,
                                .is_serialized = true};
    for (int axis = 0; axis < form->rank; axis++)
        form->axes[axis].sizes = strings->tensors.dims[axis];
    give_roles_by_size(form);
}

static bool has_sizing(const struct schema *schema, const struct choice *choice)
{
    for (size_t i = 0; i < schema->profile.sizings.count; i++) {
        if (is_sizing_of(schema->profile.sizings.entries[i].value, choice))
            return true;
    }
    return false;
}

static feedfs_status find_array(struct inference *inference, const struct schema *schema,
                                struct choice *choice, feedfs_error *err)
{
    const struct string_contents *strings = &schema_profile(schema, choice)->strings;
    const struct tfds_feature *claim = choice->claim;
    bool is_bytes = choice->kind == FEATURE_BYTES;
    if (is_bytes && claim && claim->has_dtype && claim->has_shape_key)
        TRY(take_shape_key(inference, schema, choice, err));
    else if (is_bytes && strings_are_tensors(strings))
        take_tensor_headers(&choice->array, strings);
    bool may_be_sized = !(claim && claim->has_dtype) && has_sizing(schema, choice);
    if (choice->array.rank > 0 || (is_bytes && strings_are_files(strings)) ||
        !(may_be_sized || (is_bytes && 2 * strings->binary > strings->sizes.count)))
        return FEEDFS_OK;

    struct raw_survey survey = {.inflates = strings->compressed == strings->sizes.count};
    if (is_bytes) {
        TRY(sampling_run(&(struct sampling){inference, schema, choice, .visit = look_at_bytes, &survey},
                         err));
        const struct size_stats *sizes = survey.inflates ? &survey.sizes : &strings->sizes;
        choice->raw = raw_values_guess(&survey.values, sizes->count ? sizes->divisor : 1);
        choice->packed_file = survey.packed_file;
    }
    if (!may_be_sized || (is_bytes && survey.inflates))
        return FEEDFS_OK;
    choose_sizing(inference, schema, choice, &survey.values);
    if (choice->array.rank == 0 || choice->array.has_dtype)
        return choice->array.rank ? array_order_axes(inference, schema, choice, err) : FEEDFS_OK;
    choice->raw = raw_values_guess(&survey.values, choice->array.item_size);
    return FEEDFS_OK;
}

feedfs_status schema_find_arrays(struct inference *inference, struct schema *schema, feedfs_error *err)
{
    struct choice *end = schema->choices + schema->choice_count;
    for (struct choice *choice = schema->choices; choice < end; choice++)
        TRY(find_array(inference, schema, choice, err));
    schema_share_axis_orders(schema);
    return FEEDFS_OK;
}
