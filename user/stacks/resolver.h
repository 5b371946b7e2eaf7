/* From what BPF has captured to a stack of named frames. */
#pragma once

#include "base/text.h"
#include "stacks/kernel_frames.h"
#include "stacks/spaces.h"
#include "stacks/tally.h"

/* Deeper stacks keep their innermost frames, and are incomplete. */
#define RESOLVER_MAX_FRAMES 512

struct resolver {
    struct ids ids;
    struct spaces spaces;
    struct kernel_frames kernel;
    struct function_tally *tally; /* is given the functions that are worth timing; may be NULL */
    uint64_t tallied_wait_ns;
    bool innermost_only;
};

/* One capture, resolved. */
struct resolved {
    uint32_t frames[STACK_MAX_DEPTH]; /* innermost last; the kernel's follow the user's */
    uint32_t user_depth, depth;
    bool complete;
    struct short_text wait; /* the system call, "page-fault" or "stopped"; may be empty */
    const char *interrupt;  /* see struct kernel_path */
};

/* Loads what nearly every stack needs: the names of the kernel, the program and the C library. */
void resolver_read_ahead(struct resolver *resolver, pid_t pid);
void resolver_free(struct resolver *resolver);

void resolver_run(struct resolver *resolver, const struct capture *capture,
                  struct unwind_memory stack, struct resolved *out);
/* The id of the whole stack, or of the user's part alone. 0 if that has no frames. */
uint32_t resolver_stack(struct resolver *resolver, const struct resolved *resolved,
                        bool with_kernel);

/* The number of the system call that the thread is in, or -1. */
int64_t capture_system_call(const struct capture *capture);
uint64_t capture_argument(const struct capture *capture, size_t nth);
