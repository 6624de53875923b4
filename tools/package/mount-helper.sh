#!/bin/sh
# mount(8) runs this for the type fuse.feedfs. mount.fuse3 drops the options that are for mount(8) alone, and
# looks for feedfs on a PATH that is short or unset at boot.
PATH="@BINDIR@:${PATH:-/usr/bin:/bin}:/usr/sbin:/sbin"
export PATH
exec mount.fuse3 "$@" -t feedfs
