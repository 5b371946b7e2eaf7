/* The processors whose programs can be traced. */
#pragma once

enum arch {
    ARCH_X86_64,
    ARCH_ARM64,
};

#ifdef __x86_64__
#define ARCH_HOST ARCH_X86_64
#else
#define ARCH_HOST ARCH_ARM64
#endif
