# tools/make/layers.sh, on a small tree of its own.
load ../support/helpers

# check FILE LINE: runs the check on a tree that has only that line.
check() {
    rm -rf codec cache fs tools
    mkdir -p codec cache fs tools "${1%/*}"
    echo "$2" >"$1"
    "$CHECKOUT/tools/make/layers.sh"
}

@test "a file may include its own folder and lower ones" {
    check fs/engine/a.c '#include "fs/engine/b.h"'
    check fs/engine/a.c '#include "fs/order/b.h"'
    check fs/source/a.c '#include "fs/source/reading/b.h"'
    check cache/samples/a.h '#include "cache/b.h"'
    check codec/steps/a.c '#include "codec/steps/registry.def"'
}

@test "an include of a higher folder is refused, between subfolders too" {
    run -1 check fs/engine/a.c '#include "fs/infer/b.h"'
    output_has 'fs/engine/a.c:1: error: fs/engine may not include fs/infer/b.h'
    run -1 check codec/image/a.h '#  include <codec/steps/b.h>'
    run -1 check fs/source/reading/a.c '#include "fs/source/b.h"'
    run -1 check cache/system/a.c '#include "cache/b.h"'
    run -1 check tools/gpu/a.cu '#include "tools/cli/b.h"'
}

@test "a folder must be in the table" {
    run -1 check fs/engine/new/a.c 'int a;'
    output_has 'fs/engine/new is not in the table'
}

@test "only codec/steps names a step" {
    run -1 check codec/plan/a.c '#include "codec/steps/registry.def"'
    run -1 check codec/plan/a.c 'extern const struct step_type step_lookup;'
    output_has "only codec/steps names a step's table"
}

@test "threads, libfuse, tests and relative paths stay out" {
    run -1 check codec/base/a.c '#include <pthread.h>'
    run -1 check fs/engine/a.c '#include <fuse_lowlevel.h>'
    run -1 check tools/client/a.c '#include "fs/mount/b.h"'
    run -1 check tools/cli/a.c '#include "tests/b.h"'
    run -1 check codec/base/a.c '#include "../plan/b.h"'
}
