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

@test "mixed, unrolled and packed rows arrive, and the kernel finishes sources that agree" {
    cat >spec.yaml <<'END'
version: 1
batch_size: 9
shuffle: true
views:
  a: &a
    unroll: ahead
    tensors:
      png: {steps: [decode_image: {channels: 3}, random_crop: 6, scale: 0.5]}
      ahead: {from: row, shape: [-1], steps: [take: {count: 3, edge: zero}]}
  b: {<<: *a, unroll: {tensor: ahead, stride: 50}}
  c:
    tensors:
      png: {steps: [decode_image: {channels: 3}, center_crop: 6, scale: 0.25]}
      ahead: {from: row, shape: [-1], steps: [take: 3]}
  alike: {mix: {a: 2, b: 1}, rows: 40, last_batch: pad}
  unlike: {mix: {a: 2, c: 1}, rows: 40}
  whole: {pack: {length: 999, whole: true}, tensors: &tokens {tokens: {shape: [-1]}}}
  budget: {bucket: {by: tokens, max_values: 999}, tensors: *tokens}
END
    for view in whole budget unlike alike; do
        run -0 gpu feedfs-gpu --source "$SAMPLE" --spec spec.yaml --view $view --batches 5 --verify
        output_has "verified 5 batches"
        [[ $view != unlike || $output != *"kernel: finishes"* ]]
    done
    needs_kernels
    output_has "kernel: finishes"
}

@test "copies of any picture are finished, from the samples that the host's view has cached" {
    needs_kernels
    mkdir mnt
    cat >spec.yaml <<'END'
version: 1
batch_size: 999
last_batch: pad
views:
  drawn: {tensors: {png: {copies: 3, layout: chw, steps: [decode_image: {channels: 3}, random_crop: 6, scale: 0.5]}}}
  same: {tensors: {png: {copies: 2, dtype: float16, steps: [decode_image: {channels: 1}, resize: {size: 5}]}}}
  raw: {tensors: {row: {copies: 1, shape: [100], steps: [
    bitcast: uint8, reshape: [20, 40], random_flip, normalize: {mean: 3, std: 7}]}}}
END
    feedfs mount "$SAMPLE" mnt --spec spec.yaml
    for view in drawn same raw; do
        cat mnt/$view/epoch-0/*.safetensors >/dev/null
        decoded=$(jq .records_decoded mnt/stats.json)
        run -0 gpu feedfs-gpu mnt/$view/epoch-1 --verify
        output_has "kernel: finishes" "verified 5 batches"
        [[ $view == raw || $(jq .records_decoded mnt/stats.json) == "$decoded" ]]
    done
}

@test "blended rows arrive, and the kernel finishes them only after cutmix alone" {
    cat >spec.yaml <<'END'
version: 1
batch_size: 9
tensors:
  png: {steps: [decode_image: {channels: 3}, random_crop: {size: [6, 5]}, scale: 0.3], layout: chw, dtype: float16}
views:
  plain: {}
  mixup: {blend: &mixup {tensor: png, mixup: 1, cutmix: 1}}
  cutmix: {blend: &cutmix {tensor: png, cutmix: 1}}
  mixed-mixup: {mix: {plain: 1}, blend: *mixup}
  mixed-cutmix: {mix: {plain: 1}, blend: *cutmix}
END
    for view in mixup mixed-mixup mixed-cutmix cutmix; do
        run -0 gpu feedfs-gpu --source "$SAMPLE" --spec spec.yaml --view $view --batches 6 --verify
        output_has "verified 6 batches"
        [[ $view != *mixup || $output != *"kernel: finishes"* ]]
    done
    needs_kernels
    output_has "kernel: finishes"
}

@test "--verify finds one wrong bit" {
    run -1 gpu STAND_IN_SPOILS=later feedfs-gpu --source "$SAMPLE" --view fixed --batches 2 --verify
    output_has "batch 0: tensor '" "differs on the GPU, first at byte 0"
}

# jpegs COUNT: writes jpegs/, with its entry points learned.
jpegs() {
    mkdir jpegs
    "${FEEDFS%/*}/gpu/make_sample" jpegs "$1" >jpegs/a.tfrecord
    cp "$BATS_TEST_DIRNAME/../gpu/jpegs.yaml" jpegs/feedfs.yaml
    feedfs warm jpegs --no-cache --view training
}

needs_kernels() {
    [[ $(<"${FEEDFS%/*}/gpu/nvcc-in-use") != nvcc= ]] || skip "built without nvcc"
}

@test "10,000 varied JPEGs are decoded on the GPU to the CPU's bytes" {
    needs_kernels
    jpegs 16000
    run -0 gpu feedfs-gpu --source jpegs --view training --decode device --verify
    output_has "verified 128 batches" "decode: on the host for others"
    [[ $output =~ on\ the\ GPU\ for\ ([0-9]+) ]]
    ((BASH_REMATCH[1] >= 2 * 10000)) # in the timed pass and the verified one
}

@test "the JPEGs of a mixture's sources are decoded on the GPU" {
    needs_kernels
    jpegs 300
    echo "{version: 1, shuffle: true, views: {a: {}, b: {seed: 2}, m: {mix: {a: 1, b: 2}}},
        tensors: {jpeg: {steps: [decode_image: {channels: 3}, random_resized_crop: {size: 16}]}}}" >spec.yaml
    run -0 gpu feedfs-gpu --source jpegs --spec spec.yaml --view m --decode device --verify
    output_has "decode: on the GPU for" "verified"
}

@test "every crop, resize and number of channels is done on the GPU, by both routes" {
    needs_kernels
    jpegs 600
    mkdir mnt
    feedfs mount jpegs mnt
    for disabled in '' pinning; do
        run -0 gpu FEEDFS_GPU_DISABLE=$disabled feedfs-gpu mnt/varied/epoch-2 --decode device --verify
        output_has "verified 17 batches" "decode: on the GPU for"
    done
    run -0 gpu feedfs-gpu mnt/varied/epoch-1/rank-5-of-6 --decode device --verify
    output_has "verified 3 batches"
}

@test "what follows a picture that the GPU decodes is as on the CPU" {
    needs_kernels
    jpegs 150
    run -0 gpu feedfs-gpu --source jpegs --view followed --decode device --verify
    output_has "verified 5 batches" "decode: on the GPU for" "does not do follows here"
}

@test "what the GPU does not decode stays on the host, with the reason" {
    needs_kernels
    jpegs 50
    refuses() {
        run -0 gpu "${@:2}" --decode device --verify
        output_has "verified 1 batch" "decode: on the host for all: " "$1"
    }
    refuses "tensor 'twice': the GPU resizes only once" feedfs-gpu --source jpegs --view refused
    refuses "names kernel" FEEDFS_GPU_DISABLE=kernel feedfs-gpu --source jpegs --view training
    refuses "leaves every JPEG to libjpeg" FEEDFS_JPEG=libjpeg feedfs-gpu --source jpegs --view training
    refuses "the view has no JPEGs" feedfs-gpu --source "$SAMPLE" --view pictures --batches 1
    feedfs export jpegs out --view training
    refuses "plain files" feedfs-gpu out/training
    while IFS='|' read -r reason keys; do
        echo "{version: 1, batch_size: 50, tensors: {jpeg: {$keys}}}" >spec.yaml
        refuses "$reason" feedfs-gpu --source jpegs --spec spec.yaml
    done <<'END'
does not do scale here|steps: [decode_image: {channels: 3}, center_crop: 4, scale: 2, random_flip]
does not do add here|steps: [decode_image: {channels: 3}, center_crop: 4, add: 0]
or give its dtype|steps: [decode_image: {channels: 3}, center_crop: 4], dtype: int32
does not do solarize here|steps: [decode_image: {channels: 3}, center_crop: 4, solarize: {threshold: 9}]
does not decode for copies|copies: 2, steps: [decode_image: {channels: 3}, random_resized_crop: 4, scale: 2]
a list of pictures|shape: [1], steps: [decode_image: {channels: 3}, center_crop: 4]
END
    run -2 feedfs-gpu . --decode gpu
    output_has "--decode takes host or device, not 'gpu'"
}

@test "a mount that cannot leave its JPEGs to the GPU serves them as to any loader" {
    needs_kernels
    mkdir photos mnt
    "${FEEDFS%/*}/gpu/make_sample" photos 8 >one
    for _ in {1..96}; do cat one; done >photos/a.tfrecord
    echo "{version: 1, batch_size: 768, tensors: {image/encoded: {steps: [
        decode_image: {channels: 3}, random_crop: 8, scale: 2]}}}" >photos/feedfs.yaml
    feedfs mount photos mnt --memory 64M --no-cache
    run -0 gpu feedfs-gpu mnt/all --decode device --verify
    output_has "kernel: finishes" "--memory is too small"
    feedfs unmount mnt
    jpegs 250
    FEEDFS_JPEG=libjpeg feedfs mount jpegs mnt
    run -0 gpu feedfs-gpu mnt/training --decode device --verify
    [[ $(jq .records_decoded mnt/stats.json) == 250 ]] # the sample cache gave the rest
}

@test "a first batch that differs is reported, and the rest go another way" {
    needs_kernels
    jpegs 250
    run -1 gpu STAND_IN_SPOILS=decode feedfs-gpu --source jpegs --view training --decode device --verify
    output_has "verified 2 batches" "kernel: finishes" \
        "feedfs-gpu: batch 0 of epoch 0: tensor 'image' differs on the GPU" "from now on the host decodes the JPEGs"
    run -1 gpu STAND_IN_SPOILS=finish feedfs-gpu --source jpegs --view training --decode device --verify
    output_has "verified 2 batches" "route: direct" "from now on the host finishes the pictures"
}

@test "a route that spoils its first batch is given up, and the last one fails" {
    run -1 gpu STAND_IN_SPOILS=direct feedfs-gpu --source "$SAMPLE" --view fixed --batches 9 --verify
    output_has "verified 9 batches" "from now on batches go through a staging buffer"
    run -1 gpu STAND_IN_SPOILS=uploads feedfs-gpu --source "$SAMPLE" --view fixed --batches 9
    output_has "batch 0 of epoch 0: tensor '" "even after a plain copy"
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

@test "BMPs, GIFs and TIFFs among JPEGs arrive, at any depth and with grey and alpha" {
    py 'from support.media import encode, noise
kinds = ["JPEG", "JPEG", "BMP", "GIF", "TIFF"] * 2
write_examples(Path("mixed.tfrecord"), (dict(x=encode(noise(90, 120, 3), kind)) for kind in kinds))'
    for keys in "channels: 3" "channels: 2" "channels: 3, depth: 16"; do
        echo "{version: 1, batch_size: 5, tensors: {x: {steps: [
            decode_image: {$keys}, random_resized_crop: 16, scale: 0.5]}}}" >spec.yaml
        run -0 gpu feedfs-gpu --source mixed.tfrecord --spec spec.yaml --verify
        output_has "verified 2 batches"
    done
}
