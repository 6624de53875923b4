#include "tools/records/input.h"

#include <inttypes.h>

#include "codec/base/bounds.h"

#define NOT_UTF8 0xff

static int next_utf16_unit(struct input *input)
{
    int first = getc_unlocked(input->file), second = getc_unlocked(input->file);
    if (second == EOF)
        return EOF;
    return input->encoding == INPUT_UTF16_BIG ? first << 8 | second : second << 8 | first;
}

/* The first byte of the next character in UTF-8; the others wait. */
static int next_utf16(struct input *input)
{
    int code = next_utf16_unit(input);
    if (code < 0x80)
        return code;
    if (code >= 0xd800 && code < 0xdc00) {
        int low = next_utf16_unit(input);
        if (low < 0xdc00 || low >= 0xe000)
            return NOT_UTF8;
        code = 0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00);
    }
    int more = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    for (int i = 0; i < more; i++, code >>= 6)
        input->waiting[input->waiting_count++] = 0x80 | (code & 0x3f);
    return (0xff80 >> more & 0xff) | code;
}

static void detect_encoding(struct input *input)
{
    input->encoding = INPUT_UTF8;
    int first = getc_unlocked(input->file);
    if (first != 0xff && first != 0xfe)
        ungetc(first, input->file);
    else if (getc_unlocked(input->file) == (first ^ 1))
        input->encoding = first == 0xff ? INPUT_UTF16_LITTLE : INPUT_UTF16_BIG;
    else
        input->waiting[input->waiting_count++] = NOT_UTF8;
}

static int next_byte(struct input *input)
{
    int byte = input->waiting_count            ? input->waiting[--input->waiting_count]
               : input->encoding == INPUT_UTF8 ? getc_unlocked(input->file)
                                               : next_utf16(input);
    if (byte != EOF && input->copy)
        putc_unlocked(byte, input->copy);
    input->line_breaks += byte == '\r' || (byte == '\n' && input->previous != '\r');
    input->previous = byte;
    return byte;
}

static bool take(struct input *input, const char *expected)
{
    while (*expected)
        if (next_byte(input) != (uint8_t)*expected++)
            return false;
    return true;
}

/* What jansson gets in place of a word that starts with `byte` outside a string, or NULL to keep the byte. */
static const char *replacement(struct input *input, int byte)
{
    if (byte == 'N')
        return take(input, "aN") ? "{\"float\":\"nan\"}" : "N";
    if (byte == 'I')
        return take(input, "nfinity") ? "{\"float\":\"inf\"}" : "I";
    if (byte != '-')
        return NULL;
    static const char signed_digits[][3] = {"-0", "-1", "-2", "-3", "-4", "-5", "-6", "-7", "-8", "-9"};
    int next = next_byte(input);
    if (next >= '0' && next <= '9')
        return signed_digits[next - '0'];
    return next == 'I' && take(input, "nfinity") ? "{\"float\":\"-inf\"}" : "-?";
}

/* jansson rounds such a number, and leaves only strtod's errno behind. */
static void note_underflow(struct input *input)
{
    if (errno == ERANGE && !input->tiny_line)
        input->tiny_line = input->first_line;
}

/* One byte at a time, so that jansson takes nothing past the object's end. */
static size_t feed_jansson(void *buffer, size_t capacity, void *context)
{
    (void)capacity;
    struct input *input = context;
    if (errno == ENOMEM) /* jansson would drop a character and go on */
        return 0;
    note_underflow(input);
    if (!input->inserted || !*input->inserted) {
        int byte = next_byte(input);
        if (byte == EOF || ++input->object_bytes > MAX_RECORD_BYTES)
            return 0;
        input->inserted = input->in_string ? NULL : replacement(input, byte);
        input->in_string ^= byte == '"' && !input->escaped;
        input->escaped = byte == '\\' && !input->escaped;
        *(uint8_t *)buffer = byte;
    }
    if (input->inserted)
        *(char *)buffer = *input->inserted++;
    return 1;
}

/* Passes over what may stand between objects, and returns the byte after it. */
static int skip_between(struct input *input)
{
    for (;;) {
        int byte = next_byte(input);
        if (byte == (input->in_array ? ']' : '['))
            input->in_array = !input->in_array;
        else if (byte == 0xef ? !take(input, "\xbb\xbf") : byte <= 0 || !strchr(" \t\r\n,", byte))
            return byte;
    }
}

static feedfs_status explain(const struct input *input, const json_error_t *fault, feedfs_error *err)
{
    if (input->object_bytes > MAX_RECORD_BYTES)
        return error_set(err, FEEDFS_ERR_DATA, "the record's text is over the limit of %" PRIu64 " bytes",
                         MAX_RECORD_BYTES);
    switch (json_error_code(fault)) {
    case json_error_invalid_utf8:
        return error_set(err, FEEDFS_ERR_DATA, "not UTF-8 (%s); convert the text with iconv", fault->text);
    case json_error_numeric_overflow:
        return error_set(err, FEEDFS_ERR_DATA,
                         "%s: a record holds int64 and float32; quote it to keep it as text", fault->text);
    default:
        return error_set(err, FEEDFS_ERR_DATA, "not JSON: %s", fault->text);
    }
}

static feedfs_status read_object(struct input *input, json_t **object, feedfs_error *err)
{
    int byte = skip_between(input);
    input->first_line = input->line_breaks + 1;
    if (byte == EOF)
        return input->in_array ? error_set(err, FEEDFS_ERR_DATA, "the array of records has no end")
                               : FEEDFS_OK;
    if (byte != '{')
        return error_set(err, FEEDFS_ERR_DATA, "%s",
                         byte == 0x1f
                             ? "the input looks compressed; pipe it through zcat"
                             : "a record is a JSON object, such as {\"label\": 3, \"x\": [0.5, 1.5]}");
    input->inserted = "{";
    input->object_bytes = 0;
    json_error_t fault = {0};
    size_t flags = JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL;
    errno = 0;
    *object = json_load_callback(feed_jansson, input, flags, &fault);
    if (errno == ENOMEM) {
        json_decref(*object);
        *object = NULL;
        return error_nomem(err);
    }
    note_underflow(input);
    if (*object)
        return FEEDFS_OK;
    feedfs_status status = explain(input, &fault, err);
    if (fault.line > 1)
        error_prefix(err, "the record is still open on line %" PRIu64, input->first_line + fault.line - 1);
    return status;
}

feedfs_status input_next(struct input *input, json_t **object, feedfs_error *err)
{
    *object = NULL;
    if (input->encoding == INPUT_UNREAD)
        detect_encoding(input);
    feedfs_status status = read_object(input, object, err);
    if (!*object && ferror(input->file))
        return error_sys(err, errno, "cannot read the input");
    if (status != FEEDFS_OK)
        error_prefix(err, "line %" PRIu64, input->first_line);
    return status;
}
