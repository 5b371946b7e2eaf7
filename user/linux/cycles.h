/* The cycle counter that batched markers read. */
#pragma once

#include <stdint.h>

static inline uint64_t cycles_read(void)
{
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    uint64_t ticks;

    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#endif
}
