#include "codec/batch/file.h"

#include <inttypes.h>
#include <unistd.h>

static feedfs_status check_shape(const struct file_tensor *tensor, feedfs_error *err)
{
    uint64_t element = dtype_size(tensor->dtype), size = element;
    for (unsigned axis = 0; axis < tensor->rank; axis++)
        size = saturating_product(size, tensor->shape[axis]);
    if (size != tensor->size || tensor->offset % element != 0)
        return error_set(err, FEEDFS_ERR_DATA, "damaged batch header: tensor '%s' %s", tensor->name,
                         size != tensor->size ? "has a shape that does not match its size" : "is misaligned");
    return FEEDFS_OK;
}

static int by_place(const void *left, const void *right)
{
    const struct file_tensor *a = left, *b = right;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    return (a->size > b->size) - (a->size < b->size);
}

static int by_name(const void *left, const void *right)
{
    const struct file_tensor *const *a = left, *const *b = right;
    return strcmp((*a)->name, (*b)->name);
}

/* Where the data ends if each tensor starts where the one before it ends, and otherwise 0. */
static uint64_t end_of_run(const struct file_tensor *tensors, size_t count, uint64_t at)
{
    for (size_t i = 0; i < count; at += tensors[i++].size) {
        if (tensors[i].offset != at)
            return 0;
    }
    return at;
}

static feedfs_status index_names(struct batch_file *file, feedfs_error *err)
{
    file->by_name.count = 0;
    for (size_t i = 0; i < file->tensor_count; i++) {
        if (!vector_push(&file->by_name, &file->tensors[i]))
            return error_nomem(err);
    }
    const struct file_tensor **sorted = file->by_name.items;
    qsort(sorted, file->tensor_count, sizeof(const struct file_tensor *), by_name);
    for (size_t i = 1; i < file->tensor_count; i++) {
        if (by_name(&sorted[i - 1], &sorted[i]) == 0)
            return error_set(err, FEEDFS_ERR_DATA, "damaged batch header: two tensors are named '%s'",
                             sorted[i]->name);
    }
    return FEEDFS_OK;
}

static feedfs_status check_tensors(struct batch_file *file, uint64_t size, feedfs_error *err)
{
    size_t count = file->tensor_count;
    if (count == 0)
        return error_set(err, FEEDFS_ERR_DATA, "damaged batch header: it lists no tensors");
    for (size_t i = 0; i < count; i++)
        TRY(check_shape(&file->tensors[i], err));
    uint64_t end = end_of_run(file->tensors, count, file->data_offset);
    if (!end) {
        struct file_tensor *sorted = malloc(count * sizeof *sorted);
        if (!sorted)
            return error_nomem(err);
        memcpy(sorted, file->tensors, count * sizeof *sorted);
        qsort(sorted, count, sizeof *sorted, by_place);
        end = end_of_run(sorted, count, file->data_offset);
        free(sorted);
    }
    TRY(index_names(file, err));
    if (!end)
        return error_set(err, FEEDFS_ERR_DATA, "damaged batch header: its tensors overlap or leave gaps");
    if (end != size)
        return error_set(err, FEEDFS_ERR_DATA,
                         "the file %s: it has %" PRIu64 " bytes and should have %" PRIu64,
                         size < end ? "is cut short" : "is too long", size, end);
    return FEEDFS_OK;
}

/* `head` is the first `available` bytes of a file of `size`. */
static feedfs_status measure_header(const uint8_t *head, size_t available, uint64_t size, uint64_t *length,
                                    feedfs_error *err)
{
    if (available <= HEADER_LENGTH_BYTES || head[HEADER_LENGTH_BYTES] != '{' ||
        load_u64(head) > MAX_HEADER_BYTES)
        return error_set(err, FEEDFS_ERR_DATA, "not a batch file: it has no safetensors header");
    *length = load_u64(head);
    if (*length > size - HEADER_LENGTH_BYTES)
        return error_set(err, FEEDFS_ERR_DATA, "the file is cut short: it ends inside its header");
    return FEEDFS_OK;
}

static feedfs_status parse_header(struct batch_file *file, struct slice json, uint64_t size,
                                  feedfs_error *err)
{
    TRY(batch_file_read_json(file, json, err));
    return check_tensors(file, size, err);
}

feedfs_status batch_file_parse(struct batch_file *file, struct slice bytes, feedfs_error *err)
{
    uint64_t length;
    TRY(measure_header(bytes.data, bytes.size, bytes.size, &length, err));
    return parse_header(file, (struct slice){bytes.data + HEADER_LENGTH_BYTES, length}, bytes.size, err);
}

static feedfs_status read_start(int fd, uint8_t *buffer, size_t size, feedfs_error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(fd, buffer + done, size - done, (off_t)done);
        if (got == 0)
            return error_set(err, FEEDFS_ERR_DATA, "the file was cut short while it was being read");
        if (got < 0 && errno != EINTR)
            return error_sys(err, errno, "cannot read the header");
        done += got < 0 ? 0 : (size_t)got;
    }
    return FEEDFS_OK;
}

feedfs_status batch_file_read(struct batch_file *file, int fd, uint64_t size, feedfs_error *err)
{
    uint8_t head[4096];
    uint64_t available = min_u64(size, sizeof head), length;
    TRY(read_start(fd, head, available, err));
    TRY(measure_header(head, available, size, &length, err));
    if (HEADER_LENGTH_BYTES + length <= available)
        return parse_header(file, (struct slice){head + HEADER_LENGTH_BYTES, length}, size, err);
    uint8_t *whole = malloc(HEADER_LENGTH_BYTES + length);
    if (!whole)
        return error_nomem(err);
    feedfs_status status = read_start(fd, whole, HEADER_LENGTH_BYTES + length, err);
    if (status == FEEDFS_OK)
        status = parse_header(file, (struct slice){whole + HEADER_LENGTH_BYTES, length}, size, err);
    free(whole);
    return status;
}

void batch_file_free(struct batch_file *file)
{
    vector_free(&file->parsed);
    vector_free(&file->by_name);
    vector_free(&file->strings);
    *file = (struct batch_file){0};
}

const struct file_tensor *batch_file_find(const struct batch_file *file, const char *name)
{
    const struct file_tensor *key = &(struct file_tensor){.name = name};
    const struct file_tensor **found =
        bsearch(&key, file->by_name.items, file->tensor_count, sizeof(const struct file_tensor *), by_name);
    return found ? *found : NULL;
}
