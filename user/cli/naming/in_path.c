#include "cli/naming/in_path.h"

#include "base/mem.h"

#include <string.h>

char *in_path_find(const char *name)
{
    const char *at = strchr(name, '/') ? NULL : getenv("PATH");

    for (size_t length; at && *at; at += length + (at[length] == ':')) {
        length = strcspn(at, ":");
        AUTO_FREE char *path = mem_printf("%.*s/%s", (int)length, at, name);
        if (access(path, X_OK) == 0)
            return realpath(path, NULL);
    }
    return NULL;
}
