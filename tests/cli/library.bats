#!/usr/bin/env bats
# libfeedfs as a C programmer meets it: its symbols, its header and its pkg-config file.

load ../support/helpers

built() {
    echo "$(dirname "$FEEDFS")/$1"
}

@test "the library exports just what its header declares, and the extension only its entry" {
    declared=$(grep -A1 '^FEEDFS_API' "$CHECKOUT/tools/client/feedfs.h" | grep -oE '\bfeedfs_[a-z0-9_]+\(' | tr -d '(' | sort -u)
    exported=$(nm -D --defined-only "$(built libfeedfs.so)" | awk '$2 != "A" {sub(/@.*/, "", $3); print $3}' | sort)
    [[ $declared == *feedfs_view_take* ]]
    diff <(echo "$declared") <(echo "$exported")
    [ "$(nm -D --defined-only "$(built python/feedfs/_native.abi3.so)" | awk '{print $3}')" = PyInit__native ]
}

@test "the library has a versioned soname and needs no libfuse" {
    run -0 readelf -d "$(built libfeedfs.so)"
    [[ $output == *"soname: [libfeedfs.so.0]"* ]]
    [[ $output != *libfuse* ]]
}

@test "the example builds through pkg-config as strict C99, and reads a mount" {
    mkdir include mnt data
    cp "$CHECKOUT/tools/client/feedfs.h" "$CHECKOUT/codec/public/feedfs_types.h" include
    read -ra flags < <(PKG_CONFIG_PATH=$(built .) pkg-config --define-variable=includedir="$PWD/include" \
        --define-variable=libdir="$(built .)" --cflags --libs feedfs)
    if nm -D "$(built libfeedfs.so)" | grep -qE '__[a-z]+san_'; then
        skip "a program needs the same sanitizer as its library"
    fi
    cc -std=c99 -pedantic -Wall -Werror "$CHECKOUT/docs/examples/count_labels.c" "${flags[@]}" -o count

    printf '{"label": %s}\n' 3 3 9 0 3 | "$FEEDFS" write data/train-0.tfrecord
    echo '{version: 1, batch_size: 2, last_batch: pad, tensors: {label: {}}}' >data/feedfs.yaml
    "$FEEDFS" mount data mnt
    LD_LIBRARY_PATH=$(built .) run -0 ./count mnt/all
    [ "$(grep -v ': 0$' <<<"$output" | xargs)" = "0: 1 3: 3 9: 1" ]
}
