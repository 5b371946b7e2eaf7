/* The part of the event stream that says where threads run and wait.
 *
 * Stacks are unwound apart from the probe hits and come later, so they have an order of their own:
 *
 * - EVENT_STACK_TAKEN alone is in its thread's order. It comes at or after the `end_ns` of a sample
 *   and before the thread's next probe hit, so the scopes that are open at it are the sample's. One
 *   may serve several samples, and none is needed if no hit follows.
 * - The other events have no thread and name theirs inside, so they may follow EVENT_THREAD_END.
 * - A sample or a list of threads is delivered only once an EVENT_TICK has reached its time, or
 *   after the last probe hit of the run. One thread's samples are in order of time.
 * - EVENT_STACK_TICK says that every sample up to its time has been delivered. A run that takes
 *   stacks has one right after EVENT_START, and several a second from then on.
 * - Frames and stacks are described before their first use. An id may be described again, with a
 *   new meaning; a stack must then be described again too if it holds that frame.
 *
 * Recordings store the numbers of these enums, so they only ever grow at the end. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define STACK_MAX_DEPTH 1024    /* frames in one stack */
#define STACK_MAX_ID (1U << 20) /* ids of frames, and of stacks, run from 1 to below this */
#define STACK_MAX_THREADS 65536 /* in one list */

enum frame_kind {
    FRAME_NATIVE,
    FRAME_JIT,
    FRAME_KERNEL,
    FRAME_KIND_COUNT,
};

/* One line of one function. Text is raw; what is not known is NULL or 0. */
struct frame_info {
    const char *function; /* never NULL, and spelled as a scope of that function would be */
    const char *file;
    const char *module; /* the path of the program or library that holds it */
    uint32_t line;      /* that was running, or that made the call */
    uint8_t kind;       /* enum frame_kind */
    bool inlined;       /* into the frame outside it */
    bool probe_cost;    /* it, and all inside it, is the work of our own probes */
};

/* Whether it is the program's, as against the kernel's, the C library's or a language's runtime's.
 */
bool frame_is_own(const struct frame_info *frame);
/* False for code without a symbol, such as "server+0x64da0". */
bool frame_is_named(const struct frame_info *frame);

struct stack_info {
    const uint32_t *frames; /* ids, outermost first */
    uint32_t depth;
    bool complete; /* the unwinding reached the thread's root */
};

enum thread_state {
    THREAD_CPU,
    THREAD_RUNQUEUE,
    THREAD_BLOCKED,
    THREAD_STATE_COUNT,
};

/* A moment on the CPU, or one stretch of waiting. A thread that slept and then waited for a CPU has
 * two. A wait that is still under way may be sent any number of times, each time whole, and once
 * more when it ends: consumers count each part of it once, and none from before the run. */
struct thread_sample {
    uint32_t pid, tid;
    const char *thread_name;
    uint64_t end_ns;    /* of a wait under way, how far it is known to have lasted */
    uint64_t length_ns; /* of a wait, from its very start if that is known; 0 on the CPU */
    /* The time that it stands for: on the CPU the sampling period, and for a wait its length, or
     * more if only some of such short waits are sent. */
    uint64_t weight_ns;
    uint32_t stack; /* 0 if none could be had */
    uint8_t state;  /* enum thread_state */
    bool under_way;
    const char *wait;     /* a system call's name, "page-fault", "stopped", or NULL */
    const char *waker;    /* a thread's name, or the kernel's reason; NULL if unknown */
    uint32_t waker_stack; /* or 0 */
};

/* A thread as it is at one moment. */
struct thread_report {
    uint32_t pid, tid;
    const char *name;
    uint8_t state; /* enum thread_state */
    const char *wait;
    uint64_t waited_ns; /* so far, or 0 if unknown */
    uint32_t stack;     /* or 0 */
    uint32_t held_by;   /* the thread that holds the lock it waits for, as a `tid` here; or 0 */
};

/* "native", "jit", "kernel"; "cpu", "runqueue", "blocked". */
const char *frame_kind_name(enum frame_kind kind);
const char *thread_state_name(enum thread_state state);
