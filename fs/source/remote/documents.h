/* The XML that a store answers with: a page of a listing, or an error. */
#ifndef FEEDFS_FS_SOURCE_REMOTE_DOCUMENTS_H
#define FEEDFS_FS_SOURCE_REMOTE_DOCUMENTS_H

#include "codec/base/arena.h"
#include "codec/base/error.h"

/* A string that the document lacks is NULL. */
struct document_object {
    struct document_object *next;
    char *key, *etag, *generation, *modified; /* `key` is there, and decoded */
    uint64_t size;
};

enum document_kind {
    DOCUMENT_OTHER,
    DOCUMENT_CUT, /* it is XML as far as it goes */
    DOCUMENT_BROKEN_LISTING,
    DOCUMENT_LISTING,
    DOCUMENT_ERROR,
};

struct document {
    enum document_kind kind;
    struct document_object *objects;
    char *next_token;
    bool is_truncated;
    char *code, *region; /* of an error. Its other members may repeat our secrets */
    struct arena memory;
};

/* Only a shortage of memory is a failure. Free the document in either case. */
feedfs_status document_parse(struct document *out, struct slice xml, feedfs_error *err);
void document_free(struct document *document);

/* Reads the digits at `*text`, and moves past them. False if there are none, or too many for a file's size.
 */
bool size_parse(const char **text, uint64_t *out);

#endif
