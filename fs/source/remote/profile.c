#include "fs/source/remote/profile.h"

#include <fcntl.h>

#include "codec/base/text_file.h"

#define FILE_LIMIT (16 << 20)
#define BLANKS " \t"

static char *trimmed(char *text, const char *unwanted)
{
    text += strspn(text, unwanted);
    for (size_t size = strlen(text); size > 0 && strchr(unwanted, text[size - 1]); size--)
        text[size - 1] = '\0';
    return text;
}

static void cut_comment(char *line)
{
    for (char *at = line; *at; at++) {
        if ((*at == '#' || *at == ';') && (at == line || strchr(BLANKS, at[-1]))) {
            *at = '\0';
            return;
        }
    }
}

/* `title` follows a '['. */
static bool names_profile(char *title, const char *name, bool is_config)
{
    *strchrnul(title, ']') = '\0';
    title = trimmed(title, BLANKS);
    size_t word = strlen("profile");
    if (is_config && strncmp(title, "profile", word) == 0 && strspn(title + word, BLANKS) > 0)
        return strcmp(trimmed(title + word, BLANKS "\"'"), name) == 0;
    return strcmp(title, name) == 0 && (!is_config || strcmp(name, "default") == 0);
}

/* False when out of memory. */
static bool add_value(struct profile *profile, char *line)
{
    char *sign = strpbrk(line, "=:");
    if (!sign)
        return true;
    *sign = '\0';
    for (char *at = line; *at; at++)
        if (*at >= 'A' && *at <= 'Z')
            *at += 'a' - 'A';
    const char *value = trimmed(sign + 1, BLANKS "\"");
    const char *copy = arena_copy(&profile->values.memory, value, strlen(value));
    return copy && string_map_put(&profile->values, slice_of(trimmed(line, BLANKS)), &copy, sizeof copy);
}

static bool parse(struct profile *profile, char *text, const char *name, bool is_config)
{
    bool inside = false;
    size_t key_indent = SIZE_MAX; /* a line indented further belongs to the key above, as under `s3 =` */
    for (char *line; (line = strsep(&text, "\r\n"));) {
        size_t indent = strspn(line, BLANKS);
        cut_comment(line);
        line = trimmed(line, BLANKS);
        if (*line == '[') {
            inside = names_profile(line + 1, name, is_config);
            profile->found |= inside;
            key_indent = SIZE_MAX;
        } else if (inside && *line && indent <= key_indent) {
            key_indent = indent;
            if (!add_value(profile, line))
                return false;
        }
    }
    return true;
}

feedfs_status profile_read(struct profile *profile, const char *path, const char *name, bool is_config,
                           feedfs_error *err)
{
    if (!path)
        return FEEDFS_OK;
    struct text raw = {0}, text = {0};
    feedfs_status status = FEEDFS_OK;
    int number = text_file_read_fd(&raw, open(path, O_RDONLY | O_CLOEXEC), FILE_LIMIT);
    const char *problem = number ? NULL : text_file_decode(&text, text_slice(&raw));
    if (number == ENOMEM || raw.failed || text.failed)
        status = error_nomem(err);
    else if (number && number != ENOENT && number != ENOTDIR)
        status = error_sys(err, number, "cannot read %s", path);
    else if (problem)
        status = error_set(err, FEEDFS_ERR_IO, "%s is %s; save it as UTF-8", path, problem);
    else
        status = parse(profile, text.data, name, is_config) ? FEEDFS_OK : error_nomem(err);
    text_free(&raw);
    text_free(&text);
    return status;
}

const char *profile_value(const struct profile *profile, const char *key)
{
    const char *const *value = string_map_find(&profile->values, slice_of(key));
    return value && **value ? *value : NULL;
}

void profile_free(struct profile *profile)
{
    string_map_free(&profile->values);
    profile->found = false;
}
