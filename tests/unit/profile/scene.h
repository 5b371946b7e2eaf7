/* Hand-written event streams, played into a pairer and a profile. */
#pragma once

#include "profile/profile.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define SCENE_PID 100

struct scene {
    struct profile *profile;
    struct pairer *pairer;
    uint32_t scope_count;
    struct event next; /* what each hit starts from: its thread, cost, flags and extras */
};

/* Started at time 0 with threads 100, 101 and 102 of SCENE_PID; hits come from 101. `run` may be
 * NULL. */
struct scene scene_new(enum profile_split split, const struct run_info *run);
/* Another stream, after a stop. */
void scene_start(struct scene *scene, const struct run_info *run);
void scene_free(struct scene *scene);

void scene_put(struct scene *scene, struct event event);
void scene_thread(struct scene *scene, uint32_t pid, uint32_t tid, const char *name);
uint32_t scene_describe(struct scene *scene, struct scope_info info);
uint32_t scene_scope(struct scene *scene, enum scope_kind kind, const char *name);

/* `place` is both the frame and the key. */
void scene_hit(struct scene *scene, uint64_t time_ns, enum role role, uint32_t scope,
               uint64_t place);
void scene_call(struct scene *scene, uint64_t begin_ns, uint64_t end_ns, uint32_t scope,
                uint64_t frame);
/* An event with no more than a time and the scene's thread. */
void scene_mark(struct scene *scene, enum event_type type, uint64_t time_ns);

/* The first with this name, or with this group. The test fails if there is none. */
const struct row *scene_row(const struct scene *scene, const char *name);
size_t scene_count_warnings(const struct scene *scene, const char *part);

/* A seeded number below `bound`. */
uint64_t scene_random(uint64_t *seed, uint64_t bound);

#define assert_counts(found, in_calls, in_unwound, in_open, in_unmatched, in_untimed)              \
    do {                                                                                           \
        const struct row *checked = (found);                                                       \
        assert_int_equal(checked->calls, in_calls);                                                \
        assert_int_equal(checked->unwound, in_unwound);                                            \
        assert_int_equal(checked->open, in_open);                                                  \
        assert_int_equal(checked->unmatched_ends, in_unmatched);                                   \
        assert_int_equal(checked->untimed, in_untimed);                                            \
    } while (0)

#define assert_times(row, total_ns, self_ns)                                                       \
    do {                                                                                           \
        assert_int_equal((row)->total.wall_ns, total_ns);                                          \
        assert_int_equal((row)->self.wall_ns, self_ns);                                            \
    } while (0)

#define SCENE(name) AUTO(scene_free) struct scene name = scene_new(SPLIT_NONE, NULL)
