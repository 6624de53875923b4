#include "tools/records/input.h"

#include <inttypes.h>

#include "codec/base/bounds.h"
#include "codec/base/text_file.h"

#define NOT_UTF8 "\xff" /* stands in for bytes that cannot be converted, so that jansson refuses them */
#define BLOCK_UNITS 4096

/* Converts the next block of UTF-16, as if it were a file of its own with the input's byte order mark. */
static void convert_block(struct input *input)
{
    uint16_t units[1 + BLOCK_UNITS + 1] = {input->utf16_mark};
    size_t count = 1 + fread(units + 1, sizeof *units, BLOCK_UNITS, input->file);
    uint16_t last = input->utf16_mark == 0xfeff ? units[count - 1] : __builtin_bswap16(units[count - 1]);
    if ((last & 0xfc00) == 0xd800) /* the first half of a surrogate pair */
        count += fread(units + count, sizeof *units, 1, input->file);
    text_clear(&input->converted);
    input->converted_taken = 0;
    if (text_file_decode(&input->converted, (struct slice){(const uint8_t *)units, count * sizeof *units}))
        text_add(&input->converted, NOT_UTF8);
}

static feedfs_status detect_encoding(struct input *input, feedfs_error *err)
{
    input->started = true;
    int first = getc_unlocked(input->file);
    if (first != 0xff && first != 0xfe) {
        ungetc(first, input->file);
    } else if (getc_unlocked(input->file) != (first ^ 1)) {
        text_add(&input->converted, NOT_UTF8);
    } else {
        input->utf16_mark = (first ^ 1) << 8 | first;
        const char *fault =
            text_file_decode(&input->converted, (struct slice){(const uint8_t *)&input->utf16_mark, 2});
        if (fault)
            return error_set(err, FEEDFS_ERR_DATA, "the input is %s; save it as UTF-8", fault);
    }
    return FEEDFS_OK;
}

static int next_utf8_byte(struct input *input)
{
    if (input->utf16_mark && input->converted_taken == input->converted.size)
        convert_block(input);
    if (input->converted_taken < input->converted.size)
        return (uint8_t)input->converted.data[input->converted_taken++];
    return input->utf16_mark ? EOF : getc_unlocked(input->file);
}

static int next_byte(struct input *input)
{
    int byte = next_utf8_byte(input);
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

/* jansson rounds a number that is too near 0, and leaves only strtod's errno behind. */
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
    if (!input->started)
        TRY(detect_encoding(input, err));
    feedfs_status status = read_object(input, object, err);
    if (!*object && input->converted.failed)
        return error_nomem(err);
    if (!*object && ferror(input->file))
        return error_sys(err, errno, "cannot read the input");
    if (status != FEEDFS_OK)
        error_prefix(err, "line %" PRIu64, input->first_line);
    return status;
}
