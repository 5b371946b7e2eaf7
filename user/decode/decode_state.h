/* What the decoder's files share. */
#pragma once

#include "base/macros.h"
#include "base/map.h"
#include "base/vec.h"
#include "decode/decode.h"
#include "stream/hits.h"

/* One buffer's records, held until the thread's other buffers have arrived. */
struct batch_part {
    uint64_t *words;
    size_t at, count;
};

struct decode_thread {
    uint32_t tid, pid;
    uint64_t last_ns, last_trap_ns;
    uint64_t signal_stack, signal_stack_size;
    VEC(struct batch_part) parts;
    uint64_t part_events;
    const struct reader_lane *lane; /* of the reader that is at its records, or NULL */
};

struct decode_marker {
    uint32_t scope;
    bool dynamic;
};

/* What the records with one tag have in common. */
struct known_tag {
    uint64_t tag;
    uint64_t head; /* of their hits: see hit_head() */
};

#define TAG_CACHE_BITS 12

/* What a reader works in while it does not hold the lock. */
struct decode_room {
    struct hit_array hits;
    /* Of selected markers: with no values, with a run-time name, and with arguments alone. */
    struct known_tag plain_tags[1 << TAG_CACHE_BITS], named_tags[1 << TAG_CACHE_BITS],
        valued_tags[1 << TAG_CACHE_BITS];
};

struct decoder {
    struct decode_options options;
    struct event_sink sink;
    uint64_t start_ns, stop_ns;
    struct map threads, markers;
    struct decode_thread *last_thread;
    struct decode_totals totals;
    struct decode_room rooms[LANE_COUNT];
};

/* Delivers a thread's event if it is inside the window, never before the thread's last one. */
static inline void decode_deliver(struct decoder *decoder, struct decode_thread *thread,
                                  struct event *event)
{
    if (event->time_ns < decoder->start_ns || event->time_ns > decoder->stop_ns)
        return;
    if (event->time_ns < thread->last_ns)
        event->time_ns = thread->last_ns;
    thread->last_ns = event->time_ns;
    event->tid = thread->tid;
    event_put(&decoder->sink, event);
}

/* A signal stack may lie above the thread's own. Moved to the bottom of the address space, its
 * frames are deeper than those that the signal interrupted. */
static inline uint64_t decode_frame(const struct decode_thread *thread, uint64_t frame)
{
    uint64_t within = frame - thread->signal_stack;

    return within < thread->signal_stack_size ? within + 8 : frame;
}

/* For the records from one at `ticks` up to `until_ticks`. False unless all are inside the window.
 */
static inline bool decode_start_run(const struct decoder *decoder, uint64_t ticks,
                                    uint64_t until_ticks, struct tick_run *run)
{
    *run = ticks_start_run(decoder->options.clock, ticks);
    run->most = min_u64(run->most, until_ticks - ticks);
    return run->ns >= decoder->start_ns && run->ns < decoder->stop_ns &&
           decoder->stop_ns - run->ns > TICK_RUN_NS;
}

static inline void decode_loss(struct decoder *decoder, const struct decode_thread *thread,
                               uint64_t lost)
{
    uint64_t time_ns = thread->last_ns ? thread->last_ns : decoder->start_ns;

    decoder->totals.lost += lost;
    event_put(
        &decoder->sink,
        &(struct event){.type = EVENT_LOSS, .tid = thread->tid, .time_ns = time_ns, .lost = lost});
}

/* Bit N of `unread` says that operand N has no word. Returns how many of `args` it has set. */
uint32_t operands_read(const struct probe_spec *spec, uint32_t unread, const uint64_t *words,
                       size_t count, struct arg *args);

/* Completes `event` from a trampoline's record, unless that is for another tracer. */
bool decode_patch(const struct decoder *decoder, const struct decode_thread *thread, uint64_t tag,
                  uint64_t frame, const uint64_t *values, size_t value_words, struct event *event,
                  struct arg *args);
/* Gathers those without operands up to `until_ticks` while there is room, and returns the first
 * record that it leaves. */
const uint64_t *decode_plain_patches(struct decoder *decoder, struct decode_thread *thread,
                                     struct hit_array *hits, const uint64_t *record,
                                     const uint64_t *end, uint64_t until_ticks);

/* `event` has its time, cost and counters; `values` are the record's words from the fourth on. */
void decode_trapped_marker(struct decoder *decoder, struct decode_thread *thread,
                           struct event *event, const struct hit_record *hit,
                           const uint64_t *values, size_t value_words);
void decode_batch(struct decoder *decoder, struct decode_thread *thread,
                  const struct batch_record *batch, size_t size);
void decode_merge_parts(struct decoder *decoder, struct decode_thread *thread);
/* Returns how many events they held. */
uint64_t decode_drop_parts(struct decode_thread *thread);
