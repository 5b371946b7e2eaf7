/* The cap, against a model of a busy target whose probes cost what they are told to. */
#include "base/clock.h"
#include "base/macros.h"
#include "policy/cap.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define MOST_SCOPES 40
#define FIRST_ID 2

struct model {
    struct cap cap;
    size_t count;
    struct model_scope {
        double load; /* the probes' time for each unit of the target's own */
        bool capped, paused, detached;
        uint64_t probed_ns, slices;
    } scopes[MOST_SCOPES];
    double cores;
    uint64_t now_ns;
    double cpu_ns, cost_ns;
    size_t warnings;
};

static void model_step(struct model *model)
{
    static char name[] = "f";
    uint64_t elapsed_ns = min_u64(cap_wait_ns(&model->cap), 100 * NS_PER_MS);
    struct probe_counts counts = {.now_ns = model->now_ns += elapsed_ns,
                                  .elapsed_ns = elapsed_ns,
                                  .cpu_ns = (uint64_t)(model->cores * (double)elapsed_ns)};
    AUTO(actions_free) struct actions actions = {0};
    double slowdown = 1;

    for (size_t i = 0; i < model->count; i++)
        slowdown +=
            model->scopes[i].paused || model->scopes[i].detached ? 0 : model->scopes[i].load;
    for (size_t i = 0; i < model->count; i++) {
        struct model_scope *scope = &model->scopes[i];
        bool in = !scope->paused && !scope->detached;
        uint64_t cost_ns = in ? (uint64_t)((double)counts.cpu_ns * scope->load / slowdown) : 0;

        scope->probed_ns += in ? elapsed_ns : 0;
        counts.cost_ns += cost_ns;
        vec_push(&counts.scopes, (struct scope_counts){FIRST_ID + (uint32_t)i, name, scope->capped,
                                                       scope->detached, .cost_ns = cost_ns});
    }
    model->cpu_ns += (double)counts.cpu_ns;
    model->cost_ns += (double)counts.cost_ns;
    cap_step(&model->cap, &counts, &actions);
    vec_each (action, &actions) {
        if (action->kind == ACTION_WARN) {
            assert_int_equal(action->code, DIAG_PROBED_IN_SLICES);
            /* A scope's own share may be under the cap that all together exceed. */
            assert_ptr_equal(strchr(action->text, '%'), strrchr(action->text, '%'));
            model->warnings++;
            continue;
        }
        struct model_scope *scope = &model->scopes[action->scope - FIRST_ID];
        assert_int_equal(scope->paused, action->kind == ACTION_RESUME);
        scope->paused = !scope->paused;
        scope->slices += !scope->paused;
    }
    vec_free(&counts.scopes);
}

static void model_run(struct model *model, uint64_t seconds)
{
    for (uint64_t until_ns = model->now_ns + seconds * NS_PER_S; model->now_ns < until_ns;)
        model_step(model);
}

static void a_hot_scope_is_sliced_and_a_cheap_one_is_not(void **state)
{
    struct model model = {{.limit = 0.1}, 2, {{.load = 25}, {.load = 0.001}}, .cores = 1};

    (void)state;
    model_run(&model, 10);
    assert_true(model.cost_ns <= 0.1 * model.cpu_ns && model.cost_ns >= 0.06 * model.cpu_ns);
    assert_true(model.scopes[0].slices >= 20);
    assert_int_equal(model.scopes[1].probed_ns, model.now_ns);
    assert_int_equal(model.warnings, 1);
    cap_free(&model.cap);
}

static void scopes_that_fit_are_left_alone(void **state)
{
    struct model model = {{.limit = 0.1}, 2, {{.load = 0.04}, {.load = 0.03}}, .cores = 4};

    (void)state;
    model_run(&model, 10);
    assert_int_equal(model.scopes[0].probed_ns + model.scopes[1].probed_ns, 2 * model.now_ns);
    assert_int_equal(model.warnings, 0);
    cap_free(&model.cap);
}

static void without_a_limit_only_chosen_scopes_are_capped(void **state)
{
    struct model model = {
        .count = 2, .scopes = {{.load = 1}, {.load = 1, .capped = true}}, .cores = 1};

    (void)state;
    model_run(&model, 5);
    assert_int_equal(model.scopes[0].probed_ns, model.now_ns);
    assert_true(model.scopes[1].probed_ns < model.now_ns / 10 && model.scopes[1].slices);
    assert_int_equal(model.warnings, 0);

    /* The user has asked for it. */
    model.scopes[1].capped = false;
    model_run(&model, 1);
    assert_false(model.scopes[1].paused);
    cap_free(&model.cap);
}

static void a_scope_that_cools_down_is_probed_all_the_time_again(void **state)
{
    struct model model = {{.limit = 0.05}, 1, {{.load = 10}}, .cores = 1};

    (void)state;
    model_run(&model, 3);
    model.scopes[0].load = 0.001;
    model_run(&model, 2);
    uint64_t before_ns = model.now_ns - model.scopes[0].probed_ns;
    model_run(&model, 5);
    assert_int_equal(model.now_ns - model.scopes[0].probed_ns, before_ns);
    cap_free(&model.cap);
}

static void a_detached_scope_takes_no_turns(void **state)
{
    struct model model = {{.limit = 0.05}, 2, {{.load = 10}, {.load = 10}}, .cores = 1};

    (void)state;
    model_run(&model, 3);
    model.scopes[0].detached = true;
    model_run(&model, 1);
    uint64_t slices = model.scopes[0].slices;
    model_run(&model, 5);
    assert_int_equal(model.scopes[0].slices, slices);
    cap_free(&model.cap);
}

static double random_share(unsigned *seed)
{
    return (double)rand_r(seed) / RAND_MAX;
}

static void the_cap_holds_and_every_scope_gets_a_turn(void **state)
{
    (void)state;
    for (unsigned round = 1; round <= 60; round++) {
        unsigned seed = round;
        struct model model = {{.limit = 0.02 + 0.3 * random_share(&seed)},
                              .count = 1 + (size_t)rand_r(&seed) % MOST_SCOPES,
                              .cores = 1 + rand_r(&seed) % 8};

        for (size_t i = 0; i < model.count; i++)
            model.scopes[i].load =
                rand_r(&seed) % 2 ? 30 * random_share(&seed) : 0.02 * random_share(&seed);
        model_run(&model, 60);
        assert_true(model.cost_ns <= model.cap.limit * model.cpu_ns);
        for (size_t i = 0; i < model.count; i++)
            assert_true(model.scopes[i].slices || model.scopes[i].probed_ns == model.now_ns);
        cap_free(&model.cap);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hot_scope_is_sliced_and_a_cheap_one_is_not),
        cmocka_unit_test(scopes_that_fit_are_left_alone),
        cmocka_unit_test(without_a_limit_only_chosen_scopes_are_capped),
        cmocka_unit_test(a_scope_that_cools_down_is_probed_all_the_time_again),
        cmocka_unit_test(a_detached_scope_takes_no_turns),
        cmocka_unit_test(the_cap_holds_and_every_scope_gets_a_turn),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
