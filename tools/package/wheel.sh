#!/usr/bin/env bash
# wheel.sh FOLDER: builds a wheel there that carries its shared libraries and their licences.
# patchelf, and python3 with pip, auditwheel and wheel, come from the PATH.
set -euo pipefail
out=$1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

python3 -m pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir "$scratch/plain" .

# auditwheel leaves libexpat.so.1 to the system, but slim images lack it, so it is bundled under another name.
# It is linked anew without arc4random_buf, which alone would shut out every glibc before 2.36.
objcopy --redefine-sym arc4random_buf=getentropy "$(pkg-config --variable=libdir expat)/libexpat.a" "$scratch/expat.a"
${CC:-cc} -shared -s -Wl,-Bsymbolic,--whole-archive "$scratch/expat.a" -Wl,--no-whole-archive -o "$scratch/libexpat.so.1.0"
python3 -m wheel unpack --dest "$scratch/plain" "$scratch"/plain/*.whl >/dev/null
patchelf --replace-needed libexpat.so.1 libexpat.so.1.0 "$scratch"/plain/*/feedfs/{bin/*,*.so}
python3 -m wheel pack --dest-dir "$scratch/plain" "$scratch"/plain/*/ >/dev/null

LD_LIBRARY_PATH=$scratch${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} \
    python3 -m auditwheel repair --wheel-dir "$scratch/repaired" "$scratch"/plain/*.whl 2>"$scratch/log" ||
    { cat "$scratch/log" >&2; exit 1; }
python3 -m wheel unpack --dest "$scratch/open" "$scratch"/repaired/*.whl >/dev/null

tree=$(echo "$scratch"/open/*)
licences=$(echo "$tree"/*.dist-info)/licenses
for library in "$tree"/feedfs.libs/*; do
    # auditwheel has put a hash into the name: libzstd-1a2b3c4d.so.1.5.4.
    name=$(sed -E 's/-[0-9a-f]{8}\.(.*\.)?so.*//' <<<"${library##*/}")
    package=$(dpkg-query --search "/*/$name.so.*" "/*/$name.*.so.*" 2>/dev/null | sed -n '1s/[:,].*//p' || true)
    notice=/usr/share/doc/$package/copyright
    [[ -f $notice ]] || { echo "no Debian package gives the licence of $name, so it cannot be bundled" >&2; exit 1; }
    install -D -m 644 "$notice" "$licences/$name/copyright"
    # Debian's notices refer to the texts that they share.
    for text in /usr/share/common-licenses/*; do
        if grep -qE "$text(\.?[^-.0-9]|\.?$)" "$notice"; then
            install -m 644 "$text" "$licences/$name/"
        fi
    done
done

mkdir -p "$out"
python3 -m wheel pack --dest-dir "$out" "$tree" | sed 's/^Repacking wheel as /built /; s/\.\.\.OK$//'
