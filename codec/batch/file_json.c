/* A reader parses a header for every batch, so this parser takes one pass and reuses its memory. */
#include "codec/batch/file.h"

#include "codec/base/text.h"

struct parser {
    const uint8_t *start, *at, *end;
    char *strings; /* where the next string goes; with its NUL, each is shorter than its JSON */
    const char *format, *epoch, *batch, *rows, *traits;
    feedfs_error *err;
};

static feedfs_status expected(const struct parser *parser, const char *what)
{
    return error_set(parser->err, FEEDFS_ERR_DATA, "damaged batch header: expected %s at byte %td", what,
                     parser->at - parser->start + HEADER_LENGTH_BYTES);
}

static void skip_spaces(struct parser *parser)
{
    while (parser->at < parser->end &&
           (*parser->at == ' ' || *parser->at == '\n' || *parser->at == '\r' || *parser->at == '\t'))
        parser->at++;
}

static bool take(struct parser *parser, char mark)
{
    skip_spaces(parser);
    if (parser->at == parser->end || *parser->at != (uint8_t)mark)
        return false;
    parser->at++;
    return true;
}

static feedfs_status need(struct parser *parser, char mark)
{
    return take(parser, mark) ? FEEDFS_OK : expected(parser, (char[]){'\'', mark, '\'', 0});
}

/* Reads "uXXXX". */
static bool read_code_unit(struct parser *parser, uint32_t *unit)
{
    if (parser->end - parser->at < 5 || *parser->at++ != 'u')
        return false;
    *unit = 0;
    for (int i = 0; i < 4; i++) {
        unsigned digit = *parser->at - (unsigned)'0', letter = (*parser->at | 0x20U) - 'a';
        if (digit > 9 && letter > 5)
            return false;
        *unit = *unit << 4 | (digit <= 9 ? digit : letter + 10);
        parser->at++;
    }
    return true;
}

static bool read_unicode_escape(struct parser *parser)
{
    uint32_t code, low;
    if (!read_code_unit(parser, &code) || code == 0 || (code & 0xfc00) == 0xdc00)
        return false;
    if ((code & 0xfc00) == 0xd800) {
        if (parser->at == parser->end || *parser->at++ != '\\' || !read_code_unit(parser, &low) ||
            (low & 0xfc00) != 0xdc00)
            return false;
        code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
    }
    parser->strings += utf8_encode(code, parser->strings);
    return true;
}

/* Reads what follows a backslash. */
static bool read_escape(struct parser *parser)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    for (size_t i = 0; letters[i] && parser->at < parser->end; i++) {
        if (*parser->at == (uint8_t)letters[i]) {
            *parser->strings++ = meanings[i];
            parser->at++;
            return true;
        }
    }
    return read_unicode_escape(parser);
}

static bool read_wide_character(struct parser *parser)
{
    uint32_t code;
    size_t size = utf8_decode((struct slice){parser->at, (size_t)(parser->end - parser->at)}, &code);
    memcpy(parser->strings, parser->at, size);
    parser->strings += size;
    parser->at += size;
    return size > 0;
}

static void read_plain_characters(struct parser *parser)
{
    const uint8_t *at = parser->at, *end = parser->end;
    char *out = parser->strings;
    while (at < end && *at >= 0x20 && *at < 0x80 && *at != '"' && *at != '\\')
        *out++ = (char)*at++;
    parser->at = at;
    parser->strings = out;
}

static feedfs_status read_string(struct parser *parser, const char **out)
{
    TRY(need(parser, '"'));
    *out = parser->strings;
    for (;;) {
        read_plain_characters(parser);
        if (parser->at == parser->end || *parser->at < 0x20)
            return expected(parser, "the end of a string");
        if (*parser->at == '"')
            break;
        if (*parser->at == '\\') {
            parser->at++;
            if (!read_escape(parser))
                return expected(parser, "a valid escape");
        } else if (!read_wide_character(parser)) {
            return expected(parser, "UTF-8");
        }
    }
    parser->at++;
    *parser->strings++ = 0;
    return FEEDFS_OK;
}

/* Digits as JSON has them, up to INT64_MAX. Returns their end, or NULL. */
static const uint8_t *scan_number(const uint8_t *at, const uint8_t *end, uint64_t *value)
{
    const uint8_t *first = at;
    for (*value = 0; at < end && *at >= '0' && *at <= '9'; at++)
        *value = *value * 10 + (*at - '0');
    bool valid = at > first && at - first <= 19 && *value <= INT64_MAX && (*first != '0' || at == first + 1);
    return valid ? at : NULL;
}

static feedfs_status read_numbers(struct parser *parser, uint64_t *values, unsigned most, unsigned *count)
{
    *count = 0;
    TRY(need(parser, '['));
    if (take(parser, ']'))
        return FEEDFS_OK;
    do {
        skip_spaces(parser);
        const uint8_t *end = scan_number(parser->at, parser->end, &values[(*count)++]);
        if (!end)
            return expected(parser, "a size");
        parser->at = end;
    } while (*count < most && take(parser, ','));
    return need(parser, ']');
}

static feedfs_status read_key(struct parser *parser, const char **key)
{
    TRY(read_string(parser, key));
    return need(parser, ':');
}

static const char **metadata_field(struct parser *parser, const char *key)
{
    static const char *const keys[] = {"format", "epoch", "batch", "rows", "tensors"};
    const char **fields[] = {&parser->format, &parser->epoch, &parser->batch, &parser->rows, &parser->traits};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (strcmp(key, keys[i]) == 0)
            return fields[i];
    }
    return NULL;
}

static feedfs_status read_metadata(struct parser *parser)
{
    TRY(need(parser, '{'));
    if (take(parser, '}'))
        return FEEDFS_OK;
    do {
        const char *key, *unknown;
        TRY(read_key(parser, &key));
        const char **field = metadata_field(parser, key);
        if (field && *field)
            return expected(parser, "each key only once");
        TRY(read_string(parser, field ? field : &unknown));
    } while (take(parser, ','));
    return need(parser, '}');
}

static feedfs_status read_tensor(struct parser *parser, struct file_tensor *tensor)
{
    const char *code = NULL;
    bool has_shape = false;
    uint64_t span[2] = {0};
    unsigned ends = 0;
    TRY(need(parser, '{'));
    do {
        const char *key;
        TRY(read_key(parser, &key));
        if (!code && strcmp(key, "dtype") == 0) {
            TRY(read_string(parser, &code));
        } else if (!has_shape && strcmp(key, "shape") == 0) {
            TRY(read_numbers(parser, tensor->shape, MAX_FILE_RANK, &tensor->rank));
            has_shape = true;
        } else if (!ends && strcmp(key, "data_offsets") == 0) {
            TRY(read_numbers(parser, span, 2, &ends));
        } else {
            return expected(parser, "only dtype, shape and data_offsets");
        }
    } while (take(parser, ','));
    if (!code || !has_shape || ends != 2 || span[1] < span[0])
        return expected(parser, "a dtype, a shape and two rising data_offsets");
    if (!dtype_from_code(code, &tensor->dtype))
        return error_set(parser->err, FEEDFS_ERR_DATA, "tensor '%s' has the unknown dtype '%s'", tensor->name,
                         code);
    tensor->offset = HEADER_LENGTH_BYTES + (uint64_t)(parser->end - parser->start) + span[0];
    tensor->size = span[1] - span[0];
    return need(parser, '}');
}

static feedfs_status read_members(struct parser *parser, struct batch_file *file)
{
    TRY(need(parser, '{'));
    do {
        const char *name;
        TRY(read_key(parser, &name));
        if (strcmp(name, "__metadata__") == 0) {
            TRY(read_metadata(parser));
            continue;
        }
        struct file_tensor tensor = {.name = name};
        TRY(read_tensor(parser, &tensor));
        if (!vector_push(&file->parsed, tensor))
            return error_nomem(parser->err);
    } while (take(parser, ','));
    TRY(need(parser, '}'));
    skip_spaces(parser);
    return parser->at == parser->end ? FEEDFS_OK : expected(parser, "only spaces");
}

static bool whole_number(const char *text, uint64_t *value)
{
    if (!text)
        return false;
    struct slice digits = slice_of(text);
    return scan_number(digits.data, digits.data + digits.size, value) == digits.data + digits.size;
}

static feedfs_status keep_metadata(const struct parser *parser, struct batch_file *file)
{
    if (!parser->format)
        return error_set(parser->err, FEEDFS_ERR_DATA, "a safetensors file, but not a feedfs batch");
    if (strcmp(parser->format, BATCH_FORMAT) != 0)
        return error_set(parser->err, FEEDFS_ERR_DATA,
                         "the file's format is '%s', and this version of feedfs reads '" BATCH_FORMAT "'",
                         parser->format);
    if (!whole_number(parser->epoch, &file->epoch) || !whole_number(parser->batch, &file->batch) ||
        !whole_number(parser->rows, &file->rows) || !parser->traits)
        return error_set(parser->err, FEEDFS_ERR_DATA,
                         "damaged batch header: its metadata lacks a valid epoch, batch, rows or tensors");
    file->traits = parser->traits;
    return FEEDFS_OK;
}

feedfs_status batch_file_read_json(struct batch_file *file, struct slice json, feedfs_error *err)
{
    file->tensor_count = file->parsed.count = 0;
    if (!vector_reserve(&file->strings, json.size + 1))
        return error_nomem(err);
    struct parser parser = {.start = json.data,
                            .at = json.data,
                            .end = json.data + json.size,
                            .strings = file->strings.items,
                            .err = err};
    file->data_offset = HEADER_LENGTH_BYTES + json.size;
    TRY(read_members(&parser, file));
    file->tensors = file->parsed.items;
    file->tensor_count = file->parsed.count;
    return keep_metadata(&parser, file);
}
