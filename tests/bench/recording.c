/* Writes a recording for the benchmark: recording FILE EVENTS
 *
 * Four threads serve requests of plain markers, three deep, with a random choice among 24 scopes at
 * each step and random gaps of 30 ns to 2 µs. That compresses worse than a real program does. */
#include "base/clock.h"
#include "base/mem.h"
#include "recording/writer.h"

#include <fcntl.h>

#define THREADS 4
#define SCOPES 24
#define BATCH 512 /* events of one thread in a row, as a ring gives them */

struct thread {
    uint64_t now_ns;
    uint32_t depth, open[3];
};

static uint64_t next_random(uint64_t *state)
{
    *state ^= *state << 13;
    *state ^= *state >> 7;
    return *state ^= *state << 17;
}

static void put_batch(struct event_sink sink, struct thread *thread, uint32_t tid, uint64_t *seed)
{
    struct event event = {.type = EVENT_PROBE, .cost = COST_BATCHED, .tid = tid};

    for (int i = 0; i < BATCH; i++) {
        uint64_t random = next_random(seed);
        bool begin =
            !thread->depth || (thread->depth < ARRAY_LEN(thread->open) && (random >> 32) % 3);
        uint32_t depth = begin ? thread->depth++ : --thread->depth;

        if (begin)
            thread->open[depth] = depth * 8 + (random >> 40) % 8;
        event.role = begin ? ROLE_BLOCK_BEGIN : ROLE_BLOCK_END;
        event.scope = thread->open[depth];
        event.time_ns = thread->now_ns += 30 + (random & (2047 >> (random >> 20) % 4));
        event.probe.frame = 0x7ffd00000000 + ((uint64_t)tid << 23) - depth * 256;
        event.probe.key = event.probe.frame + 8 * event.scope;
        event_put(&sink, &event);
    }
}

static void play(struct event_sink sink, uint64_t events)
{
    uint64_t seed = 1, tick_ns = 0, safe_ns = 0;
    struct thread threads[THREADS] = {0};

    event_put(&sink,
              &(struct event){.type = EVENT_START, .run = &(struct run_info){.host = "bench"}});
    for (uint32_t i = 0; i < SCOPES; i++) {
        AUTO_FREE char *name = mem_printf("scope_%u", i);

        event_put(&sink,
                  &(struct event){.type = EVENT_SCOPE,
                                  .scope = i,
                                  .info = &(struct scope_info){.name = name, .category = "bench"}});
    }
    for (uint64_t done = 0; done < events; done += THREADS * BATCH) {
        safe_ns = UINT64_MAX;
        for (uint32_t i = 0; i < THREADS; i++) {
            put_batch(sink, &threads[i], 100 + i, &seed);
            safe_ns = threads[i].now_ns < safe_ns ? threads[i].now_ns : safe_ns;
        }
        if (safe_ns >= tick_ns + 100 * NS_PER_MS)
            event_put(&sink, &(struct event){.type = EVENT_TICK, .time_ns = tick_ns = safe_ns});
    }
    event_put(&sink, &(struct event){.type = EVENT_STOP, .time_ns = safe_ns});
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("usage: recording FILE EVENTS\n", stderr);
        return 2;
    }

    AUTO_CLOSE int fd = open(argv[1], O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0) {
        perror(argv[1]);
        return 1;
    }

    struct recording_writer *writer = recording_writer_new(fd, argv[1]);
    struct error err;
    play(recording_writer_sink(writer), strtoull(argv[2], NULL, 10));
    int failure = recording_writer_check(writer, &err);
    if (failure)
        fprintf(stderr, "%s\n", err.text);
    recording_writer_free(writer);
    return failure != 0;
}
