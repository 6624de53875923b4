#!/usr/bin/env bats
# Mounting and unmounting.
load ../support/helpers

setup() {
    enter_scratch
    write_shard data/a.tfrecord 20
    echo '{version: 1, batch_size: 8, tensors: {id: {}}}' >data/feedfs.yaml
    mkdir mnt
}

FIRST=all/epoch-0/00000000.safetensors

is_mounted() {
    grep -qF " $PWD/$1 " /proc/self/mounts
}

daemon_of() {
    py 'import os; print(os.getxattr(sys.argv[1], "user.feedfs.daemon").split()[0].decode())' "$1"
}

has_ended() {
    [[ ! -e /proc/$1 || $(cat "/proc/$1/stat" 2>&1) == *") Z "* ]]
}

# `mount -f` as a job, whose process id is then in $job.
in_front() {
    "$FEEDFS" mount -f data mnt 3>&- &
    job=$!
    eventually test -e mnt/spec.yaml
}

needs_root() {
    ((EUID == 0)) || skip "it needs root"
}

@test "mount returns when batches can be read, and unmount when the daemon has gone" {
    run -0 feedfs mount data mnt
    has_passthrough || output=${output/#feedfs: note: opened files will be copied*libfeedfs/}
    [[ -z $output ]]
    [[ $(batch_header mnt/$FIRST | jq -r .__metadata__.rows) == 8 ]]
    grep -F "$PWD/data $PWD/mnt fuse.feedfs ro," /proc/self/mounts
    daemon=$(daemon_of mnt)
    run -0 feedfs unmount mnt/
    [[ -z $output ]]
    has_ended "$daemon"
    run ! is_mounted mnt
}

@test "the daemon keeps nothing of its caller's" {
    feedfs mount data mnt --spec <(cat data/feedfs.yaml) --cache-dir relative 7>held </dev/zero 2>&1 | cat
    daemon=$(daemon_of mnt)
    [[ $(readlink "/proc/$daemon/cwd") == / ]]
    [[ $(readlink "/proc/$daemon/fd/"[012] | sort -u) == /dev/null ]]
    [[ $(readlink "/proc/$daemon/fd/"*) != *held* ]]
    [[ $(cut -d' ' -f6 "/proc/$daemon/stat") == "$daemon" ]]
    cmp mnt/all/epoch-{0,0/rank-0-of-1}/00000002.safetensors
}

@test "it mounts with its standard streams closed" {
    feedfs mount data mnt <&- >&- 2>&-
    [[ -s mnt/$FIRST ]]
}

@test "a failure in the daemon gives its message and status, and no mount" {
    echo '{version: 1, tensors: {id: {dtpye: int32}}}' >wrong.yaml
    run -2 feedfs mount data mnt --spec wrong.yaml
    output_has wrong.yaml dtype
    truncate -s -3 data/a.tfrecord
    run -1 feedfs mount data mnt
    output_has a.tfrecord
    run ! is_mounted mnt
}

@test "-f stays in front until unmounted or signalled" {
    in_front
    feedfs unmount mnt
    wait "$job"
    in_front
    exec 8<mnt/$FIRST 9<mnt/stats.json
    kill "$job"
    wait "$job"
    exec 8<&- 9<&-
    run ! is_mounted mnt
}

@test "a mount point that cannot be used gets advice" {
    run -1 feedfs mount data no/where
    output_has "no/where does not exist" mkdir
    touch file
    run -1 feedfs mount data file
    output_has "not a folder"
    mkdir data/inner
    ln -s data/inner link
    run -2 feedfs mount data link
    output_has "inside SOURCE"
    run -2 feedfs mount data .
    output_has "would hide SOURCE"
    run -2 feedfs mount data mnt --cache-dir mnt/cache
    output_has "would hide the cache"
    feedfs mount data mnt
    run -1 feedfs mount data mnt
    output_has busy "feedfs unmount"
}

@test "a missing /dev/fuse gets advice" {
    unshare --mount true || skip "it needs a mount namespace"
    run -1 unshare --mount sh -c 'mount -t tmpfs none /dev && feedfs mount data mnt'
    output_has "/dev/fuse is missing" "--device /dev/fuse" "feedfs export"
}

@test "a dead mount is recognized and cleared" {
    in_front
    cat mnt/$FIRST >before
    kill -KILL "$job"
    wait "$job" || true
    for command in "mount data mnt" "stats mnt" "show mnt/$FIRST"; do
        # shellcheck disable=SC2086
        run -1 feedfs $command
        output_has "the mount is dead" "feedfs unmount"
    done
    feedfs unmount mnt/
    feedfs mount data mnt
    cmp before mnt/$FIRST
}

@test "a mount in use is left alone, unless --lazy lets its readers finish" {
    feedfs mount data mnt
    daemon=$(daemon_of mnt)
    cat mnt/$FIRST >before
    exec 8<mnt/$FIRST
    run -1 feedfs unmount mnt
    output_has busy --lazy
    feedfs unmount mnt --lazy
    run ! is_mounted mnt
    cmp before - <&8
    exec 8<&-
    eventually has_ended "$daemon"
}

@test "unmount refuses what is not a feedfs mount" {
    run -1 feedfs unmount mnt
    output_has "not mounted"
    run -1 feedfs unmount nowhere
    unshare --mount true || skip "it needs a mount namespace"
    run -0 unshare --mount sh -c 'mount -t tmpfs none mnt && ! feedfs unmount mnt && mountpoint mnt'
    output_has "not a feedfs mount"
}

@test "paths may hold spaces, commas and backslashes" {
    mv data 'my, \data'
    mkdir 'a, \b'
    feedfs mount 'my, \data' 'a, \b'
    [[ -s 'a, \b'/$FIRST ]]
    feedfs unmount 'a, \b'
    [[ ! -e 'a, \b'/all ]]
}

@test "-o takes FUSE's options and our own" {
    feedfs mount data mnt -o batch_size=5,noexec,no-cache -o 'cache-dir=a\,b' -odelivery=copy
    [[ $(jq .batches mnt/all/info.json) == 4 && -d a,b ]]
    [[ $(jq -c '[.cache.enabled, .delivery]' mnt/stats.json) == '[false,"copy"]' ]]
    grep -F "$PWD/mnt " /proc/self/mounts | grep noexec
    mkdir other
    run -2 feedfs mount data other -o zebra
    output_has zebra
    run -2 feedfs mount data other -o seed=x
    run -2 feedfs mount data other --delivery fast
}

@test "mount.fuse3 mounts a line of fstab" {
    needs_root
    # As mount(8) calls it.
    /sbin/mount.fuse3 "$PWD/data" "$PWD/mnt" -o "rw,nofail,_netdev,batch-size=5" -t fuse.feedfs 3>&-
    [[ $(jq .batches mnt/all/info.json) == 4 ]]
    grep -F "$PWD/mnt fuse.feedfs ro," /proc/self/mounts
}

@test "it serves a descriptor that was mounted for it, with every capability dropped" {
    needs_root
    feedfs export data plain
    exec 8<>/dev/fuse
    mount -i -t fuse -o fd=8,rootmode=40000,user_id=0,group_id=0 helper mnt
    run -0 setpriv --bounding-set=-all --inh-caps=-all --securebits=+noroot --no-new-privs \
        "$FEEDFS" mount data /dev/fd/8 3>&-
    exec 8<&-
    local cause="has no FUSE passthrough" remedy="Linux 6.9"
    ! has_passthrough || cause="needs CAP_SYS_ADMIN" remedy="mount as root"
    output_has "opened files will be copied" "$cause" "$remedy" feedfs.Loader
    run -0 feedfs stats mnt
    output_has "opened files are copied" "$cause" "$remedy" feedfs.Loader
    daemon=$(daemon_of mnt)
    [[ $(grep ^Cap "/proc/$daemon/status" | cut -f2 | sort -u) == 0000000000000000 ]]
    cat mnt/all/epoch-{1..30}/* >/dev/null
    diff -r plain/all mnt/all
    jq -e '.delivery == "copy" and .slot_reuses > 0' mnt/stats.json
    run ! bash -c "echo x >>mnt/$FIRST"
    output_has "Read-only"
    feedfs unmount mnt
    has_ended "$daemon"
}

@test "a mount says nothing of copies that it does not make, or was asked for" {
    has_passthrough || skip "it needs passthrough"
    run -0 feedfs mount data mnt
    [[ -z $output && $(feedfs stats mnt) != *copied* ]]
    jq -e '.copy_reason == null' mnt/stats.json
    feedfs unmount mnt
    run -0 feedfs mount data mnt --delivery copy
    [[ -z $output ]]
    run -0 feedfs stats mnt
    output_has "since the mount has --delivery copy"
}

@test "a user without privilege unmounts through fusermount3" {
    needs_root
    as_nobody() {
        setpriv --reuid=65534 --regid=65534 --clear-groups "$@" 3>&-
    }
    chmod go+x "$BATS_RUN_TMPDIR"
    as_nobody test -x "$FEEDFS" -a -r "$PWD/data/a.tfrecord" || skip "the test's files are private"
    exec 8<>/dev/fuse
    mount -i -t fuse.feedfs -o fd=8,rootmode=40000,user_id=65534,group_id=65534 helper mnt
    as_nobody "$FEEDFS" mount data /dev/fd/8
    exec 8<&-
    run -1 as_nobody sh -c 'exec 8<mnt/all/info.json && feedfs unmount mnt'
    output_has "is busy" --lazy
    as_nobody "$FEEDFS" unmount mnt
    run ! is_mounted mnt
}

@test "an option that libfuse refuses only once it is mounted fails the command" {
    run -1 feedfs mount data mnt -o max_read=8192
    output_has "read size" "check the options in -o"
    run ! is_mounted mnt
}

@test "a descriptor that is not open is refused" {
    run -2 feedfs mount data /dev/fd/77
    output_has "not an open descriptor"
}

@test "an idle mount never wakes" {
    feedfs mount data mnt
    cat mnt/all/epoch-0/* >/dev/null
    daemon=$(daemon_of mnt)
    switches() {
        cat "/proc/$daemon/task/"*/status | awk '/ctxt_switches/ {sum += $2} END {print sum}'
    }
    is_still() {
        local before
        before=$(switches)
        sleep 1.2
        [[ $(switches) == "$before" ]]
    }
    ! grep -q libtsan "/proc/$daemon/maps" || skip "ThreadSanitizer has a thread that ticks"
    is_still || is_still || is_still
}

@test "statx is answered when it asks for a birth time, as safetensors does" {
    write_shard born/a.tfrecord 3
    mkdir point
    feedfs mount born point
    stat -c '%W %F' point/all/epoch-0/00000000.safetensors >answer 3>&- &
    eventually grep -q 'regular file' answer
}
