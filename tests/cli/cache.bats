#!/usr/bin/env bats
# feedfs warm and feedfs cache.
load ../support/helpers

setup_file() {
    local data=$BATS_FILE_TMPDIR/data
    write_shard "$data/a.tfrecord" 60
    write_shard "$data/b.tfrecord" 40 60 gzip
    printf 'version: 1\ntensors: {id: {}, tokens: {shape: [-1]}}\n' >"$data/feedfs.yaml"
}

setup() {
    enter_scratch
    CACHE=$XDG_CACHE_HOME/feedfs
    cp -R "$BATS_FILE_TMPDIR/data" .
}

kinds() {
    feedfs cache list --json "$@" | jq -r '[.entries[].kind] | join(" ")'
}

@test "warm says what it did, and has nothing to do the second time" {
    run -0 feedfs warm data
    output_has "100 of 100 records cached (100%), 100 decoded"
    run -0 feedfs warm data
    output_has "100 of 100 records cached (100%), 0 decoded"
}

@test "warm says how much room all of the data needs" {
    run -0 feedfs warm data --cache-size 3K
    output_has "the cache is full" "--cache-size"
    [[ $output != *"(100%)"* ]]
}

@test "warm refuses a wrong part or view" {
    for part in 4/3 1 0/0 -1/2 1/2/3 a/b; do
        run -2 feedfs warm data --part="$part"
        output_has "--part" "0/4 to 3/4"
    done
    run -2 feedfs warm data --view nothing
    output_has nothing
}

@test "warm fails if it cannot keep anything" {
    touch file
    run -1 feedfs warm data --cache-dir file/cache
    output_has "cannot write to the cache folder"
    run -2 feedfs warm data --cache-dir data/cache
    output_has overlaps
    [[ ! -e data/cache ]]
}

@test "warm names a bad record" {
    flip_byte data/a.tfrecord 20
    run -1 feedfs warm data
    output_has "a.tfrecord: record 0"
}

@test "warm --no-cache only indexes" {
    feedfs warm data --no-cache
    [[ $(kinds) == "index inflated tables" ]]
}

@test "list shows each kind with its source" {
    feedfs warm data
    run -0 feedfs cache list
    output_has "2 shards" "1 shard " "100% of 100 records" "$PWD/data" "in $CACHE"
    [[ $(kinds) == "index inflated tables samples" ]]
    [[ $(kinds --all data) == "index index inflated samples" ]]
    [[ $(kinds dat) == "" ]]
    run -0 feedfs cache list --json
    jq -e '.bytes == ([.entries[].bytes] | add) and (.entries[-1] | .samples == 100 and .in_use == false)' <<<"$output"
}

@test "a source's name stays text" {
    mv data $'a\e[2J"b'
    feedfs warm $'a\e[2J"b'
    run -0 feedfs cache list
    [[ $output != *$'\e'* ]]
    [[ $(feedfs cache list --json | jq -r '.entries[-1].source') == "$PWD"/$'a\e[2J"b' ]]
}

@test "a folder that is not there is empty, and is not made" {
    run -0 feedfs cache list --cache-dir typo
    output_has "nothing in typo"
    feedfs cache verify --cache-dir typo
    feedfs cache prune --cache-dir typo --cache-size 1G
    [[ ! -e typo ]]
}

@test "verify names a damaged file of each kind, and prune --damaged removes it" {
    for pattern in 'index/*' 'inflated/*' 'tables/*' 'samples/*/*.seg' 'samples/*/roster'; do
        feedfs warm data
        run -0 feedfs cache verify
        file=$(compgen -G "$CACHE/v1/$pattern" | head -1)
        flip_byte "$file" $(($(stat -c %s "$file") / 4))
        run -1 feedfs cache verify
        output_has "$file: "
        run -1 --separate-stderr feedfs cache verify --json
        jq -e --arg file "$file" 'any(.damaged[]; .path == $file)' <<<"$output"
        feedfs cache prune --damaged
        [[ ! -e $file && $(kinds) == index* ]]
        run -0 feedfs cache verify
    done
}

@test "prune keeps what is in use and what is not its own" {
    feedfs warm data
    others=("$CACHE/notes" "$CACHE/v1/index/notes" "$CACHE"/v1/samples/*-*)
    others[2]+=/notes.seg
    touch "${others[@]}"
    mkdir mnt
    feedfs mount data mnt
    run -0 feedfs cache prune
    output_has "freed 0 B" "in use"
    [[ $(kinds) == "index inflated tables samples" ]]
    feedfs unmount mnt
    feedfs cache prune
    [[ $(kinds) == "" ]]
    ls "${others[@]}"
}

@test "prune can take one source, or only samples" {
    write_shard old/a.tfrecord 500 1000
    feedfs warm old
    feedfs warm data
    rm -r old
    feedfs cache prune old/
    [[ $(kinds old) == "" && $(kinds data) == "index inflated samples" ]]
    feedfs cache prune --cache-size 1G
    [[ $(kinds data) == "index inflated samples" ]]
    feedfs cache prune --cache-size 0
    [[ $(kinds data) == "index inflated" ]]
}

@test "cache refuses a wrong action or flag" {
    run -2 feedfs cache clean
    output_has "list, verify or prune"
    run -2 feedfs cache list --damaged
    output_has "cache prune"
    run -2 feedfs cache prune --cache-size lots
    run -2 feedfs cache prune ""
}
