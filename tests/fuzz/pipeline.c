#include "tests/fuzz/pipeline.h"

#include "codec/batch/file.h"
#include "codec/batch/rows.h"
#include "codec/plan/sample.h"

#define LARGEST_BATCH (1 << 18)
#define RECORD_NUMBER 3

const struct spec *pipeline_spec(const char *text)
{
    char path[PATH_MAX];
    struct spec *spec;
    scratch_path(path, "words.txt");
    save_file(path, slice_of("one\ntwo\n7\n"));
    scratch_path(path, "");
    REQUIRE(spec_parse(&spec, slice_of(text), "spec", path, &(struct spec_overrides){0}, &fuzz_error) ==
            FEEDFS_OK);
    return spec;
}

const struct spec *pipeline_every_kind(void)
{
    return pipeline_spec(
        "version: 1\n"
        "views:\n"
        "  scalars: {last_batch: pad, tensors: {i: {dtype: int8}, f: {dtype: bfloat16}, n: {from: "
        "'@record'}}}\n"
        "  stacked: {split: {range: [0, 0.9], by: is}, tensors: {x: {from: [i, f, g], default: 1, present: "
        "true,"
        "            optional: true, steps: [log1p, normalize: {mean: [1, 2, 3], std: 2}], dtype: "
        "float16}}}\n"
        "  fixed: {tensors: {is: {shape: [2, 3], steps: [add: -1, mod: 5, one_hot: 5]},"
        "          fs: {shape: [4], default: [1, 2, 3, 4], steps: [clip: [0, 9], bucketize: [1, 2]]}}}\n"
        "  ragged: {filter: [{tensor: is, max_length: 99}], tensors: {is: {shape: [-1, 2]}, ss: {shape: "
        "[-1]},"
        "           fs: {shape: [-1], dtype: int32}}}\n"
        "  padded: {last_batch: pad, tensors: {is: {shape: [-1], pad: {to: 5, truncate: true, value: -1}},"
        "           fs: {shape: [-1], pad: {multiple: 8}}, a: {from: is, shape: [-1], pad: {to: 40}}}}\n"
        "  classes: {split: {range: [0.1, 1], by: ss}, tensors: {ss: {shape: [-1], steps: [hash: 9, "
        "multi_hot: 9]},"
        "            s: {default: two, steps: [lookup: {vocabulary: words.txt}]}, i: {steps: [hash: 99]}}}\n"
        "  lists: {tensors: {li: {feature_list: true, shape: [-1]}, ls: {feature_list: true, shape: [-1]},"
        "          lf: {feature_list: true, default: 0, pad: longest}}}\n"
        "  packed: {pack: {length: 4}, tensors: {is: {shape: [-1]}, a: {from: is, shape: [-1], dtype: "
        "uint8}}}\n"
        "  joined: {filter: [{tensor: s, not_in: [two]}, {tensor: f, min: -9}], tensors: {s: {default: a, "
        "output: false},"
        "           f: {default: 0}, is: {shape: [-1], output: false}, all: {from: '@bytes', steps: [hash: "
        "7]},"
        "           a: {concat: [{value: [1, 2]}, is, {tensor: s, fill: 7}, f], pad: {side: left, max: 6, "
        "truncate: left}},"
        "           b: {from_tensor: a, steps: [slice: [null, 1, -2]], dtype: int8}}}\n"
        "  taken: {unroll: is, tensors: {is: {shape: [-1, 2], steps: [take: {count: 3, start: -1, edge: "
        "zero}]},"
        "          ss: {shape: [-1], steps: [take: {at: random, edge: zero}, decode_raw], pad: {to: 4, "
        "truncate: true}},"
        "          li: {feature_list: true, shape: [-1], steps: [take: {count: 4, at: center, stride: 2, "
        "edge: zero}]},"
        "          ls: {feature_list: true, shape: [-1], steps: [slice: [1, null, 2]]}}}\n"
        "  crossed: {balance: i, tensors: {i: {default: 0}, x: {from: [is, ss], shape: [-1], steps: [cross: "
        "99]}}}\n"
        "  pairs: {pack: {whole: true, length: {is: 5, fs: 3}}, tensors: {is: {shape: [-1], pad: {value: "
        "-1}},"
        "          fs: {shape: [-1], pad: {truncate: true}, dtype: float64}}}\n"
        "  frames: {tensors: {png: {shape: [-1], steps: [take: {count: 2, at: random, start: 1, edge: zero},"
        "           decode_image, random_crop: {size: [2, 3]}]}}}\n"
        "  raw: {tensors: {s: {steps: [decode_raw: {dtype: uint8}]}, ss: {shape: [-1], steps: [decode_raw]},"
        "        z: {steps: [inflate, decode_raw: {dtype: int16, shape: [-1, 2]}]}}}\n"
        "  sized: {last_batch: pad, tensors: {a: {from: raw, steps: [decode_raw: {shape: [rows, -1]}]},"
        "          b: {from: raw, pad: {multiple: 2, side: left}, steps: [decode_raw: {shape: sides}, "
        "transpose]},"
        "          c: {from: raw, steps: [decode_raw: {shape: sides}, scale: 2, resize: {size: 3}]},"
        "          li: {feature_list: true, shape: [-1], pad: {to: [1, longest], truncate: left}},"
        "          png: {shape: [-1], pad: [2, 4, longest], layout: chw, steps: [decode_image: 3]}}}\n"
        "  blocks: {tensors: {ss: {shape: [-1], steps: [nest: parts]},"
        "           raw: {dtype: int16, steps: [decode_raw: {shape: sides}, random_crop: {size: 3, "
        "axes: [1, 0],"
        "           padding: 1}, random_flip: [0, -1], scale: {by: [1, 2, 300], axis: 0}]},"
        "           fs: {shape: [2, -1], steps: [standardize: 1, center_crop: {size: 3, axes: 1}, bitcast: "
        "int16,"
        "           reshape: [-1, 4], bitcast: int64]}}}\n"
        "  pixels: {tensors: {raw: {layout: chw, steps: [decode_raw: {shape: [4, 4, 3]}, resize: {size: [5, "
        "6]},"
        "           random_crop: {size: [4, 4], padding: 1}, random_flip, scale: 0.5]}}}\n"
        "  augmented: {tensors: {png: {copies: 2, layout: chw, steps: [decode_image: 3, random_rot90,"
        "           random_scale_crop: {size: 5, fill: 9}, rand_augment: {count: 8}, color_jitter: {hue: "
        "0.5},"
        "           one_of: [blur, trivial_augment], scale: 2, random_erase: {fill: noise, chance: 1}]}}}\n"
        "  followed: {tensors: {png: {pad: {multiple: 4, side: left}, steps: [decode_image: 3, random_flip,"
        "           random_rotate: {degrees: 90}, resize: {longer: 6}]},"
        "           fs: {shape: [-1, 4], follows: {tensor: png, as: boxes, format: xywh, units: pixels}},"
        "           is: {shape: [-1, 2], pad: longest, copies: 2,"
        "           follows: {tensor: png, as: points, format: xy, units: pixels, swap: [[0, 2]]}},"
        "           a: {from: raw, pad: longest, steps: [decode_raw: {shape: sides}], follows: {tensor: png, "
        "as: labels}},"
        "           b: {from: raw, steps: [decode_raw: {shape: sides}], follows: {tensor: c, as: picture, "
        "scale: 1.5}},"
        "           c: {from: png, output: false, steps: [decode_image, random_resized_crop: 4]}}}\n"
        "  pictures: {tensors: {png: {shape: [-1], steps: [decode_image, random_crop: {size: [2, 3]}]},"
        "             a: {from: png, shape: [-1], steps: [decode_image, random_resized_crop: {size: [3, "
        "3]}]}}}\n");
}

const struct plan *pipeline_plan(const struct spec_view *view, struct slice first_record, unsigned flags)
{
    struct wanted_features wanted;
    const struct plan *plan;
    REQUIRE(wanted_from_view(&wanted, view, &fuzz_memory, &fuzz_error) == FEEDFS_OK);
    /* Only a record that parses can be among the first records. */
    struct feature *found = allocate((wanted.count + 1) * sizeof *found);
    struct first_records first_records = {
        &first_record, wanted_find(&wanted, first_record, found, &fuzz_memory, NULL) == FEEDFS_OK};
    return explained(plan_compile(&plan, view, &wanted, first_records, flags, &fuzz_memory, &fuzz_error))
               ? NULL
               : plan;
}

static struct run new_run(const struct kernels *kernels)
{
    return (struct run){.kernels = kernels, .draw_key = 1, .err = &fuzz_error};
}

struct inspection {
    feedfs_status status;
    bool kept;
    uint32_t *extents;
};

static struct inspection inspect(const struct plan *plan, struct slice record, bool thorough)
{
    struct inspection result = {.extents = allocate(plan->extent_count * sizeof(uint32_t))};
    struct run run = new_run(kernels_best());
    result.status =
        explained(record_inspect(plan, record, RECORD_NUMBER, thorough, &result.kept, result.extents, &run));
    run_release(&run);
    return result;
}

/* A batch of one record; under `pack`, of as many whole rows as it fills. */
struct draft {
    struct layout layout;
    struct piece *pieces;
};

/* Returns the number of rows. */
static uint64_t cut_pieces(struct draft *draft, const struct plan *plan, const uint32_t *extents)
{
    draft->pieces = allocate(plan->lane_count * sizeof *draft->pieces);
    for (size_t i = 0; i < plan->lane_count; i++) {
        uint32_t length = tensor_length(plan->lanes[i].tensor, extents), row = plan->lanes[i].length;
        uint32_t take = plan->view->pack.whole ? min_u64(length, row) : length - length % row;
        draft->pieces[i] =
            (struct piece){0, 0, length, length - take, take, 1, plan->view->pack.whole ? row - take : 0};
    }
    return plan->view->pack.whole ? 1 : draft->pieces->take / plan->lanes->length;
}

/* False if the batch would be empty or too large. */
static bool lay_out(struct draft *draft, const struct plan *plan, const uint32_t *extents)
{
    uint64_t *starts = allocate(2 * plan->sizing_extents * sizeof *starts);
    for (size_t i = 0; i < plan->sizing_extents; i++)
        starts[plan->sizing_extents + i] = extents[i];
    uint64_t rows = plan->lane_count ? cut_pieces(draft, plan, extents) : 1;
    if (rows > LARGEST_BATCH)
        return false;
    uint32_t *row_of = allocate(rows * sizeof *row_of);
    for (uint32_t row = 0; row < rows; row++)
        row_of[row] = rows - 1 - row;
    uint64_t stored = rows + (plan->view->last_batch == LAST_BATCH_PAD);
    draft->layout = (struct layout){
        .plan = plan, .rows = rows, .stored_rows = stored, .starts = starts, .row_of = row_of};
    return rows > 0 && stored <= MAX_BATCH_SIZE &&
           explained(layout_place(&draft->layout, &fuzz_memory, &fuzz_error)) == FEEDFS_OK &&
           draft->layout.bytes <= LARGEST_BATCH;
}

/* The file has no slack after it, as a slot has none. The caller frees it. */
static uint8_t *start_file(const struct draft *draft, uint8_t stale)
{
    uint8_t *file = malloc(draft->layout.bytes);
    REQUIRE(file);
    memset(file, stale, draft->layout.bytes);
    rows_write_frame(&draft->layout, 1, 2, file);
    return file;
}

static feedfs_status write_record(const struct draft *draft, uint8_t *file, struct record *record,
                                  struct run *run)
{
    const struct plan *plan = draft->layout.plan;
    return plan->lane_count ? rows_write_pieces(&draft->layout, plan, file, draft->pieces, record, run)
                            : rows_write(&draft->layout, plan, file, 0, record, run);
}

static feedfs_status write_directly(const struct draft *draft, uint8_t *file, struct slice bytes,
                                    struct run *run)
{
    struct record record = {.number = RECORD_NUMBER};
    TRY(record_parse(draft->layout.plan, bytes, &record, run));
    return write_record(draft, file, &record, run);
}

static feedfs_status write_through_sample(const struct draft *draft, uint8_t *file, struct slice bytes,
                                          struct slice edits, struct run *run)
{
    const struct plan *plan = draft->layout.plan;
    struct record record = {.number = RECORD_NUMBER}, hit = record;
    TRY(record_parse(plan, bytes, &record, run));
    TRY(record_decode_cached(plan, &record, run));
    size_t size = sample_size(plan, &record);
    uint8_t *sample;
    TRY(op_allocate(run, size, 1, &sample));
    sample_encode(plan, &record, sample);
    size -= min_u64(size, take_byte(&edits));
    apply_edits(sample, size, edits);
    if (!sample_decode(plan, (struct slice){sample, size}, &hit, &run->scratch))
        return error_set(run->err, FEEDFS_ERR_RANGE, "the sample is malformed");
    REQUIRE(sample_size(plan, &hit) == size);
    return write_record(draft, file, &hit, run);
}

static void read_back(const struct layout *layout, const uint8_t *bytes)
{
    struct batch_file file = {0};
    const struct tensor_traits *traits;
    REQUIRE(batch_file_parse(&file, (struct slice){bytes, layout->bytes}, &fuzz_error) == FEEDFS_OK);
    REQUIRE(batch_file_traits(&file, &fuzz_memory, &traits, &fuzz_error) == FEEDFS_OK);
    REQUIRE(file.rows == layout->rows && file.tensor_count == layout->plan->output_count);
    for (size_t i = 0; i < file.tensor_count; i++) {
        const struct file_tensor *tensor = batch_file_find(&file, layout->plan->outputs[i].name);
        REQUIRE(tensor && tensor->offset == layout->outputs[i].offset);
    }
    batch_file_free(&file);
}

static bool draws_can_fail(const struct plan *plan)
{
    for (size_t i = 0; i < plan->tensor_count; i++)
        if (plan->tensors[i].draws_can_fail || plan->sweeps)
            return true;
    return false;
}

void pipeline_check(const struct plan *plan, struct slice record)
{
    struct draft draft;
    if (!plan)
        return;
    struct inspection quick = inspect(plan, record, false);
    if (quick.status != FEEDFS_OK || !quick.kept || !lay_out(&draft, plan, quick.extents))
        return;
    struct inspection thorough = inspect(plan, record, true);

    struct run best = new_run(kernels_best()), plain = new_run(kernels_at(SIMD_NONE));
    uint8_t *file = start_file(&draft, 0x55), *twin = start_file(&draft, 0xaa);
    feedfs_status direct = explained(write_directly(&draft, file, record, &best));
    feedfs_status cached = explained(write_through_sample(&draft, twin, record, slice_of(""), &plain));
    if (thorough.status != FEEDFS_ERR_NOMEM && direct != FEEDFS_ERR_NOMEM && cached != FEEDFS_ERR_NOMEM) {
        bool luck = direct == FEEDFS_OK && thorough.status == FEEDFS_ERR_DATA && draws_can_fail(plan);
        REQUIRE((direct == thorough.status || luck) && cached == direct && direct != FEEDFS_ERR_IO);
        if (direct == FEEDFS_OK) {
            REQUIRE(memcmp(file, twin, draft.layout.bytes) == 0);
            read_back(&draft.layout, file);
        }
    }
    free(twin);
    free(file);
    run_release(&plain);
    run_release(&best);
}

void pipeline_check_edited_sample(const struct plan *plan, struct slice record, struct slice edits)
{
    struct draft draft;
    if (!plan)
        return;
    struct inspection quick = inspect(plan, record, false);
    if (quick.status != FEEDFS_OK || !quick.kept || !lay_out(&draft, plan, quick.extents))
        return;
    struct run run = new_run(kernels_best());
    uint8_t *file = start_file(&draft, 0);
    explained(write_through_sample(&draft, file, record, edits, &run));
    free(file);
    run_release(&run);
}

/* `front`, and then a length-delimited field. */
static struct slice with_field(const char *front, uint8_t number, struct slice body)
{
    uint8_t *message = allocate(strlen(front) + 11 + body.size);
    uint8_t *at = mempcpy(message, front, strlen(front));
    *at++ = number << 3 | 2;
    size_t length = body.size;
    for (; length >= 128; length >>= 7)
        *at++ = length | 128;
    *at++ = length;
    return (struct slice){message, (uint8_t *)mempcpy(at, body.data, body.size) - message};
}

struct slice pipeline_record_of(struct slice string)
{
    struct slice entry = with_field("\x0a\x01x", 2, with_field("", 1, with_field("", 1, string)));
    return with_field("", 1, with_field("", 1, entry));
}

void pipeline_check_string(const struct spec *spec, uint8_t choice, struct slice string)
{
    struct slice record = pipeline_record_of(string);
    pipeline_check(pipeline_plan(&spec->views[choice % spec->view_count], record, 0), record);
}
