/* The model behind `tokenize`. Immutable once read, so threads share it. */
#ifndef FEEDFS_CODEC_STEPS_TOKENIZER_H
#define FEEDFS_CODEC_STEPS_TOKENIZER_H

#include "codec/base/digest.h"
#include "codec/base/error.h"

struct named_file;

struct tokenizer {
    void *processor;      /* for sentencepiece.h; its owner closes it */
    struct digest digest; /* of the file */
    uint64_t footprint;   /* about what the library holds for it, in bytes */
};

/* A file that is no whole SentencePiece model is a spec error that says what it is instead. */
feedfs_status tokenizer_load(struct tokenizer *out, const struct named_file *file, feedfs_error *err);

/* Whether malloc has that much now. Ask before calling the library: its protobuf may crash if it runs out. */
bool tokenizer_has_room(uint64_t bytes);

#endif
