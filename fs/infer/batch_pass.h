/* One pass over a view's batches, for figures that must describe exactly what the view serves. */
#ifndef FEEDFS_FS_INFER_BATCH_PASS_H
#define FEEDFS_FS_INFER_BATCH_PASS_H

#include "codec/batch/file.h"
#include "fs/engine/engine.h"

struct batch_pass {
    const char *spec_text; /* with one view; it replaces the options' spec and overrides */
    const char *activity;
    /* Called for each batch of epoch 0 in order, with the file's bytes. */
    feedfs_status (*visit)(void *context, const struct batch_file *file, const uint8_t *bytes,
                           feedfs_error *err);
    void *context;
};

feedfs_status batch_pass_run(const struct batch_pass *pass, const struct engine_options *options,
                             feedfs_error *err);

#endif
