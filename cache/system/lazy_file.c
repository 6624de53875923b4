#include "cache/system/lazy_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "cache/system/file.h"
#include "cache/system/kept_descriptor.h"

#define HINT_BYTES ((uint64_t)128 << 10) /* the kernel may ignore the rest of a longer one */

bool lazy_file_init(struct lazy_file *file, const char *path, uint64_t size, struct budget *memory,
                    struct budget *share)
{
    *file =
        (struct lazy_file){.size = size, .fd = -1, .path = strdup(path), .memory = memory, .share = share};
    return file->path;
}

static int open_file(const struct lazy_file *file, struct stat *status)
{
    struct digest label;
    int fd = open_regular(file->path, status);
    if (fd < 0 || !file->label_at ||
        (read_fully(fd, &label, sizeof label, file->label_at) == sizeof label &&
         digest_equal(label, file->label)))
        return fd;
    close(fd);
    errno = ESTALE;
    return -1;
}

uint64_t lazy_file_footprint(const struct lazy_file *file)
{
    return round_up(file->size, (uint64_t)getpagesize());
}

static bool charge(struct lazy_file *file)
{
    if (!budget_take(file->share, lazy_file_footprint(file)))
        return false;
    if (budget_take(file->memory, lazy_file_footprint(file)))
        return true;
    budget_give(file->share, lazy_file_footprint(file));
    return false;
}

static void refund(struct lazy_file *file)
{
    budget_give(file->memory, lazy_file_footprint(file));
    budget_give(file->share, lazy_file_footprint(file));
}

void lazy_file_drop_descriptor(struct lazy_file *file)
{
    descriptor_drop(&file->fd);
}

void lazy_file_close(struct lazy_file *file)
{
    if (!file->path)
        return;
    if (file->mapped) {
        mapping_close(&file->mapping);
        refund(file);
    }
    if (file->in_memory) {
        free((void *)file->bytes);
        budget_give(file->memory, file->size);
    }
    lazy_file_drop_descriptor(file);
    free(file->path);
    *file = (struct lazy_file){0};
}

/* A descriptor for descriptor_give_back, or -1 with errno. */
static int borrow(struct lazy_file *file)
{
    int fd = atomic_load_explicit(&file->fd, memory_order_acquire);
    return fd >= 0 ? fd : descriptor_keep(&file->fd, open_file(file, &(struct stat){0}));
}

const uint8_t *lazy_file_try_map(struct lazy_file *file)
{
    if (atomic_exchange(&file->map_tried, true) || file->size == 0 || !charge(file))
        return lazy_file_peek(file);
    int kept = atomic_load_explicit(&file->fd, memory_order_acquire);
    int fd = kept >= 0 ? kept : open_file(file, &(struct stat){0});
    if (fd >= 0 && mapping_open(&file->mapping, fd, file->size)) {
        const uint8_t *none = NULL;
        file->mapped = true;
        atomic_compare_exchange_strong(&file->bytes, &none, file->mapping.bytes);
    } else {
        refund(file);
    }
    descriptor_give_back(&file->fd, fd);
    return lazy_file_peek(file);
}

ssize_t lazy_file_read(struct lazy_file *file, void *bytes, size_t size, uint64_t offset)
{
    if (file->in_memory) {
        size = min_u64(size, saturating_difference(file->size, offset));
        if (size)
            memcpy(bytes, lazy_file_peek(file) + offset, size);
        return (ssize_t)size;
    }
    int fd = borrow(file);
    if (fd < 0)
        return -1;
    ssize_t got = read_fully(fd, bytes, size, offset);
    descriptor_give_back(&file->fd, fd);
    return got;
}

void lazy_file_hint(struct lazy_file *file, uint64_t offset, uint64_t size)
{
    int fd = file->in_memory ? -1 : borrow(file);
    if (fd < 0)
        return;
    for (uint64_t done = 0; done < size; done += HINT_BYTES)
        posix_fadvise(fd, (off_t)(offset + done), (off_t)min_u64(size - done, HINT_BYTES),
                      POSIX_FADV_WILLNEED);
    descriptor_give_back(&file->fd, fd);
}

/* The descriptor's number and the mapping's address stay, so readers need no lock. */
void lazy_file_reopen(struct lazy_file *file)
{
    struct stat status;
    int fd = file->in_memory ? -1 : open_file(file, &status);
    if (fd < 0)
        return;
    if (file->fd >= 0)
        dup3(fd, file->fd, O_CLOEXEC);
    if (file->mapped && (uint64_t)status.st_size >= file->size)
        mapping_replace(&file->mapping, fd);
    close(fd);
}

void lazy_file_adopt(struct lazy_file *file, uint8_t *bytes)
{
    if (file->in_memory) {
        free(bytes);
        budget_give(file->memory, file->size);
        return;
    }
    file->map_tried = true;
    file->bytes = bytes;
    file->in_memory = true;
}
