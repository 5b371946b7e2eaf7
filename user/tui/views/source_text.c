#include "tui/views/source_text.h"

#include "base/mem.h"
#include "base/regular_file.h"
#include "base/text.h"

#include <string.h>

#define MOST_BYTES (8 << 20)
#define MOST_SHOWN 300

/* The path is the target's word, so root shows only what anyone may read, and opens no device. */
static FILE *open_source(const char *path)
{
    struct stat status;
    int fd = *path == '/' ? regular_file_open(path, &status) : -1;

    if (fd >= 0 && status.st_size && status.st_size <= MOST_BYTES && status.st_mode & S_IROTH)
        return fdopen(fd, "r");
    mem_auto_close(&fd);
    return NULL;
}

char *source_text_line(const char *path, uint32_t line)
{
    AUTO_FCLOSE FILE *file = open_source(path);
    AUTO_FREE char *text = NULL;
    size_t size = 0;

    for (uint32_t at = 0; at < line; at++)
        if (!file || getline(&text, &size, file) < 0)
            return NULL;
    if (!text)
        return NULL;
    text[strcspn(text, "\r\n")] = '\0';
    for (char *tab = text; (tab = strchr(tab, '\t'));)
        *tab = ' ';

    AUTO_FREE char *shown = mem_printf("%.*s", MOST_SHOWN, text + strspn(text, " "));
    return text_clean(shown);
}
