#include "cache/system/path.h"

#include <stdio.h>
#include <stdlib.h>

bool path_make_real(const char *path, char resolved[PATH_MAX])
{
    char parts[PATH_MAX], next[PATH_MAX], *rest = NULL;
    if (snprintf(parts, sizeof parts, "%s", path) >= PATH_MAX ||
        !realpath(path[0] == '/' ? "/" : ".", resolved))
        return false;
    for (char *part = strtok_r(parts, "/", &rest); part; part = strtok_r(NULL, "/", &rest)) {
        if (strcmp(part, "..") == 0) {
            char *slash = strrchr(resolved, '/');
            slash[slash == resolved] = '\0';
        } else if (strcmp(part, ".") != 0) {
            if (snprintf(next, sizeof next, "%s/%s", resolved[1] ? resolved : "", part) >= PATH_MAX)
                return false;
            if (!realpath(next, resolved))
                memcpy(resolved, next, strlen(next) + 1);
        }
    }
    return true;
}

bool path_within(const char *path, const char *folder)
{
    size_t size = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    return strncmp(path, folder, size) == 0 && (path[size] == '/' || path[size] == '\0');
}
