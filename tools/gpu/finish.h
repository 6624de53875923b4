/* From a tensor's traits to the job that finishes it. */
#ifndef FEEDFS_TOOLS_GPU_FINISH_H
#define FEEDFS_TOOLS_GPU_FINISH_H

#include "codec/batch/file.h"
#include "tools/gpu/finish_threads.h"

/* Fills `job`, but for its addresses, and turns `tensor` into what the kernel makes of it. False, with
 * `tensor` unchanged, if the kernel cannot do these steps. */
bool finish_plan(struct finish_job *job, struct file_tensor *tensor, const struct tensor_traits *traits,
                 uint64_t real_rows);

#endif
