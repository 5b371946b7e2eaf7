/* The processors whose programs can be traced. */
#pragma once

enum arch {
    ARCH_X86_64,
    ARCH_ARM64,
};
