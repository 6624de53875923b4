#!/usr/bin/env bash
# packages.sh check|install GROUP...: names or installs the Debian packages that these groups lack.
set -euo pipefail

# Each line is a group, a package, and a command that succeeds if it is there, however it was installed.
table() {
    cat <<'END'
build   gcc                   have ${CC:-cc}
build   g++                   cxx_header ${CC:-cc}
build   libc6-dev             header stdio.h
build   pkg-config            have pkg-config
build   libfuse3-dev          module fuse3
build   libisal-dev           module libisal
build   libzstd-dev           module libzstd
build   libsnappy-dev         module snappy
build   libxxhash-dev         module libxxhash
build   libyaml-dev           module yaml-0.1
build   libjansson-dev        module jansson
build   libjpeg-dev           module libjpeg
build   libpng-dev            module libpng
build   libwebp-dev           module libwebp
build   libtiff-dev           module libtiff-4
build   libgif-dev            header gif_lib.h
build   libstb-dev            header stb/stb_image.h
build   libsndfile1-dev       module sndfile
build   libvorbis-dev         module vorbis
build   libopus-dev           module opus
build   libmpg123-dev         module libmpg123
build   libsentencepiece-dev  module sentencepiece
build   libfarmhash-dev       library libfarmhash.so
build   libcurl4-openssl-dev  module libcurl
build   libexpat1-dev         module expat
build   libprotobuf-c-dev     module libprotobuf-c
build   protobuf-c-compiler   have protoc-c
run     fuse3                 have fusermount3
run     python3               have python3
python  python3-venv          python3 -c "import ensurepip"
python  python3-dev           python_header
test    libcmocka-dev         module cmocka
test    bats                  have bats
test    curl                  have curl
test    openssl               have openssl
test    jq                    have jq
test    groff-base            have groff
nodes   iproute2              have ip
rclone  rclone                have rclone
lint    clang-format          have clang-format
lint    clang-tidy            have clang-tidy
lint    shellcheck            have shellcheck
fuzz    clang                 have clang
fuzz    libclang-rt-dev       clang_runtime fuzzer
fuzz    zlib1g-dev            module zlib
aarch64 gcc-aarch64-linux-gnu have aarch64-linux-gnu-gcc
aarch64 g++-aarch64-linux-gnu cxx_header aarch64-linux-gnu-gcc
aarch64 libc6-dev-arm64-cross test -e /usr/aarch64-linux-gnu/include/stdio.h
aarch64 qemu-user             have qemu-aarch64
package git                   have git
package dpkg-dev              have dpkg-shlibdeps
fashion dataset-fashion-mnist test -d /usr/share/datasets/fashion-mnist
photos  mate-backgrounds      test -d /usr/share/backgrounds/mate
END
}

have() {
    command -v "$1"
}

module() {
    pkg-config --exists "$1"
}

header() {
    ${CC:-cc} -E -include "$1" -x c /dev/null
}

cxx_header() {
    "$@" -E -include cstddef -x c++ /dev/null
}

library() {
    [[ $(${CC:-cc} -print-file-name="$1") == /* ]]
}

clang_runtime() {
    compgen -G "$(clang -print-resource-dir)/lib/*/libclang_rt.$1*"
}

python_header() {
    test -e "$(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h"
}

action=$1
groups=" ${*:2} "
missing=()
while read -r group package probe; do
    if [[ $groups == *" $group "* ]] && ! eval "$probe" &>/dev/null </dev/null; then
        missing+=("$package")
    fi
done < <(table)
((${#missing[@]})) || exit 0

sudo=()
((EUID == 0)) || sudo=(sudo)
if [[ $action == check ]] || ! have apt-get >/dev/null || ! have "${sudo[0]:-true}" >/dev/null; then
    echo "Some packages are missing. On Debian or Ubuntu, this installs them:" >&2
    echo "    ${sudo[*]}${sudo[*]:+ }apt-get install ${missing[*]}" >&2
    exit 1
fi

echo "Installing with apt-get: ${missing[*]}"
apt=("${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
# One unreachable source fails the update, though the others may have all that is needed.
"${apt[@]}" update || true
"${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null
