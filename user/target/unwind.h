/* Finds the callers in a sample of the top of a stack. */
#pragma once

#include "target/target.h"

struct stack_sample {
    pid_t pid;
    uint64_t address;
    struct sampled_stack stack; /* all zeroes if it could not be read */
};

struct walk {
    const struct target_set *target;
    const struct stack_sample *sample;
    uint64_t address, sp, fp; /* of the next frame */
    bool returns;             /* `address` is a return address */
};

struct walk walk_start(const struct target_set *target, const struct stack_sample *sample);
/* The next frame that lies in a known file, innermost first, or NULL. `vaddr` is inside the
 * instruction that it is running. */
struct target_file *walk_next(struct walk *walk, uint64_t *vaddr);
