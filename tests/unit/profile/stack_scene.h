/* Samples for a scene. A stack is written as its functions, outermost first, with spaces between.
 * They are at lines 10, 20 and so on of app.c. */
#pragma once

#include "tests/unit/profile/scene.h"

/* Returns its id, which holds until the next one is described. */
uint32_t scene_stack(struct scene *scene, const char *functions);

/* Of the scene's thread. */
void scene_run(struct scene *scene, uint64_t at_ns, uint64_t weight_ns, const char *functions);
void scene_wait(struct scene *scene, uint32_t tid, uint64_t begin_ns, uint64_t end_ns,
                const char *wait, const char *functions, bool under_way);
