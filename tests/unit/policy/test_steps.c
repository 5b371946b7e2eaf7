/* The meter, the choice of exits, cost estimates and the choice of functions. */
#include "base/clock.h"
#include "policy/auto_select.h"
#include "policy/cost_estimate.h"
#include "policy/exit_choice.h"
#include "policy/meter.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define PERIOD_NS (200 * NS_PER_MS)
#define STEPPED_NS 10000

static struct probe_counts period_of(struct scope_counts *scopes, size_t count)
{
    struct probe_counts counts = {.elapsed_ns = PERIOD_NS,
                                  .cpu_ns = PERIOD_NS,
                                  .stepped_hit_ns = STEPPED_NS,
                                  .scopes = {scopes, count, count}};

    for (size_t i = 0; i < count; i++)
        counts.cost_ns += scopes[i].cost_ns;
    return counts;
}

static const struct action *find(const struct actions *actions, enum action_kind kind, size_t count)
{
    const struct action *found = NULL;

    vec_each (action, actions) {
        found = action->kind == kind ? action : found;
        count -= action->kind == kind;
    }
    assert_int_equal(count, 0);
    return found;
}

/* ---- The meter ---- */

static char *slow_warning(struct scope_counts *scopes, size_t count)
{
    AUTO(meter_free) struct meter meter = {0};
    AUTO(actions_free) struct actions actions = {0};
    struct probe_counts counts = period_of(scopes, count);

    for (int i = 0; i < 20; i++)
        meter_step(&meter, &counts, &actions);
    const struct action *overhead = find(&actions, ACTION_OVERHEAD, 10);
    assert_int_equal(overhead->overhead.probe_ns, 2 * counts.cost_ns);
    assert_int_equal(overhead->overhead.target_ns, 2 * PERIOD_NS);
    const struct action *warning = find(&actions, ACTION_WARN, 1);
    assert_int_equal(warning->code, DIAG_OVERHEAD_HIGH);
    return mem_strdup(warning->text);
}

static void the_warning_blames_one_scope_only_if_it_costs_most(void **state)
{
    struct scope_counts scopes[] = {{2, "a", .cost_ns = 50 * NS_PER_MS},
                                    {3, "b", .cost_ns = 30 * NS_PER_MS},
                                    {4, "c", .cost_ns = 40 * NS_PER_MS}};
    AUTO_FREE char *of_two = slow_warning(scopes, 2), *of_three = slow_warning(scopes, 3);

    (void)state;
    assert_non_null(strstr(of_two, "about 40% of its time, most of it for a;"));
    assert_non_null(
        strstr(of_three, "about 60% of its time, over 3 scopes, of which a costs most;"));
}

static void an_idle_target_is_judged_as_a_tenth_of_a_core(void **state)
{
    AUTO(meter_free) struct meter meter = {0};
    AUTO(actions_free) struct actions actions = {0};
    struct probe_counts counts = {
        .elapsed_ns = NS_PER_S, .cpu_ns = 2 * NS_PER_MS, .cost_ns = NS_PER_MS};

    (void)state;
    for (int i = 0; i < 5; i++)
        meter_step(&meter, &counts, &actions);
    assert_int_equal(find(&actions, ACTION_OVERHEAD, 5)->overhead.target_ns, NS_PER_S / 10);
    find(&actions, ACTION_WARN, 0);
}

static void steal_is_reported_once_when_it_passes_a_tenth(void **state)
{
    AUTO(meter_free) struct meter meter = {0};
    AUTO(actions_free) struct actions actions = {0};

    (void)state;
    meter_step_steal(&meter, 100 * NS_PER_S, 90 * NS_PER_S, &actions);
    meter_step_steal(&meter, 110 * NS_PER_S, 91 * NS_PER_S, &actions);
    find(&actions, ACTION_WARN, 0);
    meter_step_steal(&meter, 113 * NS_PER_S, 92 * NS_PER_S, &actions);
    meter_step_steal(&meter, 116 * NS_PER_S, 93 * NS_PER_S, &actions);
    assert_int_equal(find(&actions, ACTION_WARN, 1)->code, DIAG_CPU_STOLEN);
    assert_non_null(strstr(actions.items[0].text, "25%"));
}

/* ---- Exits ---- */

/* Plays one period, and moves the exits as asked. */
static void play(struct exit_choice *choice, struct scope_counts *scope)
{
    AUTO(actions_free) struct actions actions = {0};
    struct probe_counts counts = period_of(scope, 1);

    exit_choice_step(choice, &counts, &actions);
    vec_each (action, &actions)
        scope->exits = action->kind == ACTION_MOVE_EXITS ? action->exits : scope->exits;
}

static void hot_exits_move_to_callers_until_those_cost_more(void **state)
{
    AUTO(exit_choice_free) struct exit_choice choice = {0};
    struct scope_counts f = {2, "f", .can_use_callers = true, .entries = 2000,
                             .stepped_exits = 2000};

    (void)state;
    play(&choice, &f);
    assert_int_equal(f.exits, EXITS_OWN);
    play(&choice, &f);
    assert_int_equal(f.exits, EXITS_IN_CALLERS);
    f.stepped_exits = 0;
    f.in_callers_ns = f.entries * STEPPED_NS;
    play(&choice, &f);
    assert_int_equal(f.exits, EXITS_IN_CALLERS);
    f.in_callers_ns *= 2;
    play(&choice, &f);
    assert_int_equal(f.exits, EXITS_OWN);
}

static void calls_that_return_in_a_later_period_move_no_exit_back(void **state)
{
    AUTO(exit_choice_free) struct exit_choice choice = {0};
    struct scope_counts f = {2, "f", .can_use_callers = true, .exits = EXITS_IN_CALLERS,
                             .entries = 5000};

    (void)state;
    play(&choice, &f);
    f.entries = 0;
    play(&choice, &f);
    f.in_callers_ns = UINT64_C(2500) * STEPPED_NS;
    play(&choice, &f);
    play(&choice, &f);
    assert_int_equal(f.exits, EXITS_IN_CALLERS);
    /* All have returned, so these hits are other callees'. */
    play(&choice, &f);
    assert_int_equal(f.exits, EXITS_OWN);
}

static void old_savings_excuse_dear_callers_only_briefly(void **state)
{
    AUTO(exit_choice_free) struct exit_choice choice = {0};
    struct scope_counts f = {2, "f", .can_use_callers = true, .exits = EXITS_IN_CALLERS,
                             .entries = 20000};

    (void)state;
    for (int period = 0; period < 1000; period++)
        play(&choice, &f);
    f.entries = 0;
    f.in_callers_ns = 100 * NS_PER_MS;
    play(&choice, &f);
    play(&choice, &f);
    assert_int_equal(f.exits, EXITS_OWN);
}

static void exits_stay_when_they_are_rare_or_their_calls_are_old(void **state)
{
    struct scope_counts cases[] = {
        {2, "rare", .can_use_callers = true, .entries = 900, .stepped_exits = 900},
        {2, "unwinding a recursion", .can_use_callers = true, .entries = 5, .stepped_exits = 20000},
        {2, "fixed", .entries = 20000, .stepped_exits = 20000},
        {2, "the only caller", .can_use_jumps = true, .entries = 1000, .tail_callee_hits = 6000}};

    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO(exit_choice_free) struct exit_choice choice = {0};

        for (int period = 0; period < 5; period++) {
            play(&choice, &cases[i]);
            assert_int_equal(cases[i].exits, EXITS_OWN);
        }
    }
}

static void a_tail_callee_that_others_call_is_let_go(void **state)
{
    AUTO(exit_choice_free) struct exit_choice choice = {0};
    struct scope_counts f = {2, "f", .can_use_jumps = true, .tail_callee_hits = 50000};

    (void)state;
    play(&choice, &f);
    assert_int_equal(f.exits, EXITS_AT_JUMPS);

    f.tail_callee_hits = 0;
    f.entries = 1;
    play(&choice, &f);
    play(&choice, &f);
    assert_int_equal(f.exits, EXITS_AT_JUMPS);

    f.entries = 20000;
    play(&choice, &f);
    assert_int_equal(f.exits, EXITS_OWN);
}

/* ---- Estimates and choices ---- */

static void an_estimate_is_a_share_of_the_time_without_probes(void **state)
{
    struct cost_estimate estimate = {0};
    struct probe_counts counts = {.elapsed_ns = 100 * NS_PER_MS,
                                  .cpu_ns = 100 * NS_PER_MS,
                                  .cost_ns = 20 * NS_PER_MS,
                                  .estimate_calls = 100,
                                  .estimate_cost_ns = 40 * NS_PER_MS};

    (void)state;
    assert_false(cost_estimate_step(&estimate, &counts));
    assert_false(cost_estimate_step(&estimate, &counts));
    assert_true(cost_estimate_step(&estimate, &counts));
    assert_float_equal(cost_estimate_share(&estimate), 0.5, 1e-6);

    /* A very hot function is not counted for long. */
    counts.estimate_calls = 1000000;
    assert_true(cost_estimate_step(&(struct cost_estimate){0}, &counts));
}

static void the_hottest_functions_are_asked_for_once(void **state)
{
    AUTO(auto_select_free) struct auto_select select = {0};
    AUTO(actions_free) struct actions actions = {0};
    struct sampled_function functions[] = {{1, 1, 0x10, 10}, {1, 1, 0x20, 900}, {1, 2, 0x20, 300}};
    struct hot_functions hot = {{functions, 3, 3}, 1000};

    (void)state;
    auto_select_step(&select, &hot, &actions);
    auto_select_step(&select, &hot, &actions);
    assert_int_equal(find(&actions, ACTION_ADD_FUNCTION, 2)->function.inode, 2);

    functions[2].samples = 500;
    auto_select_step(&select, &hot, &actions);
    assert_int_equal(find(&actions, ACTION_ADD_FUNCTION, 3)->function.vaddr, 0x10);
}

static void an_idle_target_is_said_to_be_once(void **state)
{
    AUTO(auto_select_free) struct auto_select select = {0};
    AUTO(actions_free) struct actions actions = {0};
    struct hot_functions hot = {{&(struct sampled_function){1, 1, 0x10, 5}, 1, 1}, 5};

    (void)state;
    for (int i = 0; i < 10; i++)
        auto_select_step(&select, &hot, &actions);
    find(&actions, ACTION_NOTICE, 1);
    find(&actions, ACTION_ADD_FUNCTION, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_warning_blames_one_scope_only_if_it_costs_most),
        cmocka_unit_test(an_idle_target_is_judged_as_a_tenth_of_a_core),
        cmocka_unit_test(steal_is_reported_once_when_it_passes_a_tenth),
        cmocka_unit_test(hot_exits_move_to_callers_until_those_cost_more),
        cmocka_unit_test(calls_that_return_in_a_later_period_move_no_exit_back),
        cmocka_unit_test(old_savings_excuse_dear_callers_only_briefly),
        cmocka_unit_test(exits_stay_when_they_are_rare_or_their_calls_are_old),
        cmocka_unit_test(a_tail_callee_that_others_call_is_let_go),
        cmocka_unit_test(an_estimate_is_a_share_of_the_time_without_probes),
        cmocka_unit_test(the_hottest_functions_are_asked_for_once),
        cmocka_unit_test(an_idle_target_is_said_to_be_once),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
