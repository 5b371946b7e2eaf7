/* Finds the callers in a sample of the top of a stack. */
#pragma once

#include "session/control.h"

struct walk {
    const struct control *control;
    const struct stack_sample *sample;
    uint64_t address, sp, fp; /* of the next frame */
    bool returns;             /* `address` is a return address */
};

struct walk walk_start(const struct control *control, const struct stack_sample *sample);
/* The next frame that lies in a known file, innermost first, or NULL. `vaddr` is inside the
 * instruction that it is running. */
struct traced_file *walk_next(struct walk *walk, uint64_t *vaddr);
