#include "cli/message.h"

#include "base/mem.h"
#include "base/text.h"

#include <stdarg.h>

__attribute__((format(printf, 2, 0))) static void print_line(const char *prefix, const char *format,
                                                             va_list args)
{
    AUTO_FREE char *raw = NULL;

    if (vasprintf(&raw, format, args) < 0)
        abort();
    AUTO_FREE char *clean = text_clean(raw);
    fprintf(stderr, "scopetop: %s%s\n", prefix, clean);
}

#define PRINT_LINE(prefix, format)                                                                 \
    do {                                                                                           \
        va_list args;                                                                              \
        va_start(args, format);                                                                    \
        print_line(prefix, format, args);                                                          \
        va_end(args);                                                                              \
    } while (0)

void message_note(const char *format, ...)
{
    PRINT_LINE("", format);
}

void message_warning(const char *format, ...)
{
    PRINT_LINE("warning: ", format);
}

int message_error(const char *format, ...)
{
    PRINT_LINE("error: ", format);
    return EXIT_FAILED;
}

int message_usage(const struct command *command, const char *format, ...)
{
    PRINT_LINE("error: ", format);
    fprintf(stderr, "See 'scopetop %s%s--help'.\n", command->name ? command->name : "",
            command->name ? " " : "");
    return EXIT_USAGE;
}
