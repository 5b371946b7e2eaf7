#include "stream/stacks.h"

#include <string.h>

static bool starts_with_any(const char *text, const char *const *starts)
{
    while (text && *starts && strncmp(text, *starts, strlen(*starts)) != 0)
        starts++;
    return text && *starts;
}

bool frame_is_own(const struct frame_info *frame)
{
    static const char *const modules[] = {"libc.so", "libc-2",     "libpthread", "ld-linux",
                                          "ld-musl", "libstdc++",  "libc++",     "libgcc_s",
                                          "[vdso]",  "linux-vdso", NULL};
    /* What is linked into the program itself has only its name to go by. */
    static const char *const functions[] = {
        "std::",    "<std::",   "core::", "<core::", "alloc::",   "<alloc::", "__", "pthread_",
        "runtime.", "syscall.", "_start", "sync.",   "internal/", "runtime/", NULL};
    static const char *const files[] = {"/usr/include/", "/rustc/",        "library/std/",
                                        "library/core/", "library/alloc/", NULL};

    return frame->kind != FRAME_KERNEL && !frame->probe_cost &&
           !starts_with_any(frame->module ? basename(frame->module) : NULL, modules) &&
           !starts_with_any(frame->function, functions) && !starts_with_any(frame->file, files);
}

/* A recording has no flag for this, only the frame's text. So the spellings "[FILE]" and
 * "FILE+0xOFFSET" (docs/stacks.md) are part of its format, and must not change. */
bool frame_is_named(const struct frame_info *frame)
{
    return frame->function[0] != '[' && !strstr(frame->function, "+0x");
}

const char *frame_kind_name(enum frame_kind kind)
{
    static const char *const names[FRAME_KIND_COUNT] = {"native", "jit", "kernel"};

    return names[kind];
}

const char *thread_state_name(enum thread_state state)
{
    static const char *const names[THREAD_STATE_COUNT] = {"cpu", "runqueue", "blocked"};

    return names[state];
}
