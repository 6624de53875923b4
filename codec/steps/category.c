/* Strings and integers to category ids: hash and lookup. */
#include "codec/steps/category.h"

#include "codec/steps/fingerprint.h"
#include "codec/steps/named_file.h"
#include "codec/steps/vocabulary.h"

static uint64_t bucket_of(struct slice text, uint64_t buckets)
{
    return farmhash_fingerprint(text.data, text.size) % buckets;
}

static feedfs_status read_buckets(struct parser *parser, const struct node *node, void *args)
{
    struct spec_numbers *buckets = args;
    TRY(value_numbers.read(parser, &(struct field){.name = "hash"}, node, buckets));
    struct spec_number *items = (struct spec_number *)buckets->items;
    for (size_t i = 0; i < buckets->count; i++) {
        uint64_t count;
        TRY(value_read_count(parser, "hash", node_at(node, i), 1, INT64_MAX, &count));
        items[i] = (struct spec_number){true, (int64_t)count, (double)count};
    }
    return FEEDFS_OK;
}

static feedfs_status compile_hash(struct program *program, struct op *op, feedfs_error *err)
{
    (void)program;
    return op_take_lanes(op, op->args, type_last_dim(&op->in), err);
}

static feedfs_status apply_hash(const struct op *op, struct value *value, struct run *run)
{
    const struct spec_numbers *buckets = op->args;
    struct categories categories;
    uint8_t *out;
    TRY(categories_open(&categories, &op->in, value, run));
    TRY(op_output(run, value->count, sizeof(int64_t), &out));
    for (size_t i = 0, lane = 0; i < value->count; i++, lane = next_lane(lane, buckets->count))
        store_u64(out + i * sizeof(int64_t),
                  bucket_of(category_text(&categories, i), buckets->items[lane].integer));
    value->items = out;
    return FEEDFS_OK;
}

static feedfs_status bound_hash(const struct op *op, size_t lane, struct wide_values *ends, struct run *run)
{
    (void)run;
    const struct spec_numbers *buckets = op->args;
    return bound_by_count(ends, buckets->items[lane % buckets->count].integer);
}

const struct step_type step_hash = {
    .name = "hash",
    STEP_LIST_KEY("hash"),
    .example = "1000",
    .read = read_buckets,
    .takes = TAKES_STRINGS_OR_INTEGERS,
    GIVES(FEEDFS_INT64),
    .effect = EFFECT_SCATTERS,
    .flags = OP_SAME_SHAPE | OP_COSTLY,
    .compile = compile_hash,
    .apply = apply_hash,
    .bound = bound_hash,
};

struct lookup {
    struct vocabulary_file file;
    uint64_t oov_buckets; /* with 0, an unknown value is a bad record */
};

/* Tensors and views often share one large vocabulary, so a spec reads each file once. */
static feedfs_status load_vocabulary(struct parser *parser, const struct named_file *named, int line,
                                     const struct vocabulary **out)
{
    const struct vocabulary **loaded = (const struct vocabulary **)string_map_add(
        &parser->vocabularies, slice_of(named->whole), sizeof(void *));
    if (!loaded)
        return error_nomem(parser->err);
    feedfs_error cause;
    if (!*loaded && vocabulary_load(loaded, named, parser->memory, &cause) != FEEDFS_OK)
        return named_file_fail(named, parser, line, &cause, "`feedfs vocab` writes a vocabulary");
    *out = *loaded;
    return FEEDFS_OK;
}

static feedfs_status read_vocabulary(struct parser *parser, const struct field *field,
                                     const struct node *node, void *owner)
{
    struct vocabulary_file *file = field_place(field, owner);
    if (!value_is_string(node))
        return field_refuse(parser, field->name, node, "the name of a file with one entry a line");
    struct named_file named;
    TRY(named_file_find(&named, parser, node));
    file->name = path_is_address(node_string(node)) ? named.path : node_string(node);
    file->path = named.path;
    return parser->without_vocabularies ? FEEDFS_OK
                                        : load_vocabulary(parser, &named, node->line, &file->vocabulary);
}

static void print_vocabulary(const struct field *field, const void *owner, struct text *out)
{
    const struct vocabulary_file *file = field_place(field, owner);
    scalar_print_text(out, slice_of(file->path));
}

static const struct field_type vocabulary_type = {read_vocabulary, print_vocabulary};

static const struct field lookup_keys[] = {
    {"vocabulary", &vocabulary_type, FIELD_AT(struct lookup, file), .required = true, .is_name = true,
     .digest_slot = SLOT_ELSEWHERE},
    {"oov_buckets", &value_count, FIELD_AT(struct lookup, oov_buckets), .high = INT64_MAX / 2,
     .digest_slot = SLOT_OOV_BUCKETS},
    {0},
};

static void digest_lookup(const void *args, struct digest *digest)
{
    const struct lookup *lookup = args;
    if (lookup->file.vocabulary) {
        struct digest entries = vocabulary_digest(lookup->file.vocabulary);
        DIGEST_ADD_NUMBERS(digest, entries.low, entries.high);
    }
}

static feedfs_status apply_lookup(const struct op *op, struct value *value, struct run *run)
{
    const struct lookup *lookup = op->args;
    const struct vocabulary *vocabulary = lookup->file.vocabulary;
    struct categories categories;
    uint8_t *out;
    TRY(categories_open(&categories, &op->in, value, run));
    TRY(op_output(run, value->count, sizeof(int64_t), &out));
    for (size_t i = 0; i < value->count; i++) {
        struct slice text = category_text(&categories, i);
        int64_t id = vocabulary_find(vocabulary, text);
        if (id < 0 && lookup->oov_buckets == 0)
            return error_set(run->err, FEEDFS_ERR_DATA, "\"%.*s\" is not in %s, and oov_buckets is 0",
                             (int)min_u64(text.size, 100), text.data, lookup->file.name);
        if (id < 0)
            id = (int64_t)(vocabulary_size(vocabulary) + bucket_of(text, lookup->oov_buckets));
        store_u64(out + i * sizeof id, id);
    }
    value->items = out;
    return FEEDFS_OK;
}

static feedfs_status bound_lookup(const struct op *op, size_t lane, struct wide_values *ends, struct run *run)
{
    (void)lane;
    const struct lookup *lookup = op->args;
    if (lookup->oov_buckets == 0)
        return error_set(run->err, FEEDFS_ERR_DATA, "not all values are in %s, and oov_buckets is 0",
                         lookup->file.name);
    return bound_by_count(ends, vocabulary_size(lookup->file.vocabulary) + lookup->oov_buckets);
}

const struct step_type step_lookup = {
    .name = "lookup",
    .keys = lookup_keys,
    STEP_ARGS(struct lookup, .oov_buckets = 1),
    .example = "{vocabulary: words.txt}",
    .digest = digest_lookup,
    .takes = TAKES_STRINGS_OR_INTEGERS,
    GIVES(FEEDFS_INT64),
    .effect = EFFECT_SCATTERS,
    .flags = OP_SAME_SHAPE | OP_COSTLY,
    .apply = apply_lookup,
    .bound = bound_lookup,
};

const struct vocabulary_file *step_vocabulary(const struct step *step)
{
    const struct lookup *lookup = step->args;
    return step->type == &step_lookup ? &lookup->file : NULL;
}
