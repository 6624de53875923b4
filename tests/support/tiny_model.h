/* A SentencePiece model, written out by hand. */
#ifndef FEEDFS_TESTS_SUPPORT_TINY_MODEL_H
#define FEEDFS_TESTS_SUPPORT_TINY_MODEL_H

#include <stdbool.h>
#include <stdio.h>

/* Its pieces are "<unk>", the user-defined "<x>", "a" and `letter`. */
static inline bool write_tiny_model(const char *path, char letter)
{
    FILE *file = fopen(path, "w");
    if (!file)
        return false;
    int size = fprintf(
        file, "\n\x09\n\x05<unk>\x18\x02\n\x07\n\x03<x>\x18\x04\n\x03\n\x01%c\n\x03\n\x01%c\x12%c\x1a%c", 'a',
        letter, 0, 0);
    return fclose(file) == 0 && size > 0;
}

#endif
