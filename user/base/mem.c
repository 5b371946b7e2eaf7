#include "base/mem.h"

#include <stdarg.h>
#include <string.h>

static void *checked(void *pointer)
{
    if (!pointer) {
        fputs("scopetop: out of memory\n", stderr);
        abort();
    }
    return pointer;
}

void *mem_alloc(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size ? size : 1));
}

void *mem_resize(void *old, size_t count, size_t size)
{
    return checked(reallocarray(old, count ? count : 1, size ? size : 1));
}

void *mem_copy(const void *bytes, size_t size)
{
    void *copy = mem_alloc(1, size);

    return size ? memcpy(copy, bytes, size) : copy;
}

char *mem_strdup(const char *text)
{
    return text ? checked(strdup(text)) : NULL;
}

char *mem_printf(const char *format, ...)
{
    char *text;
    va_list args;

    va_start(args, format);
    if (vasprintf(&text, format, args) < 0)
        text = NULL;
    va_end(args);
    return checked(text);
}
