/* What the fuzz targets share. A broken promise aborts, like any fault that the sanitizers find. */
#pragma once

#include "base/mem.h"

#include <stdint.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition)                                                                         \
    ((condition) ? (void)0 : (fprintf(stderr, "broken: %s\n", #condition), abort()))

/* The input up to its first NUL. The caller frees it. */
static inline char *fuzz_text(const uint8_t *data, size_t size)
{
    return mem_printf("%.*s", (int)strnlen((const char *)data, size),
                      size ? (const char *)data : "");
}

/* Whether `text`, with its NUL, lies inside the input. */
static inline int fuzz_holds(const uint8_t *data, size_t size, const char *text)
{
    size_t offset = (size_t)((uintptr_t)text - (uintptr_t)data);

    return offset < size && memchr(text, 0, size - offset);
}
