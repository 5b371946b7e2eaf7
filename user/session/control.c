#include "session/control.h"

#include "base/clock.h"
#include "base/macros.h"
#include "base/thread.h"
#include "policy/auto_select.h"
#include "policy/cap.h"
#include "policy/cost_estimate.h"
#include "policy/exit_choice.h"
#include "policy/meter.h"

#include <math.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>

#define TICK_NS (100 * NS_PER_MS)
/* New probes may be very hot, so at first they are counted often. */
#define FIRST_TICK_NS (3 * NS_PER_MS)
/* Counting takes time with the number of sites; this keeps it under a few percent of a core. */
#define TICK_NS_A_SITE 300
/* How long a drill watches indirect calls to learn where they go. */
#define WATCH_NS (350 * NS_PER_MS)

struct requests {
    struct control_request *items; /* a VEC */
    size_t count, capacity;
};

struct control {
    struct control_options options;
    pthread_t thread;
    int wake_fd;

    struct probe_counts counts;
    uint64_t step_due_ns, added_ns, steal_due_ns, select_due_ns;
    struct meter meter;
    struct cap cap;
    struct exit_choice exits;
    struct auto_select select;
    struct cost_estimate estimate;
    uint32_t estimate_number; /* of the one under way, or 0 */
    uint32_t estimates_begun;
    struct {
        char *name; /* NULL unless one is waiting for its indirect calls */
        size_t added;
        uint64_t due_ns;
    } drill;

    /* Shared with other threads. */
    _Atomic bool stopping;
    _Atomic uint32_t estimates_asked, estimates_done;
    _Atomic double estimated_share;
    pthread_mutex_t lock;
    struct requests requests;
};

static uint64_t now_ns(const struct control *control)
{
    return clock_kernel_ns(control->options.clock_offset_ns);
}

static void attach(struct control *control)
{
    struct error ignored;

    probes_plant(control->options.probes, &ignored);
}

static void attach_added(struct control *control)
{
    attach(control);
    control->added_ns = now_ns(control);
    control->step_due_ns = min_u64(control->step_due_ns, control->added_ns + FIRST_TICK_NS);
}

/* ---- Policy ---- */

static void end_estimate(struct control *control, double share)
{
    probes_end_estimate(control->options.probes);
    control->estimated_share = share;
    control->estimates_done = control->estimate_number;
    control->estimate_number = 0;
}

static void add_chosen(struct control *control, const struct sampled_function *function,
                       char **names)
{
    const char *name =
        probes_add_hot(control->options.probes, function->device, function->inode, function->vaddr);
    AUTO_FREE char *before = name ? *names : NULL;

    if (!name)
        return;
    *names = before ? mem_printf("%s, %s", before, name) : mem_strdup(name);
    control->select.chosen++;
}

/* What to add to a warning about cost. */
static const char *patch_hint(const struct control *control, enum diagnostic code)
{
    const struct scope_counts *worst = NULL;

    vec_each (scope, &control->counts.scopes)
        if (!worst || scope->cost_ns > worst->cost_ns)
            worst = scope;
    return (code == DIAG_OVERHEAD_HIGH || code == DIAG_PROBED_IN_SLICES) && worst &&
                   probes_would_patch(control->options.probes, worst->scope) &&
                   control->options.suggest_patch
               ? ". With --patch, a call costs a small part of this"
               : "";
}

static void carry_out(struct control *control, const struct actions *actions)
{
    struct probe_set *probes = control->options.probes;
    struct event_queue *queue = control->options.queue;
    AUTO_FREE char *chosen = NULL;

    vec_each (action, actions) {
        switch (action->kind) {
        case ACTION_PAUSE:
        case ACTION_RESUME:
            probes_pause(probes, action->scope, action->kind == ACTION_PAUSE);
            break;
        case ACTION_WATCH_CALLERS:
            probes_watch_callers(probes, action->scope);
            break;
        case ACTION_MOVE_EXITS:
            probes_move_exits(probes, action->scope, action->exits);
            break;
        case ACTION_ADD_FUNCTION:
            add_chosen(control, &action->function, &chosen);
            break;
        case ACTION_OVERHEAD:
            event_queue_post(
                queue, (struct queued_event){.event = {.type = EVENT_OVERHEAD,
                                                       .time_ns = control->counts.now_ns,
                                                       .overhead = {action->overhead.probe_ns,
                                                                    action->overhead.target_ns}}});
            break;
        case ACTION_WARN:
            event_queue_warn(queue, action->code, "%s%s", action->text,
                             patch_hint(control, action->code));
            break;
        case ACTION_NOTICE:
            event_queue_notice(queue, "%s", action->text);
            break;
        }
    }
    probes_finish_moves(probes);
    if (chosen) {
        attach_added(control);
        event_queue_notice(queue, "chose by sampling: %s", chosen);
    }
}

static void choose_functions(struct control *control, struct actions *actions)
{
    struct hot_functions hot = {0};

    control->options.hot_functions(control->options.context, &hot);
    auto_select_step(&control->select, &hot, actions);
    vec_free(&hot.functions);
}

static void step(struct control *control)
{
    struct probe_counts *counts = &control->counts;
    AUTO(actions_free) struct actions actions = {0};

    probes_count(control->options.probes, now_ns(control), counts);
    cap_step(&control->cap, counts, &actions);
    exit_choice_step(&control->exits, counts, &actions);
    meter_step(&control->meter, counts, &actions);
    if (control->estimate_number && cost_estimate_step(&control->estimate, counts))
        end_estimate(control, cost_estimate_share(&control->estimate));
    if (counts->now_ns >= control->steal_due_ns) {
        struct machine_time machine = proc_machine_time();

        meter_step_steal(&control->meter, machine.used_ns, machine.stolen_ns, &actions);
        control->steal_due_ns = counts->now_ns + METER_STEAL_PERIOD_NS;
    }
    if (control->options.hot_functions && counts->now_ns >= control->select_due_ns) {
        choose_functions(control, &actions);
        control->select_due_ns = counts->now_ns + AUTO_SELECT_PERIOD_NS;
    }
    carry_out(control, &actions);

    uint64_t age_ns = now_ns(control) - control->added_ns;
    uint64_t wait_ns =
        min_u64(min_u64(TICK_NS, max_u64(age_ns / 2, FIRST_TICK_NS)), cap_wait_ns(&control->cap));
    control->step_due_ns =
        counts->now_ns +
        max_u64(wait_ns, probes_status(control->options.probes).sites * TICK_NS_A_SITE);
}

/* ---- Requests ---- */

static void serve_add(struct control *control, const char *pattern)
{
    struct event_queue *queue = control->options.queue;
    struct error err;
    size_t added = 0;
    int result = probes_add_pattern(control->options.probes, pattern, &added, &err);

    attach_added(control);
    if (result)
        event_queue_notice(queue, "%s", err.text);
    else if (added > 1)
        event_queue_notice(queue, "probing %zu functions that match %s", added, pattern);
    else
        event_queue_notice(queue, "%sprobing %s", added ? "" : "already ", pattern);
}

static void serve_remove(struct control *control, const char *name)
{
    bool found = probes_remove(control->options.probes, name);

    attach(control);
    event_queue_notice(control->options.queue, found ? "removed %s" : "no probe to remove for %s",
                       name);
}

static void serve_patch(struct control *control)
{
    struct event_queue *queue = control->options.queue;
    const char *obstacle = control->options.why_not_patch(control->options.context);

    if (obstacle) {
        control->options.suggest_patch = false;
        event_queue_notice(queue, "nothing can be patched: %s", obstacle);
        return;
    }
    size_t functions = probes_begin_patching(control->options.probes);
    attach_added(control);
    event_queue_notice(queue, "patching is on: %zu of %zu functions are patched",
                       probes_status(control->options.probes).patched_scopes, functions);
}

static void end_drill(struct control *control)
{
    AUTO_FREE char *name = control->drill.name;

    if (!name)
        return;
    size_t added = control->drill.added + probes_end_drill(control->options.probes);
    control->drill.name = NULL;
    attach_added(control);
    if (added)
        event_queue_notice(control->options.queue, "probing %zu more function%s under %s", added,
                           added == 1 ? "" : "s", name);
    else
        event_queue_notice(control->options.queue, "nothing more to probe under %s", name);
}

static void begin_drill(struct control *control, const struct control_request *request)
{
    bool watching = false;

    end_drill(control);
    control->drill.name = mem_strdup(request->text);
    control->drill.added = probes_drill(control->options.probes, request->text,
                                        request->sampled.items, request->sampled.count, &watching);
    attach_added(control);
    control->drill.due_ns = control->added_ns + (watching ? WATCH_NS : 0);
}

static void begin_estimate(struct control *control, const char *pattern)
{
    struct error err;
    int result = probes_begin_estimate(control->options.probes, pattern, &err);

    /* So that the estimate's first period starts with its probes. */
    control->estimate_number = 0;
    step(control);
    control->estimate = (struct cost_estimate){0};
    control->estimate_number = ++control->estimates_begun;
    if (result)
        end_estimate(control, NAN);
    attach_added(control);
}

static void free_requests(struct requests *requests)
{
    vec_each (request, requests) {
        free(request->text);
        vec_each (name, &request->sampled)
            free(*name);
        vec_free(&request->sampled);
    }
    vec_free(requests);
}

static void serve_requests(struct control *control)
{
    pthread_mutex_lock(&control->lock);
    AUTO(free_requests) struct requests requests = control->requests;
    control->requests = (struct requests){0};
    pthread_mutex_unlock(&control->lock);

    vec_each (request, &requests) {
        if (request->kind == REQUEST_ADD)
            serve_add(control, request->text);
        else if (request->kind == REQUEST_REMOVE)
            serve_remove(control, request->text);
        else if (request->kind == REQUEST_DRILL)
            begin_drill(control, request);
        else if (request->kind == REQUEST_ESTIMATE)
            begin_estimate(control, request->text);
        else if (request->kind == REQUEST_PATCH)
            serve_patch(control);
        else
            control->options.load_names = true;
    }
    if (now_ns(control) >= control->drill.due_ns)
        end_drill(control);
}

/* ---- The thread ---- */

static void wait_for_news(struct control *control)
{
    struct pollfd fds[1 + TARGET_FD_COUNT] = {{control->wake_fd, POLLIN, 0}};
    int target[TARGET_FD_COUNT];
    uint64_t wait_ns = control->step_due_ns - min_u64(now_ns(control), control->step_due_ns);
    eventfd_t ignored;

    target_fds(control->options.target, target);
    for (size_t i = 0; i < TARGET_FD_COUNT; i++)
        fds[1 + i] = (struct pollfd){target[i], POLLIN, 0};
    wait_ns = min_u64(wait_ns, probes_wait_ns(control->options.probes));
    poll(fds, ARRAY_LEN(fds), (int)((min_u64(wait_ns, TICK_NS) + NS_PER_MS - 1) / NS_PER_MS));
    if (fds[0].revents)
        eventfd_read(control->wake_fd, &ignored);
}

static void *run(void *argument)
{
    struct control *control = argument;
    const struct control_options *options = &control->options;
    struct error err;

    for (; !control->stopping; wait_for_news(control)) {
        target_poll(options->target, now_ns(control));
        target_check_end(options->target, now_ns(control));
        probes_follow(options->probes, &err);
        serve_requests(control);
        if (now_ns(control) >= control->step_due_ns)
            step(control);
        attach(control);
        if (options->load_names)
            target_load_names(options->target);
        /* A library may have brought the first markers. */
        if (timer_update(options->timer, probes_status(options->probes), &err))
            event_queue_warn(options->queue, DIAG_SAMPLING_FAILED, "%s", err.text);
    }
    /* What has been missed since the last round must still be reported. */
    target_poll(options->target, now_ns(control));
    probes_follow(options->probes, &err);
    probes_count(options->probes, now_ns(control), &control->counts);
    return NULL;
}

int control_start(const struct control_options *options, struct control **out, struct error *err)
{
    struct control *control = mem_alloc(1, sizeof *control);

    control->options = *options;
    control->cap.limit = options->max_overhead;
    control->meter.capped = options->max_overhead > 0;
    control->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    pthread_mutex_init(&control->lock, NULL);
    /* Leaves out what has happened so far. */
    control->added_ns = now_ns(control);
    control->step_due_ns = control->added_ns + FIRST_TICK_NS;
    probes_count(options->probes, control->added_ns, &control->counts);

    int result = thread_start(&control->thread, run, control);
    if (result) {
        control->stopping = true;
        control_free(control);
        return error_set(err, result, "cannot start a thread: %s", strerror(-result));
    }
    *out = control;
    return 0;
}

void control_free(struct control *control)
{
    if (!control)
        return;
    if (!atomic_exchange(&control->stopping, true)) {
        eventfd_write(control->wake_fd, 1);
        pthread_join(control->thread, NULL);
    }
    close(control->wake_fd);
    free_requests(&control->requests);
    free(control->drill.name);
    vec_free(&control->counts.scopes);
    meter_free(&control->meter);
    cap_free(&control->cap);
    exit_choice_free(&control->exits);
    auto_select_free(&control->select);
    free(control);
}

void control_submit(struct control *control, struct control_request request)
{
    control->estimates_asked += request.kind == REQUEST_ESTIMATE;
    pthread_mutex_lock(&control->lock);
    vec_push(&control->requests, request);
    pthread_mutex_unlock(&control->lock);
    eventfd_write(control->wake_fd, 1);
}

bool control_estimate(const struct control *control, double *share)
{
    bool done = control->estimates_asked && control->estimates_done == control->estimates_asked;

    *share = control->estimated_share;
    return done;
}
