/* Allocation that never returns NULL, and resources that free themselves.
 *
 * Every table is bounded, so running out of memory aborts. That is safe for the target: nothing is
 * pinned, and the kernel removes the probes of a tracer that dies. */
#pragma once

#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define ARRAY_LEN(array) (sizeof(array) / sizeof((array)[0]))

#define AUTO(function) __attribute__((cleanup(function)))
#define AUTO_FREE AUTO(mem_auto_free)
#define AUTO_CLOSE AUTO(mem_auto_close)
#define AUTO_FCLOSE AUTO(mem_auto_fclose)

/* Zeroed room for `count` items. */
void *mem_alloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *mem_resize(void *old, size_t count, size_t size) __attribute__((returns_nonnull));
void *mem_copy(const void *bytes, size_t size) __attribute__((returns_nonnull));
/* NULL stays NULL. */
char *mem_strdup(const char *text);
char *mem_printf(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));

static inline void mem_auto_free(void *pointer)
{
    free(*(void **)pointer);
}

static inline void mem_auto_close(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}

static inline void mem_auto_fclose(FILE **file)
{
    if (*file)
        fclose(*file);
}
