/* A real trampoline in this process, whose records nobody reads: for measuring what a hit costs. */
#pragma once

#include "patch/area.h"

struct specimen {
    void (*hit)(void); /* NULL if it could not be made */
    char *memory;
};

struct specimen specimen_make(void);
void specimen_free(struct specimen *specimen);
