#!/usr/bin/env bats
load ../support/helpers

setup() {
    enter_scratch
    write_shard data/train-0.tfrecord 20
    write_shard data/test-0.tfrecord 5 20
    cat >data/feedfs.yaml <<'END'
version: 1
batch_size: 8
tensors: {id: {}, tokens: {shape: [-1]}}
views:
  train: {files: train-*, shuffle: true}
  test: {files: test-*}
END
}

@test "export writes what a mount serves, and nothing else" {
    mkdir mnt
    feedfs mount data mnt
    run -0 feedfs export data out/nested
    [[ -z $output && $(ls -A out/nested) == $'test\ntrain' ]]
    diff -r mnt/train out/nested/train
    diff -r mnt/test out/nested/test
    feedfs export data one --view train@seed=4 --epoch 7
    [[ $(cd one && echo */*) == 'train@seed=4/epoch-7 train@seed=4/info.json' ]]
    diff -r {mnt,one}/train@seed=4/epoch-7
}

@test "an export takes further epochs, but not other settings" {
    feedfs export data out
    feedfs export data out --epoch 1
    cp -r out before
    run -1 feedfs export data out --batch-size 16
    output_has "other data or settings"
    diff -r before out
}

@test "epochs that have lost their info.json do not pass for a new export's" {
    feedfs export data out --view train --epoch 1
    rm out/train/info.json
    run -1 feedfs export data out --view train --seed 5
    output_has "other data or settings"
    [[ $(ls out/train) == epoch-1 ]]
}

@test "an unknown view is a usage error" {
    run -2 feedfs export data out --view trian
    output_has trian
    [[ ! -e out ]]
}

@test "SOURCE is never written to" {
    run -2 feedfs export data data/out
    output_has "inside SOURCE"
    mv data train
    run -2 feedfs export train .
    [[ $(ls -A train) == $'feedfs.yaml\ntest-0.tfrecord\ntrain-0.tfrecord' ]]
}

@test "a bad record stops the export and leaves only whole files" {
    flip_byte data/test-0.tfrecord 20
    run -1 feedfs export data out --view test
    output_has test-0.tfrecord "record 0"
    [[ -z $(ls -A out/test/epoch-0) ]]
}

@test "a full disk is reported and leaves no partial file" {
    unshare --mount true || skip "it needs a mount namespace"
    mkdir small
    run -0 unshare --mount sh -c 'mount -t tmpfs -o size=8k none small
        ! feedfs export data small --view train && ls -A small/train/epoch-0'
    output_has "No space left" 00000001.safetensors
    [[ ${lines[1]} == 00000000.safetensors && ${#lines[@]} == 2 ]]
}
