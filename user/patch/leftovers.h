/* Finds the areas that a process maps, whoever made them, and undoes their patches. */
#pragma once

#include "patch/editor.h"

bool leftovers_is_area(const struct mapping *mapping);
/* NULL if it cannot be opened, or was never finished. */
struct area *leftovers_open(const struct maps *maps, const struct mapping *mapping);

/* Undoes what no other tracer holds, in one area or in all that the process maps. The first works
 * for a tracer's own area too, which must be locked. Each fails if it cannot get at the code. */
int leftovers_sweep_area(pid_t pid, const struct maps *maps, struct area *area,
                         struct sweep *sweep);
int leftovers_sweep(pid_t pid, const struct maps *maps, struct sweep *sweep);

/* Erases the stub of a tracer that died while it had borrowed a thread. */
void leftovers_erase_stubs(pid_t pid, const struct maps *maps);
