/* The reader of batch headers, against hand-written files and against jansson. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>
#include <jansson.h>
#include <sys/mman.h>
#include <unistd.h>

#include "codec/base/text.h"
#include "codec/batch/file.h"

/* Headers are written with ' for " and ` for \" to keep them readable. */
#define METADATA(traits)                                                                                     \
    "'__metadata__':{'format':'feedfs-1','epoch':'3','batch':'17','rows':'2','tensors':'" traits "'}"
#define TENSOR(name, dtype, shape, span)                                                                     \
    ",'" name "':{'dtype':'" dtype "','shape':[" shape "],'data_offsets':[" span "]}"
#define HEADER(tensors) "{" METADATA("{}") tensors "}"

static const char usual[] =
    "{" METADATA("{`image`:{`kind`:`picture`,`layout`:`hwc`,`scale`:[0.5],"
                 "`deferred`:{`dtype`:`bfloat16`,`layout`:`chw`,`mean`:[1,2,3],`std`:[4]}}}")
        TENSOR("image", "U8", "2,1,1,3", "16,22")
            TENSOR("\\u00e9\\ud83d\\ude00\\n\xc3\xa9", "I64", "2", "0,16")
                TENSOR("none", "F32", "0,7", "16,16") "}";
#define USUAL_DATA 22

/* Exactly as large as the file, so that a sanitizer sees any read past it. */
static struct slice make_file(const char *header, size_t data_size)
{
    struct text text = {0};
    text_append(&text, &(uint64_t){0}, 8);
    for (const char *at = header; *at; at++)
        text_add(&text, *at == '\'' ? "\"" : *at == '`' ? "\\\"" : (char[]){*at, 0});
    while (text.size % 64)
        text_add(&text, " ");
    store_u64(text.data, text.size - 8);
    uint8_t *bytes = calloc(1, text.size + data_size);
    assert_non_null(bytes);
    struct slice file = {memcpy(bytes, text.data, text.size), text.size + data_size};
    text_free(&text);
    return file;
}

static void reads_tensors_and_traits(void **state)
{
    (void)state;
    struct slice bytes = make_file(usual, USUAL_DATA);
    struct batch_file file = {0};
    assert_int_equal(batch_file_parse(&file, bytes, NULL), FEEDFS_OK);
    free((void *)bytes.data);
    assert_true(file.epoch == 3 && file.batch == 17 && file.rows == 2 && file.tensor_count == 3);
    assert_string_equal(file.tensors[1].name, "\xc3\xa9\xf0\x9f\x98\x80\n\xc3\xa9");
    const struct file_tensor *image = batch_file_find(&file, "image");
    assert_true(image->dtype == FEEDFS_UINT8 && image->rank == 4 && image->shape[3] == 3);
    assert_true(image->offset == bytes.size - 6 && image->size == 6);
    assert_null(batch_file_find(&file, "imag"));

    struct arena arena = {0};
    const struct tensor_traits *traits;
    assert_int_equal(batch_file_traits(&file, &arena, &traits, NULL), FEEDFS_OK);
    assert_true(traits[0].kind == TRAIT_PICTURE && traits[1].kind == TRAIT_GENERATED);
    assert_true(traits[0].stored.layout == TRAIT_HWC && traits[0].stored.scale.values[0] == 0.5);
    assert_true(traits[0].is_deferred && traits[0].deferred_dtype == FEEDFS_BFLOAT16);
    assert_true(traits[0].deferred.mean.count == 3 && traits[0].deferred.mean.values[2] == 3);
    file.traits = "{\"image\":{\"kind\":\"picture\",\"mean\":[\"1\"]}}";
    assert_int_equal(batch_file_traits(&file, &arena, &traits, NULL), FEEDFS_ERR_DATA);
    arena_free(&arena);
    batch_file_free(&file);
}

static void names_each_fault(void **state)
{
    (void)state;
    static const struct {
        const char *header;
        size_t data_size;
        const char *message;
    } cases[] = {
        {HEADER(TENSOR("x", "U8", "4", "0,4")), 3, "cut short"},
        {HEADER(TENSOR("x", "U8", "4", "0,4")), 5, "too long"},
        {HEADER(TENSOR("x", "U8", "4", "1,5")), 5, "gaps"},
        {HEADER(TENSOR("x", "U8", "4", "0,4") TENSOR("y", "U8", "4", "2,6")), 6, "overlap"},
        {HEADER(TENSOR("x", "U8", "4", "0,4") TENSOR("x", "U8", "4", "4,8")), 8, "two tensors"},
        {HEADER(TENSOR("x", "U8", "1", "0,1") TENSOR("y", "I16", "1", "1,3")), 3, "misaligned"},
        {HEADER(TENSOR("x", "F32", "4", "0,4")), 4, "does not match"},
        {HEADER(TENSOR("x", "U8", "4294967296,4294967296", "0,0")), 0, "does not match"},
        {HEADER(TENSOR("x", "U8", "18446744073709551620", "0,4")), 4, "a size"},
        {HEADER(TENSOR("x", "U8", "-4", "0,4")), 4, "a size"},
        {HEADER(TENSOR("x", "U8", "1,1,1,1,1,1,1,1,1,1", "0,1")), 1, "']'"},
        {HEADER(TENSOR("x", "U8", "4", "4,0")), 4, "rising"},
        {HEADER(TENSOR("x", "C64", "1", "0,8")), 8, "unknown dtype 'C64'"},
        {HEADER(TENSOR("\\u0000", "U8", "1", "0,1")), 1, "escape"},
        {HEADER(TENSOR("\\ud83d", "U8", "1", "0,1")), 1, "escape"},
        {HEADER(TENSOR("\xff", "U8", "1", "0,1")), 1, "UTF-8"},
        {HEADER(""), 0, "no tensors"},
        {HEADER("") "x", 0, "only spaces"},
        {"{'__metadata__':{'format':'feedfs-2'}}", 0, "'feedfs-2'"},
        {"{'__metadata__':{'format':'feedfs-1'}}", 0, "lacks"},
        {"{'x':{'dtype':'U8','shape':[],'data_offsets':[0,1]}}", 1, "not a feedfs batch"},
        {"[]", 0, "not a batch file"},
    };
    struct batch_file file = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct slice bytes = make_file(cases[i].header, cases[i].data_size);
        feedfs_error error;
        assert_int_equal(batch_file_parse(&file, bytes, &error), FEEDFS_ERR_DATA);
        if (!strstr(error.message, cases[i].message))
            fail_msg("case %zu: %s", i, error.message);
        free((void *)bytes.data);
    }
    batch_file_free(&file);
}

static void reads_a_long_header_from_a_descriptor(void **state)
{
    (void)state;
    for (int names = 499; names <= 500; names++) {
        struct text header = {0};
        text_add(&header, "{" METADATA("{}"));
        for (int i = 0; i < 500; i++)
            text_printf(&header, TENSOR("t%d", "U8", "1", "%d,%d"), i % names, 499 - i, 500 - i);
        text_add(&header, "}");
        struct slice bytes = make_file(header.data, 500);
        int fd = memfd_create("batch", 0);
        assert_int_equal(write(fd, bytes.data, bytes.size), bytes.size);
        struct batch_file file = {0};
        assert_int_equal(batch_file_read(&file, fd, bytes.size, NULL),
                         names == 500 ? FEEDFS_OK : FEEDFS_ERR_DATA);
        assert_int_equal(file.tensors[499].offset, bytes.size - 500);
        for (int i = 0; names == 500 && i < 500; i++)
            assert_ptr_equal(batch_file_find(&file, file.tensors[i].name), &file.tensors[i]);
        assert_null(batch_file_find(&file, "t"));
        assert_int_equal(ftruncate(fd, 5000), 0);
        assert_int_equal(batch_file_read(&file, fd, bytes.size, NULL), FEEDFS_ERR_DATA);
        close(fd);
        batch_file_free(&file);
        free((void *)bytes.data);
        text_free(&header);
    }
}

static void assert_jansson_agrees(const struct batch_file *file, struct slice bytes)
{
    json_t *root = json_loadb((const char *)bytes.data + 8, load_u64(bytes.data), 0, NULL);
    assert_int_equal(json_object_size(root), file->tensor_count + 1);
    assert_string_equal(json_string_value(json_object_get(json_object_get(root, "__metadata__"), "tensors")),
                        file->traits);
    for (size_t i = 0; i < file->tensor_count; i++) {
        const struct file_tensor *tensor = &file->tensors[i];
        const json_t *span = json_object_get(json_object_get(root, tensor->name), "data_offsets");
        assert_non_null(span);
        assert_int_equal(json_integer_value(json_array_get(span, 0)), tensor->offset - file->data_offset);
        assert_true(tensor->offset + tensor->size <= bytes.size);
    }
    json_decref(root);
}

static void accepts_only_what_jansson_reads_alike(void **state)
{
    (void)state;
    struct slice bytes = make_file(usual, USUAL_DATA);
    uint8_t *data = (uint8_t *)bytes.data;
    struct batch_file file = {0};
    unsigned accepted = 0;
    for (size_t at = 0; at < bytes.size; at++) {
        assert_int_equal(batch_file_parse(&file, (struct slice){data, at}, NULL), FEEDFS_ERR_DATA);
        uint8_t original = data[at];
        for (unsigned value = 0; value < 256; value += value < 128 ? 1 : 16) {
            data[at] = (uint8_t)value;
            if (batch_file_parse(&file, bytes, NULL) == FEEDFS_OK) {
                assert_jansson_agrees(&file, bytes);
                accepted++;
            }
        }
        data[at] = original;
    }
    assert_true(accepted > bytes.size);
    batch_file_free(&file);
    free(data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_tensors_and_traits),
        cmocka_unit_test(names_each_fault),
        cmocka_unit_test(reads_a_long_header_from_a_descriptor),
        cmocka_unit_test(accepts_only_what_jansson_reads_alike),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
