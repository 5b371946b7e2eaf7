#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

int error_set(struct error *err, int code, const char *format, ...)
{
    struct error formatted;
    va_list args;

    va_start(args, format);
    vsnprintf(formatted.text, sizeof formatted.text, format, args);
    va_end(args);
    *err = formatted;
    return code;
}
