/* The clocks. Logic takes time as an argument; only code that waits or stamps calls these. */
#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)

/* 0 if the clock cannot be read, as for the CPU clock of a process that has ended. */
static inline uint64_t clock_read_ns(clockid_t clock)
{
    struct timespec now = {0};

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

static inline uint64_t clock_now_ns(void)
{
    return clock_read_ns(CLOCK_MONOTONIC);
}

/* The same as BPF reads it, outside any time namespace; see proc_clock_offset_ns(). */
static inline uint64_t clock_kernel_ns(int64_t offset_ns)
{
    return clock_now_ns() - (uint64_t)offset_ns;
}
