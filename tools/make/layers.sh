#!/usr/bin/env bash
# Includes run one way, tools -> fs -> cache -> codec, and only fs/mount knows of libfuse.
set -uo pipefail
status=0

# refuse WHY PATTERN FOLDER_OR_GREP_OPTION...
refuse() {
    if grep -rnE --include='*.[ch]' --include='*.cu' "^\s*#\s*include\s*[\"<]($2)" "${@:3}"; then
        echo "error: $1" >&2
        status=1
    fi
}

refuse "includes are named from the top of the tree" '\.\./' codec cache fs tools
refuse "codec includes nothing above it" 'cache/|fs/|tools/|feedfs\.h' codec
refuse "codec has no threads" 'pthread\.h|threads\.h' codec
refuse "cache includes only codec" 'fs/|tools/|feedfs\.h' cache
refuse "fs includes nothing from tools" 'tools/|feedfs\.h' fs
refuse "the product includes no test" 'tests/' codec cache fs tools
refuse "only fs/mount includes libfuse" 'fuse' codec cache fs tools --exclude-dir=mount
refuse "only the command uses fs/mount" 'fs/mount/' fs tools --exclude-dir=mount --exclude-dir=cli --exclude-dir=inspect
exit $status
