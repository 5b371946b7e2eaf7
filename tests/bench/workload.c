/* What the benchmark traces. Each step prints the CPU time that the whole process took for it. */
#include <scopetop.h>

#include "../fixtures/steps.h"

#ifdef WITH_LTTNG
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "lttng_events.h"
#endif

enum {
    MOST_NAMES = 10000,
    THREAD_SCOPES = 20000,
};

static long add_one(long number)
{
    return number + 1;
}

static long (*volatile operation)(long) = add_one;

/* The indirect call leaves no cheap place for a probe before the return. It is not static, since
 * -fcf-protection leaves alone a function that only direct calls can reach. */
WHOLE long hot(long number)
{
#ifdef WITHOUT_PUSH
    return operation(number) * 3;
#else
    /* Saving a register starts it with a push, the cheapest first instruction for any tracer. */
    return operation(number) + number;
#endif
}

static void calls(long count)
{
    for (long i = 0; i < count; i++)
        hot(i);
}

static void scopes(long count)
{
    while (count--) {
#ifdef WITH_LTTNG
        lttng_ust_tracepoint(bench, begin);
        lttng_ust_tracepoint(bench, end);
#else
        SCOPETOP_SCOPE("bench", "scope");
#endif
    }
}

#define TWICE(statement) statement statement

/* Eight a round, since a loop's own branch would be much of a dormant scope's cost. */
static void unrolled(long count)
{
    for (count /= 8; count > 0; count--) {
        TWICE(TWICE({ SCOPETOP_SCOPE("bench", "even"); } { SCOPETOP_SCOPE("bench", "odd"); }))
    }
}

/* Three scopes a round, each inside the last. */
static void deep(long count)
{
    for (; count > 0; count -= 3) {
        SCOPETOP_SCOPE("bench", "outer");
        SCOPETOP_SCOPE("bench", "middle");
        SCOPETOP_SCOPE("bench", "inner");
    }
}

static void ticks(long count)
{
    for (count *= 2; count > 0; count--) {
#ifdef __x86_64__
        __asm__ volatile("rdtsc" ::: "rax", "rdx");
#else
        __asm__ volatile("mrs x0, cntvct_el0" ::: "x0");
#endif
    }
}

static void threads(long count)
{
    in_threads(count, scopes, THREAD_SCOPES);
}

/* A thousand scopes for each name, at a steady rate. */
static void paced_names(long count, long each_ms)
{
    static char texts[MOST_NAMES][24];

    MUST(count <= MOST_NAMES);
    for (long i = 0; i < count; i++)
        snprintf(texts[i], sizeof texts[i], "%ld", i);
    for (long i = 0, due_ns = clock_ns(CLOCK_MONOTONIC); i < count * 1000; i++) {
        if (i % each_ms == 0) {
            clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
                            &(struct timespec){due_ns / 1000000000, due_ns % 1000000000}, NULL);
            due_ns += 1000000;
        }
        SCOPETOP_SCOPE_DYN("bench", texts[i % count]);
    }
}

static void names(long count)
{
    paced_names(count, 10000);
}

static void slow_names(long count)
{
    paced_names(count, 2000);
}

#define TIMED(step)                                                                                \
    static void timed_##step(long count)                                                           \
    {                                                                                              \
        long start_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);                                        \
        step(count);                                                                               \
        printf("%ld\n", clock_ns(CLOCK_PROCESS_CPUTIME_ID) - start_ns);                            \
    }

TIMED(calls)
TIMED(deep)
TIMED(scopes)
TIMED(unrolled)
TIMED(ticks)
TIMED(threads)
TIMED(names)
TIMED(slow_names)

int main(void)
{
    static const struct step steps[] = {
        {"calls", timed_calls},
        {"deep", timed_deep},
        {"scopes", timed_scopes},
        {"ticks", timed_ticks},
        {"unrolled", timed_unrolled},
        {"threads", timed_threads},
        {"names", timed_names},
        {"slow_names", timed_slow_names},
        {NULL, NULL},
    };

    return run_steps(steps);
}
