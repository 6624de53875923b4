#!/usr/bin/env bats
# feedfs-gpu, under the stand-in driver.
load ../support/helpers

setup() {
    enter_scratch
    SAMPLE=${FEEDFS%/*}/gpu/sample
}

# gpu [VARIABLE=VALUE...] feedfs-gpu ARGUMENT...
gpu() {
    env LD_LIBRARY_PATH="${FEEDFS%/*}/gpu/stand-in" "$@" 3>&-
}

@test "a mount's epoch is staged with no CPU copy, timed and verified" {
    mkdir mnt
    feedfs mount "$SAMPLE" mnt
    run -0 gpu feedfs-gpu mnt/fixed/epoch-3/ --verify
    output_has "GPU 0: Stand-in" "route: direct, no CPU copy" "batches/s" "GB/s" "waiting for data" \
        "pageable copy" "pinned limit" "verified 1000 batches"
    run -0 gpu feedfs-gpu mnt/pictures/epoch-1/rank-7-of-8 --verify
    output_has "route: direct" "verified 14 batches"
}

@test "exported files go through the ring, and the report says so" {
    feedfs export "$SAMPLE" out --view ragged --epoch 2
    run -0 gpu feedfs-gpu out/ragged/epoch-2 --verify
    output_has "route: staged, one staging copy for 500 batches: the batches come as plain files" "verified 500"
}

@test "a refused registration or kernel falls back, with the reason" {
    run -0 gpu STAND_IN_FAIL=cuMemHostRegister:2 FEEDFS_GPU_DISABLE=kernel \
        feedfs-gpu --source "$SAMPLE" --view pictures --batches 3 --verify
    output_has "route: staged" "cuMemHostRegister failed: out of memory" "host finishes pictures" "verified 3"
}

@test "raw pictures of any depth arrive, whether or not the kernel takes them" {
    py 'write_examples(Path("raw.tfrecord"), (dict(x=bytes(range(i, i + 160))) for i in range(5)))'
    for shape in "4, 10, 4" "5, 2, 16" "4, 2, 20"; do
        echo "{version: 1, batch_size: 2, last_batch: pad, tensors: {x: {layout: chw, steps: [
            decode_raw: {dtype: uint8, shape: [$shape]}, center_crop: {size: [3, 2]}, scale: -0.3]}}}" >spec.yaml
        run -0 gpu feedfs-gpu --source raw.tfrecord --spec spec.yaml --verify
        output_has "verified 3 batches"
    done
}

@test "--verify finds one wrong bit" {
    run -1 gpu STAND_IN_SPOILS=later feedfs-gpu --source "$SAMPLE" --view fixed --batches 2 --verify
    output_has "batch 0: tensor '" "differs on the GPU, first at byte 0"
}

@test "with no driver it says so and exits 1" {
    mkdir broken
    touch broken/libcuda.so.1
    run -1 env LD_LIBRARY_PATH=broken feedfs-gpu .
    output_has "feedfs-gpu: no NVIDIA driver"
    run -1 gpu STAND_IN_FAIL=cuInit:34 feedfs-gpu .
    output_has "the Toolkit's stub"
}

@test "with no GPU, or no room on it, it says so and exits 1" {
    run -1 gpu STAND_IN_FAIL=cuInit:100 feedfs-gpu .
    output_has "finds no GPU"
    run -1 gpu feedfs-gpu . --device 1
    output_has "there is no GPU 1: this process sees 1"
    run -1 gpu STAND_IN_FAIL=cuMemAlloc:2 feedfs-gpu --source "$SAMPLE" --view fixed
    output_has "no room for a batch" "lower batch_size" "cuMemAlloc failed: out of memory"
}

@test "wrong usage exits 2, and a folder without batches 1" {
    run -2 feedfs-gpu
    output_has "give one folder"
    run -2 feedfs-gpu . --device one
    output_has "--device takes a GPU's number, not 'one'"
    run -2 feedfs-gpu . --fast
    output_has "unknown option '--fast'"
    run -0 feedfs-gpu --help
    output_has "usage: feedfs-gpu DIR"
    run -1 gpu feedfs-gpu missing
    output_has "missing: No such file"
    run -1 gpu feedfs-gpu .
    output_has "info.json"
}
