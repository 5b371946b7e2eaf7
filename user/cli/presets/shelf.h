/* Where presets are kept: the user's folder, the machine's, and those that are built in. The first
 * of a name hides the others. */
#pragma once

#include "cli/presets/preset.h"

/* All zeroes is empty. */
struct preset_shelf {
    VEC(struct preset) presets;
    VEC(char *) faults; /* why each damaged one was left out */
};

void shelf_load(struct preset_shelf *shelf);
void shelf_free(struct preset_shelf *shelf);

/* A name, in any case, or the path of a file. */
int shelf_find(const char *name, struct preset *preset, struct error *err);
