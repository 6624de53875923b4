/* Strings or integers as the text that names a category. An integer counts as its decimal digits. */
#ifndef FEEDFS_CODEC_STEPS_CATEGORY_H
#define FEEDFS_CODEC_STEPS_CATEGORY_H

#include "codec/base/decimal.h"
#include "codec/steps/program.h"

struct categories {
    const struct slice *strings;
    const int64_t *integers; /* NULL if they are strings */
    bool is_unsigned;
    uint8_t digits[DECIMAL_SIZE];
};

static inline feedfs_status categories_open(struct categories *categories, const struct type *type,
                                            const struct value *value, struct run *run)
{
    *categories = (struct categories){.strings = value->items, .is_unsigned = type->dtype == FEEDFS_UINT64};
    if (type->form == FORM_STRINGS)
        return FEEDFS_OK;
    return cast_to_scratch(&categories->integers, dtype_widest(type->dtype), value, type->dtype, run);
}

/* Lasts until the next call. */
static inline struct slice category_text(struct categories *categories, size_t index)
{
    if (!categories->integers)
        return categories->strings[index];
    return categories->is_unsigned ? decimal_unsigned(categories->digits, categories->integers[index])
                                   : decimal_signed(categories->digits, categories->integers[index]);
}

/* The trait of a step that finds categories in a file. */
struct vocabulary_file {
    const char *name;                    /* as written */
    const char *path;                    /* absolute */
    const struct vocabulary *vocabulary; /* NULL if the spec was read without vocabularies */
};

/* NULL if the step has none. */
const struct vocabulary_file *step_vocabulary(const struct step *step);

#endif
