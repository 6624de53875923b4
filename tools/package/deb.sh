#!/usr/bin/env bash
# deb.sh ROOT VERSION FOLDER: packs the files installed under ROOT as a Debian package in FOLDER.
set -euo pipefail
umask 022
root=$(realpath "$1") version=$2 out=$3
architecture=$(dpkg --print-architecture)

mapfile -t binaries < <(find "$root/usr/bin" "$root/usr/lib" -type f \( -path '*/usr/bin/*' -o -name '*.so*' \))
strip --strip-unneeded "${binaries[@]}"
gzip -9n "$root"/usr/share/man/man1/*.1
mv "$root/usr/share/doc/feedfs/LICENSE" "$root/usr/share/doc/feedfs/copyright"

# dpkg-shlibdeps insists on a source package around it.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/debian" "$root/DEBIAN"
touch "$scratch/debian/control"
depends=$(cd "$scratch" && dpkg-shlibdeps -O --warnings=0 -S"$root" "${binaries[@]}")

echo 'activate-noawait ldconfig' >"$root/DEBIAN/triggers"
cat >"$root/DEBIAN/control" <<END
Package: feedfs
Version: $version
Architecture: $architecture
Maintainer: ${DEBFULLNAME:-The feedfs project}${DEBEMAIL:+ <$DEBEMAIL>}
Installed-Size: $(du -sk "$root/usr" | cut -f1)
Depends: ${depends#shlibs:Depends=}, fuse3
Recommends: ca-certificates, python3-numpy
Section: science
Priority: optional
Description: mount TFRecord files as ready training batches
 feedfs parses, decodes and shuffles TFRecord files, and serves each batch as a
 safetensors file that any program can map. The package holds the command, the
 C library with its header, and the Python package.
END
chmod -R u=rwX,go=rX "$root"
mkdir -p "$out"
dpkg-deb --root-owner-group --build "$root" "$out/feedfs_${version}_$architecture.deb" >/dev/null
echo "built $out/feedfs_${version}_$architecture.deb"
