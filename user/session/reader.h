/* Reads the event rings into the decoder, a bounded amount at a time, and says how far in time the
 * stream is complete. */
#pragma once

#include "target/symbolize.h"

struct reader {
    struct control *control;
    struct event_sink sink;
    struct decoder *decoder;
    struct names names;
    struct tick_clock clock;
    struct ring rings[MAX_RINGS];
    uint32_t ring_count;
    uint64_t wake_bytes;
    int epoll_fd, timer_fd, more_fd;

    /* A round reads what the rings held when it began. */
    bool in_round;
    uint64_t round_ns, round_ends[MAX_RINGS];
    struct thread_gaps round_gaps;

    uint64_t start_ns, ticked_ns, homeless_losses;
    uint32_t gaps_ended;
};

/* `reader` must not move afterwards. */
int reader_open(struct reader *reader, struct control *control,
                const struct program_options *options, struct event_sink sink, struct error *err);
/* Safe on all zeroes. */
void reader_close(struct reader *reader);

/* Just before arming. */
void reader_prepare(struct reader *reader);
void reader_start(struct reader *reader, uint64_t start_ns);
/* Returns false if more is waiting; `epoll_fd` is then readable. */
bool reader_step(struct reader *reader);
/* Delivers all that is left, and the losses that no thread has reported. */
void reader_finish(struct reader *reader);
