#include "codec/base/text_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

static feedfs_status read_all(struct text *out, int fd, const char *path, uint64_t limit, feedfs_error *err)
{
    struct stat info;
    uint64_t known = fstat(fd, &info) == 0 && S_ISREG(info.st_mode) ? (uint64_t)info.st_size : 0;
    for (uint64_t total = 0; max_u64(known, total) <= limit;) {
        char block[16384];
        ssize_t got = read(fd, block, sizeof block);
        if (got == 0)
            return FEEDFS_OK;
        if (got < 0 && errno == EINTR)
            continue;
        if (got < 0)
            return error_sys(err, errno, "cannot read %s", path);
        text_append(out, block, got);
        if (out->failed)
            return error_nomem(err);
        total += got;
    }
    return error_set(err, FEEDFS_ERR_SPEC, "%s is larger than the limit of %" PRIu64 " MiB", path,
                     limit >> 20);
}

feedfs_status text_file_read(struct text *out, const char *path, uint64_t limit, feedfs_error *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return error_sys(err, errno, "cannot read %s", path);
    feedfs_status status = read_all(out, fd, path, limit, err);
    close(fd);
    return status;
}

static bool has_utf8_mark(struct slice bytes)
{
    return bytes.size >= 3 && memcmp(bytes.data, "\xef\xbb\xbf", 3) == 0;
}

static bool has_utf16_mark(struct slice bytes)
{
    return bytes.size >= 2 &&
           (memcmp(bytes.data, "\xff\xfe", 2) == 0 || memcmp(bytes.data, "\xfe\xff", 2) == 0);
}

bool text_file_has_mark(struct slice bytes)
{
    return has_utf8_mark(bytes) || has_utf16_mark(bytes);
}

/* By hand, because small containers lack iconv's modules. */
static bool append_utf16(struct text *out, struct slice bytes)
{
    size_t high = bytes.data[0] == 0xff;
    uint32_t pending = 0;
    for (size_t at = 2; at + 1 < bytes.size; at += 2) {
        uint32_t unit = bytes.data[at + high] << 8 | bytes.data[at + 1 - high];
        if (((unit & 0xfc00) == 0xdc00) != (pending != 0))
            return false;
        if ((unit & 0xfc00) == 0xd800) {
            pending = 0x10000 + ((unit & 0x3ff) << 10);
        } else {
            char encoded[4];
            text_append(out, encoded, utf8_encode(pending ? pending + (unit & 0x3ff) : unit, encoded));
            pending = 0;
        }
    }
    return !pending && bytes.size % 2 == 0;
}

bool text_file_decode(struct text *out, struct slice bytes)
{
    if (has_utf16_mark(bytes))
        return append_utf16(out, bytes);
    if (has_utf8_mark(bytes))
        bytes = (struct slice){bytes.data + 3, bytes.size - 3};
    text_append(out, bytes.data, bytes.size);
    return true;
}
