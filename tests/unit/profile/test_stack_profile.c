/* How samples add up, and how they join the scopes. */
#include "tests/unit/profile/stack_scene.h"

#include "base/clock.h"
#include "profile/stacks/builder.h"
#include "profile/stacks/describe.h"
#include "profile/stacks/findings.h"
#include "profile/stacks/tree.h"

#include <string.h>

#define MS NS_PER_MS
#define WORKER (SCENE_PID + 1)

static const struct tree_node *child(const struct tree_node *parent, const char *name)
{
    vec_each (node, &parent->children)
        if (strcmp((*node)->name, name) == 0)
            return *node;
    fail_msg("no node '%s'", name);
    abort();
}

static uint64_t total_ns(const struct scene *scene, enum time_kind kind)
{
    return stacks_total(scene->profile->stacks).ns[kind];
}

static void a_function_is_one_node_with_both_kinds_of_figure(void **state)
{
    SCENE(s);
    uint32_t handle = scene_scope(&s, SCOPE_FUNCTION, "handle"),
             unseen = scene_scope(&s, SCOPE_FUNCTION, "unseen");
    struct stack_tree *tree = stack_tree_new(&(struct tree_shape){0});

    (void)state;
    scene_hit(&s, 10 * MS, ROLE_ENTER, handle, 900);
    scene_call(&s, 11 * MS, 12 * MS, unseen, 800);
    scene_mark(&s, EVENT_STACK_TAKEN, 15 * MS);
    scene_hit(&s, 17 * MS, ROLE_LEAVE, handle, 900);
    scene_run(&s, 15 * MS, 4 * MS, "main handle parse");
    scene_run(&s, 20 * MS, 4 * MS, "main log");

    const struct tree_node *top = child(stack_tree_update(tree, s.profile), "main"),
                           *node = child(top, "handle");
    assert_null(top->scope);
    assert_int_equal(top->total.ns[TIME_CPU], 8 * MS);
    assert_int_equal(node->total.ns[TIME_CPU], 4 * MS);
    assert_int_equal(node->scope->total.wall_ns, 7 * MS);
    assert_null(child(node, "parse")->scope);
    assert_int_equal(child(node, "unseen")->scope->calls, 1);
    assert_int_equal(child(node, "unseen")->total.ns[TIME_CPU], 0);
    stack_tree_free(tree);
}

static void a_marker_goes_under_the_function_that_holds_its_line(void **state)
{
    SCENE(s);
    uint32_t marker = scene_describe(
        &s, (struct scope_info){.name = "request", .source_file = "src/app.c", .source_line = 15});
    struct stack_tree *tree = stack_tree_new(&(struct tree_shape){0});

    (void)state;
    scene_hit(&s, MS, ROLE_BLOCK_BEGIN, marker, 900);
    scene_run(&s, 2 * MS, MS, "main serve parse");

    const struct tree_node *serve =
        child(child(stack_tree_update(tree, s.profile), "main"), "serve");
    assert_int_equal(child(child(serve, "request"), "parse")->self.ns[TIME_CPU], MS);
    stack_tree_free(tree);
}

static void a_sliced_marker_does_not_split_its_functions_time(void **state)
{
    SCENE(s);
    uint32_t marker = scene_scope(&s, SCOPE_MARKER, "request");
    struct stack_tree *tree = stack_tree_new(&(struct tree_shape){0});

    (void)state;
    scene_hit(&s, MS, ROLE_BLOCK_BEGIN, marker, 900);
    scene_run(&s, 2 * MS, MS, "main parse");
    scene_hit(&s, 3 * MS, ROLE_BLOCK_END, marker, 900);
    scene_put(&s, (struct event){.type = EVENT_SCOPE_PAUSED, .scope = marker, .time_ns = 4 * MS});
    scene_run(&s, 5 * MS, MS, "main parse");
    scene_mark(&s, EVENT_STOP, 6 * MS);

    const struct tree_node *root = stack_tree_update(tree, s.profile);
    assert_int_equal(child(child(root, "main"), "parse")->total.ns[TIME_CPU], 2 * MS);
    assert_int_equal(child(root, "request")->scope->calls, 1);
    stack_tree_free(tree);
}

static void a_call_that_is_split_by_its_result_has_its_stacks(void **state)
{
    SCENE(s);
    uint32_t handle =
        scene_describe(&s, (struct scope_info){SCOPE_FUNCTION, .name = "handle", .arg_count = 1,
                                               .result_count = 1, .group_arg = 1});

    (void)state;
    scene_hit(&s, MS, ROLE_ENTER, handle, 900);
    scene_wait(&s, WORKER, 2 * MS, 9 * MS, "fsync", "main handle commit", false);
    s.next.probe.args = &(struct arg){ARG_SIGNED, .i = 500};
    s.next.probe.arg_count = 1;
    scene_hit(&s, 10 * MS, ROLE_LEAVE, handle, 900);

    const struct row *row = scene_row(&s, "500");
    AUTO_FREE char *text = findings_explain_call(s.profile, row, row->slowest);
    assert_string_equal(text, "7.00 of 9.00 ms in fsync under handle > commit");
}

static void a_short_call_is_not_shared_out_by_one_sample(void **state)
{
    static const struct {
        uint64_t duration_ns;
        const char *text;
    } cases[] = {{MS, "1.00 ms, too short to sample well; seen running in handle > parse"},
                 {8 * MS, "about 2.00 of 8.00 ms running in handle > parse"}};

    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO(scene_free)
        struct scene s = scene_new(SPLIT_NONE, &(struct run_info){.sample_hz = 500});
        uint32_t handle = scene_scope(&s, SCOPE_FUNCTION, "handle");

        scene_hit(&s, 0, ROLE_ENTER, handle, 900);
        scene_run(&s, MS / 2, 2 * MS, "main handle parse");
        scene_hit(&s, cases[i].duration_ns, ROLE_LEAVE, handle, 900);

        const struct row *row = scene_row(&s, "handle");
        AUTO_FREE char *text = findings_explain_call(s.profile, row, row->slowest);
        assert_string_equal(text, cases[i].text);
    }
}

static void a_wait_is_placed_by_what_it_is_for(void **state)
{
    SCENE(s);

    (void)state;
    scene_wait(&s, WORKER, 0, MS, "epoll_wait", "LockAcquire ProcSleep WaitLatch WaitEventSetWait",
               false);

    AUTO_FREE char *text = describe_place(s.profile->stacks->sums.items[0]->stack);
    assert_string_equal(text, "LockAcquire > ProcSleep");
    assert_int_equal(total_ns(&s, TIME_BLOCKED), MS);
}

/* Each wait is reported any number of times while it lasts, and the first began before the run. */
static void each_part_of_a_wait_counts_once(void **state)
{
    (void)state;
    for (uint64_t round = 0, seed = 1; round < 50; round++) {
        SCENE(s);
        uint64_t start_ns = 1000, begin_ns = 500, expected_ns = 0;

        scene_put(&s, (struct event){.type = EVENT_STACK_TICK});
        stack_profile_reset(s.profile->stacks, start_ns, UINT64_MAX);
        for (int i = 0; i < 20; i++) {
            uint64_t end_ns = begin_ns + 600 + scene_random(&seed, 1000);

            for (uint64_t at_ns = begin_ns; (at_ns += 1 + scene_random(&seed, 900)) < end_ns;)
                scene_wait(&s, WORKER, begin_ns, at_ns, "fsync", "main commit", true);
            scene_wait(&s, WORKER, begin_ns, end_ns, "fsync", "main commit", false);
            if (scene_random(&seed, 2))
                scene_wait(&s, WORKER, begin_ns, end_ns - 1, "fsync", "main commit", true);
            expected_ns += end_ns - max_u64(begin_ns, start_ns);
            begin_ns = end_ns + scene_random(&seed, 100);
        }
        assert_int_equal(total_ns(&s, TIME_BLOCKED), expected_ns);
    }
}

static void only_waits_for_work_are_idle(void **state)
{
    static const struct {
        const char *wait, *stack;
        uint64_t cpu_ms;
        enum time_kind kind;
    } cases[] = {
        {"epoll_wait", "main loop", 500, TIME_IDLE},
        {"futex", "worker take pthread_cond_wait", 500, TIME_IDLE},
        {"futex", "worker save pthread_mutex_lock", 0, TIME_BLOCKED},
        {"fsync", "worker commit", 0, TIME_BLOCKED},
        {"read", "worker next_request", 1, TIME_IDLE},
        {"read", "worker ask_database", 500, TIME_BLOCKED},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        SCENE(s);

        scene_wait(&s, WORKER, 0, 1000 * MS, cases[i].wait, cases[i].stack, false);
        scene_run(&s, 1500 * MS, cases[i].cpu_ms * MS, "worker work");
        assert_int_equal(total_ns(&s, cases[i].kind), 1000 * MS);
    }
}

static void an_idle_pool_does_not_bury_the_rest(void **state)
{
    SCENE(s);

    (void)state;
    for (uint32_t tid = 200; tid < 400; tid++)
        scene_wait(&s, tid, 0, 1000 * MS, "futex", "worker take pthread_cond_wait", true);
    for (uint64_t i = 1; i <= 20; i++)
        scene_run(&s, i * 10 * MS, 10 * MS, "main parse");
    scene_mark(&s, EVENT_STOP, 1000 * MS);

    AUTO(findings_free) struct findings findings = findings_of(s.profile);
    assert_int_equal(findings.count, 1);
    assert_string_equal(findings.items[0].text,
                        "100% of running time in parse (app.c:20) under main");
}

static void only_circles_are_deadlocks(void **state)
{
    static const uint32_t holders[] = {2, 3, 1, 1, 5, 0, 99};
    struct thread_report threads[ARRAY_LEN(holders)];
    SCENE(s);

    (void)state;
    for (uint32_t i = 0; i < ARRAY_LEN(holders); i++)
        threads[i] = (struct thread_report){1, i + 1, "t", THREAD_BLOCKED, .held_by = holders[i]};
    scene_put(&s,
              (struct event){.type = EVENT_THREAD_LIST, .threads = {threads, ARRAY_LEN(threads)}});

    const struct stack_profile *stacks = s.profile->stacks;
    assert_int_equal(stacks->deadlocks.count, 2);
    vec_each (thread, &stacks->threads)
        assert_int_equal(thread->deadlocked, thread->tid <= 3 || thread->tid == 5);
}

static void the_slowest_call_keeps_its_stacks_through_a_long_run(void **state)
{
    SCENE(s);
    uint32_t handle = scene_scope(&s, SCOPE_FUNCTION, "handle");
    struct thread_sample sample = {SCENE_PID, WORKER, "worker", .weight_ns = 10};

    (void)state;
    scene_hit(&s, 0, ROLE_ENTER, handle, 900);
    scene_wait(&s, WORKER, MS, 39 * MS, "fsync", "main handle commit", false);
    scene_hit(&s, 40 * MS, ROLE_LEAVE, handle, 900);
    sample.stack = scene_stack(&s, "main handle");
    for (sample.end_ns = 50 * MS; sample.end_ns < 80 * MS; sample.end_ns += 100) {
        scene_hit(&s, sample.end_ns - 10, ROLE_ENTER, handle, 900);
        scene_put(&s, (struct event){.type = EVENT_STACK_SAMPLE, .sample = &sample});
        scene_hit(&s, sample.end_ns + 10, ROLE_LEAVE, handle, 900);
    }

    const struct row *row = scene_row(&s, "handle");
    AUTO_FREE char *text = findings_explain_call(s.profile, row, row->slowest);
    assert_string_equal(text, "38.0 of 40.0 ms in fsync under handle > commit");
}

static void too_many_stacks_lose_their_names_but_no_time(void **state)
{
    SCENE(s);
    char name[16];
    struct thread_sample sample = {SCENE_PID, WORKER, name, .end_ns = 1, .weight_ns = 1};

    (void)state;
    sample.stack = scene_stack(&s, "main work");
    for (unsigned i = 0; i < STACKS_MAX_SUMS + 100; i++) {
        snprintf(name, sizeof name, "%u", i);
        scene_put(&s, (struct event){.type = EVENT_STACK_SAMPLE, .sample = &sample});
    }
    assert_int_equal(s.profile->stacks->sums.count, STACKS_MAX_SUMS + 1);
    assert_int_equal(total_ns(&s, TIME_CPU), STACKS_MAX_SUMS + 100);
    assert_int_equal(scene_count_warnings(&s, "too many different stacks"), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_function_is_one_node_with_both_kinds_of_figure),
        cmocka_unit_test(a_marker_goes_under_the_function_that_holds_its_line),
        cmocka_unit_test(a_sliced_marker_does_not_split_its_functions_time),
        cmocka_unit_test(a_call_that_is_split_by_its_result_has_its_stacks),
        cmocka_unit_test(a_short_call_is_not_shared_out_by_one_sample),
        cmocka_unit_test(a_wait_is_placed_by_what_it_is_for),
        cmocka_unit_test(each_part_of_a_wait_counts_once),
        cmocka_unit_test(only_waits_for_work_are_idle),
        cmocka_unit_test(an_idle_pool_does_not_bury_the_rest),
        cmocka_unit_test(only_circles_are_deadlocks),
        cmocka_unit_test(the_slowest_call_keeps_its_stacks_through_a_long_run),
        cmocka_unit_test(too_many_stacks_lose_their_names_but_no_time),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
