#include "codec/steps/op.h"
#include "codec/steps/vocabulary.h"

static void add_number_list(struct digest *digest, const struct spec_number *numbers, size_t count)
{
    digest_add_number(digest, count);
    for (size_t i = 0; i < count; i++)
        DIGEST_ADD_NUMBERS(digest, numbers[i].is_integer ? numbers[i].integer : 0,
                           digest_bits_of(numbers[i].real));
}

/* A decoder's dtype and shape are not here, but in the type of its op's result. */
void step_add_digest(struct digest *digest, const struct spec_step *step)
{
    digest_add_string(digest, step_name(step->kind));
    DIGEST_ADD_NUMBERS(digest, step->channels, step->fast_dct, step->keep_indices, step->size[0],
                       step->size[1], step->shorter, step->padding, step->method, step->antialias,
                       digest_bits_of(step->area[0]), digest_bits_of(step->area[1]),
                       digest_bits_of(step->ratio[0]), digest_bits_of(step->ratio[1]), step->classes,
                       step->oov_buckets);
    add_number_list(digest, step->numbers.items, step->numbers.count);
    add_number_list(digest, step->std.items, step->std.count);
    if (step->vocabulary) {
        struct digest entries = vocabulary_digest(step->vocabulary);
        DIGEST_ADD_NUMBERS(digest, entries.low, entries.high);
    }
}
