/* Decides whether the GPU can decode a tensor, and how much room its rows get. */
#include "codec/plan/compile.h"
#include "codec/plan/parcel_format.h"

#define MOST_SPARE_BYTES (1 << 20) /* of a row */

bool parcel_can_carry(const struct program *program, const struct spec_tensor *spec, bool ends_on_gpu,
                      struct text *why)
{
    if (!program->has_jpegs)
        return false;
    size_t resizes = 0;
    for (const struct op *op = program->ops; op < program->ops + program->op_count; op++) {
        resizes += (op->flags & OP_RESIZES) != 0;
        if (op == program->ops ? op_decodes_pictures(op) : op->flags & OP_HAS_PATH)
            continue;
        while (!op->step) /* it only prepares the input of a later step */
            op++;
        text_printf(why, "the GPU does not do %s here", op->step->type->name);
        return false;
    }
    const struct type *type = program_type(program);
    if (resizes > 1)
        text_add(why, "the GPU resizes only once");
    else if (type->rank > 0)
        text_add(why, "a row holds a list of pictures");
    else if (spec->copies)
        text_add(why, "the GPU does not decode for copies");
    else if (program->pads)
        text_add(why, "the GPU does not pad pictures");
    else if (type->picture.channels == 2)
        text_add(why, "the GPU does not give grey with alpha");
    else if (!ends_on_gpu)
        text_add(why, "the GPU does not do its last rescales, or give its dtype");
    return why->size == 0 && !why->failed;
}

/* A parcel has about half of its file. With room for a whole one, even a batch of large files fits. */
int64_t parcel_row_bytes(const struct program *program)
{
    uint64_t total = 0;
    for (size_t i = 0; i < program->example_count; i++)
        total += program->examples[i].size;
    uint64_t spare = min_u64(total / max_u64(program->example_count, 1), MOST_SPARE_BYTES);
    uint64_t pixels = type_items_from(program_type(program), 0);
    return (int64_t)(round_up(sizeof(struct parcel_tally) + sizeof(struct parcel_row), PARCEL_ALIGN) +
                     round_up(pixels, PARCEL_ALIGN) + round_up(spare + sizeof(struct parcel), PARCEL_ALIGN));
}
