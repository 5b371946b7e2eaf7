#include "session/reader.h"

#include "base/clock.h"
#include "linux/cycles.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#define POLL_NS (50 * NS_PER_MS)
#define STEP_BYTES (512 << 10)
/* Less than this is read sooner than a worker wakes, and one that is awake takes longer steps. */
#define WORKER_BYTES (128 << 10)
#define WORKER_STEPS 8
/* How long a stamped event may take to reach its ring: a marker waits for the timer at worst. */
#define TRAP_LAG_NS (50 * NS_PER_MS)
#define BATCH_LAG_NS (200 * NS_PER_MS)

_Static_assert(MAX_RINGS <= LANE_COUNT, "a worker for each ring");

static void observe_clocks(struct reader *reader)
{
    struct tick_pair best = {0};
    uint64_t narrowest = UINT64_MAX;

    for (int attempt = 0; attempt < 5; attempt++) {
        uint64_t before = cycles_read(), ns = clock_kernel_ns(reader->options.clock_offset_ns);
        uint64_t width = cycles_read() - before;

        if (width < narrowest) {
            narrowest = width;
            best = (struct tick_pair){before + width / 2, ns};
        }
    }
    ticks_observe(&reader->clock, best);
}

static int watch(const struct reader *reader, int fd, uint32_t events)
{
    if (fd < 0 ||
        epoll_ctl(reader->epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){events, {0}}))
        return -errno;
    return 0;
}

int reader_open(struct reader *reader, const struct reader_options *options, struct event_sink sink,
                struct error *err)
{
    const struct program_options *loaded = options->loaded;
    struct itimerspec period = {{0, POLL_NS}, {0, POLL_NS}};

    *reader = (struct reader){
        .options = *options,
        .sink = sink,
        .ring_count = loaded->settings.ring_count,
        .cpu_count = (uint32_t)sysconf(_SC_NPROCESSORS_ONLN),
        .overflow = {.ring_bytes = loaded->ring_bytes, .ring_count = options->most_rings},
        .wake_bytes = loaded->settings.wake_bytes,
        .epoll_fd = epoll_create1(EPOLL_CLOEXEC),
        .timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK),
        .more_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    workers_init(&reader->workers);
    reader->decoder = decode_new(
        &(struct decode_options){.sites = options->sites,
                                 .patch_ids = options->patch_ids,
                                 .clock = &reader->clock,
                                 .counter_count =
                                     loaded->counters ? counters_count(loaded->counters) : 0},
        sink);
    if (options->batch)
        observe_clocks(reader);

    int result =
        watch(reader, reader->timer_fd, EPOLLIN) ?: watch(reader, reader->more_fd, EPOLLIN);
    if (!result && timerfd_settime(reader->timer_fd, 0, &period, NULL))
        result = -errno;
    /* Edge-triggered: a ring that is merely not empty is no reason to wake. */
    for (uint32_t i = 0; !result && i < reader->ring_count; i++)
        result =
            ring_open(&reader->rings[i], reader->options.programs->ring_fds[i], loaded->ring_bytes)
                ?: watch(reader, reader->options.programs->ring_fds[i], EPOLLIN | EPOLLET);
    return result
               ? error_set(err, result, "cannot open the event rings: %s; try a smaller --buffer",
                           strerror(-result))
               : 0;
}

void reader_close(struct reader *reader)
{
    if (!reader->decoder)
        return;
    workers_close(&reader->workers);
    for (uint32_t i = 0; i < reader->ring_count; i++)
        ring_close(&reader->rings[i]);
    close(reader->epoll_fd);
    close(reader->timer_fd);
    close(reader->more_fd);
    decode_free(reader->decoder);
    vec_free(&reader->round_gaps);
    *reader = (struct reader){0};
}

static void pass_over(void *context, const void *record, size_t size)
{
    (void)context, (void)record, (void)size;
}

void reader_prepare(struct reader *reader)
{
    /* Calibration's. */
    for (uint32_t i = 0; i < reader->ring_count; i++)
        ring_read(&reader->rings[i], ring_end(&reader->rings[i]), SIZE_MAX, pass_over, NULL);
    if (reader->options.batch)
        observe_clocks(reader);
}

static void deliver_queued(struct reader *reader)
{
    AUTO(queued_events_free) struct queued_events events = event_queue_take(reader->options.queue);

    vec_each (queued, &events) {
        if (queued->marker_id)
            decode_add_marker(reader->decoder, queued->marker_id, queued->event.scope,
                              queued->event.info->flags & SCOPE_DYNAMIC);
        event_put(&reader->sink, &queued->event);
    }
}

void reader_stop(struct reader *reader, uint64_t stop_ns)
{
    decode_set_window(reader->decoder, reader->start_ns, stop_ns);
    reader->stopping = true;
}

void reader_start(struct reader *reader, uint64_t start_ns)
{
    reader->start_ns = reader->ticked_ns = start_ns;
    decode_set_window(reader->decoder, start_ns, UINT64_MAX);
    decode_describe_own_scopes(reader->decoder);
    deliver_queued(reader);
}

static void begin_round(struct reader *reader, bool last)
{
    uint32_t gaps_ended = reader->options.programs->switches->gaps_ended;

    reader->in_round = true;
    reader->unread_rings = (1U << reader->ring_count) - 1;
    reader->round_ns = clock_kernel_ns(reader->options.clock_offset_ns);
    if (reader->options.batch && reader->round_ns >= reader->clock.anchor.ns + 2 * POLL_NS)
        observe_clocks(reader);
    /* In this order: a gap follows its thread's records, and a record its scope's description. */
    if (last || gaps_ended != reader->gaps_ended)
        programs_take_gaps(reader->options.programs, last, &reader->round_gaps);
    reader->gaps_ended = gaps_ended;
    for (uint32_t i = 0; i < reader->ring_count; i++)
        reader->round_ends[i] = ring_end(&reader->rings[i]);
    deliver_queued(reader);
}

static void end_round(struct reader *reader)
{
    uint64_t homeless = reader->options.programs->switches->homeless_losses;
    uint64_t complete_ns = reader->round_ns - (reader->options.batch ? BATCH_LAG_NS : TRAP_LAG_NS);

    reader->in_round = false;
    vec_each (taken, &reader->round_gaps)
        decode_gap(reader->decoder, taken->tid, &taken->gap, reader->round_ns);
    reader->round_gaps.count = 0;
    if (homeless != reader->homeless_losses)
        event_put(&reader->sink, &(struct event){.type = EVENT_LOSS,
                                                 .time_ns = reader->ticked_ns,
                                                 .lost = homeless - reader->homeless_losses});
    reader->homeless_losses = homeless;
    if (!reader->stopping && complete_ns >= reader->ticked_ns + POLL_NS * 3 / 2) {
        reader->ticked_ns = complete_ns;
        event_put(&reader->sink, &(struct event){.type = EVENT_TICK, .time_ns = complete_ns});
    }
}

struct visit {
    struct decoder *decoder;
    const struct reader_lane *lane;
};

static void decode_one(void *context, const void *record, size_t size)
{
    const struct visit *visit = context;

    decode_record(visit->decoder, visit->lane, record, size);
}

static void read_ring(void *context, const struct reader_lane *lane, uint32_t index)
{
    struct reader *reader = context;
    struct ring *ring = &reader->rings[index];
    uint32_t bit = 1U << index;

    for (int left = lane ? WORKER_STEPS : 1; left && reader->unread_rings & bit; left--) {
        uint64_t start = ring_start(ring);

        if (ring_read(ring, reader->round_ends[index], STEP_BYTES, decode_one,
                      &(struct visit){reader->decoder, lane}))
            reader->unread_rings &= ~bit;
        reader->bytes_read += ring_start(ring) - start;
        /* Room is made only at the end of a read. */
        if (ring_end(ring) - start + UINT64_C(2) * MAX_RECORD_BYTES > ring->size)
            reader->overflow.full_rings |= bit;
    }
}

/* Only batches are worked on outside the lock, and only by a sink that takes them whole. */
static bool can_share_work(const struct reader *reader)
{
    return reader->options.batch && reader->sink.takes_hits;
}

/* Returns whether the round is over. */
static bool advance_round(struct reader *reader)
{
    uint32_t busy = 0;

    for (uint32_t i = 0; i < reader->ring_count; i++)
        busy += reader->round_ends[i] - ring_start(&reader->rings[i]) >= WORKER_BYTES;
    if (busy > 1 && can_share_work(reader))
        workers_run(&reader->workers, busy, reader->ring_count, read_ring, reader);
    else
        for (uint32_t i = 0; i < reader->ring_count; i++)
            read_ring(reader, NULL, i);
    if (!reader->unread_rings)
        end_round(reader);
    return !reader->unread_rings;
}

static void advise_on_losses(struct reader *reader, bool last)
{
    struct decode_totals totals = decode_totals(reader->decoder);
    uint64_t lost = totals.lost + reader->homeless_losses;
    double event_bytes = (double)reader->bytes_read / (double)(totals.received ?: 1);

    reader->overflow.could_add_readers = can_share_work(reader) &&
                                         reader->options.most_rings < MAX_RINGS &&
                                         reader->ring_count * 2 < reader->cpu_count;
    AUTO_FREE char *advice =
        overflow_step(&reader->overflow, reader->round_ns,
                      (uint64_t)((double)(lost - reader->lost_seen) * event_bytes), last);

    reader->lost_seen = lost;
    if (advice)
        event_put(&reader->sink,
                  &(struct event){.type = EVENT_WARNING, .code = DIAG_EVENTS_LOST, .text = advice});
}

bool reader_step(struct reader *reader)
{
    struct epoll_event ready[MAX_RINGS + 2];
    uint64_t ignored;

    epoll_wait(reader->epoll_fd, ready, ARRAY_LEN(ready), 0);
    eventfd_read(reader->timer_fd, &ignored);
    eventfd_read(reader->more_fd, &ignored);
    if (!reader->in_round)
        begin_round(reader, false);

    bool more = !advance_round(reader);
    advise_on_losses(reader, false);
    for (uint32_t i = 0; i < reader->ring_count; i++)
        more |= ring_waiting(&reader->rings[i]) >= reader->wake_bytes;
    /* The target need not pay for waking a reader that is coming back anyway. */
    for (uint32_t i = 0; i < reader->ring_count; i++)
        reader->options.programs->switches->wake_sent[i] = more;
    if (more)
        eventfd_write(reader->more_fd, 1);
    return !more;
}

void reader_finish(struct reader *reader)
{
    while (reader->in_round)
        advance_round(reader);
    begin_round(reader, true);
    while (!advance_round(reader))
        ;
    decode_finish(reader->decoder);
    advise_on_losses(reader, true);
}
