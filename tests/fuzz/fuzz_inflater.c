/* Input: a form, and a file. With form 0 the file is told and inflated as it is, and must give the same bytes
 * whatever the sizes of the reads. With another it is packed in that form first, and must come back. */
#include <fcntl.h>
#include <snappy-c.h>
#include <unistd.h>
#include <zstd.h>

#include "fs/source/finding/inflater.h"
#include "fs/source/finding/sniff.h"
#include "tests/fuzz/harness.h"

#define LARGEST_INFLATED ((size_t)1 << 18)

enum { AS_IT_IS, IN_ZSTD, IN_HADOOP, IN_TENSORFLOW, FORMS };

struct result {
    struct slice bytes;
    enum damage damage;
    bool lacked_memory;
};

static char path[PATH_MAX];

void fuzz_prepare(void)
{
    scratch_path(path, "a.snappy");
}

static void add_size(struct text *file, size_t size)
{
    uint32_t big_endian = __builtin_bswap32((uint32_t)size);
    text_append(file, &big_endian, sizeof big_endian);
}

static void add_piece(struct text *file, struct slice piece, unsigned form)
{
    size_t size = 2 * piece.size + 128;
    char *packed = allocate(size);
    if (form == IN_ZSTD) {
        REQUIRE(!ZSTD_isError(size = ZSTD_compress(packed, size, piece.data, piece.size, 1)));
    } else {
        REQUIRE(snappy_compress((const char *)piece.data, piece.size, packed, &size) == SNAPPY_OK);
        add_size(file, size);
    }
    text_append(file, packed, size);
}

/* Each block has up to three pieces. */
static void pack(struct text *file, struct slice plain, unsigned form, size_t piece_size)
{
    while (plain.size > 0) {
        struct slice block = take_bytes(&plain, 3 * piece_size);
        if (form == IN_HADOOP)
            add_size(file, block.size);
        while (block.size > 0)
            add_piece(file, take_bytes(&block, piece_size), form);
    }
}

static struct result inflate_file(enum compression compression, size_t read_size, size_t step)
{
    struct meter meter = METER_UNLIMITED;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct input input = {.fd = fd};
    struct inflater *inflater = inflater_new(&input, compression, read_size, &meter);
    REQUIRE(fd >= 0 && inflater);
    uint8_t *bytes = allocate(LARGEST_INFLATED);
    size_t size = 0;
    ssize_t got;
    do {
        got = inflater_read(inflater, bytes + size, min_u64(step, LARGEST_INFLATED - size));
        size += got > 0 ? (size_t)got : 0;
    } while (got > 0);
    REQUIRE(got == 0 || errno == ENOMEM);
    struct result result = {{bytes, size}, inflater_damage(inflater), got < 0};
    inflater_free(inflater);
    REQUIRE(meter.used == meter.library);
    close(fd);
    return result;
}

static void try_as_it_is(struct slice file)
{
    struct sniffed sniffed;
    struct input input;
    REQUIRE(input_open(&input, (struct input_place){.path = path}, NULL));
    int failure = sniff_file(&input, path, false, NULL, &sniffed);
    input_close(&input);
    REQUIRE(failure == 0 || failure == ENOMEM);
    if (!failure && sniffed.likeness != SURELY_TFRECORD)
        explained(sniffed_refuse(&sniffed, "a", &fuzz_error));
    enum compression compression = compression_of(file);
    if (compression < COMPRESSION_ZSTD)
        return;
    struct result large = inflate_file(compression, 1 << 16, LARGEST_INFLATED),
                  small = inflate_file(compression, 61, 509);
    if (!large.lacked_memory && !small.lacked_memory)
        REQUIRE(slice_equal(large.bytes, small.bytes) && large.damage == small.damage);
}

void fuzz(struct slice input)
{
    static const enum compression compressions[] = {[IN_ZSTD] = COMPRESSION_ZSTD,
                                                    [IN_HADOOP] = COMPRESSION_SNAPPY_HADOOP,
                                                    [IN_TENSORFLOW] = COMPRESSION_SNAPPY_TENSORFLOW};
    uint8_t choice = take_byte(&input);
    unsigned form = choice % FORMS;
    if (form == AS_IT_IS) {
        save_file(path, input);
        try_as_it_is(input);
        return;
    }
    struct text file = {0};
    pack(&file, input, form, 64 + 8 * (size_t)choice);
    save_file(path, text_slice(&file));
    REQUIRE(input.size == 0 || compression_of(text_slice(&file)) == compressions[form]);
    struct result result = inflate_file(compressions[form], 1 + choice, 509);
    REQUIRE(slice_equal(result.bytes, input) && !result.damage && !result.lacked_memory);
    text_free(&file);
}
