/* Input: a batch file's header, and its data. Without the second part, the first is the whole file. */
#include <jansson.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cache/system/file.h"
#include "codec/batch/file.h"
#include "tests/fuzz/harness.h"

static int fd;

void fuzz_prepare(void)
{
    fd = memfd_create("batch", MFD_CLOEXEC);
    REQUIRE(fd >= 0);
}

static void check_extent(const struct batch_file *file, size_t index, uint64_t file_size)
{
    const struct file_tensor *tensor = &file->tensors[index];
    uint64_t size = dtype_size(tensor->dtype);
    REQUIRE(tensor->rank <= MAX_FILE_RANK && tensor->offset % size == 0);
    for (unsigned axis = 0; axis < tensor->rank; axis++)
        size = saturating_product(size, tensor->shape[axis]);
    REQUIRE(size == tensor->size && tensor->offset >= file->data_offset);
    REQUIRE(tensor->offset <= file_size && size <= file_size - tensor->offset);
    for (const struct file_tensor *other = file->tensors; other < tensor; other++)
        REQUIRE(!size || !other->size || other->offset + other->size <= tensor->offset ||
                tensor->offset + size <= other->offset);
}

/* What is accepted must be JSON, and mean the same to another parser. */
static void check_against_jansson(const struct batch_file *file, struct slice bytes)
{
    json_t *header = json_loadb((const char *)bytes.data + 8, file->data_offset - 8, 0, NULL);
    REQUIRE(header);
    for (const struct file_tensor *tensor = file->tensors; tensor < file->tensors + file->tensor_count;
         tensor++) {
        json_t *shape;
        json_int_t start, end;
        REQUIRE(json_unpack(json_object_get(header, tensor->name), "{s:o, s:[II]}", "shape", &shape,
                            "data_offsets", &start, &end) == 0);
        REQUIRE(file->data_offset + start == tensor->offset && (uint64_t)(end - start) == tensor->size);
        REQUIRE(json_array_size(shape) == tensor->rank && batch_file_find(file, tensor->name) == tensor);
    }
    json_decref(header);
}

static void check_file(struct slice bytes)
{
    struct batch_file file = {0}, read = {0};
    const struct tensor_traits *traits;
    REQUIRE(write_fully(fd, bytes.data, bytes.size, 0) == 0);
    feedfs_status status = explained(batch_file_parse(&file, bytes, &fuzz_error));
    REQUIRE(explained(batch_file_read(&read, fd, bytes.size, &fuzz_error)) == status);
    if (status == FEEDFS_OK) {
        uint64_t covered = file.data_offset;
        for (size_t i = 0; i < file.tensor_count; i++) {
            check_extent(&file, i, bytes.size);
            covered += file.tensors[i].size;
        }
        REQUIRE(covered == bytes.size && read.tensor_count == file.tensor_count);
        check_against_jansson(&file, bytes);
        explained(batch_file_traits(&file, &fuzz_memory, &traits, &fuzz_error));
    }
    batch_file_free(&read);
    batch_file_free(&file);
}

void fuzz(struct slice input)
{
    struct slice whole = input, header = take_part(&input);
    if (header.size == whole.size) {
        check_file(whole);
        return;
    }
    size_t padded = round_up(header.size, 8), size = 8 + padded + input.size;
    uint8_t *bytes = calloc(1, size);
    REQUIRE(bytes);
    store_u64(bytes, padded);
    memcpy(memset(bytes + 8, ' ', padded), header.data, header.size);
    check_file((struct slice){bytes, size});
    free(bytes);
}
