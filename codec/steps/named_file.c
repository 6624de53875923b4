#include "codec/steps/named_file.h"

#include <stdlib.h>

const char *named_file_path(struct parser *parser, const char *name)
{
    struct text path = {0};
    const char *folder = parser->folder ? parser->folder : ".";
    if (name[0] != '/') {
        char *real = realpath(folder, NULL);
        text_printf(&path, "%s/", real ? real : folder);
        free(real);
    }
    text_add(&path, name);
    const char *copy = path.failed ? NULL : arena_copy(parser->memory, path.data, path.size);
    text_free(&path);
    return copy;
}
