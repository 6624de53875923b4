#include "fs/source/finding/sniff.h"

#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "cache/system/file.h"
#include "codec/record/frame.h"
#include "fs/source/finding/inflater.h"

#define HEAD_BYTES 512
#define SEARCH_BYTES ((size_t)4 << 20)
#define INFLATER_READ ((size_t)16 << 10)

#define CONVERT "convert it to TFRecord, or leave it out with `files`"
#define RECOMPRESS "decompress it first; only GZIP and ZLIB are read"
#define UNPACK "unpack it first"
#define DOWNLOAD "the download probably failed, so fetch it again"
#define MAGIC(bytes) bytes, sizeof(bytes) - 1

static const struct format {
    size_t offset;
    const char *magic;
    size_t size;
    const char *what, *advice;
} formats[] = {
    {0, MAGIC("version https://git-lfs"), "a Git LFS pointer", "run `git lfs pull` to fetch the data"},
    {0, MAGIC("/annex/objects/"), "a git-annex pointer", "run `git annex get` to fetch the data"},
    {0, MAGIC("<!doctype html"), "an HTML page", DOWNLOAD},
    {0, MAGIC("<html"), "an HTML page", DOWNLOAD},
    {0, MAGIC("<?xml"), "an XML document", DOWNLOAD},
    {0, MAGIC("\x83\xaf\x70\xd1\x0d\x88\x4a\x3f"), "an ArrayRecord or Riegeli file", CONVERT},
    {0, MAGIC("PAR1"), "a Parquet file", CONVERT},
    {0, MAGIC("\x89HDF\r\n"), "an HDF5 file", CONVERT},
    {0, MAGIC("\x93NUMPY"), "a NumPy file", CONVERT},
    {0, MAGIC("\x28\xb5\x2f\xfd"), "a zstd file", RECOMPRESS},
    {0, MAGIC("\xfd\x37zXZ"), "an xz file", RECOMPRESS},
    {0, MAGIC("BZh"), "a bzip2 file", RECOMPRESS},
    {0, MAGIC("PK\x03\x04"), "a ZIP archive", UNPACK},
    {257, MAGIC("ustar"), "a tar archive", UNPACK},
};

static const struct format *known_format(const uint8_t *head, size_t size)
{
    size_t blank = size >= 3 && memcmp(head, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    while (blank < size && head[blank] && strchr(" \t\r\n", head[blank]))
        blank++;
    for (const struct format *format = formats; format < formats + COUNT_OF(formats); format++) {
        bool markup = format->magic[0] == '<';
        size_t at = markup ? blank : format->offset;
        if (at + format->size <= size &&
            (markup ? strncasecmp((const char *)head + at, format->magic, format->size)
                    : memcmp(head + at, format->magic, format->size)) == 0)
            return format;
    }
    return NULL;
}

static bool is_text(const uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (bytes[i] < ' ' && bytes[i] != '\t' && bytes[i] != '\n' && bytes[i] != '\r')
            return false;
    return true;
}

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
    return size == SEARCH_BYTES && !is_text(bytes, HEAD_BYTES) ? MAYBE_TFRECORD : NO_TFRECORD;
}

struct content {
    int fd;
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
                                    : read_fully(content->fd, end, size - content->size, content->size);
    if (got < 0)
        return errno;
    content->size += (size_t)got;
    return 0;
}

static bool starts_with_record(const struct content *content)
{
    return content->size >= FRAME_HEADER_BYTES && frame_header_valid(kernels_best(), content->bytes);
}

/* Judges content whose first HEAD_BYTES have been read. */
static int judge(struct content *content, bool thorough, struct sniffed *out)
{
    const struct format *format = known_format(content->bytes, content->size);
    *out = (struct sniffed){.what = "not a TFRecord"};
    if (starts_with_record(content)) {
        out->likeness = SURELY_TFRECORD;
    } else if (format) {
        out->what = format->what;
        out->advice = format->advice;
    } else if (content->size < FRAME_HEADER_BYTES) {
        out->likeness = could_start_header(content->bytes, content->size) ? MAYBE_TFRECORD : NO_TFRECORD;
        out->what = content->size ? "too short for a record" : "empty";
    } else if (is_text(content->bytes, content->size)) {
        out->what = "a text file";
    } else if (thorough) {
        int failure = content->size == HEAD_BYTES ? read_up_to(content, SEARCH_BYTES) : 0;
        if (failure)
            return failure;
        out->likeness = search_for_records(content->bytes, content->size);
    }
    return 0;
}

static int judge_inflated(int fd, enum compression compression, bool thorough, struct sniffed *out)
{
    struct content content = {.fd = fd, .inflater = inflater_new(fd, compression, INFLATER_READ)};
    int failure = content.inflater ? read_up_to(&content, HEAD_BYTES) : ENOMEM;
    if (!failure)
        failure = judge(&content, thorough, out);
    if (!failure && out->likeness != SURELY_TFRECORD && !out->advice &&
        inflater_damage(content.inflater) != DAMAGE_NONE)
        *out = (struct sniffed){.likeness = MAYBE_TFRECORD, .what = "damaged compressed data"};
    out->compression = compression;
    free(content.inflater);
    free(content.bytes);
    return failure;
}

int sniff_file(const char *path, bool thorough, struct sniffed *out)
{
    struct stat status;
    int fd = open_regular(path, &status);
    if (fd < 0)
        return errno;
    struct content content = {.fd = fd};
    struct sniffed inflated = {0};
    int failure = read_up_to(&content, HEAD_BYTES);
    /* A plain record's length can look like a GZIP or ZLIB header, so its checksum is tried first. */
    if (!failure && !starts_with_record(&content) && content.size >= 3 && compression_of(content.bytes))
        failure = judge_inflated(fd, compression_of(content.bytes), thorough, &inflated);
    bool settled = inflated.likeness == SURELY_TFRECORD || inflated.compression == COMPRESSION_GZIP;
    if (!failure && !settled)
        failure = judge(&content, thorough, out);
    /* One file in a few thousand starts with a ZLIB header by chance. */
    if (!failure && (settled || (inflated.compression && out->likeness != SURELY_TFRECORD &&
                                 !is_text(content.bytes, content.size))))
        *out = inflated;
    free(content.bytes);
    close(fd);
    return failure;
}
