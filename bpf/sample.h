/* What crosses between the BPF programs that take stacks and user space. */
#pragma once

#include <linux/types.h>

#define CAPTURE_PAGE 4096
#define CAPTURE_MAX_PAGES 32
#define CAPTURE_REGISTERS 36 /* the first words of struct pt_regs, on either architecture */
#define CAPTURE_KERNEL_FRAMES 64
#define CAPTURE_CHAIN 64
/* An x86-64 function may keep this much below its stack pointer. */
#define CAPTURE_RED_ZONE 128

/* A thread that hits probes has every wait of this length taken, to explain its slow calls. */
#define LONG_WAIT_NS 10000000
#define MAX_QUANTUM_NS 1000000000
/* Waits that may be taken between two looks of the reader before BPF slows down by itself. */
#define WAIT_BURST 256

enum stack_mode {
    STACKS_NONE,
    STACKS_INNERMOST, /* only the function that is running */
    STACKS_WHOLE,     /* with waits and wakers */
};

/* Shared memory. */
struct sampler_switches {
    /* A wait this long is always taken. Shorter ones are taken once for each quantum that they add
     * up to, so in proportion to their length, and each then stands for a quantum. */
    __u64 quantum_ns;
    __u64 period_ns; /* of the timer */
    __u64 wake_bytes;
    __u32 stride; /* one tick in so many is a sample */
    __u32 waits_taken, samples_taken, lost;
    __u8 on, waits, wake_sent;
};

enum capture_type {
    CAPTURE_RUNNING,
    CAPTURE_WAIT,  /* taken when the thread runs again, and so knows the length */
    CAPTURE_WAKER, /* comes before the wait that it ends */
    CAPTURE_THREAD,
};

enum capture_flag {
    CAPTURE_OUTSIDER = 1 << 0, /* there are no registers and no memory */
    CAPTURE_IN_PROBE = 1 << 1,
    CAPTURE_ON_CPU = 1 << 2,
    CAPTURE_ASLEEP = 1 << 3,
    CAPTURE_TOP_KNOWN = 1 << 4, /* else `stack_end` is a guess, and may not be mapped */
};

/* In the ring it is followed by the stack's pages, from the one that holds `stack_start`. */
struct capture {
    __u8 type, flags;
    __u16 kernel_depth;
    __u32 pid, tid;
    __u32 woken_tid;
    char name[16];
    __u64 time_ns;
    /* The wait, which for a waker is that of `woken_tid`. */
    __u64 out_ns, ready_ns;
    /* What the running, or each part of the wait, stands for at least; 0 if it was passed over. */
    __u64 running_ns, blocked_ns, runqueue_ns;
    __u64 stack_start, stack_end;
    /* While the kernel runs a probed instruction out of line: where, and where it belongs. */
    __u64 slot_address, probed_address;
    __u64 registers[CAPTURE_REGISTERS];
    __u64 kernel[CAPTURE_KERNEL_FRAMES]; /* innermost first */
    /* The return addresses along the frame pointers, up to a 0. They lead on to another stack. */
    __u64 chain[CAPTURE_CHAIN];
};

/* What the iterator gives for each thread. It copies no memory. */
struct thread_capture {
    struct capture capture;
    __u64 switches; /* while this stays the same, so does the stack of a thread off the CPU */
    __u32 pid_namespace, own_tid; /* the id that the thread itself knows */
};
