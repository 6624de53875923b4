#!/usr/bin/env bash
# sysroot.sh ARCHITECTURE FOLDER PACKAGE...: unpacks another architecture's Debian libraries into FOLDER.
# apt keeps its state there too, so this needs no privilege and leaves the machine's packages alone.
set -euo pipefail

root=$(realpath -m "$2")
state=$root/apt
rm -rf "$state"
mkdir -p "$state"/{lists,archives}/partial
touch "$state/status"
apt=(apt-get -qq -o "APT::Architecture=$1" -o "APT::Architectures=$1" -o "APT::Sandbox::User=$(id -un)"
    -o "Dir::State=$state" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state" -o Debug::NoLocking=1)

echo "Unpacking $1 libraries into $2: ${*:3}"
# One unreachable source fails the update, though the others may have all that is needed.
"${apt[@]}" update || true
"${apt[@]}" install -y --download-only --no-install-recommends "${@:3}" >/dev/null
for package in "$state"/archives/*.deb; do
    case ${package##*/} in
    # The cross compiler's libc lacks iconv's modules.
    libc6_*) dpkg-deb --fsys-tarfile "$package" | tar -x -C "$root" --wildcards '*/gconv/*' ;;
    libc6* | libc-* | libgcc* | libstdc++* | linux-libc-dev*) ;; # the cross compiler has its own
    *) dpkg-deb --extract "$package" "$root" ;;
    esac
done
rm -r "$state"

find "$root" -type l -lname '/*' | while read -r link; do
    ln -sfnr "$root$(readlink "$link")" "$link"
done
