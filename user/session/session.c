#include "session/session.h"

#include "base/clock.h"
#include "linux/features.h"
#include "linux/launch.h"
#include "patch/suitability.h"
#include "session/control.h"
#include "session/reader.h"
#include "session/startup.h"
#include "stacks/stacks.h"
#include "target/search.h"

#include <errno.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#define LAST_DRAIN_HZ 1000
#define LAST_DRAIN_NS (25 * NS_PER_MS)
#define IN_FLIGHT_NS (2 * NS_PER_MS)

struct session {
    const struct session_options *options;
    int64_t clock_offset_ns;
    pid_t command_pid;
    bool held, asked_for_names;
    bool drains, batch; /* BPF drains buffers; markers use them */
    bool judged_patching;
    const char *patch_obstacle;
    uint64_t detach_ns;

    struct counters *counters;
    struct program_options loaded;
    struct programs programs;
    struct timer timer;
    struct event_queue queue;
    struct target_set *target;
    struct probe_set *probes;
    enum stack_mode stack_mode;
    struct stacks *stacks; /* or NULL */
    struct reader reader;
    struct control *control; /* while it runs */
};

uint64_t session_now_ns(const struct session *session)
{
    return clock_kernel_ns(session->clock_offset_ns);
}

static pid_t first_pid(const struct session *session)
{
    return session->options->pid_count ? session->options->pids[0] : session->command_pid;
}

/* Judged once, and only if asked: it rests on a trial. */
static const char *patch_obstacle(struct session *session)
{
    if (!session->judged_patching)
        session->patch_obstacle =
            startup_why_not_patch(session->options) ?: suitability_of_kernel();
    session->judged_patching = true;
    return session->patch_obstacle;
}

static int load(struct session *session, struct error *err)
{
    const struct session_options *options = session->options;
    struct rlimit given = features_raise_descriptor_limit();
    int result = features_require(err)
                     ?: startup_choose(options, options->patch && !patch_obstacle(session),
                                       &session->loaded, err);

    /* First, so that the command inherits nothing of ours. */
    setrlimit(RLIMIT_NOFILE, &given);
    if (!result && options->command)
        result = launch_start(options->command, options->command_account,
                              options->command_output_fd, &session->command_pid, err);
    if (result)
        return result;
    session->held = options->command;
    features_raise_descriptor_limit();
    if (!feature_available(FEATURE_PERF_EVENTS))
        event_queue_warn(&session->queue, DIAG_PERF_FORBIDDEN,
                         "perf_event_open is forbidden, so there are no stacks, markers cost more, "
                         "and the first calls in a new program or library may be missing; %s",
                         feature_info(FEATURE_PERF_EVENTS)->remedy);
    if (startup_stack_mode(options, startup_may_have_markers(options)) != STACKS_NONE)
        session->stacks = stacks_new(first_pid(session));
    if (options->counters && (result = counters_open(options->counters, &session->counters, err)))
        return result;
    if (session->counters && counters_warning(session->counters))
        event_queue_warn(&session->queue, DIAG_COUNTER_CAVEAT, "%s",
                         counters_warning(session->counters));

    session->loaded.counters = session->counters;
    if ((result = programs_load(&session->programs, &session->loaded, err)))
        return result;
    if (!session->programs.drains_at_exit && options->markers == MARKERS_BATCH)
        return error_set(err, -EOPNOTSUPP,
                         "--markers batch cannot work: this kernel needs kprobes to drain a thread "
                         "that exits; run as root, or use --markers trap");
    session->drains = session->loaded.settings.batch && session->programs.drains_at_exit;
    session->batch = session->drains && startup_batches_markers(options);
    session->timer = (struct timer){&session->programs, .batch = session->batch};
    return 0;
}

static const char *why_not_patch(void *context)
{
    struct session *session = context;
    const struct session_options *options = session->options;
    bool prepared = options->patch || options->may_patch;

    return patch_obstacle(session)
               ?: session->drains || !prepared
                  ? NULL
                  : "this kernel needs kprobes to drain a thread that exits";
}

static int open_parts(struct session *session, struct event_sink sink, struct error *err)
{
    const struct session_options *options = session->options;
    struct target_options target = {.programs = &session->programs,
                                    .queue = &session->queue,
                                    .pids =
                                        options->command ? &session->command_pid : options->pids,
                                    .pid_count = options->command ? 1 : options->pid_count,
                                    .cgroup = options->cgroup,
                                    .no_children = options->no_children};

    int result = target_open(&target, &session->target, err);
    if (result)
        return result;
    if (target_has_strict_seccomp(session->target)) {
        if (options->markers == MARKERS_BATCH)
            return error_set(err, -EINVAL,
                             "--markers batch cannot work: strict seccomp forbids the target to "
                             "read the cycle counter; use --markers trap");
        session->batch = session->timer.batch = false;
    }
    const char *obstacle = options->patch ? why_not_patch(session) : NULL;
    if (obstacle)
        event_queue_warn(&session->queue, DIAG_NOT_PATCHED,
                         "nothing can be patched: %s; uprobes are used instead, which count the "
                         "same and cost more",
                         obstacle);
    session->probes =
        probes_new(&(struct probe_options){.programs = &session->programs,
                                           .queue = &session->queue,
                                           .selection = options->selection,
                                           .clock_offset_ns = session->clock_offset_ns,
                                           .batch_markers = session->batch,
                                           .fast_returns = options->fast_returns,
                                           .no_children = options->no_children,
                                           .may_patch = options->patch || options->may_patch,
                                           .patch = options->patch && !obstacle,
                                           .move_exits = feature_available(FEATURE_TIERS)});
    probes_set_target(session->probes, session->target);
    return reader_open(&session->reader,
                       &(struct reader_options){.programs = &session->programs,
                                                .loaded = &session->loaded,
                                                .queue = &session->queue,
                                                .sites = probes_decode_sites(session->probes),
                                                .most_rings = startup_ring_count(
                                                    options, session->loaded.settings.batch),
                                                .patch_ids = probes_patch_ids(session->probes),
                                                .clock_offset_ns = session->clock_offset_ns,
                                                .batch = session->drains},
                       sink, err);
}

static bool has_markers(const struct session *session)
{
    return probes_status(session->probes).has_markers;
}

static bool picks_functions(const struct session *session)
{
    const struct session_options *options = session->options;

    return options->pick_hot && !options->selection->selectors.count && !has_markers(session) &&
           startup_stack_mode(options, false) != STACKS_NONE;
}

static int open_stacks(struct session *session, struct error *err)
{
    const struct session_options *options = session->options;
    struct stacks_options stacks = {.mode = startup_stack_mode(options, has_markers(session)),
                                    .timer_hz = options->sample_hz ?: STACKS_DEFAULT_HZ,
                                    .keep_rate = options->sample_hz,
                                    .count_functions = picks_functions(session),
                                    .clock_offset_ns = session->clock_offset_ns};

    session->stack_mode = stacks.mode;
    if (stacks.mode == STACKS_NONE)
        return 0;
    /* A library may yet bring batched markers, and the rate must not change then. */
    if (session->drains && stacks.timer_hz < TIMER_DRAIN_HZ)
        stacks.timer_hz = TIMER_DRAIN_HZ;
    session->timer.wanted_hz = stacks.timer_hz;
    session->stacks = session->stacks ?: stacks_new(first_pid(session));
    return programs_load_sampler(&session->programs, stacks.mode, err)
               ?: stacks_open(session->stacks, &session->programs.sampler, &stacks, err);
}

static int attach(struct session *session, struct error *err)
{
    struct startup startup = {session->options, session->target, session->probes, &session->queue};

    target_poll(session->target, session_now_ns(session));
    int result = startup_plan(&startup, err) ?: open_stacks(session, err);
    if (!result)
        result = probes_plant(session->probes, err)
                     ?: timer_update(&session->timer, probes_status(session->probes), err);
    if (result)
        return result;
    /* Until every marker buffer in use has been flushed, and the cycle counter's rate is known. */
    if (session->drains)
        usleep(LEASE_BOUND_NS / NS_PER_US);
    /* Children forked while we were planning. */
    target_poll(session->target, session_now_ns(session));
    return probes_follow(session->probes, err) ?: probes_plant(session->probes, err);
}

static void announce_start(struct session *session, uint64_t start_ns)
{
    AUTO_FREE char *target = startup_describe_target(session->options, session->command_pid);
    struct utsname system = {0};

    uname(&system);
    struct run_info run = {
        .host = system.nodename,
        .kernel = system.release,
        .command_line = session->options->command_line ? session->options->command_line : "",
        .target = target,
        .epoch_ns = clock_read_ns(CLOCK_REALTIME) - (session_now_ns(session) - start_ns),
        .sample_hz = session->timer.wanted_hz,
        .counter_count = session->counters ? counters_count(session->counters) : 0};
    for (uint32_t i = 0; i < run.counter_count; i++)
        run.counters[i] = counters_info(session->counters, i);
    event_put(&session->reader.sink,
              &(struct event){.type = EVENT_START, .time_ns = start_ns, .run = &run});
}

static void sample_hot_functions(void *context, struct hot_functions *hot)
{
    stacks_hot_functions(((struct session *)context)->stacks, hot);
}

static int arm(struct session *session, struct error *err)
{
    const struct session_options *options = session->options;
    volatile struct switches *switches = session->programs.switches;
    bool pick = picks_functions(session);

    reader_prepare(&session->reader);
    target_arm(session->target);
    probes_arm(session->probes);
    stacks_prepare(session->stacks);
    switches->phase = PHASE_ARMED;
    atomic_thread_fence(memory_order_seq_cst);

    uint64_t start_ns = session_now_ns(session);
    announce_start(session, start_ns);

    int result = stacks_start(session->stacks, start_ns, &session->reader.sink, err);
    if (result)
        return result;
    if (pick)
        event_queue_notice(&session->queue, "no markers: sampling to find the hot functions");
    reader_start(&session->reader, start_ns);

    bool suggest_patch =
        !(options->patch ? why_not_patch(session) : startup_why_not_patch(options));
    result =
        control_start(&(struct control_options){.target = session->target,
                                                .probes = session->probes,
                                                .queue = &session->queue,
                                                .timer = &session->timer,
                                                .clock_offset_ns = session->clock_offset_ns,
                                                .max_overhead = options->max_overhead,
                                                .load_names = pick,
                                                .hot_functions = pick ? sample_hot_functions : NULL,
                                                .suggest_patch = suggest_patch,
                                                .why_not_patch = why_not_patch,
                                                .context = session},
                      &session->control, err);
    if (!result && session->held) {
        launch_release(session->command_pid);
        session->held = false;
    }
    return result;
}

int session_start(const struct session_options *options, struct event_sink sink,
                  struct session **out, struct error *err)
{
    struct session *session = mem_alloc(1, sizeof *session);

    session->options = options;
    session->clock_offset_ns = proc_clock_offset_ns();
    event_queue_init(&session->queue);

    int result = load(session, err) ?: open_parts(session, sink, err) ?: attach(session, err) ?: arm(session, err);
    if (result)
        session_free(session);
    *out = result ? NULL : session;
    return result;
}

int session_fd(const struct session *session)
{
    return session->reader.epoll_fd;
}

bool session_drain(struct session *session)
{
    reader_step(&session->reader);
    stacks_deliver(session->stacks, session->reader.ticked_ns, &session->reader.sink);
    return !target_ended_ns(session->target);
}

void session_stop(struct session *session)
{
    struct reader *reader = &session->reader;
    uint64_t stop_ns = target_ended_ns(session->target) ?: session_now_ns(session);
    struct error ignored;

    if (!session->control)
        return;
    reader_stop(reader, stop_ns);
    stacks_stop(session->stacks, stop_ns);
    session->programs.switches->phase = PHASE_DRAINING;
    control_free(session->control);
    session->control = NULL;

    bool buffered =
        (session->batch && has_markers(session)) || probes_status(session->probes).has_patches;
    if (buffered)
        programs_set_timer(&session->programs, LAST_DRAIN_HZ, &ignored);
    for (uint64_t until_ns = session_now_ns(session) + (buffered ? LAST_DRAIN_NS : IN_FLIGHT_NS);
         session_now_ns(session) < until_ns;)
        if (reader_step(reader))
            usleep(500);
    session->programs.switches->phase = PHASE_WARMING;
    programs_set_timer(&session->programs, 0, &ignored);

    /* The target is relieved now; only the wait comes after the report. */
    session->detach_ns = probes_release(session->probes);
    reader_finish(reader);
    stacks_finish(session->stacks, &reader->sink);
    event_put(&reader->sink, &(struct event){.type = EVENT_STOP, .time_ns = stop_ns});
}

struct session_status session_status(struct session *session)
{
    struct probe_status probes = probes_status(session->probes);
    enum arch host = ARCH_HOST;

    return (struct session_status){
        .scopes = probes.scopes,
        .sites = probes.sites,
        .processes = target_process_count(session->target),
        .stacks = session->stack_mode == STACKS_WHOLE,
        .patching = probes.patching,
        .can_patch = session->options->may_patch && session->drains && host == ARCH_X86_64,
        .batched = session->batch && probes.has_markers,
        .detach_ns = session->control ? probes.detach_ns : session->detach_ns,
        .command_pid = session->command_pid};
}

static void submit(struct session *session, enum request_kind kind, const char *text)
{
    if (session->control)
        control_submit(session->control, (struct control_request){kind, .text = mem_strdup(text)});
}

void session_add(struct session *session, const char *pattern)
{
    submit(session, REQUEST_ADD, pattern);
}

void session_remove(struct session *session, const char *name)
{
    submit(session, REQUEST_REMOVE, name);
}

void session_drill(struct session *session, const char *name, const char *const *sampled,
                   size_t sampled_count)
{
    if (!session->control)
        return;
    struct control_request request = {.kind = REQUEST_DRILL, .text = mem_strdup(name)};

    /* Not [unknown] or [libc.so.6], which would be read as a glob. */
    for (size_t i = 0; i < sampled_count; i++)
        if (sampled[i][0] != '[')
            vec_push(&request.sampled, mem_strdup(sampled[i]));
    control_submit(session->control, request);
}

void session_patch(struct session *session)
{
    if (session->options->may_patch)
        submit(session, REQUEST_PATCH, NULL);
}

void session_estimate(struct session *session, const char *pattern)
{
    submit(session, REQUEST_ESTIMATE, pattern);
}

bool session_estimated(struct session *session, double *share)
{
    return session->control && control_estimate(session->control, share);
}

size_t session_search(struct session *session, const char *text, char **names, size_t most,
                      bool *complete)
{
    if (!session->asked_for_names)
        submit(session, REQUEST_NAMES, NULL);
    session->asked_for_names = true;
    *complete = names_are_loaded(session->target);
    return names_search(session->target, text, names, most);
}

void session_free(struct session *session)
{
    if (!session)
        return;
    if (session->held)
        launch_cancel(session->command_pid);
    control_free(session->control);
    if (session->probes)
        probes_release(session->probes);
    reader_close(&session->reader);
    stacks_free(session->stacks);
    /* While the links close. */
    programs_free(&session->programs);
    counters_free(session->counters);
    probes_free(session->probes);
    target_free(session->target);
    event_queue_free(&session->queue);
    free(session);
}
