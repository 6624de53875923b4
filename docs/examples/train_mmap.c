/* Trains an averaged perceptron on Fashion-MNIST with no library at all: a batch is a file to open and mmap.
 *
 *     cc -O2 train_mmap.c -o train_mmap && ./train_mmap mnt
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE /* for memmem */
#endif

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define PIXELS 784
#define CLASSES 10

static float weights[CLASSES][PIXELS], sums[CLASSES][PIXELS];
static long seen, right;

static void fail(const char *what, const char *why)
{
    fprintf(stderr, "%s: %s\n", what, why);
    exit(1);
}

/* A file is the header's size in 8 bytes, a JSON header, and the data. A JSON library reads any header; this
 * looks for `key` after `start` in the compact form that feedfs writes, and reads the number there. */
static long header_number(const char *file, const char *start, const char *key)
{
    const char *end = file + 8 + *(const uint64_t *)file;
    const char *at = memmem(file + 8, end - file - 8, start, strlen(start));
    at = at ? memmem(at, end - at, key, strlen(key)) : NULL;
    if (!at)
        fail(start, "not in the batch");
    return strtol(at + strlen(key), NULL, 10);
}

static const void *tensor(const char *file, const char *start)
{
    return file + 8 + *(const uint64_t *)file + header_number(file, start, "\"data_offsets\":[");
}

static int predict(float model[CLASSES][PIXELS], const float *image)
{
    float scores[CLASSES] = {0};
    int best = 0;
    for (int label = 0; label < CLASSES; label++) {
        for (int i = 0; i < PIXELS; i++)
            scores[label] += model[label][i] * image[i];
        best = scores[label] > scores[best] ? label : best;
    }
    return best;
}

static void train(const float *images, const int64_t *labels, long rows)
{
    for (long row = 0; row < rows; row++, images += PIXELS) {
        int guess = predict(weights, images);
        for (int i = 0; i < PIXELS && guess != labels[row]; i++) {
            weights[labels[row]][i] += images[i];
            weights[guess][i] -= images[i];
        }
    }
    for (int label = 0; label < CLASSES; label++) {
        for (int i = 0; i < PIXELS; i++)
            sums[label][i] += weights[label][i];
    }
}

static void test(const float *images, const int64_t *labels, long rows)
{
    for (long row = 0; row < rows; row++, seen++)
        right += predict(sums, images + row * PIXELS) == labels[row];
}

static void each_batch(const char *root, const char *view, void (*use)(const float *, const int64_t *, long))
{
    for (int number = 0;; number++) {
        char path[4096];
        snprintf(path, sizeof path, "%s/%s/epoch-0/%08d.safetensors", root, view, number);
        struct stat facts;
        int fd = open(path, O_RDONLY); /* returns when the whole batch is ready */
        if (fd < 0 && errno == ENOENT && number > 0)
            return;
        if (fd < 0 || fstat(fd, &facts) != 0)
            fail(path, strerror(errno));
        char *file = mmap(NULL, facts.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
        if (file == MAP_FAILED)
            fail(path, strerror(errno));
        close(fd);

        use(tensor(file, "\"image\":{\"dtype\":\"F32\""), tensor(file, "\"label\":{\"dtype\":\"I64\""),
            header_number(file, "\"__metadata__\"", "\"rows\":\""));
        munmap(file, facts.st_size);
    }
}

int main(int argc, char **argv)
{
    if (argc != 2)
        fail("usage", "train_mmap MOUNTPOINT");
    each_batch(argv[1], "train", train);
    each_batch(argv[1], "test", test);
    printf("test accuracy %.4f\n", (double)right / (double)seen);
    return 0;
}
