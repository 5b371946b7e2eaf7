#include "tests/unit/profile/scene.h"

#include <string.h>

void scene_put(struct scene *scene, struct event event)
{
    struct event_sink sink = pair_sink(scene->pairer);

    event_put(&sink, &event);
}

void scene_thread(struct scene *scene, uint32_t pid, uint32_t tid, const char *name)
{
    scene_put(scene,
              (struct event){.type = EVENT_THREAD, .tid = tid, .thread = {pid, name, "server"}});
}

void scene_start(struct scene *scene, const struct run_info *run)
{
    static const struct run_info plain = {.host = "host", .target = "server (100)"};

    scene->scope_count = 0;
    scene->next = (struct event){.type = EVENT_PROBE, .tid = SCENE_PID + 1, .cost = COST_EMULATED};
    scene_put(scene, (struct event){.type = EVENT_START, .run = run ? run : &plain});
    for (uint32_t i = 0; i < 3; i++)
        scene_thread(scene, SCENE_PID, SCENE_PID + i, "worker");
}

struct scene scene_new(enum profile_split split, const struct run_info *run)
{
    struct scene scene = {.profile = profile_new(split)};

    scene.pairer = pair_new(profile_observer(scene.profile));
    scene_start(&scene, run);
    return scene;
}

void scene_free(struct scene *scene)
{
    pair_free(scene->pairer);
    profile_free(scene->profile);
}

uint32_t scene_describe(struct scene *scene, struct scope_info info)
{
    scene_put(scene,
              (struct event){.type = EVENT_SCOPE, .scope = scene->scope_count, .info = &info});
    return scene->scope_count++;
}

uint32_t scene_scope(struct scene *scene, enum scope_kind kind, const char *name)
{
    return scene_describe(scene, (struct scope_info){.kind = kind, .name = name});
}

void scene_hit(struct scene *scene, uint64_t time_ns, enum role role, uint32_t scope,
               uint64_t place)
{
    struct event event = scene->next;

    event.time_ns = time_ns;
    event.role = role;
    event.scope = scope;
    event.probe.frame = place;
    if (!event.probe.key)
        event.probe.key = place;
    scene_put(scene, event);
}

void scene_call(struct scene *scene, uint64_t begin_ns, uint64_t end_ns, uint32_t scope,
                uint64_t frame)
{
    scene_hit(scene, begin_ns, ROLE_ENTER, scope, frame);
    scene_hit(scene, end_ns, ROLE_LEAVE, scope, frame);
}

void scene_mark(struct scene *scene, enum event_type type, uint64_t time_ns)
{
    scene_put(scene, (struct event){.type = type, .tid = scene->next.tid, .time_ns = time_ns});
}

const struct row *scene_row(const struct scene *scene, const char *name)
{
    vec_each (row, &scene->profile->rows)
        if (strcmp((*row)->group ? (*row)->group : (*row)->name, name) == 0)
            return *row;
    fail_msg("no row '%s'", name);
    abort();
}

size_t scene_count_warnings(const struct scene *scene, const char *part)
{
    size_t count = 0;

    vec_each (warning, &scene->profile->warnings)
        count += strstr(*warning, part) != NULL;
    return count;
}

uint64_t scene_random(uint64_t *seed, uint64_t bound)
{
    *seed = *seed * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (*seed >> 24) % bound;
}
