#!/usr/bin/env bash
# demo.sh PROGRAM: writes a small data set, mounts it, reads batches by mmap, and unmounts.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
PATH=$(dirname "$(realpath "$1")"):$PATH
scratch=$(mktemp -d)
export XDG_CACHE_HOME=$scratch/cache LC_NUMERIC=C
cd "$scratch"
mkdir data mnt

clean_up() {
    if mountpoint -q mnt; then
        feedfs unmount mnt
    fi
    rm -rf --one-file-system "$scratch"
}
trap clean_up EXIT

show() {
    printf '\n$ %s\n' "$*"
    "$@"
}

printf '\nWriting 1,000 made-up taxi trips to data/ with "feedfs write".\n'
for shard in 0 1; do
    awk -v seed=$shard 'BEGIN {
        srand(seed)
        for (i = 0; i < 500; i++) {
            km = 0.5 + 12 * rand()
            zones = int(60 * rand())
            for (n = int(km / 3); n > 0; n--)
                zones = zones ", " int(60 * rand())
            printf "{\"km\": %.2f, \"fare\": %.2f, \"zones\": [%s], \"tipped\": %d}\n",
                km, 3 + 1.8 * km + 2 * rand(), zones, rand() < 0.6
        }
    }' | feedfs write data/trips-$shard.tfrecord
done
cp "$here/feedfs.yaml" data/
cp "$here/read_batch.py" .

show feedfs records data --limit 3
show cat data/feedfs.yaml
show feedfs mount data mnt
show ls mnt mnt/all mnt/all/epoch-0
show feedfs show mnt/all/epoch-0/00000000.safetensors
show python3 read_batch.py mnt/all/epoch-{0,1}/00000000.safetensors
show feedfs unmount mnt
printf '\nNow try your own data: %s mount FOLDER MOUNTPOINT\n' "$1"
