#include "fs/source/finding/inflater_state.h"

#include <stdlib.h>

static const struct {
    const char *name;
    size_t (*step)(struct inflater *inflater, uint8_t *bytes, size_t size);
} formats[COMPRESSION_KINDS] = {
    [COMPRESSION_GZIP] = {"GZIP", deflate_step},
    [COMPRESSION_ZLIB] = {"ZLIB", deflate_step},
    [COMPRESSION_ZSTD] = {"zstd", zstd_step},
    [COMPRESSION_SNAPPY_HADOOP] = {"Snappy", snappy_step},
    [COMPRESSION_SNAPPY_TENSORFLOW] = {"Snappy", snappy_step},
    [COMPRESSION_SNAPPY_FRAMED] = {"Snappy", snappy_step},
};

enum compression compression_of(struct slice head)
{
    enum compression form = deflate_form(head);
    if (!form)
        form = zstd_form(head);
    return form ? form : snappy_form(head);
}

const char *compression_name(enum compression compression)
{
    return formats[compression].name;
}

struct inflater *inflater_new(struct input *input, enum compression compression, size_t read_size,
                              struct meter *meter)
{
    struct inflater *inflater = malloc(sizeof *inflater + read_size);
    if (inflater)
        *inflater = (struct inflater){
            .input = input, .compression = compression, .meter = meter, .read_size = read_size};
    return inflater;
}

void inflater_free(struct inflater *inflater)
{
    if (!inflater)
        return;
    ZSTD_freeDCtx(inflater->zstd);
    meter_free(inflater->meter, inflater->snappy.packed.bytes, inflater->snappy.packed.capacity);
    meter_free(inflater->meter, inflater->snappy.plain.bytes, inflater->snappy.plain.capacity);
    free(inflater);
}

enum damage inflater_damage(const struct inflater *inflater)
{
    return inflater->damage;
}

/* A block that turns out to be damaged counts as unused, so that its records count as lost. */
uint64_t inflater_position(const struct inflater *inflater)
{
    bool has_blocks = formats[inflater->compression].step != deflate_step;
    return has_blocks && inflater->damage ? inflater->sound_position : inflater->position;
}

void inflater_stop(struct inflater *inflater, enum damage damage)
{
    if (!inflater->ended)
        inflater->damage = damage;
    inflater->ended = true;
}

struct slice inflater_peek(struct inflater *inflater)
{
    if (inflater->position - inflater->window_at >= inflater->window_size) {
        ssize_t got = input_read(inflater->input, inflater->window, inflater->read_size, inflater->position);
        if (got < 0)
            inflater->failure = errno;
        inflater->window_at = inflater->position;
        inflater->window_size = got < 0 ? 0 : (size_t)got;
    }
    size_t used = inflater->position - inflater->window_at;
    return (struct slice){inflater->window + used, inflater->window_size - used};
}

void inflater_take_bytes(struct inflater *inflater, uint8_t *bytes, size_t size)
{
    size_t done = 0;
    while (done < size && !inflater->ended) {
        struct slice input = inflater_peek(inflater);
        size_t part = min_u64(input.size, size - done);
        if (part == 0)
            inflater_stop(inflater, DAMAGE_STREAM_CUT);
        memcpy(bytes + done, input.data, part);
        inflater->position += part;
        done += part;
    }
    memset(bytes + done, 0, size - done);
}

uint32_t inflater_take(struct inflater *inflater, unsigned size)
{
    uint8_t bytes[4] = {0};
    inflater_take_bytes(inflater, bytes, size);
    return load_u32(bytes);
}

bool inflater_expect(struct inflater *inflater, uint64_t size)
{
    if (inflater->ended || size <= inflater_peek(inflater).size)
        return !inflater->ended;
    ssize_t got = input_reaches(inflater->input, inflater->position + size);
    if (got < 0)
        inflater->failure = errno;
    if (got != 1)
        inflater_stop(inflater, DAMAGE_STREAM_CUT);
    return got == 1;
}

ssize_t inflater_read(struct inflater *inflater, uint8_t *bytes, size_t size)
{
    size_t done = 0;
    while (done < size && !inflater->ended && !inflater->failure)
        done += formats[inflater->compression].step(inflater, bytes + done, size - done);
    errno = inflater->failure;
    return inflater->failure ? -1 : (ssize_t)done;
}
