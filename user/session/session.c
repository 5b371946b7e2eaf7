#include "session/session.h"

#include "base/clock.h"
#include "base/thread.h"
#include "linux/features.h"
#include "linux/launch.h"
#include "session/reader.h"
#include "session/startup.h"

#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/utsname.h>

/* The kernel closes perf links one at a time. */
#define PERF_CLOSE_NS (100 * NS_PER_MS)
#define LAST_DRAIN_HZ 1000
#define LAST_DRAIN_NS (25 * NS_PER_MS)
#define IN_FLIGHT_NS (2 * NS_PER_MS)

struct session {
    struct control control;
    struct reader reader;
    struct counters *counters;
    pthread_t thread;
    pid_t command_pid;
    bool running, held, asked_for_names;
    uint64_t detach_ns;
};

static void raise_descriptor_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit))
        return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

static int load(struct session *session, struct event_sink sink, struct error *err)
{
    struct control *control = &session->control;
    const struct session_options *options = control->options;
    struct program_options programs = {0};
    int result = features_require(err) ?: startup_choose(control, &programs, err);

    /* First, so that the command inherits nothing of ours. */
    if (!result && options->command)
        result =
            launch_start(options->command, options->command_output_fd, &session->command_pid, err);
    if (result)
        return result;
    session->held = options->command;
    raise_descriptor_limit();
    if (options->counters && (result = counters_open(options->counters, &session->counters, err)))
        return result;
    if (session->counters && counters_warning(session->counters))
        event_queue_say(&control->queue, EVENT_WARNING, "%s", counters_warning(session->counters));

    programs.counters = session->counters;
    if ((result = programs_load(&control->programs, &programs, err)))
        return result;
    if (!control->programs.drains_at_exit && options->markers == MARKERS_BATCH)
        return error_set(err, -EOPNOTSUPP,
                         "--markers batch cannot work: this kernel needs kprobes to drain a thread "
                         "that exits; run as root, or use --markers trap");
    control->batch &= control->programs.drains_at_exit;

    result =
        ring_open(&control->notices, control->programs.notices_fd, control->programs.notices_bytes);
    if (result)
        return error_set(err, result, "cannot map a BPF ring: %s", strerror(-result));
    return mmap_events_open(&control->watch, err)
               ?: reader_open(&session->reader, control, &programs, sink, err);
}

static int attach(struct session *session, struct error *err)
{
    struct control *control = &session->control;

    calibrate(control);
    int result = processes_start(control, session->command_pid, err) ?: startup_plan(control, err);
    if (!result && control->options->sample_hz)
        files_load_names(control);
    if (!result)
        result = attach_all(control, err)
                     ?: control_set_timer(control, control->options->sample_hz, err);
    /* Until every marker buffer in use has been flushed, and the cycle counter's rate is known. */
    if (!result && control->batch)
        usleep(LEASE_BOUND_NS / NS_PER_US);
    return result;
}

static void announce_start(struct session *session, uint64_t start_ns)
{
    const struct control *control = &session->control;
    AUTO_FREE char *target = startup_describe_target(control, session->command_pid);
    struct utsname system = {0};

    uname(&system);
    struct run_info run = {
        .host = system.nodename,
        .kernel = system.release,
        .command_line = control->options->command_line ? control->options->command_line : "",
        .target = target,
        .epoch_ns = clock_read_ns(CLOCK_REALTIME) - (control_now_ns(control) - start_ns),
        .sample_hz = control->options->sample_hz ? control->timer_hz : 0,
        .counter_count = session->counters ? counters_count(session->counters) : 0};
    for (uint32_t i = 0; i < run.counter_count; i++)
        run.counters[i] = counters_info(session->counters, i);
    event_put(&session->reader.sink,
              &(struct event){.type = EVENT_START, .time_ns = start_ns, .run = &run});
}

static int arm(struct session *session, struct error *err)
{
    struct control *control = &session->control;
    volatile struct switches *switches = control->programs.switches;

    /* Children forked while we were planning. */
    processes_listen(control);
    int result = processes_scan(control, err) ?: attach_all(control, err);
    if (result)
        return result;

    reader_prepare(&session->reader);
    control->armed = true;
    switches->sampling = control->options->sample_hz ? SAMPLE_ADDRESS : SAMPLE_NOTHING;
    switches->phase = PHASE_ARMED;
    atomic_thread_fence(memory_order_seq_cst);

    uint64_t start_ns = control_now_ns(control);
    announce_start(session, start_ns);
    reader_start(&session->reader, start_ns);
    if ((result = thread_start(&session->thread, control_run, control)))
        return error_set(err, result, "cannot start a thread: %s", strerror(-result));
    session->running = true;
    if (session->held)
        launch_release(session->command_pid);
    session->held = false;
    return 0;
}

int session_start(const struct session_options *options, struct event_sink sink,
                  struct session **out, struct error *err)
{
    struct session *session = mem_alloc(1, sizeof *session);
    struct control *control = &session->control;

    control->options = options;
    control->closer = link_closer_new();
    control->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    control->clock_offset_ns = proc_clock_offset_ns();
    /* Only the pages that are used become memory, and the table never moves under the reader. */
    control->decode_sites = mem_alloc(MAX_SITES, sizeof *control->decode_sites);
    pthread_mutex_init(&control->lock, NULL);
    event_queue_init(&control->queue);

    int result = load(session, sink, err) ?: attach(session, err) ?: arm(session, err);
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
    return !session->control.target_ended;
}

uint64_t session_now_ns(const struct session *session)
{
    return control_now_ns(&session->control);
}

static void stop_control(struct session *session)
{
    session->control.stopping = true;
    control_wake(&session->control);
    if (session->running)
        pthread_join(session->thread, NULL);
    session->running = false;
}

static void release_links(struct control *control)
{
    map_each (entry, &control->processes)
        attach_release_process(control, entry->value);
    map_each (entry, &control->files)
        attach_release(control, &((struct traced_file *)entry->value)->links);
}

void session_stop(struct session *session)
{
    struct control *control = &session->control;
    struct reader *reader = &session->reader;
    uint64_t stop_ns = control->target_ended ? control->ended_ns : control_now_ns(control);
    struct error ignored;

    if (!session->running)
        return;
    decode_set_window(reader->decoder, reader->start_ns, stop_ns);
    control->programs.switches->phase = PHASE_DRAINING;
    stop_control(session);

    bool buffered = control->batch && control->has_markers;
    if (buffered)
        control_set_timer(control, LAST_DRAIN_HZ, &ignored);
    for (uint64_t until_ns = control_now_ns(control) + (buffered ? LAST_DRAIN_NS : IN_FLIGHT_NS);
         control_now_ns(control) < until_ns;)
        if (reader_step(reader))
            usleep(500);
    control->programs.switches->phase = PHASE_WARMING;
    programs_set_timer(&control->programs, 0, &ignored);

    /* The target is relieved now; only the wait comes after the report. */
    size_t closing = control->programs.multi_fd < 0 ? link_closer_pending(control->closer) : 0;
    session->detach_ns = (control->perf_links + closing) * PERF_CLOSE_NS;
    release_links(control);
    reader_finish(reader);
    event_put(&reader->sink, &(struct event){.type = EVENT_STOP, .time_ns = stop_ns});
}

struct session_status session_status(struct session *session)
{
    const struct control *control = &session->control;

    return (struct session_status){
        .scopes = control->scope_total,
        .sites = control->site_total,
        .processes = control->process_total,
        .batched = control->batch && control->has_markers,
        .picked = control->picked,
        .detach_ns = session->running ? control->perf_links * PERF_CLOSE_NS : session->detach_ns,
        .command_pid = session->command_pid};
}

static void submit(struct session *session, struct view_request request)
{
    struct control *control = &session->control;

    pthread_mutex_lock(&control->lock);
    vec_push(&control->requests, request);
    pthread_mutex_unlock(&control->lock);
    control_wake(control);
}

void session_add(struct session *session, const char *pattern)
{
    submit(session, (struct view_request){.kind = REQUEST_ADD, .text = mem_strdup(pattern)});
}

void session_remove(struct session *session, const char *name)
{
    submit(session, (struct view_request){.kind = REQUEST_REMOVE, .text = mem_strdup(name)});
}

void session_drill(struct session *session, const char *name, const char *const *sampled,
                   size_t sampled_count)
{
    struct view_request request = {.kind = REQUEST_DRILL, .text = mem_strdup(name)};

    /* Not [unknown] or [libc.so.6], which would be read as a glob. */
    for (size_t i = 0; i < sampled_count; i++)
        if (sampled[i][0] != '[')
            vec_push(&request.sampled, mem_strdup(sampled[i]));
    submit(session, request);
}

size_t session_search(struct session *session, const char *text, char **names, size_t most,
                      bool *complete)
{
    if (!session->asked_for_names)
        submit(session, (struct view_request){.kind = REQUEST_NAMES});
    session->asked_for_names = true;
    *complete = session->control.names_loaded;
    return names_search(&session->control, text, names, most);
}

void session_free(struct session *session)
{
    if (!session)
        return;
    struct control *control = &session->control;

    if (session->held)
        launch_cancel(session->command_pid);
    stop_control(session);
    release_links(control);
    reader_close(&session->reader);
    mmap_events_close(&control->watch);
    ring_close(&control->notices);
    programs_free(&control->programs);
    counters_free(session->counters);
    processes_free(control);
    files_free(control);
    link_closer_free(control->closer);

    event_queue_free(&control->queue);
    vec_each (request, &control->requests)
        view_request_free(request);
    vec_free(&control->requests);
    close(control->wake_fd);
    free(control->cgroup);
    free(control->decode_sites);
    free(session);
}
