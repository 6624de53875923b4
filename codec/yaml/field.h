/* Tables of fields describe the spec's maps. Reading, printing and "did you mean" all follow them. */
#ifndef FEEDFS_CODEC_YAML_FIELD_H
#define FEEDFS_CODEC_YAML_FIELD_H

#include "codec/base/string_map.h"
#include "codec/base/text.h"
#include "codec/yaml/node.h"
#include "codec/yaml/place.h"

#define MAX_SPEC_WARNINGS 8

/* The first few things in the text that are allowed but seldom meant. Each starts with its place. */
struct spec_warnings {
    const char *messages[MAX_SPEC_WARNINGS];
    size_t count;
};

/* Something outside a spec's memory that ends with the spec. */
struct spec_cleanup {
    void (*release)(void *object);
    void *object;
    const struct spec_cleanup *next;
};

struct fetcher;

struct parser {
    const char *origin, *folder;
    const struct fetcher *fetcher;
    const struct node *dict_root; /* for place_blame */
    struct spec_warnings *warnings;
    const char *view, *tensor, *step; /* being read, or NULL: a line alone says little in one-line JSON */
    bool without_vocabularies;
    struct string_map vocabularies; /* those read so far, by path */
    struct string_map tokenizers;   /* likewise */
    struct arena *memory;           /* the spec's; it holds the nodes too */
    const struct spec_cleanup *cleanups;
    feedfs_error *err;
};

#define parser_fail(parser, line, ...)                                                                       \
    (error_format((parser)->err, FEEDFS_ERR_SPEC, 0, __VA_ARGS__), parser_blame(parser, line),               \
     FEEDFS_ERR_SPEC)

/* Puts the place in front of the message. */
void parser_blame(const struct parser *parser, int line);

/* Zeroed items in the spec's memory. */
feedfs_status parser_allocate(struct parser *parser, size_t count, size_t size, void *pointer_out);

struct field;

/* `owner` is the struct that the field's table describes. */
struct field_type {
    feedfs_status (*read)(struct parser *parser, const struct field *field, const struct node *node,
                          void *owner);
    /* Printing nothing omits the key. */
    void (*print)(const struct field *field, const void *owner, struct text *out);
};

/* A table ends with a field that has no name. */
struct field {
    const char *name;
    const struct field_type *type; /* NULL for a key that the caller reads itself */
    size_t offset, size;
    bool required;
    bool is_name;             /* a bare `null` is then text */
    bool may_be_empty;        /* the key without a value then gets no warning */
    bool omit_zero;           /* 0 stands for "not given" */
    uint64_t low, high;       /* of a count */
    const char *const *words; /* of a choice, up to a NULL */
    bool shapes_draw;         /* of a step: tensors that share draws must agree on it */
    int digest_slot;          /* of a released step: enum digest_slot */
};

#define FIELD_SPAN(type, first, last)                                                                        \
    .offset = offsetof(type, first),                                                                         \
    .size = offsetof(type, last) + sizeof(((type *)0)->last) - offsetof(type, first)
#define FIELD_AT(type, member) FIELD_SPAN(type, member, member)
#define FIELD_WORDS(...) .words = ((const char *const[]){__VA_ARGS__, NULL})

static inline void *field_place(const struct field *field, const void *owner)
{
    return (char *)owner + field->offset;
}

/* Reads the keys of `map`, which may be a null, into `owner`. A key whose value is null is left as it is, or
 * taken from `defaults` if that is not NULL; one with no value at all also gets a warning. `what` names the
 * map in messages. */
feedfs_status fields_read(struct parser *parser, const struct field *fields, const char *what,
                          const struct node *map, void *owner, const void *defaults);

/* The same, but a value that is no map is that of the first field. */
feedfs_status fields_read_short(struct parser *parser, const struct field *fields, const char *what,
                                const struct node *node, void *owner);

/* As "{a: 1, b: 2}", and as lines of their own. */
void fields_print_inline(const struct field *fields, const void *owner, struct text *out);
void fields_print_lines(const struct field *fields, const void *owner, int indent, struct text *out);

/* Fails with "'NAME' must be EXPECTED, not ...". */
#define field_refuse(parser, name, node, expected)                                                           \
    (field_explain(parser, name, node, expected), FEEDFS_ERR_SPEC)
void field_explain(const struct parser *parser, const char *name, const struct node *node,
                   const char *expected);

/* Fails with "unknown WHAT 'x'", a word that is near if there is one, and all of them. */
#define field_unknown(parser, what, node, words) (field_suggest(parser, what, node, words), FEEDFS_ERR_SPEC)
void field_suggest(const struct parser *parser, const char *what, const struct node *node,
                   const char *const *words);

#endif
