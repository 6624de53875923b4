#include "codec/base/text_file.h"

#include <fcntl.h>
#include <iconv.h>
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

static const struct mark {
    const char *bytes;
    const char *encoding; /* iconv's name, or NULL where nothing needs converting */
} MARKS[] = {{"\xef\xbb\xbf", NULL}, {"\xff\xfe", "UTF-16LE"}, {"\xfe\xff", "UTF-16BE"}, {"", NULL}};

static const struct mark *find_mark(struct slice bytes)
{
    const struct mark *mark = MARKS;
    while (!slice_starts_with(bytes, mark->bytes))
        mark++;
    return mark;
}

bool text_file_has_mark(struct slice bytes)
{
    return *find_mark(bytes)->bytes;
}

const char *text_file_decode(struct text *out, struct slice bytes)
{
    const struct mark *mark = find_mark(bytes);
    char *from = (char *)bytes.data + strlen(mark->bytes);
    size_t left = bytes.size - strlen(mark->bytes);
    if (!mark->encoding) {
        text_append(out, from, left);
        return NULL;
    }
    iconv_t converter = iconv_open("UTF-8", mark->encoding);
    if ((intptr_t)converter == -1) {
        out->failed |= errno == ENOMEM;
        return out->failed ? NULL : "UTF-16, for which iconv cannot load its module";
    }
    for (bool block_is_full = true; block_is_full;) {
        char block[16384], *to = block;
        size_t room = sizeof block;
        block_is_full = iconv(converter, &from, &left, &to, &room) == (size_t)-1 && errno == E2BIG;
        text_append(out, block, to - block);
    }
    iconv_close(converter);
    return left > 0 ? "broken UTF-16" : NULL;
}
