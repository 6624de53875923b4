/* Input: a byte that picks what a store or a credentials command says, and those words. */
#include "fs/source/remote/answer.h"
#include "fs/source/remote/documents.h"
#include "fs/source/remote/keys.h"
#include "tests/fuzz/harness.h"

void fuzz_prepare(void)
{
}

/* A version goes into a header and into files, and must match what it was made from. */
static void check_version(struct version_marks marks)
{
    char version[REMOTE_VERSION_BYTES];
    if (!version_make(version, marks))
        return;
    REQUIRE(version_compare(version, marks) == VERSION_SAME);
    for (const char *at = version; *at; at++)
        REQUIRE(*at >= ' ' && *at <= '~');
}

static void check_document(struct slice xml)
{
    struct document whole, half;
    REQUIRE(document_parse(&whole, xml, &fuzz_error) == FEEDFS_OK);
    REQUIRE(document_parse(&half, (struct slice){xml.data, xml.size / 2}, &fuzz_error) == FEEDFS_OK);
    bool may_be_compared = whole.kind == DOCUMENT_LISTING && half.kind == DOCUMENT_LISTING;
    const struct document_object *twin = half.objects;
    for (const struct document_object *object = whole.objects; object; object = object->next) {
        touch(slice_of(object->key));
        check_version((struct version_marks){object->etag, object->generation, 0});
        if (may_be_compared) { /* a cut listing never passes for a shorter one */
            REQUIRE(twin && strcmp(twin->key, object->key) == 0);
            twin = twin->next;
        }
    }
    document_free(&whole);
    document_free(&half);
}

static void check_head(struct slice head)
{
    struct answer answer = {0};
    while (head.size > 0) {
        const uint8_t *end = memchr(head.data, '\n', head.size);
        answer_add_line(&answer, take_bytes(&head, end ? (size_t)(end - head.data) + 1 : head.size));
    }
    REQUIRE(!answer.has_range || (answer.first <= answer.last && answer.last < INT64_MAX));
    check_version(answer_marks(&answer));
}

static void check_keys(struct slice output)
{
    struct keys keys = {0};
    if (explained(keys_parse(&keys, output, &fuzz_error)) == FEEDFS_OK) {
        REQUIRE(keys.id ? keys.secret : keys.token);
        REQUIRE(!strpbrk(keys.id ?: "", "\r\n") && !strpbrk(keys.token ?: "", "\r\n"));
    }
    keys_free(&keys);
}

void fuzz(struct slice input)
{
    static void (*const checks[])(struct slice) = {check_document, check_head, check_keys};
    uint8_t choice = take_byte(&input);
    checks[choice % COUNT_OF(checks)](input);
}
