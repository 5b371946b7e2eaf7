/* Reads the event rings into the decoder, a bounded amount at a time, and says how far in time the
 * stream is complete. When several rings are busy, each gets a worker for the length of a step, so
 * between steps the sink is the caller's alone. */
#pragma once

#include "decode/decode.h"
#include "linux/bpf/programs.h"
#include "linux/bpf/rings.h"
#include "session/overflow.h"
#include "session/workers.h"
#include "stream/event_queue.h"

struct reader_options {
    struct programs *programs;
    const struct program_options *loaded;
    struct event_queue *queue;
    struct decode_site *sites;
    struct patch_ids *patch_ids;
    int64_t clock_offset_ns;
    uint32_t most_rings; /* that a larger buffer would be split into */
    bool batch;
};

struct reader {
    struct reader_options options;
    struct event_sink sink;
    struct decoder *decoder;
    struct tick_clock clock;
    struct ring rings[MAX_RINGS];
    uint32_t ring_count, cpu_count;
    uint64_t wake_bytes;
    int epoll_fd, timer_fd, more_fd;

    /* A round reads what the rings held when it began. */
    bool in_round;
    uint64_t round_ns, round_ends[MAX_RINGS];
    struct thread_gaps round_gaps;
    uint32_t unread_rings; /* a bit for each */
    struct workers workers;

    bool stopping;
    uint64_t start_ns, ticked_ns, homeless_losses;
    uint32_t gaps_ended;

    struct overflow overflow;
    uint64_t bytes_read, lost_seen;
};

/* `reader` must not move afterwards. */
int reader_open(struct reader *reader, const struct reader_options *options, struct event_sink sink,
                struct error *err);
/* Safe on all zeroes. */
void reader_close(struct reader *reader);

/* Just before arming. */
void reader_prepare(struct reader *reader);
void reader_start(struct reader *reader, uint64_t start_ns);
/* What happens later is dropped, and there are no more ticks. */
void reader_stop(struct reader *reader, uint64_t stop_ns);
/* Returns false if more is waiting; `epoll_fd` is then readable. */
bool reader_step(struct reader *reader);
/* Delivers all that is left, and the losses that no thread has reported. */
void reader_finish(struct reader *reader);
