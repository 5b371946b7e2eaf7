/* The functions that sampling has found on the target's stacks. */
#pragma once

#include "base/vec.h"

#include <stdint.h>

struct sampled_function {
    uint64_t device, inode, vaddr;
    uint64_t samples; /* with it anywhere on the stack */
};

/* All zeroes is empty; free it with vec_free(&hot.functions). */
struct hot_functions {
    VEC(struct sampled_function) functions;
    uint64_t samples;
};
