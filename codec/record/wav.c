#include "codec/record/wav.h"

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
