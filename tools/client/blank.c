/* Batches with no valid row, for readers of plain files. */
#include <inttypes.h>
#include <math.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cache/system/host_mode.h"
#include "codec/base/json_load.h"
#include "tools/client/folder.h"

#define DATA_ALIGNMENT 64

/* Every row is empty, so a size that varies is 0; a list of offsets still has its leading zero. */
static feedfs_status empty_out(struct file_tensor *tensor, const json_t *tensors,
                               const struct tensor_traits *traits, feedfs_error *err)
{
    const json_t *shape = json_object_get(json_object_get(tensors, tensor->name), "shape");
    if (!json_is_array(shape) || json_array_size(shape) != tensor->rank)
        return error_set(err, FEEDFS_ERR_DATA, "info.json does not match the batches' tensor '%s'",
                         tensor->name);
    const char *suffix = strrchr(tensor->name, '.');
    bool is_offsets = traits->kind == TRAIT_GENERATED && suffix && strncmp(suffix, ".offsets", 8) == 0;
    tensor->size = dtype_size(tensor->dtype);
    for (unsigned axis = 0; axis < tensor->rank; axis++) {
        if (json_number_value(json_array_get(shape, axis)) < 0)
            tensor->shape[axis] = is_offsets ? 1 : 0;
        tensor->size *= tensor->shape[axis];
    }
    return FEEDFS_OK;
}

static void write_tensor(const struct file_tensor *tensor, uint64_t offset, struct text *header)
{
    text_add(header, ",");
    text_json_string(header, slice_of(tensor->name));
    text_printf(header, ":{\"dtype\":\"%s\",\"shape\":[", dtype_code(tensor->dtype));
    for (unsigned axis = 0; axis < tensor->rank; axis++)
        text_printf(header, "%s%" PRIu64, axis ? "," : "", tensor->shape[axis]);
    text_printf(header, "],\"data_offsets\":[%" PRIu64 ",%" PRIu64 "]}", offset, offset + tensor->size);
}

/* Returns the size of the data, within which it sets each tensor's offset. Wider elements go first, which
 * keeps all of them aligned. */
static uint64_t write_header(struct batch_file *file, uint64_t batch, struct text *header)
{
    uint64_t offset = 0;
    text_append(header, &offset, sizeof offset);
    text_printf(header,
                "{\"__metadata__\":{\"format\":\"" BATCH_FORMAT "\",\"epoch\":\"%" PRIu64
                "\",\"batch\":\"%" PRIu64 "\",\"rows\":\"0\",\"tensors\":",
                file->epoch, batch);
    text_json_string(header, slice_of(file->traits));
    text_add(header, "}");
    for (size_t width = 8; width > 0; width /= 2) {
        for (size_t i = 0; i < file->tensor_count; i++) {
            if (dtype_size(file->tensors[i].dtype) == width) {
                write_tensor(&file->tensors[i], file->tensors[i].offset = offset, header);
                offset += file->tensors[i].size;
            }
        }
    }
    text_add(header, "}");
    text_printf(header, "%*s", (int)(round_up(header->size, DATA_ALIGNMENT) - header->size), "");
    if (!header->failed)
        store_u64(header->data, header->size - sizeof(uint64_t));
    return offset;
}

/* Gives the tensors that have a `row_fill` that value. False if the file cannot be mapped. */
static bool fill_rows(const struct batch_file *file, const json_t *tensors, uint64_t start,
                      const struct delivery *out)
{
    uint8_t *bytes = mmap(NULL, out->size, PROT_WRITE, MAP_SHARED, out->ticket, 0);
    if (bytes == MAP_FAILED)
        return false;
    for (const struct file_tensor *tensor = file->tensors; tensor < file->tensors + file->tensor_count;
         tensor++) {
        const json_t *fill = json_object_get(json_object_get(tensors, tensor->name), "row_fill");
        uint8_t item[sizeof(uint64_t)];
        for (size_t i = 0; i < sizeof item; i++)
            item[i] = (uint8_t)fmin(fmax(json_number_value(json_array_get(fill, i)), 0), UINT8_MAX);
        if (fill)
            fill_with_item(bytes + start + tensor->offset, tensor->size, item, dtype_size(tensor->dtype));
    }
    munmap(bytes, out->size);
    return true;
}

static feedfs_status write_file(struct batch_file *file, const json_t *tensors, uint64_t batch,
                                struct delivery *out, feedfs_error *err)
{
    struct text header = {0};
    uint64_t size = write_header(file, batch, &header);
    size += header.size;
    *out = (struct delivery){
        .ticket = memfd_create("feedfs-blank", MFD_CLOEXEC), .anchor = -1, .size = size, .capacity = size};
    feedfs_status status = FEEDFS_OK;
    if (header.failed)
        status = error_nomem(err);
    else if (out->ticket < 0 || ftruncate(out->ticket, (off_t)size) != 0 ||
             write(out->ticket, header.data, header.size) != (ssize_t)header.size ||
             !fill_rows(file, tensors, header.size, out))
        status = error_sys(err, errno, "cannot make a batch of padding");
    if (status != FEEDFS_OK)
        delivery_close(out);
    text_free(&header);
    return status;
}

static feedfs_status make_blank(struct batch_file *file, const char *info, uint64_t batch,
                                struct delivery *out, feedfs_error *err)
{
    json_t *root;
    TRY(json_load_slice(&root, slice_of(info), JSON_DECODE_INT_AS_REAL, err));
    struct arena arena = {0};
    const struct tensor_traits *traits = NULL;
    feedfs_status status = batch_file_traits(file, &arena, &traits, err);
    for (size_t i = 0; i < file->tensor_count && status == FEEDFS_OK; i++)
        status = empty_out(&file->tensors[i], json_object_get(root, "tensors"), &traits[i], err);
    if (status == FEEDFS_OK)
        status = write_file(file, json_object_get(root, "tensors"), batch, out, err);
    arena_free(&arena);
    json_decref(root);
    return status;
}

feedfs_status folder_make_blank(const char *folder, const char *info, uint64_t epoch, uint64_t batch,
                                struct delivery *out, feedfs_error *err)
{
    struct delivery first;
    TRY(folder_open_batch(folder, epoch, 0, &first, err));
    struct batch_file file = {0};
    feedfs_status status = batch_file_read(&file, first.ticket, first.size, err);
    delivery_close(&first);
    if (status == FEEDFS_OK)
        IN_PLAIN_MODE(status = make_blank(&file, info, batch, out, err));
    if (status != FEEDFS_OK)
        error_prefix(err, "%s", folder);
    batch_file_free(&file);
    return status;
}
