/* SentencePiece's C++ interface as C. No exception gets out, and std::bad_alloc becomes FEEDFS_ERR_NOMEM. */
#ifndef FEEDFS_CODEC_STEPS_SENTENCEPIECE_H
#define FEEDFS_CODEC_STEPS_SENTENCEPIECE_H

#include <stddef.h>

#include "feedfs_types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* FEEDFS_ERR_DATA if the library refuses the model. It keeps no pointer to the bytes. */
feedfs_status sentencepiece_open(void **processor, const char *model, size_t size);
void sentencepiece_close(void *processor);

/* The ids that start and end a text. Each is -1 if the model has none. */
feedfs_status sentencepiece_ends(const void *processor, int *bos, int *eos);

/* The ids last until it returns. */
typedef feedfs_status sentencepiece_sink(void *context, const int *ids, size_t count);

/* Returns what `sink` does, or FEEDFS_ERR_DATA if the library refuses the text. Threads may share a
 * processor. */
feedfs_status sentencepiece_encode(const void *processor, const char *text, size_t size,
                                   sentencepiece_sink *sink, void *context);

#ifdef __cplusplus
}
#endif

#endif
