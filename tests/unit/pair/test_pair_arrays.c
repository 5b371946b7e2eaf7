/* Hits in arrays, from one reader or from several at once, give the figures of the same hits taken
 * one at a time. */
#include "stream/hits.h"
#include "tests/unit/profile/scene.h"

#include <string.h>

#define SCOPES 9
#define THREADS 3
#define GROUPED_SCOPE 3
#define DYNAMIC_SCOPE 7
#define HIDDEN_SCOPE 8

/* A random program on one thread. Most of it nests as it should. */
struct program {
    struct event_sink sink;
    const struct reader_lane *lane;
    struct hit_array hits;
    uint64_t seed, now_ns;
    uint64_t cuts;   /* a seed of its own for where arrays end */
    uint64_t mishap; /* one hit in so many goes wrong */
    uint32_t tid;
};

static uint64_t draw(struct program *p, uint64_t bound)
{
    return scene_random(&p->seed, bound);
}

static void flush(struct program *p)
{
    lane_enter(p->lane);
    hit_array_flush(&p->hits, &p->sink, p->lane);
    lane_leave(p->lane);
}

static void put_alone(struct program *p, struct event event)
{
    flush(p);
    event.tid = p->tid;
    lane_enter(p->lane);
    event_put(&p->sink, &event);
    lane_leave(p->lane);
}

static void hit(struct program *p, enum role role, uint32_t scope, uint64_t frame, uint64_t key)
{
    static const char *const names[] = {"x", "y", "z"};
    struct arg arg = {.type = ARG_UNSIGNED, .u = p->now_ns += draw(p, 1 << draw(p, 9))};
    if (scope == GROUPED_SCOPE)
        arg = draw(p, 2) ? (struct arg){ARG_SIGNED, .i = 1}
                         : (struct arg){ARG_STRING, .text = names[draw(p, 2)]};
    struct event event = {
        .role = role,
        .cost = COST_BATCHED + draw(p, 2),
        .scope = scope,
        .tid = p->tid,
        .time_ns = p->now_ns,
        .probe = {frame, key, .name = names[draw(p, 3)], .args = &arg, .arg_count = scope % 2}};

    if (hit_array_is_full(&p->hits) || !scene_random(&p->cuts, 150))
        flush(p);
    hit_array_add(&p->hits, &event);
}

static void mishap(struct program *p, uint64_t frame)
{
    static const enum role roles[] = {ROLE_NONE,    ROLE_ENTER,       ROLE_LEAVE,     ROLE_RETURNED,
                                      ROLE_REENTER, ROLE_BLOCK_BEGIN, ROLE_BLOCK_END, ROLE_BEGIN,
                                      ROLE_END,     ROLE_PAIR_BEGIN,  ROLE_PAIR_END,  ROLE_INSTANT,
                                      ROLE_CALLING};
    uint64_t choice = draw(p, 40), place = draw(p, 10) ? frame + 32 * draw(p, 4) - 32 : 0;

    if (choice == 0) {
        put_alone(p, (struct event){.type = EVENT_LOSS, .time_ns = p->now_ns, .lost = 1});
    } else if (choice < 6) {
        put_alone(p, (struct event){
                         .type = EVENT_OFF_CPU, .time_ns = p->now_ns += 90, .off_cpu = {30, 20}});
    } else {
        enum role role = roles[draw(p, ARRAY_LEN(roles))];
        uint32_t scope = draw(p, SCOPES + 1);

        hit(p, role, scope, place, place + 8 * draw(p, 4));
    }
}

static void run_call(struct program *p, uint64_t frame, uint32_t depth)
{
    uint32_t scope = draw(p, SCOPES);
    enum role role = scope < 3                             ? ROLE_ENTER
                     : scope == 6 || scope == HIDDEN_SCOPE ? ROLE_BEGIN
                                                           : ROLE_BLOCK_BEGIN;
    uint64_t place = role == ROLE_BEGIN ? 0 : frame,
             key = role == ROLE_BLOCK_BEGIN ? frame + 8 * (depth % 4) : 0;

    if (scope == HIDDEN_SCOPE && draw(p, 10))
        return;
    hit(p, role, scope, place, key);
    for (uint64_t left = depth < 12 ? draw(p, 3 + (depth < 2)) : 0; left; left--) {
        if (!draw(p, p->mishap))
            mishap(p, frame);
        run_call(p, role == ROLE_ENTER || draw(p, 2) ? frame - 32 : frame, depth + 1);
    }
    if (draw(p, p->mishap))
        hit(p, role == ROLE_ENTER && !draw(p, 3) ? ROLE_RETURNED : role + 1, scope, place, key);
}

static void *run_program(void *context)
{
    struct program *p = context;

    for (int i = 0; i < 60; i++)
        run_call(p, UINT64_C(100000) * p->tid, 0);
    flush(p);
    return NULL;
}

enum way {
    ONE_BY_ONE,
    IN_ARRAYS,
    IN_LANES,
};

static void play(struct scene *s, uint64_t seed, enum way way)
{
    static const char *const names[SCOPES] = {"f", "g", "h",       "a",     "b",
                                              "b", "c", "dynamic", "hidden"};
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    AUTO_FREE struct program *programs = mem_alloc(THREADS, sizeof *programs);
    struct reader_lane lanes[THREADS];
    pthread_t threads[THREADS];

    for (uint32_t i = 0; i < SCOPES; i++)
        scene_describe(s, (struct scope_info){.kind = i < 3 ? SCOPE_FUNCTION : SCOPE_MARKER,
                                              .name = names[i],
                                              .flags = i == DYNAMIC_SCOPE  ? SCOPE_DYNAMIC
                                                       : i == HIDDEN_SCOPE ? SCOPE_HIDDEN
                                                                           : 0,
                                              .arg_count = 1,
                                              .group_arg = i == GROUPED_SCOPE});
    scene_put(s, (struct event){.type = EVENT_COSTS, .costs = {{0, 7, 20}, {0, 9, 3}}});
    for (uint32_t i = 0; i < THREADS; i++) {
        lanes[i] = (struct reader_lane){i, &lock};
        programs[i].sink = pair_sink(s->pairer);
        programs[i].sink.takes_hits = way != ONE_BY_ONE;
        programs[i].lane = way == IN_LANES ? &lanes[i] : NULL;
        programs[i].seed = programs[i].cuts = seed * THREADS + i;
        programs[i].mishap = 8U << seed % 8;
        programs[i].tid = SCENE_PID + i;
        /* Apart, so that a loss on one has no bearing on another's revived calls. */
        scene_thread(s, SCENE_PID + i, SCENE_PID + i, "worker");
    }
    for (uint32_t round = 0; round < 2; round++) {
        for (uint32_t i = 0; i < THREADS; i++)
            if (way == IN_LANES)
                assert_int_equal(pthread_create(&threads[i], NULL, run_program, &programs[i]), 0);
            else
                run_program(&programs[i]);
        for (uint32_t i = 0; way == IN_LANES && i < THREADS; i++)
            pthread_join(threads[i], NULL);
        scene_mark(s, EVENT_TICK, round);
    }
    scene_mark(s, EVENT_STOP, UINT32_MAX);
}

static bool same_subject(const struct row *a, const struct row *b)
{
    return strcmp(a->name, b->name) == 0 && strcmp(a->group ?: "", b->group ?: "") == 0 &&
           a->tid == b->tid && a->pid == b->pid;
}

static void assert_same_sums(const struct sums *a, const struct sums *b)
{
    assert_memory_equal(a, b, offsetof(struct sums, durations));
    assert_int_equal(a->unwound, b->unwound);
    assert_int_equal(a->untimed, b->untimed);
    assert_int_equal(a->unmatched_ends, b->unmatched_ends);
    assert_int_equal(a->durations.count, b->durations.count);
    assert_int_equal(a->durations.max_ns, b->durations.max_ns);
    for (uint64_t rank = 1; rank <= a->durations.count; rank += 37)
        assert_int_equal(histogram_at_rank(&a->durations, rank),
                         histogram_at_rank(&b->durations, rank));
}

static void assert_same_tree(const struct node *a, const struct node *b)
{
    size_t matched = 0;

    assert_same_sums(&a->sums, &b->sums);
    assert_int_equal(a->children.count, b->children.count);
    vec_each (left, &a->children)
        vec_each (right, &b->children)
            if (same_subject((*left)->row, (*right)->row) && ++matched)
                assert_same_tree(*left, *right);
    assert_int_equal(matched, a->children.count);
}

static void assert_same_row(const struct row *a, const struct row *b)
{
    assert_same_sums(&a->sums, &b->sums);
    assert_int_equal(a->open, b->open);
    assert_int_equal(a->counters_lacking, b->counters_lacking);
    assert_int_equal(a->slowest_count, b->slowest_count);
    for (uint32_t i = 0; i < a->slowest_count; i++) {
        assert_int_equal(a->slowest[i].begin_ns, b->slowest[i].begin_ns);
        assert_int_equal(a->slowest[i].duration_ns, b->slowest[i].duration_ns);
        assert_int_equal(a->slowest[i].arg_count, b->slowest[i].arg_count);
        if (!a->group && a->slowest[i].arg_count)
            assert_int_equal(a->slowest[i].args[0].u, b->slowest[i].args[0].u);
    }
}

static void assert_same_as_one_by_one(enum way way)
{
    for (uint64_t seed = 0; seed < 24; seed++) {
        AUTO(scene_free) struct scene plain = scene_new(seed % 3, NULL);
        AUTO(scene_free) struct scene quick = scene_new(seed % 3, NULL);
        size_t matched = 0;

        play(&plain, seed, ONE_BY_ONE);
        play(&quick, seed, way);
        /* Which paths get a node of their own would depend on who came first. */
        assert_int_equal(scene_count_warnings(&plain, "paths"), 0);
        assert_int_equal(plain.profile->events, quick.profile->events);
        assert_same_tree(plain.profile->root, quick.profile->root);
        vec_each (a, &plain.profile->rows)
            vec_each (b, &quick.profile->rows)
                if (same_subject(*a, *b) && ++matched)
                    assert_same_row(*a, *b);
        assert_int_equal(matched, quick.profile->rows.count);
    }
}

static void an_array_equals_its_hits(void **state)
{
    (void)state;
    assert_same_as_one_by_one(IN_ARRAYS);
}

static void several_readers_equal_one(void **state)
{
    (void)state;
    assert_same_as_one_by_one(IN_LANES);
}

static void paths_past_the_limit_still_add_up(void **state)
{
    enum {
        DEPTH = PROFILE_MAX_DEPTH + 20
    };
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    AUTO_FREE struct program *p = mem_alloc(1, sizeof *p);
    SCENE(s);

    (void)state;
    scene_scope(&s, SCOPE_FUNCTION, "f");
    p->sink = pair_sink(s.pairer);
    p->lane = &(struct reader_lane){1, &lock};
    for (uint64_t i = 0; i < UINT64_C(2) * DEPTH; i++)
        hit_array_add(
            &p->hits,
            &(struct event){.role = i < DEPTH ? ROLE_ENTER : ROLE_LEAVE,
                            .cost = COST_BATCHED,
                            .tid = SCENE_PID,
                            .time_ns = i,
                            .probe.frame = 9000 - 16 * (i < DEPTH ? i : 2 * DEPTH - 1 - i)});
    flush(p);
    scene_mark(&s, EVENT_STOP, 1000);

    const struct node *node = s.profile->root;
    while (node->children.count)
        node = node->children.items[0];
    assert_string_equal(node->row->name, PAIR_OTHER);
    assert_int_equal(node->calls, 20);
    assert_times(node, 39, 39);
    assert_times(scene_row(&s, "f"), 2 * DEPTH - 1, 2 * DEPTH - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_array_equals_its_hits),
        cmocka_unit_test(several_readers_equal_one),
        cmocka_unit_test(paths_past_the_limit_still_add_up),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
