/* What the writer and the reader of batch files agree on. docs/format.md describes the rest. */
#ifndef FEEDFS_CODEC_PLAN_BATCH_FORMAT_H
#define FEEDFS_CODEC_PLAN_BATCH_FORMAT_H

#define BATCH_FORMAT "feedfs-1"
#define BATCH_ALIGNMENT 64
#define HEADER_LENGTH_BYTES 8
#define MAX_HEADER_BYTES 100000000 /* safetensors' own limit */

/* What a batch leaves to the GPU. Each includes the one before. The numbers go over the hand-off socket. */
enum deferral { DEFER_NOTHING, DEFER_FINISH, DEFER_DECODE, DEFERRALS };

#endif
