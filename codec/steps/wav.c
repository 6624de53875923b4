#include "codec/steps/wav.h"

#include "codec/base/majority.h"
#include "codec/steps/program.h"

#define RIFF_HEADER_SIZE 12
#define CHUNK_HEADER_SIZE 8
#define UNKNOWN_SIZE 0x7fff0000u /* writers to a pipe leave a size above this */

enum encoding { ENCODING_PCM = 1, ENCODING_FLOAT = 3, ENCODING_EXTENSIBLE = 0xfffe };

static uint32_t load_u16(const uint8_t *at)
{
    return at[0] | at[1] << 8;
}

static feedfs_status read_format(struct wav *wav, struct slice format, feedfs_error *err)
{
    if (format.size < 16)
        return error_set(err, FEEDFS_ERR_DATA, "the WAV file is damaged: its format chunk is too short");
    uint32_t encoding = load_u16(format.data), bits = load_u16(format.data + 14);
    if (encoding == ENCODING_EXTENSIBLE && format.size >= 26)
        encoding = load_u16(format.data + 24);
    *wav = (struct wav){.channels = load_u16(format.data + 2),
                        .sample_size = divide_up(bits, 8),
                        .is_float = encoding == ENCODING_FLOAT};
    if (wav->is_float ? bits != 32 && bits != 64 : encoding != ENCODING_PCM || bits < 8 || bits > 32)
        return error_set(
            err, FEEDFS_ERR_DATA,
            "the WAV file has encoding %u with %u bits; only PCM of 8 to 32 bits and floats are decoded",
            encoding, bits);
    if (!wav->channels || load_u16(format.data + 12) != wav->channels * wav->sample_size)
        return error_set(err, FEEDFS_ERR_DATA,
                         "the WAV file is damaged: its frame size does not fit its channels");
    return FEEDFS_OK;
}

feedfs_status wav_probe(struct wav *wav, struct slice file, feedfs_error *err)
{
    if (file.size < RIFF_HEADER_SIZE || memcmp(file.data, "RIFF", 4) != 0 ||
        memcmp(file.data + 8, "WAVE", 4) != 0)
        return error_set(err, FEEDFS_ERR_DATA, "the string of %zu bytes is no WAV file", file.size);
    *wav = (struct wav){0};
    for (size_t at = RIFF_HEADER_SIZE; at + CHUNK_HEADER_SIZE <= file.size;) {
        const uint8_t *name = file.data + at;
        struct slice body = {name + CHUNK_HEADER_SIZE, load_u32(name + 4)};
        size_t left = file.size - at - CHUNK_HEADER_SIZE;
        bool is_data = memcmp(name, "data", 4) == 0;
        if (body.size > left && !(is_data && body.size >= UNKNOWN_SIZE))
            break;
        if (is_data) {
            if (!wav->channels)
                return error_set(err, FEEDFS_ERR_DATA,
                                 "the WAV file is damaged: no format precedes its samples");
            wav->frames = min_u64(body.size, left) / wav->channels / wav->sample_size;
            wav->samples = body.data;
            return FEEDFS_OK;
        }
        if (memcmp(name, "fmt ", 4) == 0)
            TRY(read_format(wav, body, err));
        at += CHUNK_HEADER_SIZE + round_up(body.size, 2);
    }
    return error_set(err, FEEDFS_ERR_DATA, "the WAV file is truncated");
}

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
            /* The chunk's header precedes the first sample, so four bytes end with each. */
            uint32_t bits = load_u32(wav->samples + (i + 1) * size - 4) & UINT32_MAX << (32 - 8 * size);
            float sample = (float)(int32_t)(bits ^ sign) * 0x1p-31f;
            memcpy(dst + i * sizeof sample, &sample, sizeof sample);
        }
    }
}

/* As in TensorFlow, surplus channels are dropped, and the last is repeated for those that are missing. */
static feedfs_status write_frames(uint8_t *dst, size_t channels, const struct wav *wav, const struct op *op,
                                  struct run *run)
{
    uint8_t *stored = dst;
    if (channels != wav->channels)
        TRY(op_allocate(run, (uint64_t)wav->frames * wav->channels, sizeof(float), &stored));
    convert_samples(stored, wav, op->args, run->kernels);
    for (size_t frame = 0; stored != dst && frame < wav->frames; frame++)
        for (size_t c = 0; c < channels; c++)
            memcpy(dst + (frame * channels + c) * sizeof(float),
                   stored + (frame * wav->channels + min_u64(c, wav->channels - 1)) * sizeof(float),
                   sizeof(float));
    return FEEDFS_OK;
}

static feedfs_status run_wav(const struct op *op, struct value *value, struct run *run)
{
    const struct slice *files = value->items;
    size_t count = value->count, channels = op->out.dims[op->out.rank - 1];
    struct wav *wavs;
    uint32_t *lengths;
    TRY(op_allocate(run, count, sizeof *wavs, &wavs));
    TRY(op_allocate(run, count, sizeof *lengths, &lengths));
    uint64_t frames = 0;
    for (size_t i = 0; i < count; i++) {
        TRY(wav_probe(&wavs[i], files[i], run->err));
        if (!op->step->channels && wavs[i].channels != channels)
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
        TRY(write_frames(dst, channels, &wavs[i], op, run));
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

feedfs_status compile_decode_wav(struct program *program, const struct spec_step *step, feedfs_error *err)
{
    static const struct spec_number factor = {.real = 0x1p-15};
    static const struct spec_step scale = {.kind = STEP_SCALE, .numbers = {.items = &factor, .count = 1}};
    struct rescale *from_int16 = arena_alloc(program->memory, sizeof *from_int16);
    if (!from_int16)
        return error_nomem(err);
    TRY(rescale_from_step(from_int16, &scale, 1, program->memory, err));

    struct spec_shape shape = {2, {DIM_RAGGED, step->channels ? step->channels : usual_channels(program)}};
    struct type out = program->type;
    out.form = FORM_NUMBERS;
    out.dtype = FEEDFS_FLOAT32;
    out.item_rank = shape.rank;
    TRY(type_append(&out, &shape, err));
    program->learned_shape |= !step->channels;
    program->decoding = "WAV";
    program_add(program, step, run_wav, from_int16, &out, 0, STAGE_DECODE);
    return FEEDFS_OK;
}
