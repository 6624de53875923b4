/* For the tests of the sample cache: data sets whose samples follow from their names, and a user of them. */
#ifndef FEEDFS_TESTS_UNIT_SAMPLES_MODEL_H
#define FEEDFS_TESTS_UNIT_SAMPLES_MODEL_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

#include "cache/folder.h"
#include "cache/samples/samples.h"
#include "tests/unit/remove_tree.h"

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define SHARDS 3

/* Shard i has the contents `contents + i`. */
struct data {
    uint64_t recipe, contents, stamp;
    uint64_t records;    /* in each shard */
    size_t size, spread; /* a sample has from `size` to `size + spread` bytes */
    bool flat;           /* and compresses well */
};

struct user {
    struct data data;
    struct budget budget;
    struct store *store;
    struct samples *samples;
    struct sample_shard *shards[SHARDS];
};

struct tally {
    uint64_t hits, unconfirmed, made, refused, wrong;
};

static inline uint64_t model_key(const struct data *data, size_t shard, uint64_t record)
{
    uint64_t key =
        ((data->recipe * 1000 + data->contents + shard) << 32 | record) * UINT64_C(0x9e3779b97f4a7c15);
    return key ^ key >> 29;
}

static inline size_t model_size(const struct data *data, uint64_t key)
{
    return data->size + key % (data->spread + 1);
}

static inline void model_fill(const struct data *data, uint64_t key, uint8_t *bytes)
{
    size_t size = model_size(data, key);
    for (size_t at = 0; at < size; at += 8) {
        memcpy(bytes + at, &key, min_u64(8, size - at));
        if (!data->flat)
            key = (key ^ key >> 31) * UINT64_C(6364136223846793005) + 1;
    }
}

static inline void user_attach(struct user *user, struct data data)
{
    struct sample_shard_id ids[SHARDS];
    for (size_t i = 0; i < SHARDS; i++)
        ids[i] = (struct sample_shard_id){{data.contents + i, 7}, {data.stamp, 9}, data.records};
    user->data = data;
    assert_int_equal(
        samples_attach(user->samples, (struct digest){data.recipe, 5}, ids, SHARDS, user->shards, NULL),
        FEEDFS_OK);
}

/* With no `memory`, it keeps samples on disk alone. */
static inline struct user *user_open(const char *folder, struct data data, uint64_t memory, uint64_t disk)
{
    struct user *user = calloc(1, sizeof *user);
    assert_non_null(user);
    user->budget.limit = memory ? memory : 16 * MIB;
    assert_int_equal(store_open(&user->store, folder, NULL, NULL), FEEDFS_OK);
    struct samples_options options = {.store = user->store,
                                      .memory = &user->budget,
                                      .disk_limit = disk,
                                      .disk_only = !memory,
                                      .label = "/data/model",
                                      .threads = 2};
    assert_int_equal(samples_open(&user->samples, &options, NULL), FEEDFS_OK);
    user_attach(user, data);
    return user;
}

static inline void user_close(struct user *user)
{
    assert_true(user->budget.used <= user->budget.limit);
    samples_close(user->samples);
    store_close(user->store);
    assert_int_equal(user->budget.used, 0);
    free(user);
}

static inline void user_visit(struct user *user, struct sample_worker *worker, struct arena *scratch,
                              uint64_t index, struct tally *tally)
{
    size_t shard = index % SHARDS;
    uint64_t record = index / SHARDS, key = model_key(&user->data, shard, record);
    size_t size = model_size(&user->data, key);
    struct slice sample;
    arena_reset(scratch);
    sample_prefetch_location(user->shards[shard], record);
    sample_prefetch(user->shards[shard], record);
    enum sample_result result = sample_find(worker, user->shards[shard], record, scratch, &sample);
    uint8_t *bytes = NULL;
    if (result == SAMPLE_HIT || result == SAMPLE_HIT_UNCONFIRMED) {
        bytes = arena_alloc(scratch, size);
        model_fill(&user->data, key, bytes);
        tally->wrong += !slice_equal(sample, (struct slice){bytes, size}) || (uintptr_t)sample.data % 8;
        tally->hits++;
        tally->unconfirmed += result == SAMPLE_HIT_UNCONFIRMED;
        sample_confirm(user->shards[shard], record);
    } else if (result == SAMPLE_WANTED && (bytes = sample_reserve(worker, size))) {
        model_fill(&user->data, key, bytes);
        sample_commit(worker);
        tally->made++;
    } else {
        tally->refused++;
    }
}

/* Every record once, in an order that depends on `seed`. Safe on any thread. */
static inline struct tally user_tally(struct user *user, uint64_t seed)
{
    static const uint64_t primes[] = {1, 7919, 104729, 1299709, 15485863};
    struct tally tally = {0};
    struct arena scratch = {0};
    struct sample_worker *worker = sample_worker_new(user->samples, NULL);
    uint64_t count = SHARDS * user->data.records;
    for (uint64_t i = 0; i < count; i++) {
        user_visit(user, worker, &scratch, (i * primes[seed % COUNT_OF(primes)] + seed) % count, &tally);
        if (i % 100 == 99)
            sample_flush(worker);
    }
    sample_worker_free(worker);
    arena_free(&scratch);
    return tally;
}

static inline struct tally user_epoch(struct user *user, uint64_t seed)
{
    struct tally tally = user_tally(user, seed);
    assert_int_equal(tally.wrong, 0);
    return tally;
}

/* One epoch of a user of its own. */
static inline struct tally run_once(const char *folder, struct data data, uint64_t memory, uint64_t disk)
{
    struct user *user = user_open(folder, data, memory, disk);
    struct tally tally = user_epoch(user, memory ? 2 : 1);
    user_close(user);
    return tally;
}

static inline int make_scratch(void **state)
{
    const char *base = getenv("TMPDIR");
    char *folder;
    if (asprintf(&folder, "%s/feedfs-samples-XXXXXX", base ? base : "/tmp") < 0)
        return -1;
    *state = folder;
    return mkdtemp(folder) ? 0 : -1;
}

static inline int remove_scratch(void **state)
{
    remove_tree(*state);
    free(*state);
    return 0;
}

#define SCRATCH_TEST(name) cmocka_unit_test_setup_teardown(name, make_scratch, remove_scratch)

#endif
