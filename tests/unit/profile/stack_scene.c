#include "tests/unit/profile/stack_scene.h"

#include <string.h>

#define STACK_ID 1

uint32_t scene_stack(struct scene *scene, const char *functions)
{
    AUTO_FREE char *copy = mem_strdup(functions);
    uint32_t ids[16], depth = 0;

    for (char *rest = copy; rest; depth++) {
        struct frame_info frame = {strsep(&rest, " "), "app.c", .line = 10 * (depth + 1)};

        ids[depth] = depth + 1;
        scene_put(scene, (struct event){.type = EVENT_FRAME, .frame = {ids[depth], frame}});
    }
    scene_put(scene, (struct event){.type = EVENT_STACK, .stack = {STACK_ID, {ids, depth, true}}});
    return STACK_ID;
}

void scene_run(struct scene *scene, uint64_t at_ns, uint64_t weight_ns, const char *functions)
{
    struct thread_sample sample = {
        SCENE_PID,       scene->next.tid,        "worker",
        .end_ns = at_ns, .weight_ns = weight_ns, .stack = scene_stack(scene, functions)};

    scene_put(scene, (struct event){.type = EVENT_STACK_SAMPLE, .sample = &sample});
}

void scene_wait(struct scene *scene, uint32_t tid, uint64_t begin_ns, uint64_t end_ns,
                const char *wait, const char *functions, bool under_way)
{
    struct thread_sample sample = {SCENE_PID,
                                   tid,
                                   "worker",
                                   end_ns,
                                   end_ns - begin_ns,
                                   end_ns - begin_ns,
                                   scene_stack(scene, functions),
                                   THREAD_BLOCKED,
                                   under_way,
                                   .wait = wait};

    scene_put(scene, (struct event){.type = EVENT_STACK_SAMPLE, .sample = &sample});
}
