#include "tests/fuzz/harness.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <unistd.h>
#include <zlib.h>

#include "cache/system/file.h"
#include "codec/record/frame.h"

struct arena fuzz_memory;
feedfs_error fuzz_error;
static char scratch[PATH_MAX / 2];

/* A few bytes may rightly ask for gigabytes. Those allocations fail, which keeps each run short. */
__attribute__((visibility("default"))) const char *__asan_default_options(void)
{
    return "allocator_may_return_null=1:max_allocation_size_mb=32:quarantine_size_mb=16:malloc_context_size="
           "8";
}

/* Indexing waits for the clock of file times to tick, which would be nearly all of a run. */
int __wrap_usleep(useconds_t microseconds)
{
    (void)microseconds;
    return 0;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    fuzz_prepare();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_error = (feedfs_error){0};
    fuzz((struct slice){data, size});
    arena_free(&fuzz_memory);
    return 0;
}

void broken(const char *property, const char *file, int line)
{
    fprintf(stderr, "%s:%d: BROKEN: %s\nlast error: %s\n", file, line, property, fuzz_error.message);
    abort();
}

feedfs_status explained(feedfs_status status)
{
    if (status == FEEDFS_OK)
        return status;
    struct slice rest = slice_of(fuzz_error.message);
    REQUIRE(fuzz_error.status == status && rest.size > 0);
    while (rest.size > 0) {
        uint32_t character;
        size_t size = utf8_decode(rest, &character);
        REQUIRE(size > 0 && !utf8_is_control(character));
        take_bytes(&rest, size);
    }
    return status;
}

void *allocate(size_t size)
{
    void *memory = arena_zeroed(&fuzz_memory, 1, size);
    REQUIRE(memory);
    return memory;
}

uint8_t *copy_of(struct slice bytes)
{
    uint8_t *copy = allocate(bytes.size);
    return bytes.size ? memcpy(copy, bytes.data, bytes.size) : copy;
}

void touch(struct slice bytes)
{
    copy_of(bytes);
}

struct slice take_bytes(struct slice *input, size_t most)
{
    struct slice front = {input->data, min_u64(most, input->size)};
    *input = (struct slice){input->data + front.size, input->size - front.size};
    return front;
}

uint8_t take_byte(struct slice *input)
{
    return input->size ? take_bytes(input, 1).data[0] : 0;
}

struct slice take_part(struct slice *input)
{
    static const char mark[] = "\n#--\n";
    const uint8_t *end = memmem(input->data, input->size, mark, strlen(mark));
    struct slice part = take_bytes(input, end ? (size_t)(end - input->data) : input->size);
    take_bytes(input, strlen(mark));
    return (struct slice){copy_of(part), part.size};
}

void apply_edits(uint8_t *file, size_t size, struct slice edits)
{
    while (size > 0 && edits.size > 0) {
        size_t at = take_byte(&edits);
        at = (at | (size_t)take_byte(&edits) << 8) % size;
        struct slice bytes = take_bytes(&edits, 1 + take_byte(&edits) % 16);
        memcpy(file + at, bytes.data, min_u64(bytes.size, size - at));
    }
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

static void remove_scratch(void)
{
    nftw(scratch, remove_one, 16, FTW_DEPTH | FTW_PHYS);
}

void scratch_path(char path[PATH_MAX], const char *name)
{
    if (!*scratch) {
        const char *base = getenv("TMPDIR");
        snprintf(scratch, sizeof scratch, "%s/feedfs-fuzz-XXXXXX", base ? base : "/tmp");
        REQUIRE(mkdtemp(scratch) && atexit(remove_scratch) == 0);
    }
    snprintf(path, PATH_MAX, "%s/%s", scratch, name);
}

void save_file(const char *path, struct slice bytes)
{
    unlink(path);
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    REQUIRE(fd >= 0 && write_fully(fd, bytes.data, bytes.size, 0) == 0);
    close(fd);
}

struct slice load_file(const char *path)
{
    struct stat status;
    int fd = open_regular(path, &status);
    REQUIRE(fd >= 0);
    uint8_t *bytes = malloc(status.st_size);
    REQUIRE(bytes && read_fully(fd, bytes, status.st_size, 0) == status.st_size);
    close(fd);
    return (struct slice){bytes, status.st_size};
}

void add_frame(struct text *shard, struct slice payload)
{
    uint8_t header[FRAME_HEADER_BYTES];
    uint32_t checksum = frame_checksum(kernels_best(), payload.data, payload.size);
    frame_write_header(kernels_best(), header, payload.size);
    text_append(shard, header, sizeof header);
    text_append(shard, payload.data, payload.size);
    text_append(shard, &checksum, sizeof checksum);
}

void add_deflated(struct text *file, struct slice plain, bool gzip)
{
    z_stream stream = {.next_in = (uint8_t *)plain.data, .avail_in = plain.size};
    REQUIRE(deflateInit2(&stream, 1, Z_DEFLATED, gzip ? 16 + 10 : 10, 2, Z_DEFAULT_STRATEGY) == Z_OK);
    stream.avail_out = deflateBound(&stream, plain.size) + 32;
    uint8_t *packed = stream.next_out = allocate(stream.avail_out);
    REQUIRE(deflate(&stream, Z_FINISH) == Z_STREAM_END);
    text_append(file, packed, stream.total_out);
    deflateEnd(&stream);
}
