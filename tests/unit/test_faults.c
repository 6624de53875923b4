/* Whichever call fails, the engine gives an error or the right bytes, leaks nothing, and leaves a cache that
 * the next engine can use. Each test tries an even sample of the calls, or all with EVERY_FAULT=1. */
#include "tests/unit/source_rig.h"

#include <dirent.h>
#include <png.h>

#include "codec/record/example.h"
#include "fs/engine/check.h"
#include "fs/engine/state.h"
#include "fs/engine/warm.h"
#include "fs/infer/infer.h"
#include "tests/unit/faults.h"

#define RECORDS 12
#define MOST_RESULTS 64
#ifdef __SANITIZE_THREAD__ /* which makes each trial five times as slow */
#define TRIALS 4
#else
#define TRIALS 12
#endif
#define HANG_SECONDS 120

static const char SPEC[] =
    "version: 1\n"
    "batch_size: 5\n"
    "views:\n"
    "  pictures:\n"
    "    {shuffle: true, last_batch: pad, on_error: skip, max_skipped: 1, tensors: {\n"
    "      png: {steps: [decode_image, resize: {size: [6, 6]}, random_crop: {size: [4, 4]}, scale: 0.5]},\n"
    "      word: {present: true, steps: [lookup: {vocabulary: words.txt}]}}}\n"
    "  buckets:\n"
    "    {shuffle: {window: 4}, bucket: {by: tokens, window: 2}, split: {range: [0, 0.9], by: id},\n"
    "     filter: [{tensor: tokens, min_length: 2}], tensors: {tokens: {shape: [-1], pad: longest}, word: "
    "{}}}\n"
    "  packed: {shuffle: true, pack: {length: 4}, tensors: &tokens {tokens: {shape: [-1]}}}\n"
    "  whole: {shuffle: true, pack: {length: 6, whole: true}, tensors: *tokens}\n"
    "  pairs: {pack: {length: {tokens: 9, more: 9}, whole: true},\n"
    "          tensors: {<<: *tokens, more: {concat: [{value: 1}, tokens]}}}\n"
    "  budget: {bucket: {by: tokens, max_values: 20}, tensors: *tokens}\n"
    "  classes: {balance: word, echo: 2, rows: 6, tensors: {word: {}}}\n"
    "  frames: {shuffle: {window: 9}, unroll: png,\n"
    "           tensors: {png: {shape: [-1], steps: [take: 2, decode_image, random_flip]}}}\n"
    "  blended: {on_error: skip, max_skipped: 1, blend: {tensor: png, mixup: 1},\n"
    "            tensors: {png: {steps: [decode_image, resize: {size: [6, 6]}, scale: 0.5], dtype: "
    "float16}}}\n"
    "  mixed: {mix: {packed: 1, others: 2}, rows: 6}\n"
    "  others: {files: 'more/*', pack: 4, tensors: *tokens}\n";

static const char TFDS_FEATURES[] =
    "{\"featuresDict\": {\"features\": {\"id\": {\"tensor\": {\"dtype\": \"int32\"}}}}}";

static void add_field(struct text *message, uint8_t number, struct slice body)
{
    assert_true(body.size < 1 << 14);
    text_append(message, (const uint8_t[]){number << 3 | 2, body.size | 128, body.size >> 7}, 3);
    text_append(message, body.data, body.size);
}

static void add_feature(struct text *features, const char *name, enum feature_kind kind, struct slice values)
{
    struct text list = {0}, feature = {0}, entry = {0};
    add_field(&list, 1, values);
    add_field(&feature, kind, text_slice(&list));
    add_field(&entry, 1, slice_of(name));
    add_field(&entry, 2, text_slice(&feature));
    add_field(features, 1, text_slice(&entry));
    text_free(&entry);
    text_free(&feature);
    text_free(&list);
}

static void add_example(struct text *shard, uint8_t id)
{
    uint8_t values[8 * 8 * 3], png[512], header[FRAME_HEADER_BYTES];
    for (size_t i = 0; i < sizeof values; i++)
        values[i] = record_byte(id, i) & 127;
    png_image image = {.version = PNG_IMAGE_VERSION, .width = 8, .height = 8, .format = PNG_FORMAT_RGB};
    png_alloc_size_t png_size = sizeof png;
    assert_true(png_image_write_to_memory(&image, png, &png_size, 0, values, 0, NULL));

    struct text features = {0}, record = {0};
    add_feature(&features, "id", FEATURE_INT64, (struct slice){&id, 1});
    add_feature(&features, "tokens", FEATURE_INT64, (struct slice){values, 1 + id % 5});
    add_feature(&features, "word", FEATURE_BYTES, slice_of(id % 2 ? "odd" : "even"));
    add_feature(&features, "png", FEATURE_BYTES, (struct slice){png, png_size});
    add_feature(&features, "raw", FEATURE_BYTES, (struct slice){values, sizeof values});
    add_feature(&features, "raw_shape", FEATURE_INT64, slice_of("\10\10\3"));
    add_field(&record, 1, text_slice(&features));
    uint32_t checksum = frame_checksum(kernels_best(), record.data, record.size);
    frame_write_header(kernels_best(), header, record.size);
    text_append(shard, header, sizeof header);
    text_append(shard, record.data, record.size);
    text_append(shard, &checksum, sizeof checksum);
    text_free(&record);
    text_free(&features);
}

static void write_source(const struct rig *rig)
{
    static const char *const names[] = {"part-0.tfrecord", "more/part-1", "more/part-2", "more/part-3"};
    static const enum compression forms[] = {COMPRESSION_NONE, COMPRESSION_GZIP, COMPRESSION_ZSTD,
                                             COMPRESSION_SNAPPY_HADOOP};
    for (size_t part = 0; part < COUNT_OF(names); part++) {
        struct text plain = {0}, file = {0};
        for (size_t id = part; id < RECORDS; id += COUNT_OF(names))
            add_example(&plain, id);
        add_packed(&file, text_slice(&plain), forms[part]);
        write_file(rig_path(rig, names[part]), text_slice(&file));
        text_free(&file);
        text_free(&plain);
    }
    write_file(rig_path(rig, "features.json"), slice_of(TFDS_FEATURES));
    write_file(rig_path(rig, "words.txt"), slice_of("odd\n"));
    write_file(rig_path(rig, "spec.yaml"), slice_of(SPEC));
}

struct trial {
    struct rig *rig;
    bool infers, warm_cache, every_call;
    char name[100];

    /* The first run, which has no faults, notes each result. */
    struct digest results[MOST_RESULTS];
    bool noting;
    size_t next;
};

static void expect_result(struct trial *trial, struct slice bytes)
{
    struct digest digest = {0};
    digest_add(&digest, bytes.data, bytes.size);
    assert_true(trial->next < MOST_RESULTS);
    if (trial->noting)
        trial->results[trial->next] = digest;
    if (!digest_equal(digest, trial->results[trial->next++]))
        fail_msg("%s: result %zu is wrong: %.*s", trial->name, trial->next, (int)bytes.size, bytes.data);
}

static feedfs_status expect_text(struct trial *trial, struct text *text)
{
    bool failed = text->failed;
    if (!failed)
        expect_result(trial, text_slice(text));
    text_free(text);
    return failed ? error_nomem(&trial->rig->err) : FEEDFS_OK;
}

static feedfs_status read_view(struct trial *trial, struct engine *engine, const char *name)
{
    feedfs_error *err = &trial->rig->err;
    struct text info = {0};
    struct view *view;
    TRY(engine_find_view(engine, name, DEFER_NOTHING, &view, err));
    view_describe(view, &info);
    TRY(expect_text(trial, &info));
    for (uint64_t number = 0; number < view_info(view)->batches; number++) {
        struct request request = {.name = {view, 1, number}, .reader = 1};
        struct batch *batch;
        uint64_t size;
        int ticket;
        TRY(batch_measure(request.name, &size, err));
        TRY(engine_take(engine, &request, &batch, err));
        assert_int_equal(batch_bytes(batch).size, size);
        expect_result(trial, batch_bytes(batch));
        feedfs_status status = batch_ticket(batch, &ticket, err);
        batch_release(batch);
        TRY(status);
        close(ticket);
    }
    return FEEDFS_OK;
}

static feedfs_status read_everything(struct trial *trial, struct engine *engine)
{
    struct text spec = {0};
    trial->next = 0;
    engine_describe_spec(engine, &spec);
    TRY(expect_text(trial, &spec));
    for (size_t i = 0; i < engine_view_count(engine); i++)
        TRY(read_view(trial, engine, view_info(engine_view_at(engine, i))->name));
    return trial->infers ? FEEDFS_OK : read_view(trial, engine, "pictures@batch_size=7,seed=2");
}

static struct engine_options options_of(const struct trial *trial)
{
    return (struct engine_options){.source = trial->rig->data,
                                   .spec_path = trial->infers ? NULL : rig_path(trial->rig, "spec.yaml"),
                                   .infer = infer_spec,
                                   .threads = 2,
                                   .memory = 64 << 20,
                                   .cache_dir = trial->rig->cache};
}

/* The records are sound, so no fault may be blamed on them. */
static void expect_excuse(const struct trial *trial, feedfs_status status)
{
    const feedfs_error *err = &trial->rig->err;
    if (status != FEEDFS_OK && (trial->noting || status == FEEDFS_ERR_DATA || err->status != status))
        fail_msg("%s: status %d: %s", trial->name, status, err->message);
}

/* Each job ends the faults, and returns how many calls they could have hit. */
typedef uint64_t job(struct trial *trial);

/* An engine that opened must recover once the faults are over. */
static uint64_t serve(struct trial *trial)
{
    struct engine_options options = options_of(trial);
    struct engine *engine = NULL;
    feedfs_status status = engine_open(&engine, &options, &trial->rig->err);
    if (status != FEEDFS_OK) {
        uint64_t calls = faults_stop();
        expect_excuse(trial, status);
        return calls;
    }
    status = read_everything(trial, engine);
    if (status != FEEDFS_OK) {
        faults_stop();
        expect_excuse(trial, status);
        if (read_everything(trial, engine) != FEEDFS_OK)
            fail_msg("%s: it does not recover: %s", trial->name, trial->rig->err.message);
    }
    engine_close(engine);
    return faults_stop();
}

static void refuse_finding(void *context, const struct finding *finding)
{
    fail_msg("%s: a sound record is called bad: %s", ((struct trial *)context)->name, finding->message);
}

static uint64_t check_and_warm(struct trial *trial)
{
    struct engine_options options = options_of(trial);
    struct check_totals checked;
    struct warm_totals warmed;
    feedfs_status status = engine_check(&options, refuse_finding, trial, &checked, &trial->rig->err);
    if (status == FEEDFS_OK) {
        assert_int_equal(checked.records, RECORDS);
        status = engine_warm(&options, 0, 1, &warmed, &trial->rig->err);
    }
    uint64_t calls = faults_stop();
    expect_excuse(trial, status);
    return calls;
}

static size_t count_descriptors(void)
{
    size_t count = 0;
    DIR *folder = opendir("/proc/self/fd");
    assert_non_null(folder);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static void serve_without_faults(struct trial *trial)
{
    struct engine_options options = options_of(trial);
    struct engine *engine = NULL;
    if (engine_open(&engine, &options, &trial->rig->err) != FEEDFS_OK ||
        read_everything(trial, engine) != FEEDFS_OK)
        fail_msg("%s: the next engine fails: %s", trial->name, trial->rig->err.message);
    engine_close(engine);
}

static uint64_t run_trial(struct trial *trial, job *run, enum fault_kind kind, uint64_t first, bool lasting)
{
    snprintf(trial->name, sizeof trial->name, "call %llu%s, %s cache, %s spec", (unsigned long long)first,
             lasting ? " and later" : "", trial->warm_cache ? "warm" : "cold", trial->infers ? "no" : "a");
    if (!trial->warm_cache)
        remove_tree(trial->rig->cache);
    size_t descriptors = count_descriptors();
    alarm(HANG_SECONDS);
    faults_start(kind, first, lasting);
    uint64_t calls = run(trial);
    serve_without_faults(trial);
    alarm(0);
    if (count_descriptors() != descriptors)
        fail_msg("%s: a descriptor leaks", trial->name);
    return calls;
}

static void sweep(struct trial trial, job *run, enum fault_kind kind)
{
    trial.noting = true;
    serve_without_faults(&trial);
    trial.noting = false;
    uint64_t calls = run_trial(&trial, run, kind, UINT64_MAX, false);
    assert_true(calls > 0);
    bool every = trial.every_call || getenv("EVERY_FAULT");
    for (uint64_t i = 0, trials = min_u64(2 * calls, every ? UINT64_MAX : TRIALS); i < trials; i++)
        run_trial(&trial, run, kind, i * calls / trials, i % 2);
    if (getenv("EVERY_FAULT"))
        print_message("%llu calls\n", (unsigned long long)calls);
}

static void sweep_every_job(struct rig *rig, enum fault_kind kind)
{
    write_source(rig);
    sweep((struct trial){.rig = rig}, serve, kind);
    sweep((struct trial){.rig = rig, .warm_cache = true}, serve, kind);
    sweep((struct trial){.rig = rig, .infers = true}, serve, kind);
    sweep((struct trial){.rig = rig}, check_and_warm, kind);
}

static void memory_runs_out(void **state)
{
    sweep_every_job(*state, FAULT_MEMORY);
}

static void a_thread_does_not_start(void **state)
{
    sweep_every_job(*state, FAULT_THREAD);
}

static void descriptors_run_out(void **state)
{
    sweep_every_job(*state, FAULT_OPEN);
}

static void a_read_fails(void **state)
{
    sweep_every_job(*state, FAULT_READ);
}

static void no_failed_read_changes_an_inferred_spec(void **state)
{
    write_source(*state);
    sweep((struct trial){.rig = *state, .infers = true, .every_call = true}, serve, FAULT_READ);
}

static void no_failed_allocation_changes_an_inferred_spec(void **state)
{
    struct rig *rig = *state;
    struct trial trial = {.rig = rig, .noting = true};
    struct text shard = {0};
    char tables[PATH_MAX];
    write_source(rig);
    add_example(&shard, 1);
    write_file(rig_path(rig, "more/train-2"), text_slice(&shard));
    write_file(rig_path(rig, "train-3"), text_slice(&shard));
    text_free(&shard);
    rig_open(rig, NULL);
    snprintf(tables, sizeof tables, "%s/v1/tables", rig->cache);
    for (uint64_t call = UINT64_MAX, calls = 0; trial.noting || call < calls; call++) {
        struct text yaml = {0};
        remove_tree(tables);
        faults_start(FAULT_MEMORY, call, false);
        feedfs_status status = infer_spec(
            rig->source, &(struct source_options){.path = rig->data, .store = rig->store, .threads = 1},
            &yaml, &rig->err);
        uint64_t made = faults_stop();
        snprintf(trial.name, sizeof trial.name, "call %llu", (unsigned long long)call);
        expect_excuse(&trial, status);
        trial.next = 0;
        if (status == FEEDFS_OK)
            expect_result(&trial, text_slice(&yaml));
        text_free(&yaml);
        calls = trial.noting ? made : calls;
        trial.noting = false;
    }
}

static struct engine *open_pictures(struct rig *rig, const char *view_keys, enum engine_use use)
{
    char spec[200];
    snprintf(spec, sizeof spec,
             "{on_error: skip, max_skipped: 1, tensors: {png: {steps: [decode_image]}, %s}", view_keys);
    struct engine_options options = options_of(&(struct trial){.rig = rig, .infers = true});
    options.spec_text = spec;
    struct engine *engine = NULL;
    if (engine_open_for(&engine, &options, use, &rig->err) != FEEDFS_OK)
        fail_msg("%s", rig->err.message);
    return engine;
}

/* Stores another spec's verdicts where an earlier version would have stored those of a spec that keeps every
 * record, and returns how many records that spec then has. */
static uint64_t records_after_earlier_table(struct rig *rig, const char *other_keys)
{
    remove_tree(rig->cache);
    struct engine *engine = open_pictures(rig, "id: {}}", USE_CHECKING);
    struct digest key = engine->datasets->plan->earlier_table_key;
    engine_close(engine);

    engine = open_pictures(rig, other_keys, USE_CHECKING);
    struct plan plan = *engine->datasets->plan;
    plan.table_key = key;
    engine->datasets->plan = &plan;
    struct dataset_resources resources = {engine->source, engine->store, engine->memory.threads, NULL};
    assert_int_equal(record_tables_provide(engine->datasets, &resources, &rig->err), FEEDFS_OK);
    engine_close(engine);

    engine = open_pictures(rig, "id: {}}", USE_SERVING);
    uint64_t records = engine_view_at(engine, 0)->dataset->kept;
    engine_close(engine);
    return records;
}

static void an_earlier_table_of_pictures_serves_only_if_it_skipped_nothing(void **state)
{
    write_source(*state);
    assert_int_equal(records_after_earlier_table(*state, "id: {steps: [one_hot: 5]}}"), RECORDS);
    assert_in_range(records_after_earlier_table(*state, "id: {}}, split: [0, 0.5]"), 1, RECORDS - 1);
}

static void the_disk_fills(void **state)
{
    sweep_every_job(*state, FAULT_SPACE);
}

static int stop_faults(void **state)
{
    faults_stop();
    return rig_teardown(state);
}

#define FAULT_TEST(test) cmocka_unit_test_setup_teardown(test, rig_setup, stop_faults)

int main(void)
{
    const struct CMUnitTest tests[] = {
        FAULT_TEST(memory_runs_out),
        FAULT_TEST(a_thread_does_not_start),
        FAULT_TEST(descriptors_run_out),
        FAULT_TEST(a_read_fails),
        FAULT_TEST(no_failed_read_changes_an_inferred_spec),
        FAULT_TEST(no_failed_allocation_changes_an_inferred_spec),
        FAULT_TEST(an_earlier_table_of_pictures_serves_only_if_it_skipped_nothing),
        FAULT_TEST(the_disk_fills)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
