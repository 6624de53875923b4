#include "fs/source/finding/sniff.h"

#include <stdlib.h>

#include "codec/record/frame.h"
#include "fs/source/finding/inflater.h"

#define HEAD_BYTES OTHER_FORMAT_HEAD_BYTES
#define SEARCH_BYTES ((size_t)4 << 20)
#define INFLATER_READ ((size_t)16 << 10)

/* For fewer bytes than a header. They could start one if the upper half of the length is 0. */
static bool could_start_header(const uint8_t *bytes, size_t size)
{
    for (size_t i = 4; i < min_u64(size, 8); i++)
        if (bytes[i])
            return false;
    return true;
}

static bool first_record_ends_at(const struct kernels *kernels, const uint8_t *bytes, size_t end)
{
    return frame_checksum(kernels, bytes + FRAME_HEADER_BYTES, end - FRAME_BYTES) ==
           load_u32(bytes + end - FRAME_TRAILER_BYTES);
}

/* For bytes whose first header is wrong. A checksum that fits the first payload settles it. A later header
 * alone does not, since an archive of shards has those too. */
static enum likeness search_for_records(const uint8_t *bytes, size_t size)
{
    const struct kernels *kernels = kernels_best();
    if (size < FRAME_BYTES)
        return load_u32(bytes + 4) == 0 && load_u32(bytes) != 0 ? MAYBE_TFRECORD : NO_TFRECORD;
    if (load_u64(bytes) <= size - FRAME_BYTES &&
        first_record_ends_at(kernels, bytes, load_u64(bytes) + FRAME_BYTES))
        return SURELY_TFRECORD;
    for (size_t at = FRAME_BYTES; at + FRAME_HEADER_BYTES <= size; at++)
        if (load_u32(bytes + at + 4) == 0 && load_u32(bytes + at + 8) != 0 &&
            frame_header_valid(kernels, bytes + at))
            return first_record_ends_at(kernels, bytes, at) ? SURELY_TFRECORD : MAYBE_TFRECORD;
    if (first_record_ends_at(kernels, bytes, size))
        return SURELY_TFRECORD;
    /* The first record may be longer than the search. */
    return size == SEARCH_BYTES && !looks_like_text((struct slice){bytes, HEAD_BYTES}) ? MAYBE_TFRECORD
                                                                                       : NO_TFRECORD;
}

struct content {
    struct input *input;
    struct inflater *inflater; /* NULL for the file's own bytes */
    uint8_t *bytes;
    size_t size;
};

static int read_up_to(struct content *content, size_t size)
{
    uint8_t *grown = realloc(content->bytes, size);
    if (!grown)
        return ENOMEM;
    content->bytes = grown;
    uint8_t *end = grown + content->size;
    ssize_t got = content->inflater ? inflater_read(content->inflater, end, size - content->size)
                                    : input_read(content->input, end, size - content->size, content->size);
    if (got < 0)
        return errno;
    content->size += (size_t)got;
    return 0;
}

static bool starts_with_record(const struct content *content)
{
    return content->size >= FRAME_HEADER_BYTES && frame_header_valid(kernels_best(), content->bytes);
}

static struct slice head_of(const struct content *content)
{
    return (struct slice){content->bytes, min_u64(content->size, HEAD_BYTES)};
}

/* Judges content whose first HEAD_BYTES have been read. */
static int judge(struct content *content, bool thorough, struct sniffed *out)
{
    *out = (struct sniffed){.likeness = SURELY_TFRECORD};
    if (starts_with_record(content))
        return 0;
    struct other_format format = other_format_of(head_of(content));
    *out = (struct sniffed){.what = SNIFFED_UNKNOWN};
    if (format.certain) {
        out->likeness = NO_TFRECORD;
    } else if (content->size < FRAME_HEADER_BYTES) {
        out->likeness = could_start_header(content->bytes, content->size) ? MAYBE_TFRECORD : NO_TFRECORD;
        out->what = content->size ? "too short for a record" : "empty";
    } else if (looks_like_text(head_of(content))) {
        out->what = "a text file";
    } else if (thorough) {
        int failure = content->size == HEAD_BYTES ? read_up_to(content, SEARCH_BYTES) : 0;
        if (failure)
            return failure;
        out->likeness = search_for_records(content->bytes, content->size);
    }
    if (out->likeness != SURELY_TFRECORD)
        out->format = format;
    return 0;
}

/* What inflating a file's start gave. */
struct trial {
    struct sniffed sniffed;
    bool gave_bytes;
    enum damage damage;
};

static int try_inflating(struct input *input, enum compression compression, bool thorough,
                         struct meter *meter, struct trial *out)
{
    /* zstd's window is not counted, since no more of it becomes resident than is inflated here. */
    struct content content = {.input = input,
                              .inflater = inflater_new(input, compression, INFLATER_READ,
                                                       compression == COMPRESSION_ZSTD ? NULL : meter)};
    struct sniffed *sniffed = &out->sniffed;
    int failure = content.inflater ? read_up_to(&content, HEAD_BYTES) : ENOMEM;
    if (!failure)
        failure = judge(&content, thorough, sniffed);
    out->gave_bytes = content.size > 0;
    out->damage = failure ? DAMAGE_NONE : inflater_damage(content.inflater);
    if (out->damage && sniffed->likeness != SURELY_TFRECORD && !sniffed->format.certain)
        *sniffed = (struct sniffed){.likeness = MAYBE_TFRECORD, .what = "damaged compressed data"};
    sniffed->compression = compression;
    inflater_free(content.inflater);
    free(content.bytes);
    return failure;
}

static bool is_named_snappy(const char *path)
{
    const char *dot = strrchr(path, '.');
    return dot && strcmp(dot, ".snappy") == 0;
}

/* Whether the file is compressed, whatever its own bytes look like. */
static bool is_proven(const struct trial *trial)
{
    enum compression compression = trial->sniffed.compression;
    return trial->sniffed.likeness == SURELY_TFRECORD || compression == COMPRESSION_GZIP ||
           compression == COMPRESSION_ZSTD || compression == COMPRESSION_SNAPPY_FRAMED;
}

/* For a file that may only seem compressed: one in a few thousand starts with a ZLIB header by chance, and
 * Hadoop frames LZ4 as it frames Snappy. `plain` is what its own bytes say. */
static bool is_likely(const struct trial *trial, const struct sniffed *plain, const char *path,
                      struct slice head)
{
    if (!trial->sniffed.compression || plain->likeness == SURELY_TFRECORD || looks_like_text(head))
        return false;
    return trial->sniffed.compression == COMPRESSION_ZLIB || trial->gave_bytes ||
           trial->damage != DAMAGE_STREAM_INVALID || is_named_snappy(path);
}

static enum compression guess_compression(const struct content *content, const char *path)
{
    /* A plain record's length can look like a GZIP or ZLIB header, so its checksum is tried first. */
    if (starts_with_record(content))
        return COMPRESSION_NONE;
    /* Hadoop's empty file is one empty block. Only its name tells that from a record that was cut. */
    if (content->size == 4 && load_u32(content->bytes) == 0 && is_named_snappy(path))
        return COMPRESSION_SNAPPY_HADOOP;
    return compression_of(head_of(content));
}

static int sniff_content(struct content *content, const char *path, bool thorough, struct meter *meter,
                         struct sniffed *out)
{
    struct trial trial = {0};
    enum compression guess = guess_compression(content, path);
    int failure = guess ? try_inflating(content->input, guess, thorough, meter, &trial) : 0;
    if (!failure && !is_proven(&trial))
        failure = judge(content, thorough, out);
    if (failure)
        return failure;
    if (is_proven(&trial) || is_likely(&trial, out, path, head_of(content)))
        *out = trial.sniffed;
    else if (!out->format.what && out->likeness != SURELY_TFRECORD && strcmp(out->what, SNIFFED_UNKNOWN) == 0)
        out->format = other_format_named(path);
    if (out->format.what)
        out->what = out->format.what;
    return 0;
}

int sniff_file(struct input *input, const char *path, bool thorough, struct meter *meter, struct sniffed *out)
{
    struct content content = {.input = input};
    int failure = read_up_to(&content, HEAD_BYTES);
    if (!failure)
        failure = sniff_content(&content, path, thorough, meter, out);
    free(content.bytes);
    return failure;
}

feedfs_status sniffed_refuse(const struct sniffed *sniffed, const char *name, feedfs_error *err)
{
    const char *advice =
        sniffed->format.what ? sniffed->format.advice : "replace it, or leave it out with `files`";
    const char *wrapper = compression_name(sniffed->compression);
    bool is_known = strcmp(sniffed->what, SNIFFED_UNKNOWN) != 0;
    if (wrapper && is_known)
        return error_set(err, FEEDFS_ERR_DATA, "%s: not a TFRecord file: it is %s, compressed by %s; %s",
                         name, sniffed->what, wrapper, advice);
    if (is_known)
        return error_set(err, FEEDFS_ERR_DATA, "%s: not a TFRecord file: it is %s; %s", name, sniffed->what,
                         advice);
    if (wrapper && sniffed->compression != COMPRESSION_ZLIB)
        return error_set(err, FEEDFS_ERR_DATA,
                         "%s: not a TFRecord file: it is %s data that does not start with a record; %s", name,
                         wrapper, advice);
    return error_set(err, FEEDFS_ERR_DATA,
                     "%s: not a TFRecord file: it does not start with a record, plain or compressed; %s",
                     name, advice);
}
