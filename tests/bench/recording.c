/* What a recording costs: bytes an event, the speed of writing it in each mode, and the speed and
 * memory of `report`. Times are CPU time.
 *
 *     recording SCOPETOP DIRECTORY [MILLIONS...]
 *
 * The stream is four threads that serve requests of plain markers, three deep, with a random choice
 * among 24 scopes at each step and random gaps of 30 ns to 2 µs. */
#include "base/clock.h"
#include "base/mem.h"
#include "profile/recording_slow.h"
#include "profile/recording_window.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>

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

/* Returns the CPU seconds that it took. */
static double play(struct event_sink sink, uint64_t events)
{
    uint64_t seed = 1, began_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID), tick_ns = 0, safe_ns = 0;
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
    return (double)(clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - began_ns) / NS_PER_S;
}

static void discard(void *context, const struct event *event)
{
    (void)context;
    (void)event;
}

static bool run_report(char *scopetop, char *path, struct rusage *usage)
{
    char *argv[] = {scopetop, "report", path, "-o", "/dev/null", NULL};
    int status;
    pid_t pid;

    return !posix_spawn(&pid, scopetop, NULL, NULL, argv, environ) &&
           wait4(pid, &status, 0, usage) == pid && !status;
}

static bool measure_file(char *scopetop, char *path, double millions)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    struct rusage usage;
    struct error err;

    if (fd < 0)
        return false;
    struct recording_writer *writer = recording_writer_new(fd, path);
    double write_s = play(recording_writer_sink(writer), (uint64_t)(millions * 1e6));
    struct recording_size size = recording_writer_size(writer);
    bool good = !recording_writer_check(writer, &err) && run_report(scopetop, path, &usage);
    recording_writer_free(writer);
    unlink(path);
    if (!good)
        return false;

    double read_s = (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
                    (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
    printf("| %g million | %.2f | %.1f | %.1f | %.1f |\n", millions,
           (double)size.bytes / (double)size.hits, millions / write_s, millions / read_s,
           (double)usage.ru_maxrss / 1024);
    return true;
}

static void measure_modes(double millions)
{
    struct slow_filter *slow = slow_filter_new((struct slow_options){NS_PER_MS, 0, 128U << 20},
                                               (struct event_sink){discard, NULL});
    struct window *window = window_new(NS_PER_S, 256U << 20);
    uint64_t events = (uint64_t)(millions * 1e6);

    printf("\nMillion events a second: --slower-than %.1f, ",
           millions / play(slow_filter_sink(slow), events));
    printf("--last %.1f, ", millions / play(window_sink(window), events));
    printf("making up the stream (part of each writing figure) %.1f\n",
           millions / play((struct event_sink){discard, NULL}, events));
    slow_filter_free(slow);
    window_free(window);
}

int main(int argc, char **argv)
{
    static const char *const usual[] = {"10", "100", NULL};

    if (argc < 3) {
        fputs("usage: recording SCOPETOP DIRECTORY [MILLIONS...]\n", stderr);
        return 2;
    }

    AUTO_FREE char *path = mem_printf("%s/bench.scopetop", argv[2]);
    puts("| Events | Bytes an event | Writing, million a second | `report`, million a second | "
         "`report`, MB |\n|---|---|---|---|---|");
    for (const char *const *size = argc > 3 ? (const char *const *)argv + 3 : usual; *size;
         size++) {
        if (!measure_file(argv[1], path, strtod(*size, NULL))) {
            fprintf(stderr, "cannot write or report %s\n", path);
            return 1;
        }
    }
    measure_modes(10);
    return 0;
}
