#include "codec/base/text_file.h"

#include <fcntl.h>
#include <iconv.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

int text_file_read_fd(struct text *out, int fd, uint64_t limit)
{
    if (fd < 0)
        return errno;
    struct stat info;
    bool is_too_large = fstat(fd, &info) == 0 && S_ISREG(info.st_mode) && (uint64_t)info.st_size > limit;
    int failure = is_too_large ? EFBIG : 0;
    char block[16384];
    uint64_t total = 0;
    for (ssize_t got; !failure && (got = TEMP_FAILURE_RETRY(read(fd, block, sizeof block))) != 0;) {
        if (got > 0)
            text_append(out, block, got);
        if (got < 0 || out->failed)
            failure = got < 0 ? errno : ENOMEM;
        else if ((total += got) > limit)
            failure = EFBIG;
    }
    close(fd);
    return failure;
}

feedfs_status text_file_read(struct text *out, const char *path, uint64_t limit, feedfs_error *err)
{
    int failure = text_file_read_fd(out, open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY), limit);
    if (out->failed)
        return error_nomem(err);
    if (failure == EFBIG)
        return error_set(err, FEEDFS_ERR_SPEC, "%s is larger than the limit of %" PRIu64 " MiB", path,
                         limit >> 20);
    return failure ? error_sys(err, failure, "cannot read %s", path) : FEEDFS_OK;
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
