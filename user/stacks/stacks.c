#include "stacks/stacks.h"

#include "base/clock.h"
#include "base/macros.h"
#include "base/thread.h"
#include "base/worker.h"
#include "linux/bpf/rings.h"
#include "stacks/listing.h"
#include "stacks/pace.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#define ROUND_MS 50
#define PACE_NS (40 * NS_PER_MS)
#define FIRST_LISTING_NS (200 * NS_PER_MS)
#define LISTING_NS NS_PER_S
#define FIRST_QUANTUM_NS (100 * NS_PER_US)
/* How long a stamped capture may take to reach the ring. */
#define LAG_NS (20 * NS_PER_MS)
#define STEP_BYTES (256 << 10)
/* With this many undelivered, the ring is left to fill, which counts what is lost. */
#define MOST_UNDELIVERED 500000

struct stacks {
    const struct sampler *sampler;
    struct stacks_options options;
    struct timed_queue queue;
    struct function_tally tally;
    struct worker reading_ahead;
    pid_t first_pid;
    pthread_t thread;
    bool running;
    int epoll_fd, stop_fd;
    _Atomic uint64_t stop_ns;

    /* The worker's, once it runs. */
    struct ring ring;
    struct space_events *changes;
    struct samples samples;
    struct listing listing;
    uint64_t paced_ns, ticked_ns;
    uint32_t lost;
};

static uint64_t now_ns(const struct stacks *stacks)
{
    return clock_kernel_ns(stacks->options.clock_offset_ns);
}

static int watch(const struct stacks *stacks, int fd, uint32_t events)
{
    return epoll_ctl(stacks->epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){events, {0}})
               ? -errno
               : 0;
}

static void read_ahead(void *context)
{
    struct stacks *stacks = context;

    resolver_read_ahead(&stacks->samples.resolver, stacks->first_pid);
}

struct stacks *stacks_new(pid_t pid)
{
    struct stacks *stacks = mem_alloc(1, sizeof *stacks);

    stacks->first_pid = pid;
    stacks->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    stacks->stop_fd = eventfd(0, EFD_CLOEXEC);
    stacks->stop_ns = stacks->samples.stop_ns = UINT64_MAX;
    timed_queue_init(&stacks->queue);
    function_tally_init(&stacks->tally);
    stacks->samples.resolver.ids.queue = &stacks->queue;
    worker_start(&stacks->reading_ahead, read_ahead, stacks);
    return stacks;
}

static bool is_open(const struct stacks *stacks)
{
    return stacks && stacks->sampler;
}

int stacks_open(struct stacks *stacks, const struct sampler *sampler,
                const struct stacks_options *options, struct error *err)
{
    stacks->sampler = sampler;
    stacks->options = *options;
    worker_wait(&stacks->reading_ahead);
    stacks->samples.resolver.tally = options->count_functions ? &stacks->tally : NULL;
    stacks->samples.resolver.innermost_only = options->mode == STACKS_INNERMOST;

    int result = space_events_open(&stacks->changes, err);
    if (result)
        return result;
    result = ring_open_for(&stacks->ring, sampler->ring_fd, sampler->ring_bytes,
                       sizeof(struct capture) + (size_t)CAPTURE_MAX_PAGES * CAPTURE_PAGE)
                 ?: watch(stacks, sampler->ring_fd, EPOLLIN | EPOLLET)
                 ?: watch(stacks, space_events_fd(stacks->changes), EPOLLIN)
                 ?: watch(stacks, stacks->stop_fd, EPOLLIN);
    if (result)
        return error_set(err, result, "cannot open the ring for stacks: %s; use --no-stacks",
                         strerror(-result));
    return 0;
}

static void apply_changes(struct stacks *stacks, uint64_t until_ns)
{
    for (const struct space_event *change; (change = space_events_next(stacks->changes, until_ns));)
        spaces_apply(&stacks->samples.resolver.spaces, change);
}

static void take_capture(void *context, const void *record, size_t size)
{
    struct stacks *stacks = context;
    const struct capture *capture = record;

    apply_changes(stacks, capture->time_ns);
    stacks->samples.stop_ns = stacks->stop_ns;
    samples_take(&stacks->samples, capture, size);
}

/* BPF may count one more meanwhile, or change the quantum too; neither biases a weight. */
static void keep_pace(struct stacks *stacks)
{
    volatile struct sampler_switches *switches = stacks->sampler->switches;
    uint64_t time_ns = now_ns(stacks), elapsed_ns = time_ns - stacks->paced_ns;

    if (elapsed_ns < PACE_NS)
        return;
    switches->quantum_ns = pace_quantum(switches->quantum_ns, switches->waits_taken, elapsed_ns);
    if (!stacks->options.keep_rate)
        switches->stride = pace_stride(switches->stride, switches->samples_taken, elapsed_ns);
    switches->waits_taken = switches->samples_taken = 0;
    stacks->paced_ns = time_ns;
}

/* Returns the time up to which all has been read. */
static uint64_t read_captures(struct stacks *stacks)
{
    /* In this order: the mappings that a capture needs were made before it. */
    uint64_t time_ns = now_ns(stacks), end = ring_end(&stacks->ring);
    uint32_t lost = stacks->sampler->switches->lost;

    space_events_read(stacks->changes);
    while (!ring_read(&stacks->ring, end, STEP_BYTES, take_capture, stacks))
        keep_pace(stacks);
    stacks->sampler->switches->wake_sent = false;
    apply_changes(stacks, time_ns);
    keep_pace(stacks);
    if (lost != stacks->lost)
        timed_queue_post(&stacks->queue,
                         &(struct event){.type = EVENT_STACK_LOSS, .lost = lost - stacks->lost});
    stacks->lost = lost;
    return time_ns;
}

static void list_threads(struct stacks *stacks)
{
    sampler_list_threads(stacks->sampler, STACK_MAX_THREADS, &stacks->listing.threads);
    vec_each (listed, &stacks->listing.threads)
        spaces_get(&stacks->samples.resolver.spaces, (pid_t)listed->capture.pid);
}

/* A wait that is shorter than the quantum is left to its chance, unless the run ends first. */
static void report_threads(struct stacks *stacks, bool last)
{
    struct samples *samples = &stacks->samples;

    ids_trim(&samples->resolver.ids);
    list_threads(stacks);
    uint64_t time_ns = min_u64(now_ns(stacks), stacks->stop_ns);
    if (last)
        stacks->sampler->switches->on = false;
    if (stacks->options.mode == STACKS_WHOLE)
        listing_resolve(&stacks->listing, samples, stacks->sampler);
    read_captures(stacks);
    samples->stop_ns = stacks->stop_ns;
    if (stacks->options.mode == STACKS_WHOLE)
        listing_post(&stacks->listing, samples, last ? 0 : stacks->sampler->switches->quantum_ns,
                     min_u64(time_ns, samples->stop_ns));
    samples_sweep(samples);
}

static void tick(struct stacks *stacks, uint64_t time_ns)
{
    if (time_ns <= stacks->ticked_ns || time_ns > stacks->stop_ns)
        return;
    stacks->ticked_ns = time_ns;
    timed_queue_post(&stacks->queue, &(struct event){.type = EVENT_STACK_TICK, .time_ns = time_ns});
}

static void warn_of_limits(struct stacks *stacks)
{
    if (stacks->options.mode != STACKS_WHOLE)
        return;
    if (!kernel_frames_have_names(&stacks->samples.resolver.kernel))
        timed_queue_warn(
            &stacks->queue, DIAG_NO_KERNEL_NAMES,
            "/proc/kallsyms hides its addresses, so stacks lack the kernel's functions, "
            "and waits their wakers; run as root, or add CAP_SYSLOG");
    if (!stacks->sampler->sees_waits)
        timed_queue_warn(&stacks->queue, DIAG_WAITS_UNSEEN,
                         "waits shorter than a second are missing: before Linux 6.16 they need a "
                         "kprobe, which could not be placed; run as root on a kernel with kprobes");
}

static void *work(void *context)
{
    struct stacks *stacks = context;
    uint64_t listing_ns = stacks->samples.start_ns + FIRST_LISTING_NS;
    struct epoll_event ready[3];

    pthread_setname_np(pthread_self(), "stacks");
    warn_of_limits(stacks);
    while (stacks->stop_ns == UINT64_MAX) {
        if (timed_queue_count(&stacks->queue) > MOST_UNDELIVERED) {
            usleep(ROUND_MS * 1000);
            continue;
        }
        uint64_t read_ns = read_captures(stacks);
        if (read_ns >= listing_ns) {
            report_threads(stacks, false);
            listing_ns = read_ns + LISTING_NS;
        }
        tick(stacks, read_ns - LAG_NS);
        epoll_wait(stacks->epoll_fd, ready, ARRAY_LEN(ready), ROUND_MS);
    }
    read_captures(stacks);
    report_threads(stacks, true);
    tick(stacks, stacks->stop_ns);
    return NULL;
}

void stacks_prepare(struct stacks *stacks)
{
    if (!is_open(stacks))
        return;
    volatile struct sampler_switches *switches = stacks->sampler->switches;

    /* What happened before the processes are read is in what is read. */
    space_events_read(stacks->changes);
    apply_changes(stacks, UINT64_MAX);
    list_threads(stacks);
    switches->quantum_ns = FIRST_QUANTUM_NS;
    switches->period_ns = NS_PER_S / stacks->options.timer_hz;
    switches->stride = 1;
    switches->wake_bytes = stacks->sampler->ring_bytes / 4;
    switches->on = true;
}

int stacks_start(struct stacks *stacks, uint64_t start_ns, const struct event_sink *sink,
                 struct error *err)
{
    if (!is_open(stacks))
        return 0;
    stacks->samples.start_ns = stacks->ticked_ns = stacks->paced_ns = start_ns;
    event_put(sink, &(struct event){.type = EVENT_STACK_TICK, .time_ns = start_ns});

    int result = thread_start(&stacks->thread, work, stacks);
    stacks->running = !result;
    return result ? error_set(err, result, "cannot start a thread: %s", strerror(-result)) : 0;
}

void stacks_deliver(struct stacks *stacks, uint64_t ticked_ns, const struct event_sink *sink)
{
    if (is_open(stacks))
        timed_queue_deliver(&stacks->queue, ticked_ns, sink);
}

void stacks_stop(struct stacks *stacks, uint64_t stop_ns)
{
    if (!is_open(stacks) || stacks->stop_ns != UINT64_MAX)
        return;
    stacks->stop_ns = stop_ns;
    eventfd_write(stacks->stop_fd, 1);
}

static void join(struct stacks *stacks)
{
    stacks_stop(stacks, now_ns(stacks));
    if (stacks->running)
        pthread_join(stacks->thread, NULL);
    stacks->running = false;
}

void stacks_finish(struct stacks *stacks, const struct event_sink *sink)
{
    if (!is_open(stacks))
        return;
    join(stacks);
    timed_queue_deliver(&stacks->queue, UINT64_MAX, sink);
}

void stacks_free(struct stacks *stacks)
{
    if (!stacks)
        return;
    worker_free(&stacks->reading_ahead);
    join(stacks);
    listing_free(&stacks->listing);
    samples_free(&stacks->samples);
    space_events_close(stacks->changes);
    ring_close(&stacks->ring);
    close(stacks->epoll_fd);
    close(stacks->stop_fd);
    function_tally_free(&stacks->tally);
    timed_queue_free(&stacks->queue);
    free(stacks);
}

void stacks_hot_functions(struct stacks *stacks, struct hot_functions *hot)
{
    if (stacks)
        function_tally_read(&stacks->tally, hot);
}
