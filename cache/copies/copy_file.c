#include "cache/copies/copy_file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

#include "cache/system/file.h"

#define COPY_MAGIC "feedcpy1"

struct copy_footer {
    struct digest key;
    uint64_t size, label_size;
    char magic[8];
};

static uint64_t sum_at(const struct copy_file *file, uint64_t page)
{
    return copy_pages(file->size) * COPY_PAGE + page * sizeof(uint64_t);
}

static uint64_t label_at(const struct copy_file *file)
{
    return sum_at(file, copy_pages(file->size));
}

/* The seed keeps a page from passing for another, or for that of another version. */
static uint64_t page_sum(const struct copy_file *file, uint64_t page, const uint8_t *bytes)
{
    size_t size = min_u64(COPY_PAGE, file->size - page * COPY_PAGE);
    return XXH3_64bits_withSeed(bytes, size, file->key.low + page) | 1;
}

/* Processes that make the file together write the same bytes. */
static int write_end(const struct copy_file *file, const char *label)
{
    struct copy_footer footer = {.key = file->key, .size = file->size, .label_size = strlen(label)};
    memcpy(footer.magic, COPY_MAGIC, sizeof footer.magic);
    uint64_t footer_at = label_at(file) + footer.label_size;
    struct stat status;
    if (fstat(file->fd, &status) == 0 && (uint64_t)status.st_size == footer_at + sizeof footer)
        return 0;
    return write_fully(file->fd, label, footer.label_size, label_at(file))
               ?: write_fully(file->fd, &footer, sizeof footer, footer_at)
                      ?: resize_file(file->fd, footer_at + sizeof footer);
}

bool copy_file_open(struct copy_file *file, struct store *store, const char *label)
{
    char path[PATH_MAX];
    store_key_path(store, STORE_COPY, file->key, path);
    file->fd =
        label ? store_create(store, path, 0) : open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (file->fd < 0 && !label && (errno == EROFS || errno == EACCES))
        file->fd = open_regular(path, &(struct stat){0});
    int failure = file->fd < 0 ? errno : label ? write_end(file, label) : 0;
    if (failure && file->fd >= 0) {
        close(file->fd);
        file->fd = -1;
    }
    errno = failure;
    return !failure;
}

unsigned copy_file_read(const struct copy_file *file, uint64_t first, unsigned count, uint8_t *block,
                        unsigned *stored)
{
    uint64_t sums[COPY_BLOCK_PAGES];
    unsigned have = 0, sound = 0;
    if (read_fully(file->fd, sums, count * sizeof *sums, sum_at(file, first)) ==
        (ssize_t)(count * sizeof *sums))
        for (unsigned i = 0; i < count; i++)
            have |= (unsigned)(sums[i] != 0) << i;
    size_t size = min_u64(count * COPY_PAGE, file->size - first * COPY_PAGE);
    if (have && read_fully(file->fd, block, size, first * COPY_PAGE) == (ssize_t)size)
        for (unsigned i = 0; i < count; i++)
            sound |= (unsigned)(sums[i] && sums[i] == page_sum(file, first + i, block + i * COPY_PAGE)) << i;
    if (stored)
        *stored = have;
    return sound;
}

bool copy_file_write(const struct copy_file *file, uint64_t first, struct slice bytes)
{
    uint64_t sums[COPY_BLOCK_PAGES], count = copy_pages(bytes.size);
    for (uint64_t i = 0; i < count; i++)
        sums[i] = page_sum(file, first + i, bytes.data + i * COPY_PAGE);
    return write_fully(file->fd, bytes.data, bytes.size, first * COPY_PAGE) == 0 &&
           write_fully(file->fd, sums, count * sizeof *sums, sum_at(file, first)) == 0;
}

void copy_file_erase(const struct copy_file *file, uint64_t page)
{
    write_fully(file->fd, &(uint64_t){0}, sizeof(uint64_t), sum_at(file, page));
}

/* The caller closes `fd` unless it is -1, also on failure. */
static bool open_by_footer(struct copy_file *file, struct store *store, struct digest key,
                           char label[PATH_MAX])
{
    char path[PATH_MAX];
    struct stat status;
    struct copy_footer footer;
    errno = 0;
    label[0] = '\0';
    store_key_path(store, STORE_COPY, key, path);
    *file = (struct copy_file){.key = key, .fd = open_regular(path, &status)};
    if (file->fd < 0 || (uint64_t)status.st_size < sizeof footer)
        return false;
    uint64_t footer_at = (uint64_t)status.st_size - sizeof footer;
    if (read_fully(file->fd, &footer, sizeof footer, footer_at) != sizeof footer ||
        memcmp(footer.magic, COPY_MAGIC, sizeof footer.magic) != 0 || !digest_equal(footer.key, key) ||
        footer.size > footer_at || footer.label_size >= PATH_MAX)
        return false;
    file->size = footer.size;
    if (label_at(file) + footer.label_size != footer_at ||
        read_fully(file->fd, label, footer.label_size, label_at(file)) != (ssize_t)footer.label_size)
        return false;
    label[footer.label_size] = '\0';
    return true;
}

bool copy_file_label(struct store *store, struct digest key, char label[PATH_MAX])
{
    struct copy_file file;
    bool found = open_by_footer(&file, store, key, label);
    if (file.fd >= 0)
        close(file.fd);
    return found;
}

bool copy_file_intact(struct store *store, struct digest key)
{
    char label[PATH_MAX];
    struct copy_file file;
    uint8_t *block = open_by_footer(&file, store, key, label) ? malloc(COPY_BLOCK) : NULL;
    bool intact = block;
    for (uint64_t page = 0; intact && page < copy_pages(file.size); page += COPY_BLOCK_PAGES) {
        unsigned stored, count = min_u64(COPY_BLOCK_PAGES, copy_pages(file.size) - page);
        unsigned sound = copy_file_read(&file, page, count, block, &stored);
        intact = sound == stored;
    }
    free(block);
    if (file.fd >= 0)
        close(file.fd);
    return intact;
}
