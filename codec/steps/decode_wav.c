/* decode_wav: float32 samples, [frames, channels]. */
#include "codec/base/majority.h"
#include "codec/record/wav.h"
#include "codec/steps/rescale.h"

struct decode_wav {
    int64_t channels;          /* 0 is as many as are stored */
    struct rescale from_int16; /* set by `compile` */
};

static const struct field keys[] = {
    {"channels", &value_count, FIELD_AT(struct decode_wav, channels), .high = UINT16_MAX,
     .digest_slot = SLOT_CHANNELS},
    {0},
};

/* Integers are scaled to [-1, 1), exactly up to 24 bits. */
static void convert_samples(uint8_t *dst, const struct wav *wav, const struct rescale *from_int16,
                            const struct kernels *kernels)
{
    size_t count = (size_t)wav->frames * wav->channels, size = wav->sample_size;
    if (wav->is_float) {
        kernels->cast(dst, FEEDFS_FLOAT32, wav->samples, size == 4 ? FEEDFS_FLOAT32 : FEEDFS_FLOAT64, count);
    } else if (size == 2) {
        kernels->rescale(dst, wav->samples, FEEDFS_INT16, count, from_int16);
    } else {
        uint32_t sign = size == 1 ? UINT32_C(1) << 31 : 0; /* 8-bit samples alone are unsigned */
        for (size_t i = 0; i < count; i++) {
            /* Loads the four bytes that end with the sample. For the first, those start in the header. */
            uint32_t bits = load_u32(wav->samples + (i + 1) * size - 4) & UINT32_MAX << (32 - 8 * size);
            float sample = (float)(int32_t)(bits ^ sign) * 0x1p-31f;
            memcpy(dst + i * sizeof sample, &sample, sizeof sample);
        }
    }
}

/* As in TensorFlow, surplus channels are dropped, and the last is repeated for those that are missing. */
static feedfs_status write_frames(uint8_t *dst, size_t channels, const struct wav *wav,
                                  const struct rescale *from_int16, struct run *run)
{
    uint8_t *stored = dst;
    if (channels != wav->channels)
        TRY(op_allocate(run, (uint64_t)wav->frames * wav->channels, sizeof(float), &stored));
    convert_samples(stored, wav, from_int16, run->kernels);
    for (size_t frame = 0; stored != dst && frame < wav->frames; frame++)
        for (size_t c = 0; c < channels; c++)
            memcpy(dst + (frame * channels + c) * sizeof(float),
                   stored + (frame * wav->channels + min_u64(c, wav->channels - 1)) * sizeof(float),
                   sizeof(float));
    return FEEDFS_OK;
}

static feedfs_status apply(const struct op *op, struct value *value, struct run *run)
{
    const struct decode_wav *wanted = op->args;
    const struct slice *files = value->items;
    size_t count = value->count, channels = op->out.dims[op->out.rank - 1];
    struct wav *wavs;
    uint32_t *lengths;
    TRY(op_allocate(run, count, sizeof *wavs, &wavs));
    TRY(op_allocate(run, count, sizeof *lengths, &lengths));
    uint64_t frames = 0;
    for (size_t i = 0; i < count; i++) {
        TRY(wav_probe(&wavs[i], files[i], run->err));
        if (!wanted->channels && wavs[i].channels != channels)
            return error_set(run->err, FEEDFS_ERR_SPEC,
                             "this WAV file has %u channels, but the first ones have %zu; choose with "
                             "decode_wav: {channels: N}",
                             wavs[i].channels, channels);
        frames += lengths[i] = wavs[i].frames;
    }
    uint8_t *dst;
    TRY(op_output(run, saturating_product(frames, channels), sizeof(float), &dst));
    value->items = dst;
    value->count = frames * channels;
    value->ragged[type_ragged_axes(&op->in)] = (struct ragged){lengths, count};
    for (size_t i = 0; i < count && !run->shapes_only; dst += lengths[i++] * channels * sizeof(float))
        TRY(write_frames(dst, channels, &wavs[i], &wanted->from_int16, run));
    return FEEDFS_OK;
}

static int64_t usual_channels(const struct program *program)
{
    struct majority channels = {0};
    for (size_t i = 0; i < program->example_count; i++) {
        struct wav wav;
        if (wav_probe(&wav, program->examples[i], NULL) == FEEDFS_OK)
            majority_vote(&channels, wav.channels);
    }
    return (int64_t)majority_winner(&channels, 1);
}

static feedfs_status compile(struct program *program, struct op *op, feedfs_error *err)
{
    struct decode_wav *wanted = op->args;
    const struct rescale_terms to_unit = {.operands = {&(struct spec_number){.real = 0x1p-15}, 1, false}};
    TRY(rescale_prepare(&wanted->from_int16, &to_unit, op, 1, program->memory, err));
    program->learned_shape |= !wanted->channels;
    program->decoding = "WAV";
    int64_t channels = wanted->channels ? wanted->channels : usual_channels(program);
    return type_make_numbers(&op->out, FEEDFS_FLOAT32, &(struct spec_shape){2, {DIM_RAGGED, channels}}, err);
}

const struct step_type step_decode_wav = {
    .name = "decode_wav",
    .keys = keys,
    STEP_ARGS(struct decode_wav, 0),
    .takes = TAKES_STRINGS,
    .stage = STAGE_DECODE,
    .compile = compile,
    .apply = apply,
};
