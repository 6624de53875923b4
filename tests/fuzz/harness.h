/* What the fuzzers share. A property that does not hold aborts, which libFuzzer reports with its input. */
#ifndef FEEDFS_TESTS_FUZZ_HARNESS_H
#define FEEDFS_TESTS_FUZZ_HARNESS_H

#include <limits.h>
#include <stdlib.h>

#include "codec/base/arena.h"
#include "codec/base/error.h"
#include "codec/base/text.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Each fuzzer defines these two. */
void fuzz_prepare(void);
void fuzz(struct slice input);

/* Freed after each input. Nothing may follow an allocation but READ_SLACK. */
extern struct arena fuzz_memory;

/* For every call that can fail; the last message is shown with a broken property. */
extern feedfs_error fuzz_error;

#define REQUIRE(condition) (LIKELY(condition) ? (void)0 : broken(#condition, __FILE__, __LINE__))
__attribute__((noreturn)) void broken(const char *property, const char *file, int line);

/* Returns `status`. If that is a failure, fuzz_error must say so in one printable line. */
feedfs_status explained(feedfs_status status);

void *allocate(size_t size);
uint8_t *copy_of(struct slice bytes);

/* Has AddressSanitizer check that every byte can be read. */
void touch(struct slice bytes);

/* These take from the front of an input, which counts as followed by zeros. */
uint8_t take_byte(struct slice *input);
struct slice take_bytes(struct slice *input, size_t most);

/* A copy of what comes before the next "\n#--\n", or of all that is left. */
struct slice take_part(struct slice *input);

/* Reads `edits` as a list of (u16 place, u8 size, bytes), and writes them over `file`. */
void apply_edits(uint8_t *file, size_t size, struct slice edits);

/* A path in a scratch folder that goes when the process exits. "" names the folder. */
void scratch_path(char path[PATH_MAX], const char *name);

/* Makes a new file, so mappings of the old one keep their bytes. */
void save_file(const char *path, struct slice bytes);

/* The caller frees the data. */
struct slice load_file(const char *path);

void add_frame(struct text *shard, struct slice payload);

/* Appends a gzip member or a zlib stream. */
void add_deflated(struct text *file, struct slice plain, bool gzip);

#endif
