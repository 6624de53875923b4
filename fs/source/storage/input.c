#include "fs/source/storage/input.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "cache/system/kept_descriptor.h"

#define LARGEST_PIECE ((uint64_t)4 << 20)
#define FREE_WINDOW_BYTES ((uint64_t)1 << 20) /* like any thread's buffer, it is not charged */

/* A copy of a descriptor does not open the file again. */
static int open_place(struct input_place place, struct stat *status)
{
    if (place.held && *place.held >= 0)
        return fstat(*place.held, status) == 0 ? fcntl(*place.held, F_DUPFD_CLOEXEC, 0) : -1;
    int fd = open_regular(place.path, status);
    if (place.held && fd >= 0)
        descriptor_give_back(place.held, descriptor_keep(place.held, fcntl(fd, F_DUPFD_CLOEXEC, 0)));
    return fd;
}

bool input_open(struct input *input, struct input_place place, struct progress *progress)
{
    struct far_file *far = place.far;
    *input = (struct input){
        .fd = -1, .skips_nothing = place.held, .far = far, .progress = progress, .flags = FAR_GOES_ON};
    if (!far_is_object(far) && (input->fd = open_place(place, &input->status)) < 0)
        return false;
    input->size = far ? far->object.size : (uint64_t)input->status.st_size;
    input->stamp = far ? far->stamp : file_stamp(&input->status);
    return true;
}

void input_close(struct input *input)
{
    if (input->memory)
        budget_give(input->memory, input->reach);
    free(input->window);
    if (input->fd >= 0)
        close(input->fd);
}

void input_read_through(struct input *input, unsigned ways, struct budget *memory, bool keeps)
{
    if (!input->far)
        return;
    input->flags |= keeps ? 0 : FAR_UNKEPT;
    input->ways = far_has_parallel_pieces(input->far) ? max_u64(ways, 1) : 1;
    input->reach = round_up(min_u64(input->ways * LARGEST_PIECE, input->size), FREE_WINDOW_BYTES);
    /* Half is left to indexes, and to reading ahead. */
    while (input->reach > FREE_WINDOW_BYTES &&
           (memory->used + input->reach > memory->limit / 2 || !budget_take(memory, input->reach)))
        input->reach = round_up(input->reach / 2, FREE_WINDOW_BYTES);
    input->memory = input->reach > FREE_WINDOW_BYTES ? memory : NULL;
    free(input->window);
    input->window = NULL;
    input->window_size = 0;
}

static feedfs_status fetch_piece(void *context, size_t index, unsigned thread, struct progress *unused,
                                 feedfs_error *err)
{
    (void)thread, (void)unused;
    const struct input *input = context;
    uint64_t at = index * LARGEST_PIECE;
    struct byte_range range = {input->window_at + at, min_u64(LARGEST_PIECE, input->window_size - at)};
    return far_read(input->far, range, input->window + at, input->flags, input->progress, err);
}

static feedfs_status move_window(struct input *input, uint64_t offset)
{
    if (!input->window && !(input->window = malloc(input->reach)))
        return error_nomem(&input->failure);
    /* A mount's stream goes on only where it stopped, and a skipped page would be fetched alone later. */
    uint64_t end = input->window_at + input->window_size;
    input->window_at =
        offset >= end && (offset - end < input->reach || far_has_room(input->far)) ? end : offset;
    input->window_size = min_u64(input->reach, input->size - input->window_at);
    size_t pieces = divide_up(input->window_size, LARGEST_PIECE);
    struct parallel_work work = {
        .task = fetch_piece, .context = input, .tasks = pieces, .threads = input->ways};
    feedfs_status status =
        pieces > 1 ? parallel_run(&work, &input->failure) : fetch_piece(input, 0, 0, NULL, &input->failure);
    if (status != FEEDFS_OK)
        input->window_size = 0;
    return status;
}

static feedfs_status read_far(struct input *input, uint8_t *bytes, size_t size, uint64_t offset)
{
    if (!input->reach)
        return far_read(input->far, (struct byte_range){offset, size}, bytes, input->flags, input->progress,
                        &input->failure);
    for (size_t part; size > 0; bytes += part, offset += part, size -= part) {
        while (offset - input->window_at >= input->window_size)
            TRY(move_window(input, offset));
        part = min_u64(size, input->window_at + input->window_size - offset);
        memcpy(bytes, input->window + (offset - input->window_at), part);
    }
    return FEEDFS_OK;
}

ssize_t input_read(struct input *input, void *bytes, size_t size, uint64_t offset)
{
    if (!input->far)
        return read_fully(input->fd, bytes, size, offset);
    size = min_u64(size, saturating_difference(input->size, offset));
    input->failure.status = size ? read_far(input, bytes, size, offset) : FEEDFS_OK;
    if (input->failure.status == FEEDFS_OK)
        return (ssize_t)size;
    errno = input->failure.status == FEEDFS_ERR_NOMEM ? ENOMEM : input->failure.sys_errno ?: EIO;
    return -1;
}

ssize_t input_reaches(struct input *input, uint64_t size)
{
    return input->far ? size <= input->size : read_fully(input->fd, &(uint8_t){0}, 1, size - 1);
}

feedfs_status input_fail(const struct input *input, uint64_t offset, feedfs_error *err)
{
    if (input->failure.status == FEEDFS_OK)
        return error_sys(err, errno, "cannot read at byte %llu", (unsigned long long)offset);
    if (err)
        *err = input->failure;
    return input->failure.status;
}

bool input_is_steady(const struct input *input)
{
    struct stat now;
    return input->far || (fstat(input->fd, &now) == 0 && digest_equal(file_stamp(&now), input->stamp));
}
