#include "fs/source/remote/documents.h"

#include <expat.h>
#include <limits.h>
#include <stdlib.h>

#include "codec/base/text.h"

#define DEPTH_LIMIT 16
#define HEX_DIGITS "0123456789abcdefABCDEF"

struct parser {
    XML_Parser expat;
    struct document *document;
    struct document_object **tail, *object; /* `object` is the one that is open */
    char *size, *encoding, *truncated;
    struct text value;
    unsigned depth;
    bool is_broken, out_of_memory;
};

bool size_parse(const char **text, uint64_t *out)
{
    size_t digits = strspn(*text, "0123456789");
    if (digits == 0 || digits > 18)
        return false;
    *out = strtoull(*text, NULL, 10);
    *text += digits;
    return true;
}

static void give_up(struct parser *parser)
{
    parser->is_broken = true;
    XML_StopParser(parser->expat, XML_FALSE);
}

static bool is_named(const char *element, const char *name)
{
    const char *colon = strchr(element, ':');
    return strcmp(colon ? colon + 1 : element, name) == 0;
}

static void on_start(void *context, const char *element, const char **attributes)
{
    (void)attributes;
    struct parser *parser = context;
    struct document *document = parser->document;
    text_clear(&parser->value);
    if (++parser->depth > DEPTH_LIMIT) {
        give_up(parser);
    } else if (parser->depth == 1) {
        if (is_named(element, "ListBucketResult"))
            document->kind = DOCUMENT_LISTING;
        else if (is_named(element, "Error"))
            document->kind = DOCUMENT_ERROR;
        else
            give_up(parser);
    } else if (parser->depth == 2 && is_named(element, "Contents")) {
        parser->size = NULL;
        parser->object = arena_zeroed(&document->memory, 1, sizeof *parser->object);
        parser->out_of_memory |= !parser->object;
    }
}

static void on_text(void *context, const char *text, int size)
{
    struct parser *parser = context;
    text_append(&parser->value, text, size);
}

/* Where the text of the element that ends belongs, or NULL. */
static char **place_of(struct parser *parser, const char *element)
{
    struct document *document = parser->document;
    struct document_object none, *object = parser->object ?: &none;
    const struct {
        unsigned depth;
        const char *name;
        char **place;
    } places[] = {
        {3, "Key", &object->key},
        {3, "Size", &parser->size},
        {3, "ETag", &object->etag},
        {3, "Generation", &object->generation},
        {3, "LastModified", &object->modified},
        {2, "IsTruncated", &parser->truncated},
        {2, "NextContinuationToken", &document->next_token},
        {2, "EncodingType", &parser->encoding},
        {2, "Code", &document->code},
        {2, "Region", &document->region},
    };
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (places[i].depth == parser->depth && is_named(element, places[i].name))
            return parser->depth == 2 || parser->object ? places[i].place : NULL;
    return NULL;
}

static void end_object(struct parser *parser)
{
    struct document_object *object = parser->object;
    const char *size = parser->size;
    parser->object = NULL;
    if (!object->key || !size || !size_parse(&size, &object->size) || *size) {
        give_up(parser);
        return;
    }
    *parser->tail = object;
    parser->tail = &object->next;
}

static void on_end(void *context, const char *element)
{
    struct parser *parser = context;
    char **place = place_of(parser, element);
    if (place && parser->value.size > 0) {
        *place = arena_copy(&parser->document->memory, parser->value.data, parser->value.size);
        parser->out_of_memory |= !*place;
    }
    if (parser->depth-- == 2 && parser->object)
        end_object(parser);
}

/* No store sends one, and its entities could grow without bound. */
static void on_doctype(void *context, const char *name, const char *system, const char *public,
                       int has_subset)
{
    (void)name, (void)system, (void)public, (void)has_subset;
    give_up(context);
}

/* Stores write a space as '+'. False for a bad escape, or a NUL. */
static bool decode_key(char *key)
{
    char *to = key;
    for (const char *from = key; *from; from++, to++) {
        if (*from != '%') {
            *to = *from == '+' ? ' ' : *from;
            continue;
        }
        if (!from[1] || !from[2] || !strchr(HEX_DIGITS, from[1]) || !strchr(HEX_DIGITS, from[2]))
            return false;
        *to = (char)strtol((char[]){from[1], from[2], '\0'}, NULL, 16);
        if (!*to)
            return false;
        from += 2;
    }
    *to = '\0';
    return true;
}

/* A server that does not know `encoding-type` leaves the keys alone, and does not name an encoding. */
static bool finish_listing(struct parser *parser)
{
    struct document *document = parser->document;
    document->is_truncated =
        parser->truncated ? strcmp(parser->truncated, "false") != 0 : document->next_token != NULL;
    if (parser->encoding && strcmp(parser->encoding, "url") == 0)
        for (struct document_object *object = document->objects; object; object = object->next)
            if (!decode_key(object->key))
                return false;
    return true;
}

static bool means_cut(enum XML_Error error)
{
    return error == XML_ERROR_NO_ELEMENTS || error == XML_ERROR_UNCLOSED_TOKEN ||
           error == XML_ERROR_PARTIAL_CHAR || error == XML_ERROR_UNCLOSED_CDATA_SECTION;
}

feedfs_status document_parse(struct document *out, struct slice xml, feedfs_error *err)
{
    *out = (struct document){0};
    struct parser parser = {.expat = XML_ParserCreate(NULL), .document = out, .tail = &out->objects};
    if (!parser.expat)
        return error_nomem(err);
    XML_SetUserData(parser.expat, &parser);
    XML_SetElementHandler(parser.expat, on_start, on_end);
    XML_SetCharacterDataHandler(parser.expat, on_text);
    XML_SetStartDoctypeDeclHandler(parser.expat, on_doctype);
    XML_Parse(parser.expat, (const char *)xml.data, (int)min_u64(xml.size, INT_MAX), XML_TRUE);
    enum XML_Error error = XML_GetErrorCode(parser.expat);
    bool out_of_memory = parser.out_of_memory || parser.value.failed || error == XML_ERROR_NO_MEMORY;
    XML_ParserFree(parser.expat);
    text_free(&parser.value);
    if (means_cut(error))
        out->kind = DOCUMENT_CUT;
    else if (out->kind == DOCUMENT_LISTING && (error || parser.is_broken || !finish_listing(&parser)))
        out->kind = DOCUMENT_BROKEN_LISTING;
    return out_of_memory ? error_nomem(err) : FEEDFS_OK;
}

void document_free(struct document *document)
{
    arena_free(&document->memory);
    *document = (struct document){0};
}
