# Installs a copy of the checkout in each way, removes the copy, and then uses what was installed.
load ../support/helpers

new_environment() {
    python3 -m venv --without-pip "$ROOT/$1"
    "$PYTHON" -m pip --python "$ROOT/$1/bin/python" install --quiet --disable-pip-version-check "$2"
}

setup_file() {
    export ROOT=$BATS_FILE_TMPDIR
    mkdir "$ROOT/copy"
    git -C "$CHECKOUT" ls-files -z --cached --others --exclude-standard |
        tar -C "$CHECKOUT" --null -T - --ignore-failed-read -c | tar -C "$ROOT/copy" -x
    cd "$ROOT/copy" || return
    git init -q
    git add -A
    git -c user.name=test -c user.email=test@example.invalid -c commit.gpgsign=false commit -qm copy

    # Speed is not under test, and there are two whole builds.
    export CFLAGS=-O0 NVCC=
    unset VENV BUILD
    make -s -j"$(nproc)" install PREFIX="$ROOT/prefix"
    make -s deb wheel DIST="$ROOT/dist"
    new_environment from-wheel "$ROOT"/dist/*.whl
    FEEDFS_BUILD=build new_environment from-folder .
    new_environment from-git "git+file://$ROOT/copy"
    dpkg-deb --extract "$ROOT"/dist/*.deb "$ROOT/deb"
    cd / && rm -rf "$ROOT/copy"
}

# use BIN: the installed commands are the only ones within reach, and `data` is a data set.
use() {
    PATH=$1:/usr/bin:/bin:/usr/sbin:/sbin
    FEEDFS=$1/feedfs
    export -n FEEDFS
    unset PYTHONPATH
    mkdir mnt
    if [[ -d $CORPUS ]]; then
        cp -r "$CORPUS/tfx-penguin" data
        chmod -R u+w data
    else
        write_shard data/a.tfrecord 300
    fi
}

has_first_batch() {
    local batches=(mnt/*/epoch-0/00000000.safetensors)
    [[ $(batch_header "${batches[0]}" | jq -r .__metadata__.rows) == 7 ]]
    feedfs show "${batches[0]}"
}

command_works() {
    feedfs mount data mnt --batch-size 7
    has_first_batch
    ! has_passthrough || jq -e '.delivery == "passthrough" and .copied_opens == 0' mnt/stats.json
    feedfs unmount mnt
    feedfs-gpu --help
}

# package_works PYTHON FOLDER: and the package is the one in FOLDER.
package_works() {
    "$1" - "$2" 3>&- <<'END'
import sys, feedfs
assert feedfs.__file__.startswith(sys.argv[1]), feedfs.__file__
with feedfs.mount("data", batch_size=7) as root:
    view = min(root.glob("*/info.json")).parent
    mounted = next(iter(feedfs.Loader(view)))
    direct = next(iter(feedfs.Loader.from_source("data", view=view.name, batch_size=7)))
assert any(len(values) == 7 for values in mounted.values())
assert all(values.tobytes() == direct[name].tobytes() for name, values in mounted.items())
END
}

environment_works() {
    use "$ROOT/$1/bin"
    command_works
    PATH=/usr/bin:/bin package_works "$ROOT/$1/bin/python" "$ROOT/$1"
}

@test "make install: the commands" {
    use "$ROOT/prefix/bin"
    command_works
    [[ -s $ROOT/prefix/share/man/man1/feedfs.1 && -s $ROOT/prefix/share/bash-completion/completions/feedfs ]]
}

@test "make install: a C program builds with pkg-config" {
    use "$ROOT/prefix/bin"
    cat >rows.c <<'END'
#include <feedfs.h>
int main(int argc, char **argv)
{
    feedfs_batch *batch;
    return argc < 2 || feedfs_batch_open(&batch, argv[1], NULL) || feedfs_batch_rows(batch) != 7;
}
END
    read -ra flags < <(PKG_CONFIG_PATH=$ROOT/prefix/lib/pkgconfig pkg-config --cflags --libs feedfs)
    cc rows.c "${flags[@]}" -o rows
    feedfs mount data mnt --batch-size 7
    LD_LIBRARY_PATH=$ROOT/prefix/lib ./rows mnt/*/epoch-0/00000000.safetensors
}

@test "make install: the helper mounts as mount(8) calls it for a line of fstab" {
    use "$ROOT/prefix/bin"
    env -i "$ROOT/prefix/sbin/mount.fuse.feedfs" "$PWD/data" "$PWD/mnt" \
        -o "rw,nofail,noauto,_netdev,nosuid,nodev,batch-size=7,cache-dir=$PWD/cache" 3>&-
    has_first_batch
    [[ $(findmnt -no FSTYPE mnt) == fuse.feedfs && -d cache ]]
}

@test "make uninstall leaves no file" {
    cp -a "$ROOT/prefix" staged
    make -s -C "$CHECKOUT" uninstall DESTDIR="$PWD" PREFIX=/staged
    run -0 find staged ! -type d
    [[ -z $output ]]
}

@test "pip install ." {
    environment_works from-folder
}

@test "pip install git+file" {
    environment_works from-git
}

@test "the wheel" {
    environment_works from-wheel
}

@test "the wheel carries every library but the compiler's and C's own, with its licence" {
    local site=("$ROOT"/from-wheel/lib/*/site-packages) library name
    run -0 ldd "${site[0]}"/feedfs/{bin/feedfs,_native.abi3.so}
    output_has feedfs.libs/libfuse3 feedfs.libs/libjpeg feedfs.libs/libcurl
    run -1 grep -vE 'feedfs\.libs/|lib(c|m|z|dl|resolv|pthread|gcc_s|stdc\+\+)\.so' < <(grep '=>' <<<"$output")
    for library in "${site[0]}"/feedfs.libs/*; do
        name=${library##*/}
        grep -qi copyright "${site[0]}"/feedfs-*.dist-info/licenses/"${name%-*}"/copyright
    done
    ls "${site[0]}"/feedfs-*.dist-info/licenses/{LICENSE,libfuse3/LGPL*}
}

@test "the Debian package" {
    use "$ROOT/deb/usr/bin"
    apt-get --simulate --no-install-recommends install "$ROOT"/dist/*.deb
    run -0 dpkg-deb --field "$ROOT"/dist/*.deb Depends
    output_has libfuse3 libisal ', fuse3'
    command_works
    PYTHONPATH=$ROOT/deb/usr/lib/python3/dist-packages package_works "$PYTHON" "$ROOT/deb"
}
