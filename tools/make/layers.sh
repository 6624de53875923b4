#!/usr/bin/env bash
# Checks that includes run one way. Run it at the top of the tree.
set -uo pipefail
status=0

# Every folder of C files, lowest first. A file may include its own folder and those before it.
LAYERS='
codec/public codec/base codec/kernels codec/record codec/yaml codec/image codec/jpeg codec/sound
codec/steps codec/spec codec/plan codec/batch
cache/system cache cache/samples cache/copies
fs/source/remote fs/source/storage fs/source/finding fs/source/portable
fs/source/shards fs/source/reading fs/source
fs/dataset fs/order fs/audit fs/engine fs/infer fs/infer/recipes fs/handoff fs/serve fs/mount
tools/records tools/client tools/gpu tools/gpu/command tools/python/native
tools/cli/terminal tools/cli/inspect tools/cli'

find codec cache fs tools \( -name '*.[ch]' -o -name '*.cc' -o -name '*.cu' \) -exec awk -F '["<>]' -v layers="${LAYERS//$'\n'/ }" '
    function folder(path) { sub("/[^/]*$", "", path); return path }
    function fail(why) { print FILENAME ":" FNR ": error: " why > "/dev/stderr"; failed = 1 }
    BEGIN { for (i = split(layers, names, " "); i > 0; i--) rank[names[i]] = i }
    { own = folder(FILENAME) }
    !(own in rank) { if (FNR == 1) fail(own " is not in the table in tools/make/layers.sh"); next }
    /^[ \t]*#[ \t]*include/ && folder($2) in rank && rank[folder($2)] > rank[own] { fail(own " may not include " $2) }
    END { exit failed }' {} + || status=1

# refuse WHY PATTERN FOLDER_OR_GREP_OPTION...
refuse() {
    if grep -rnE --include='*.[ch]' --include='*.cc' --include='*.cu' "^\s*#\s*include\s*[\"<]($2)" "${@:3}"; then
        echo "error: $1" >&2
        status=1
    fi
}

refuse "includes are named from the top of the tree" '\.\.?/' codec cache fs tools
refuse "only tools include the library's header" 'feedfs\.h' codec cache fs
refuse "codec has no threads" 'pthread\.h|threads\.h' codec
refuse "the product includes no test" 'tests/' codec cache fs tools
refuse "only fs/mount includes libfuse" 'fuse' codec cache fs tools --exclude-dir=mount
refuse "only the command uses fs/mount" 'fs/mount/' fs tools --exclude-dir=mount --exclude-dir=cli
refuse "only codec/steps includes the registry of steps" 'codec/steps/registry\.def' codec cache fs tools --exclude-dir=steps
if grep -rnE --include='*.[ch]' 'extern .*struct step_type' codec cache fs tools --exclude-dir=steps; then
    echo "error: only codec/steps names a step's table" >&2
    status=1
fi
exit $status
