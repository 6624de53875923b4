/* The decode_tensor step. */
#include <inttypes.h>

#include "codec/base/majority.h"
#include "codec/steps/program.h"
#include "codec/steps/tensor_proto.h"

static void print_dims(struct text *out, const int64_t *dims, int rank)
{
    text_printf(out, "[");
    for (int axis = 0; axis < rank; axis++)
        text_printf(out, "%s%" PRId64, axis ? ", " : "", dims[axis]);
    text_printf(out, "]");
}

static bool same_past_first(const struct tensor_proto *tensor, const int64_t *dims, int rank)
{
    return tensor->rank == rank &&
           (rank < 2 || memcmp(tensor->dims + 1, dims + 1, (rank - 1) * sizeof *dims) == 0);
}

static feedfs_status check_fit(const struct op *op, const struct tensor_proto *tensor, feedfs_error *err)
{
    const int64_t *dims = op->out.dims + op->in.rank;
    int rank = op->out.item_rank;
    if (tensor->dtype != op->out.dtype)
        return error_set(err, FEEDFS_ERR_DATA, "the tensor is %s, not %s", dtype_name(tensor->dtype),
                         dtype_name(op->out.dtype));
    bool rest_fits = same_past_first(tensor, dims, rank);
    if (rest_fits && (!rank || dims[0] == DIM_RAGGED || dims[0] == tensor->dims[0]))
        return FEEDFS_OK;

    bool can_mend = rest_fits && !op->step->has_shape;
    struct text message = {0};
    text_printf(&message, "the tensor's shape is ");
    print_dims(&message, tensor->dims, tensor->rank);
    text_printf(&message, op->step->has_shape ? ", not " : ", but the first ones have ");
    print_dims(&message, dims, rank);
    if (can_mend) {
        struct tensor_proto open = *tensor;
        open.dims[0] = DIM_RAGGED;
        text_printf(&message, "; write decode_tensor: {shape: ");
        print_dims(&message, open.dims, rank);
        text_printf(&message, "}");
    }
    feedfs_status status = can_mend ? FEEDFS_ERR_SPEC : FEEDFS_ERR_DATA;
    error_format(err, status, 0, "%s", text_string(&message));
    text_free(&message);
    return status;
}

static feedfs_status run_tensor(const struct op *op, struct value *value, struct run *run)
{
    const struct slice *messages = value->items;
    size_t count = value->count, size = dtype_size(op->out.dtype);
    struct tensor_proto *tensors;
    TRY(op_allocate(run, count, sizeof *tensors, &tensors));
    uint32_t *lengths = NULL;
    if (op->out.item_rank && op->out.dims[op->in.rank] == DIM_RAGGED) {
        TRY(op_allocate(run, count, sizeof *lengths, &lengths));
        value->ragged[type_ragged_axes(&op->in)] = (struct ragged){lengths, count};
    }
    value->count = 0;
    for (size_t i = 0; i < count; i++) {
        TRY(tensor_proto_probe(&tensors[i], messages[i], run->err));
        TRY(check_fit(op, &tensors[i], run->err));
        value->count += tensors[i].count;
        if (lengths)
            lengths[i] = tensors[i].dims[0];
    }
    if (count == 1 && tensors[0].content.size && op->out.dtype != FEEDFS_BOOL) {
        value->items = tensors[0].content.data;
        return FEEDFS_OK;
    }
    uint8_t *dst;
    TRY(op_output(run, value->count, size, &dst));
    value->items = dst;
    for (size_t i = 0; i < count && !run->shapes_only; dst += tensors[i++].count * size)
        TRY(tensor_proto_read(dst, &tensors[i], messages[i], run->err));
    return FEEDFS_OK;
}

/* Equal for tensors that differ at most along their first axis. 0 for one that no row can be. */
static uint64_t kind_of(struct tensor_proto *tensor, struct slice example)
{
    if (tensor_proto_probe(tensor, example, NULL) != FEEDFS_OK)
        return 0;
    uint64_t kind = random_derive(tensor->dtype, tensor->rank);
    for (int axis = 1; axis < tensor->rank; axis++) {
        if (!tensor->dims[axis])
            return 0;
        kind = random_derive(kind, tensor->dims[axis]);
    }
    return kind | 1;
}

/* The commonest kind of example, with a variable first axis if they differ there. False if there is none. */
static bool learn(feedfs_dtype *dtype, struct spec_shape *shape, const struct program *program)
{
    struct majority kinds = {0};
    struct tensor_proto tensor;
    for (size_t i = 0; i < program->example_count; i++) {
        uint64_t kind = kind_of(&tensor, program->examples[i]);
        if (kind)
            majority_vote(&kinds, kind);
    }
    uint64_t usual = majority_winner(&kinds, 0);
    bool seen = false;
    for (size_t i = 0; usual && i < program->example_count; i++) {
        if (kind_of(&tensor, program->examples[i]) != usual)
            continue;
        if (!tensor.dims[0] || (seen && tensor.dims[0] != shape->dims[0]))
            tensor.dims[0] = DIM_RAGGED;
        *dtype = tensor.dtype;
        shape->rank = tensor.rank;
        memcpy(shape->dims, tensor.dims, sizeof shape->dims);
        seen = true;
    }
    return seen;
}

static feedfs_status cannot_learn(const struct program *program, feedfs_error *err)
{
    struct tensor_proto tensor;
    if (!program->example_count || tensor_proto_probe(&tensor, program->examples[0], err) == FEEDFS_OK)
        error_format(err, FEEDFS_ERR_SPEC, 0, "none holds a tensor with values");
    error_prefix(err, "the first records do not tell the dtype and shape that decode_tensor leaves out");
    if (err)
        err->status = FEEDFS_ERR_SPEC;
    return FEEDFS_ERR_SPEC;
}

feedfs_status compile_decode_tensor(struct program *program, const struct spec_step *step, feedfs_error *err)
{
    feedfs_dtype dtype = step->dtype;
    struct spec_shape shape = step->shape;
    if (!(step->has_dtype && step->has_shape) && !learn(&dtype, &shape, program))
        return cannot_learn(program, err);
    if (step->has_shape)
        shape = step->shape;
    struct type out = program->type;
    out.form = FORM_NUMBERS;
    out.dtype = step->has_dtype ? step->dtype : dtype;
    out.item_rank = shape.rank;
    TRY(type_append(&out, &shape, err));
    program->learned_shape |= !step->has_shape;
    program_add(program, step, run_tensor, NULL, &out, 0, STAGE_PARSE);
    return FEEDFS_OK;
}
