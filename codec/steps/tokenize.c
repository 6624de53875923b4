/* tokenize: strings to SentencePiece's ids. */
#include "codec/steps/named_file.h"
#include "codec/steps/program.h"
#include "codec/steps/sentencepiece.h"
#include "codec/steps/tokenizer.h"

/* What the library takes for each byte of text, measured where each gives an id. Prose needs a third to a
 * half. */
#define LIBRARY_BYTES_PER_BYTE 320

struct tokenize {
    const char *path;                  /* absolute, or a bare address */
    const struct tokenizer *tokenizer; /* NULL if the spec was read without vocabularies */
};

static feedfs_status load_model(struct parser *parser, const struct named_file *file, int line,
                                struct tokenizer **out)
{
    struct tokenizer *tokenizer;
    struct spec_cleanup *cleanup;
    TRY(parser_allocate(parser, 1, sizeof *tokenizer, &tokenizer));
    TRY(parser_allocate(parser, 1, sizeof *cleanup, &cleanup));
    feedfs_error cause;
    if (tokenizer_load(tokenizer, file, &cause) != FEEDFS_OK)
        return named_file_fail(file, parser, line, &cause, "give the model's path from the spec's folder");
    *cleanup = (struct spec_cleanup){sentencepiece_close, tokenizer->processor, parser->cleanups};
    parser->cleanups = cleanup;
    *out = tokenizer;
    /* The budget counts the spec's memory. This block stands there for the library's, and is never touched.
     */
    return arena_alloc(parser->memory, tokenizer->footprint) ? FEEDFS_OK : error_nomem(parser->err);
}

static feedfs_status read_model(struct parser *parser, const struct field *field, const struct node *node,
                                void *owner)
{
    struct tokenize *args = owner;
    if (!value_is_string(node))
        return field_refuse(parser, field->name, node, "the name of a SentencePiece model file");
    struct named_file file;
    TRY(named_file_find(&file, parser, node));
    args->path = file.path;
    if (parser->without_vocabularies)
        return FEEDFS_OK;
    struct tokenizer **loaded =
        (struct tokenizer **)string_map_add(&parser->tokenizers, slice_of(file.whole), sizeof(void *));
    if (!loaded)
        return error_nomem(parser->err);
    if (!*loaded)
        TRY(load_model(parser, &file, node->line, loaded));
    args->tokenizer = *loaded;
    return FEEDFS_OK;
}

static void print_model(const struct field *field, const void *owner, struct text *out)
{
    (void)field;
    const struct tokenize *args = owner;
    scalar_print_text(out, slice_of(args->path));
}

static const struct field_type model_type = {read_model, print_model};

static const struct field keys[] = {
    {"model", &model_type, FIELD_SPAN(struct tokenize, path, tokenizer), .required = true, .is_name = true,
     .digest_slot = SLOT_ELSEWHERE},
    {0},
};

static void add_digest(const void *args, struct digest *digest)
{
    const struct tokenizer *tokenizer = ((const struct tokenize *)args)->tokenizer;
    if (tokenizer)
        DIGEST_ADD_NUMBERS(digest, tokenizer->digest.low, tokenizer->digest.high);
}

static feedfs_status compile(struct program *program, struct op *op, feedfs_error *err)
{
    const struct tokenize *args = op->args;
    program->decoding = "text";
    if (!args->tokenizer)
        return error_set(err, FEEDFS_ERR_SPEC, "the spec was read without its model");
    if (type_ragged_axes(&op->in) >= MAX_RAGGED)
        return error_set(
            err, FEEDFS_ERR_SPEC,
            "a row would have %d variable axes, and the limit is %d; give the strings a fixed shape",
            type_ragged_axes(&op->in) + 1, MAX_RAGGED);
    return type_make_numbers(&op->out, FEEDFS_INT64, &(struct spec_shape){1, {DIM_RAGGED}}, err);
}

/* One string's ids. */
struct encoded {
    struct run *run;
    int *ids; /* NULL under `shapes_only` */
    size_t count;
};

static feedfs_status keep_ids(void *context, const int *ids, size_t count)
{
    struct encoded *encoded = context;
    encoded->count = count;
    if (encoded->run->shapes_only)
        return FEEDFS_OK;
    encoded->ids = arena_copy(&encoded->run->scratch, ids, count * sizeof *ids);
    return encoded->ids ? FEEDFS_OK : FEEDFS_ERR_NOMEM;
}

static feedfs_status encode(const struct tokenizer *tokenizer, struct slice text, struct encoded *out,
                            struct run *run)
{
    if (text.size > MAX_TOKENIZED_BYTES)
        return error_set(run->err, FEEDFS_ERR_DATA,
                         "the string of %zu bytes is past the limit of %" PRIu64 " MiB", text.size,
                         MAX_TOKENIZED_BYTES >> 20);
    /* A byte of invalid UTF-8 may give three ids. */
    uint64_t needed = (uint64_t)text.size * LIBRARY_BYTES_PER_BYTE * (utf8_valid(text) ? 1 : 2);
    if (!meter_cover_library(run->scratch.meter, needed) || !tokenizer_has_room(needed))
        return error_nomem(run->err);
    *out = (struct encoded){.run = run};
    feedfs_status status =
        sentencepiece_encode(tokenizer->processor, (const char *)text.data, text.size, keep_ids, out);
    if (status == FEEDFS_ERR_DATA)
        return error_set(run->err, status, "SentencePiece cannot encode the string of %zu bytes", text.size);
    return status == FEEDFS_OK ? FEEDFS_OK : error_nomem(run->err);
}

static feedfs_status apply(const struct op *op, struct value *value, struct run *run)
{
    const struct tokenize *args = op->args;
    const struct slice *strings = value->items;
    size_t count = value->count, total = 0;
    struct encoded *encoded;
    uint32_t *lengths;
    TRY(op_allocate(run, count, sizeof *encoded, &encoded));
    TRY(op_allocate(run, count, sizeof *lengths, &lengths));
    for (size_t i = 0; i < count; i++) {
        TRY(encode(args->tokenizer, strings[i], &encoded[i], run));
        total += lengths[i] = encoded[i].count;
    }
    uint8_t *out;
    TRY(op_output(run, total, sizeof(int64_t), &out));
    value->items = out;
    value->count = total;
    value->ragged[type_ragged_axes(&op->in)] = (struct ragged){lengths, count};
    for (size_t i = 0; i < count && !run->shapes_only; i++)
        for (size_t at = 0; at < lengths[i]; at++, out += sizeof(int64_t))
            store_u64(out, encoded[i].ids[at]);
    return FEEDFS_OK;
}

static void add_library(struct digest *digest)
{
    digest_add_string(digest, "SentencePiece " SENTENCEPIECE_VERSION);
}

const struct step_type step_tokenize = {
    .name = "tokenize",
    .keys = keys,
    STEP_ARGS(struct tokenize, .path = ""),
    .example = "{model: spiece.model}",
    .digest = add_digest,
    .library = add_library,
    .takes = TAKES_STRINGS,
    GIVES(FEEDFS_INT64),
    .flags = OP_COSTLY,
    .stage = STAGE_DECODE,
    .compile = compile,
    .apply = apply,
};
