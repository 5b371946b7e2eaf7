/* Random programs against a model, and random streams against the invariants. */
#include "tests/unit/profile/scene.h"

/* From the sanitizers' runtime; gcc ships no header for it. */
size_t __sanitizer_get_current_allocated_bytes(void);

#define SCOPES 6

static const char *const names[SCOPES] = {"f", "g", "h", "a", "b", "c"};

struct model {
    struct scene scene;
    uint64_t seed, now_ns;
    struct {
        uint64_t calls, unwound, total_ns, self_ns;
    } rows[SCOPES];
};

/* What a call leaves for those around it to subtract. */
struct inside {
    uint64_t ended_ns, by_scope_ns[SCOPES];
    bool thrown;
};

/* The first three scopes are functions, and the others blocks, each in a function of its own. */
static struct inside run_call(struct model *m, uint64_t frame, uint32_t depth)
{
    uint32_t scope = scene_random(&m->seed, SCOPES);
    uint64_t begin_ns = m->now_ns += scene_random(&m->seed, 50);
    uint64_t place = scope < 3 ? frame : frame - 32;
    struct inside inside = {0};

    scene_hit(&m->scene, begin_ns, scope < 3 ? ROLE_ENTER : ROLE_BLOCK_BEGIN, scope, place);
    for (uint64_t left = depth < 7 ? scene_random(&m->seed, 4) : 0; left && !inside.thrown;
         left--) {
        struct inside child = run_call(m, frame - 32, depth + 1);

        inside.ended_ns += child.ended_ns;
        for (uint32_t i = 0; i < SCOPES; i++)
            inside.by_scope_ns[i] += child.by_scope_ns[i];
        inside.thrown = child.thrown && scene_random(&m->seed, 2);
    }
    inside.thrown = depth && (inside.thrown || !scene_random(&m->seed, 12));
    if (inside.thrown) {
        m->rows[scope].unwound++;
        return inside;
    }
    uint64_t total_ns = (m->now_ns += scene_random(&m->seed, 50)) - begin_ns;
    scene_hit(&m->scene, m->now_ns, scope < 3 ? ROLE_LEAVE : ROLE_BLOCK_END, scope, place);
    m->rows[scope].calls++;
    m->rows[scope].self_ns += total_ns - inside.ended_ns;
    m->rows[scope].total_ns += total_ns - inside.by_scope_ns[scope];
    inside.ended_ns = inside.by_scope_ns[scope] = total_ns;
    return inside;
}

static void programs_that_throw_match_the_model(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 100; seed++) {
        struct model m = {.scene = scene_new(SPLIT_NONE, NULL), .seed = seed};
        uint64_t self_ns = 0, roots_ns = 0;

        for (uint32_t i = 0; i < SCOPES; i++)
            scene_scope(&m.scene, i < 3 ? SCOPE_FUNCTION : SCOPE_MARKER, names[i]);
        for (int i = 0; i < 20; i++)
            run_call(&m, 100000, 0);
        scene_mark(&m.scene, EVENT_STOP, m.now_ns);
        for (uint32_t i = 0; i < SCOPES; i++) {
            const struct row *row = scene_row(&m.scene, names[i]);

            assert_counts(row, m.rows[i].calls, m.rows[i].unwound, 0, 0, 0);
            assert_times(row, m.rows[i].total_ns, m.rows[i].self_ns);
            self_ns += row->self.wall_ns;
        }
        vec_each (root, &m.scene.profile->root->children)
            roots_ns += (*root)->total.wall_ns;
        assert_int_equal(self_ns, roots_ns);
        scene_free(&m.scene);
    }
}

static void put_disturbance(struct scene *s, uint64_t *seed, uint64_t now_ns, bool anything)
{
    static const uint8_t types[] = {EVENT_TICK,          EVENT_OFF_CPU,    EVENT_OFF_CPU,
                                    EVENT_LOSS,          EVENT_THREAD_END, EVENT_SCOPE_MOVED,
                                    EVENT_SCOPE_DETACHED};
    struct event event = {.type = types[scene_random(seed, ARRAY_LEN(types) - !anything)],
                          .scope = scene_random(seed, 4 * SCOPES),
                          .tid = s->next.tid,
                          .time_ns = now_ns};

    event.off_cpu.blocked_ns = scene_random(seed, 40);
    event.off_cpu.runqueue_ns = scene_random(seed, 40);
    scene_put(s, event);
    if (event.type == EVENT_THREAD_END)
        scene_thread(s, SCENE_PID, event.tid, "again");
}

/* Returns how many hits it made. Unless `anything`, each is a begin or an end that must count. */
static uint64_t put_nonsense(struct scene *s, uint64_t seed, bool anything)
{
    static const enum role paired[] = {ROLE_BLOCK_BEGIN, ROLE_BLOCK_END,  ROLE_BEGIN,
                                       ROLE_END,         ROLE_PAIR_BEGIN, ROLE_PAIR_END,
                                       ROLE_ASYNC_BEGIN, ROLE_ASYNC_END,  ROLE_ENTER};
    struct counter_reading reading = {0};
    uint64_t now_ns = 0, hits = 0, code = 0;

    for (uint32_t i = 0; i < SCOPES; i++)
        scene_describe(s, (struct scope_info){.kind = SCOPE_SPAN,
                                              .name = names[i % 3],
                                              .tail_codes = &code,
                                              .tail_count = anything && i % 2});
    for (int i = 0; i < 3000; i++) {
        now_ns += scene_random(&seed, 30);
        s->next.tid = SCENE_PID + scene_random(&seed, 3);
        if (!scene_random(&seed, 40)) {
            put_disturbance(s, &seed, now_ns, anything);
            continue;
        }
        reading.count += scene_random(&seed, 9);
        s->next.probe.counters = scene_random(&seed, 50) ? &reading : NULL;
        s->next.probe.goroutine = scene_random(&seed, 8) ? 0 : scene_random(&seed, 3);
        s->next.probe.key = scene_random(&seed, 3);
        s->next.flags = scene_random(&seed, anything ? 4 : 2);
        scene_hit(s, now_ns - (anything ? scene_random(&seed, now_ns + 1) % 50 : 0),
                  anything ? scene_random(&seed, ROLE_COUNT)
                           : paired[scene_random(&seed, ARRAY_LEN(paired))],
                  scene_random(&seed, SCOPES + anything), 16 * scene_random(&seed, 5));
        hits++;
    }
    scene_mark(s, EVENT_STOP, now_ns);
    return hits;
}

static void every_event_of_any_stream_is_accounted_for(void **state)
{
    (void)state;
    const struct run_info run = {.counter_count = 1, .counters = {{"cycles", NULL}}};

    for (uint64_t seed = 0; seed < 120; seed++) {
        AUTO(scene_free) struct scene s = scene_new(seed % 3, seed % 5 ? &run : NULL);
        bool anything = seed % 2;
        uint64_t hits = put_nonsense(&s, seed, anything), counted = 0;

        vec_each (each, &s.profile->rows) {
            const struct row *row = *each;

            counted +=
                2 * row->calls + row->unwound + row->open + row->untimed + row->unmatched_ends;
            assert_true(row->total.runqueue_ns + row->total.blocked_ns <= row->total.wall_ns);
            assert_true(row->total.wall_ns <= row->sum_ns && row->self.wall_ns <= row->sum_ns);
            assert_int_equal(row->durations.count, row->calls);
        }
        assert_true(anything ? counted <= 2 * hits : counted == hits);
    }
}

/* Each process leaves one of everything behind. */
static void churn(struct scene *s, uint32_t from, uint32_t to)
{
    for (uint32_t pid = from; pid < to; pid++) {
        uint64_t now_ns = pid * UINT64_C(100);

        scene_thread(s, pid, s->next.tid = pid, "brief");
        scene_hit(s, now_ns, ROLE_ASYNC_BEGIN, 0, pid);
        scene_hit(s, now_ns, ROLE_PAIR_BEGIN, 0, 900);
        scene_hit(s, now_ns, ROLE_PAIR_BEGIN, 0, 900);
        scene_hit(s, now_ns, ROLE_ENTER, 0, pid);
        s->next.probe.goroutine = pid;
        scene_hit(s, now_ns, ROLE_ENTER, 0, 900);
        s->next.probe.goroutine = 0;
        scene_mark(s, EVENT_THREAD_END, now_ns + 1);
        if (pid % 10 == 9)
            scene_mark(s, EVENT_TICK, now_ns + 2);
    }
}

static void churning_processes_leave_no_memory_behind(void **state)
{
    (void)state;
    SCENE(s);

    scene_scope(&s, SCOPE_SPAN, "f");
    churn(&s, 1000, 1100);
    size_t settled = __sanitizer_get_current_allocated_bytes();
    churn(&s, 1100, 6000);
    assert_int_equal(__sanitizer_get_current_allocated_bytes(), settled);
    assert_counts(scene_row(&s, "f"), 0, 5 * 5000, 0, 0, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(programs_that_throw_match_the_model),
        cmocka_unit_test(every_event_of_any_stream_is_accounted_for),
        cmocka_unit_test(churning_processes_leave_no_memory_behind),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
