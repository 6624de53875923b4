/* What others need of an op that decodes pictures, to take a file only part of the way. */
#ifndef FEEDFS_CODEC_STEPS_DECODE_IMAGE_H
#define FEEDFS_CODEC_STEPS_DECODE_IMAGE_H

#include "codec/image/formats.h"
#include "codec/steps/program.h"

/* Probes the file, and sets all of the job that the op decides. Fails as the op would. */
feedfs_status decode_image_job(const struct op *op, struct slice file, struct decode_job *job,
                               struct run *run);

/* Gives the run's keeper the entry points of the JPEGs among these strings. */
feedfs_status decode_image_learn(const struct op *op, const struct value *files, struct run *run);

#endif
