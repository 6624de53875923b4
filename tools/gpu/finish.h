/* Loading and launching the kernel of finish_job.h. */
#ifndef FEEDFS_TOOLS_GPU_FINISH_H
#define FEEDFS_TOOLS_GPU_FINISH_H

#include "codec/batch/file.h"
#include "tools/gpu/driver.h"
#include "tools/gpu/finish_job.h"

/* Starts as {0}. */
struct finisher {
    cuda_module module;
    cuda_function function;
};

/* Fails if the build has no kernel, or the driver takes neither its cubins nor its PTX. */
feedfs_status finisher_load(struct finisher *finisher, const struct driver *driver, feedfs_error *err);
void finisher_unload(struct finisher *finisher, const struct driver *driver);

/* Fills `job`, but for its addresses, and turns `tensor` into what the kernel makes of it. False, with
 * `tensor` unchanged, if the kernel cannot do these steps. */
bool finish_plan(struct finish_job *job, struct file_tensor *tensor, const struct tensor_traits *traits,
                 uint64_t real_rows);

feedfs_status finisher_launch(const struct finisher *finisher, const struct driver *driver,
                              struct finish_job *job, cuda_stream stream, feedfs_error *err);

#endif
