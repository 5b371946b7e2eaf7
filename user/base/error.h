/* Errors travel up as a negative errno and a sentence that names the thing, the cause and the
 * remedy. Only cli/ prints them. */
#pragma once

struct error {
    char text[1024];
};

/* Fills `err` and returns `code`, a negative errno. An argument may be `err->text` itself. */
int error_set(struct error *err, int code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
