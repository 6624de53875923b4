/* Reads a model, and keeps from the library whatever would make it print, crash or give wrong ids. */
#include "codec/steps/tokenizer.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "codec/base/bounds.h"
#include "codec/base/meter.h"
#include "codec/record/wire.h"
#include "codec/steps/named_file.h"
#include "codec/steps/sentencepiece.h"

#define BYTES_PER_PIECE 160 /* beyond the file's own; T5's model takes 145 */
#define SPARE_BYTES 4096
#define TRIE_BLOCK 256
#define PROTOBUF_SYMBOL "_ZN6google8protobuf8internal13VerifyVersionEiiPKc"

/* Fields of ModelProto, and of its NormalizerSpec. */
enum { MODEL_PIECE = 1, MODEL_TRAINER, MODEL_NORMALIZER, MODEL_SELF_TEST, MODEL_UNUSED = 15 };
enum { NORMALIZER_RULES = 2 };

/* Only their addresses are used. They are bound when and as the library's own calls are. */
__attribute__((weak)) void in_protobuf(void) __asm__(PROTOBUF_SYMBOL);
__attribute__((weak)) void in_sentencepiece(void) __asm__("_ZN13sentencepiece22SetRandomGeneratorSeedEj");

/* The library may carry a copy of protobuf and export it. A host program's protobuf then takes its place, and
 * the two versions do not mix. Returns the file of such a protobuf, or NULL. */
static const char *clashing_protobuf(void)
{
    Dl_info library, used, own;
    if (!dladdr((void *)in_sentencepiece, &library) || !dladdr((void *)in_protobuf, &used) ||
        used.dli_fbase == library.dli_fbase)
        return NULL;
    void *handle = dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    if (!handle)
        return NULL;
    bool has_copy = dladdr(dlsym(handle, PROTOBUF_SYMBOL), &own) && own.dli_fbase == library.dli_fbase;
    dlclose(handle);
    return has_copy ? used.dli_fname : NULL;
}

/* The rules are a size, a double-array trie of that size, and the strings that its leaves point at. The
 * library follows the trie's links without checking them. */
static bool rules_stay_inside(struct slice rules)
{
    struct slice size, trie;
    if (!slice_take(&rules, sizeof(uint32_t), &size) || !slice_take(&rules, load_u32(size.data), &trie))
        return false;
    size_t units = trie.size / sizeof(uint32_t);
    for (size_t i = 0; i < units; i++) {
        uint32_t unit = load_u32(trie.data + i * sizeof unit);
        bool is_leaf = i > 0 && unit >> 31, has_leaf = unit >> 8 & 1;
        size_t children = i ^ (size_t)(unit >> 10) << (unit >> 9 & 1 ? 8 : 0);
        if (is_leaf)
            continue;
        if ((children | (TRIE_BLOCK - 1)) >= units ||
            (has_leaf && (load_u32(trie.data + children * sizeof unit) & INT32_MAX) >= rules.size))
            return false;
    }
    return units > 0;
}

static bool normalizer_is_sound(struct slice rest)
{
    for (struct wire_field field; rest.size > 0;) {
        if (!wire_next(&rest, &field))
            return false;
        bool has_rules = field.number == NORMALIZER_RULES && field.type == WIRE_BYTES && field.bytes.size > 0;
        if (has_rules && !rules_stay_inside(field.bytes))
            return false;
    }
    return true;
}

/* Returns the number of pieces, or 0 unless the model is whole: the library would take one that is cut
 * between two fields. Hides the samples of its self-test, whose failures the library prints. */
static uint64_t prepare(struct text *model)
{
    uint64_t pieces = 0;
    bool has_trainer = false, has_normalizer = false;
    for (struct slice rest = text_slice(model); rest.size > 0;) {
        char *tag = model->data + model->size - rest.size;
        struct wire_field field;
        if (!wire_next(&rest, &field))
            return 0;
        if (field.type != WIRE_BYTES)
            continue;
        if (field.number == MODEL_NORMALIZER && !normalizer_is_sound(field.bytes))
            return 0;
        if (field.number == MODEL_SELF_TEST)
            *tag |= MODEL_UNUSED << 3;
        pieces += field.number == MODEL_PIECE;
        has_trainer |= field.number == MODEL_TRAINER;
        has_normalizer |= field.number == MODEL_NORMALIZER;
    }
    return has_trainer && has_normalizer ? pieces : 0;
}

bool tokenizer_has_room(uint64_t bytes)
{
    return heap_has_room(bytes + SPARE_BYTES);
}

static feedfs_status refuse(const char *path, struct slice file, feedfs_error *err)
{
    const char *what = "is no SentencePiece model, or is cut or damaged";
    const char *fix = "name the .model file that SentencePiece's trainer wrote";
    if (file.size == 0) {
        what = "is empty";
    } else if (slice_starts_with(file, "version https://git-lfs")) {
        what = "is a Git LFS pointer";
        fix = "`git lfs pull` fetches the model";
    } else if (file.data[0] == '{') {
        what = "is JSON, such as a tokenizer.json, and no SentencePiece model";
        fix = "name the tokenizer's spiece.model or tokenizer.model, if it has one";
    } else if (file.data[0] != '\n' && utf8_valid(file)) {
        what = "is text, such as a .vocab file, and no SentencePiece model";
    }
    return error_set(err, FEEDFS_ERR_SPEC, "%s %s; %s", path, what, fix);
}

static feedfs_status load(struct tokenizer *out, const struct named_file *file, struct text *model,
                          feedfs_error *err)
{
    TRY(fetcher_read(file->fetcher, file->whole, MAX_TOKENIZER_BYTES, model, err));
    digest_add(&out->digest, text_string(model), model->size);
    uint64_t pieces = prepare(model);
    out->footprint = model->size + pieces * BYTES_PER_PIECE;
    if (pieces && !tokenizer_has_room(2 * out->footprint))
        return error_nomem(err);
    feedfs_status status =
        pieces ? sentencepiece_open(&out->processor, model->data, model->size) : FEEDFS_ERR_DATA;
    if (status == FEEDFS_ERR_NOMEM)
        return error_nomem(err);
    return status == FEEDFS_OK ? FEEDFS_OK : refuse(file->path, text_slice(model), err);
}

feedfs_status tokenizer_load(struct tokenizer *out, const struct named_file *file, feedfs_error *err)
{
    const char *protobuf = clashing_protobuf();
    if (protobuf)
        return error_set(
            err, FEEDFS_ERR_USAGE,
            "SentencePiece's library cannot work beside the protobuf in %s, which this program has "
            "loaded; serve the spec with `feedfs mount`, and read the mount",
            protobuf);
    struct text model = {0};
    *out = (struct tokenizer){0};
    feedfs_status status = load(out, file, &model, err);
    text_free(&model);
    return status;
}
