/* Local copies, filled from a made-up original that counts what is fetched. */
#include "cache/copies/copy.h"
#include "cache/store_state.h"
#include "codec/base/random.h"
#include "tests/unit/source_rig.h"

#define SIZE (200 * COPY_PAGE + 77)
#define LARGEST_READ (20 * COPY_PAGE)
#define THREADS 6

static _Atomic uint64_t fetched;
static _Atomic uint64_t fails_at; /* an offset; 0 for none */

static uint8_t byte_at(uint64_t offset)
{
    return (uint8_t)(offset * 0x9e3779b97f4a7c15u >> 56);
}

static feedfs_status fetch(void *context, struct byte_range range, struct byte_sink sink, feedfs_error *err)
{
    (void)context;
    uint8_t piece[5000];
    for (uint64_t at = range.offset, end = at + range.size, size; at < end; at += size) {
        size = min_u64(sizeof piece, end - at);
        if (fails_at && fails_at - at < size)
            return error_set(err, FEEDFS_ERR_IO, "cut");
        for (size_t i = 0; i < size; i++)
            piece[i] = byte_at(at + i);
        fetched += size;
        TRY(sink.take(sink.context, (struct slice){piece, size}, err));
    }
    return FEEDFS_OK;
}

static const struct copy_fetcher fetcher = {.fetch = fetch};
static const struct byte_range all = {0, SIZE};

/* As one process has it. */
struct user {
    struct store *store;
    struct copy_room room;
    struct copy *copy;
    uint64_t seed;
    bool failed;
};

static void user_open(struct user *user, const struct rig *rig, const char *name, uint64_t limit)
{
    *user = (struct user){0};
    assert_int_equal(store_open(&user->store, rig->cache, NULL, NULL), FEEDFS_OK);
    copy_room_init(&user->room, user->store, limit);
    assert_non_null(user->copy = copy_new(&user->room, name, (struct digest){0}, SIZE));
    fetched = fails_at = 0;
}

static void user_close(struct user *user)
{
    copy_free(user->copy);
    store_close(user->store);
}

/* How many bytes the copy gave, or SIZE_MAX if one was wrong. */
static size_t fill_and_read(struct copy *copy, struct byte_range range, struct byte_range around)
{
    uint8_t *bytes = malloc(range.size);
    size_t size = bytes && copy_fill(copy, range, around, true, &fetcher, NULL) == FEEDFS_OK
                      ? copy_read(copy, range, bytes)
                      : SIZE_MAX;
    for (size_t i = 0; size != SIZE_MAX && i < size; i++)
        size = bytes[i] == byte_at(range.offset + i) ? size : SIZE_MAX;
    free(bytes);
    return size;
}

static void add_bytes(void *total, const struct store_entry *entry)
{
    *(uint64_t *)total += entry->bytes;
}

static uint64_t bytes_on_disk(const struct user *user)
{
    uint64_t total = 0;
    assert_int_equal(store_list(user->store, STORE_COPY, add_bytes, &total, NULL), FEEDFS_OK);
    return total;
}

static void *read_at_random(void *argument)
{
    struct user *user = argument;
    struct rng rng = {user->seed};
    for (int i = 0; i < 60; i++) {
        struct byte_range range = {.offset = rng_below(&rng, SIZE)};
        range.size = 1 + rng_below(&rng, min_u64(SIZE - range.offset, i % 2 ? 100 : LARGEST_READ));
        struct byte_range around = {range.offset / LARGEST_READ * LARGEST_READ, 2 * LARGEST_READ};
        user->failed |= fill_and_read(user->copy, range, i % 3 ? range : around) != range.size;
    }
    return NULL;
}

static void threads_and_processes_fetch_each_page_once(void **state)
{
    struct user processes[2], users[THREADS];
    pthread_t threads[THREADS];
    for (size_t i = 0; i < COUNT_OF(processes); i++)
        user_open(&processes[i], *state, "a", UINT64_MAX);
    for (size_t i = 0; i < THREADS; i++) {
        users[i] = (struct user){.copy = processes[i % 2].copy, .seed = i};
        assert_int_equal(pthread_create(&threads[i], NULL, read_at_random, &users[i]), 0);
    }
    for (size_t i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        assert_false(users[i].failed);
    }
    for (size_t i = 0; i < COUNT_OF(processes); i++) {
        assert_int_equal(fill_and_read(processes[i].copy, all, all), SIZE);
        assert_true(copy_is_whole(processes[i].copy));
        user_close(&processes[i]);
    }
    assert_int_equal(fetched, SIZE);
}

static void a_damaged_or_deleted_page_is_never_given_and_is_fetched_again(void **state)
{
    struct user user;
    char path[PATH_MAX], label[PATH_MAX];
    user_open(&user, *state, "s3://bucket/a", UINT64_MAX);
    assert_int_equal(fill_and_read(user.copy, all, all), SIZE);
    assert_true(copy_file_intact(user.store, user.copy->key));
    assert_true(copy_file_label(user.store, user.copy->key, label));
    assert_string_equal(label, "s3://bucket/a");

    store_key_path(user.store, STORE_COPY, user.copy->key, path);
    int fd = open(path, O_WRONLY);
    assert_int_equal(pwrite(fd, &(uint8_t){~byte_at(21 * COPY_PAGE + 5)}, 1, 21 * COPY_PAGE + 5), 1);
    close(fd);
    assert_false(copy_file_intact(user.store, user.copy->key));
    assert_int_equal(fill_and_read(user.copy, all, all), 21 * COPY_PAGE);
    assert_int_equal(fill_and_read(user.copy, all, all), SIZE);
    assert_int_equal(fetched, SIZE + COPY_PAGE);

    assert_int_equal(unlink(path), 0);
    assert_int_equal(fill_and_read(user.copy, all, all), 0);
    assert_int_equal(fill_and_read(user.copy, all, all), SIZE);
    assert_int_equal(fetched, 2 * SIZE + COPY_PAGE);
    user_close(&user);
}

static void a_fetch_that_fails_keeps_its_whole_blocks(void **state)
{
    struct user user;
    user_open(&user, *state, "a", UINT64_MAX);
    fails_at = 3 * COPY_BLOCK + COPY_PAGE;
    assert_int_equal(copy_fill(user.copy, all, all, true, &fetcher, NULL), FEEDFS_ERR_IO);
    fetched = fails_at = 0;
    assert_int_equal(fill_and_read(user.copy, all, all), SIZE);
    assert_int_equal(fetched, SIZE - 3 * COPY_BLOCK);
    user_close(&user);
}

static void a_full_room_keeps_what_is_in_use_and_gives_up_what_is_not(void **state)
{
    struct user first, second;
    const uint64_t limit = SIZE * 3 / 2;
    user_open(&first, *state, "a", limit);
    user_open(&second, *state, "b", limit);
    assert_int_equal(fill_and_read(first.copy, all, all), SIZE);
    assert_in_range(fill_and_read(second.copy, all, all), SIZE * 2 / 5, SIZE / 2);
    assert_in_range(bytes_on_disk(&second), limit * 9 / 10, limit);
    assert_int_equal(fill_and_read(first.copy, all, all), SIZE);
    user_close(&first);
    user_close(&second);

    user_open(&second, *state, "b", limit);
    assert_int_equal(fill_and_read(second.copy, all, all), SIZE);
    assert_in_range(fetched, SIZE / 2, SIZE * 3 / 5);
    assert_in_range(bytes_on_disk(&second), SIZE, SIZE * 11 / 10);
    user_close(&second);
}

static void a_folder_that_cannot_be_written_serves_its_copies_by_default(void **state)
{
    struct user user;
    user_open(&user, *state, "a", UINT64_MAX);
    assert_int_equal(fill_and_read(user.copy, all, all), SIZE);
    user_close(&user);

    user_open(&user, *state, "a", UINT64_MAX);
    user.store->problem.status = FEEDFS_ERR_IO;
    assert_int_equal(copy_room_default_limit(user.store), bytes_on_disk(&user));
    copy_room_init(&user.room, user.store, bytes_on_disk(&user));
    assert_int_equal(fill_and_read(user.copy, all, all), SIZE);
    assert_int_equal(fetched, 0);
    user_close(&user);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(threads_and_processes_fetch_each_page_once),
        RIG_TEST(a_damaged_or_deleted_page_is_never_given_and_is_fetched_again),
        RIG_TEST(a_fetch_that_fails_keeps_its_whole_blocks),
        RIG_TEST(a_full_room_keeps_what_is_in_use_and_gives_up_what_is_not),
        RIG_TEST(a_folder_that_cannot_be_written_serves_its_copies_by_default),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
