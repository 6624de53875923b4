# shellcheck shell=bash
# For tests/cli/*.bats, after `load ../support/helpers`. Each test starts in an empty folder with a scratch
# cache, and `feedfs` is $FEEDFS (build/feedfs). A file with its own setup or teardown calls enter_scratch and
# leave_scratch from them.
bats_require_minimum_version 1.5.0

CHECKOUT=$(cd "${BASH_SOURCE[0]%/*}/../.." && pwd)
FEEDFS=$(realpath -ms "${FEEDFS:-$CHECKOUT/build/feedfs}")
CORPUS=${CHECKOUT%/*}/shared/conformance/corpus
export FEEDFS PATH=${FEEDFS%/*}:$PATH

enter_scratch() {
    export XDG_CACHE_HOME=$BATS_TEST_TMPDIR/xdg-cache
    mkdir "$BATS_TEST_TMPDIR/work"
    cd "$BATS_TEST_TMPDIR/work" || return
}

# Unmounts whatever the test left mounted, dead or alive.
leave_scratch() {
    local point
    cd / || return
    while read -r _ point _; do
        printf -v point %b "${point//\\/\\0}"
        if [[ $point == "$BATS_TEST_TMPDIR"/* ]]; then
            feedfs unmount "$point" || fusermount3 -uz "$point"
        fi
    done <<<"$(</proc/self/mounts)"
}

setup() {
    enter_scratch
}

teardown() {
    leave_scratch
}

# bats waits for whoever holds its descriptor 3, so a daemon must not inherit it.
feedfs() {
    "$FEEDFS" "$@" 3>&-
}

# py CODE [ARG...]: Python with sys, Path and everything in support.tfrecord at hand.
py() {
    PYTHONPATH=$CHECKOUT/tests "${PYTHON:-python3}" -B -c "import sys; from support.tfrecord import *
$1" "${@:2}"
}

# write_shard FILE COUNT [FIRST [plain|gzip|zlib]]: records with `id` (counting from FIRST), `x` (the floats id
# and id + 0.5), `tokens` (id % 4 integers) and `name` ("row-ID").
write_shard() {
    py 'path, count, first, compression = sys.argv[1:]
ids = range(int(first), int(first) + int(count))
rows = (dict(id=i, x=[float(i), i + 0.5], tokens=int64_list(range(i % 4)), name=f"row-{i}") for i in ids)
write_examples(Path(path), rows, compression)' "$1" "$2" "${3:-0}" "${4:-plain}"
}

# flip_byte FILE OFFSET
flip_byte() {
    py 'path = Path(sys.argv[1]); data = bytearray(path.read_bytes()); data[int(sys.argv[2])] ^= 255
path.write_bytes(data)' "$1" "$2"
}

# The JSON header of a batch file, for jq.
batch_header() {
    local size
    size=$(od -An -N8 -tu8 "$1")
    head -c $((8 + size)) "$1" | tail -c +9
}

# After `run`: its output holds each argument.
output_has() {
    local part
    for part; do
        # shellcheck disable=SC2154
        [[ $output == *"$part"* ]] || {
            printf 'expected: %s\nin: %s\n' "$part" "$output" >&2
            return 1
        }
    done
}

# eventually COMMAND...: retries for about ten seconds.
eventually() {
    local try
    for ((try = 0; try < 200; try++)); do
        "$@" && return
        sleep 0.05
    done
    "$@"
}

# Whether a mount that we make here must get passthrough.
has_passthrough() {
    ((EUID == 0)) && grep -q 4294967295 /proc/self/uid_map && printf '6.9\n%s\n' "$(uname -r)" | sort -CV
}

needs_corpus() {
    [[ -d $CORPUS ]] || skip "the conformance corpus is not beside the checkout"
}
