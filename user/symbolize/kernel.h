/* What a kernel stack means, told from the names of its functions. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct kernel_path {
    /* The frames worth showing, as indexes from the innermost: those of the tracer and of the
     * scheduler are before them, and the kernel's entry code is after them. */
    size_t first, end;
    bool page_fault;
    bool stopped;          /* by a signal, a debugger or a freezer */
    bool probe;            /* it is handling a uprobe, or in our programs in the scheduler */
    const char *interrupt; /* "timer interrupt", if the thread is only a bystander; or NULL */
};

/* What a function's name says. */
uint32_t kernel_traits(const char *function);
/* `traits` are those of each frame, innermost first. `traced`: it was taken at a tracepoint. */
struct kernel_path kernel_path_of(const uint32_t *traits, size_t depth, bool traced);

/* "futex", for this machine's architecture; NULL if this build does not know the number. */
const char *kernel_system_call_name(int64_t number);
