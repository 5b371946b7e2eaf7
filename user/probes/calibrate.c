/* Measures what a hit costs on this machine, by probing the tracer itself with the real programs.
 */
#include "probes/probes_private.h"

#include "base/clock.h"
#include "base/macros.h"
#include "base/thread.h"
#include "bpf/markers.h"
#include "linux/bpf/links.h"
#include "linux/cycles.h"
#include "linux/features.h"
#include "patch/specimen.h"

#include <fcntl.h>

#define ROUNDS 8
#define HITS_PER_ROUND 12 /* all of them fit into the smallest ring */
#define COLD_PAUSE_NS 1500000
/* More than this was an interruption. */
#define MOST_COLD_NS 100000
/* The most that has been measured, in a virtual machine. */
#define ASSUMED_EMULATED_NS 2000
#define ASSUMED_STEPPED_NS 12000

/* Each starts with the instruction to be probed. */
void calibration_emulated(void), calibration_stepped(void), calibration_long_nop(void);
__asm__(".text\n"
        ".balign 64\n"
        /* LTO may put their users in another object. */
        ".globl calibration_emulated, calibration_stepped, calibration_long_nop\n"
#ifdef __x86_64__
        "calibration_emulated: nop; ret\n"
        "calibration_stepped: mov %eax, %eax; ret\n"
        "calibration_long_nop: .byte 0x66,0x2e,0x0f,0x1f,0x84,0,0,0,0,0; ret\n"
#else
        "calibration_emulated: ret\n"
        "calibration_stepped: add x0, x0, #0; ret\n"
        "calibration_long_nop: nop; ret\n"
#endif
);

static void (*const subjects[])(void) = {[COST_NOP] = calibration_long_nop,
                                         [COST_EMULATED] = calibration_emulated,
                                         [COST_STEPPED] = calibration_stepped};

/* The fastest round is the one that nothing disturbed. */
static uint32_t time_calls(void (*call)(void), int calls_per_round)
{
    uint64_t best_ns = UINT64_MAX;

    for (int round = 0; round < ROUNDS; round++) {
        uint64_t start_ns = clock_now_ns();

        for (int i = 0; i < calls_per_round; i++)
            call();
        uint64_t took_ns = clock_now_ns() - start_ns;
        best_ns = took_ns < best_ns ? took_ns : best_ns;
    }
    return (uint32_t)(best_ns / (uint64_t)calls_per_round);
}

/* The middle one of three single calls, each after a pause. */
static uint32_t time_cold_call(void (*call)(void))
{
    uint64_t sum_ns = 0, least_ns = UINT64_MAX, most_ns = 0;

    for (int round = 0; round < 3; round++) {
        nanosleep(&(struct timespec){.tv_nsec = COLD_PAUSE_NS}, NULL);
        clock_now_ns(); /* the clock's own code is cold too */
        uint64_t start_ns = clock_now_ns();

        call();
        uint64_t took_ns = clock_now_ns() - start_ns;
        sum_ns += took_ns;
        least_ns = min_u64(least_ns, took_ns);
        most_ns = max_u64(most_ns, took_ns);
    }
    return (uint32_t)min_u64(sum_ns - least_ns - most_ns, MOST_COLD_NS);
}

/* The cycle counter is most of what a batched marker costs. */
static void __attribute__((noinline)) imitate_append(void)
{
    volatile uint64_t record[SCOPETOP_HEAD_WORDS_] = {cycles_read()};

    (void)record;
}

static int probe_self(struct probe_set *probes, int file_fd, enum cost cost)
{
    struct maps own = {0};
    struct error ignored;

    maps_read(getpid(), &own, &ignored);
    const struct mapping *code = maps_find_address(&own, (uintptr_t)subjects[cost]);
    struct link_point point = {
        .file_offset = code ? (uintptr_t)subjects[cost] - code->start + code->file_offset : 0,
        .cookie = COOKIE(0, 0, 0, 0)};
    maps_free(&own);

    if (!code)
        return -1;
    return probes->options.programs->multi_fd >= 0
               ? link_multi(probes->options.programs->multi_fd, file_fd, getpid(), &point, 1)
               : link_perf(programs_perf_fd(probes->options.programs), file_fd, getpid(), &point);
}

/* On a thread of its own, since BPF keeps state for a thread that has hit a probe. */
static void *measure(void *argument)
{
    struct probe_set *probes = argument;
    AUTO_CLOSE int file_fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    int links[COST_COUNT];

    for (enum cost cost = COST_NOP; cost <= COST_STEPPED; cost++) {
        links[cost] = probe_self(probes, file_fd, cost);
        if (links[cost] < 0)
            continue;
        probes->hit_ns[cost] = time_calls(subjects[cost], HITS_PER_ROUND);
        if (cost_when_cold(cost) != cost)
            probes->hit_ns[cost_when_cold(cost)] =
                (uint32_t)max_u64(time_cold_call(subjects[cost]), probes->hit_ns[cost]);
    }
    for (enum cost cost = COST_NOP; cost <= COST_STEPPED; cost++)
        if (links[cost] >= 0)
            link_closer_add(probes->closer, links[cost]);
    return NULL;
}

void calibrate(struct probe_set *probes)
{
    uint32_t *hit_ns = probes->hit_ns;
    pthread_t thread;

    /* Site 0 has no description, so the decoder passes over its records. */
    probes->site_count = probes->spec_count = 1;
    if (!programs_set_spec(probes->options.programs, 0, &(struct probe_spec){.flags = PROBE_OWN}) &&
        !thread_start(&thread, measure, probes))
        pthread_join(thread, NULL);
    if (!hit_ns[COST_EMULATED] || !hit_ns[COST_STEPPED] ||
        feature_forced_off(FEATURE_CALIBRATION)) {
        hit_ns[COST_NOP] = 0;
        hit_ns[COST_EMULATED] = hit_ns[COST_COLD_EMULATED] = ASSUMED_EMULATED_NS;
        hit_ns[COST_STEPPED] = hit_ns[COST_COLD_STEPPED] = ASSUMED_STEPPED_NS;
        event_queue_warn(
            probes->options.queue, DIAG_COST_ASSUMED,
            "scopetop could not probe itself to measure what a hit costs, so overhead "
            "and --max-overhead assume a slow machine: %d ns, or %d ns with a single step",
            ASSUMED_EMULATED_NS, ASSUMED_STEPPED_NS);
    }

    /* An older kernel refuses the long nop, or steps it. */
    probes->long_nops = hit_ns[COST_NOP] && hit_ns[COST_NOP] < hit_ns[COST_EMULATED] * 3 / 2;
    if (!probes->long_nops)
        hit_ns[COST_NOP] = hit_ns[COST_EMULATED];
    hit_ns[COST_SHARED] = hit_ns[COST_NOP] / 4;
    /* A flush takes two traps' time. */
    uint32_t records = SCOPETOP_BUFFER_WORDS_ / SCOPETOP_HEAD_WORDS_;
    AUTO(specimen_free)
    struct specimen patch = probes->options.may_patch ? specimen_make() : (struct specimen){0};
    hit_ns[COST_BATCHED] = time_calls(imitate_append, 1000) + 2 * hit_ns[COST_NOP] / records;
    hit_ns[COST_PATCHED] =
        time_calls(patch.hit ?: imitate_append, 1000) + 2 * hit_ns[COST_EMULATED] / records;

    /* The stamp is taken about halfway through the trap, and before any step. */
    struct event event = {.type = EVENT_COSTS};
    for (enum cost cost = 0; cost < COST_COUNT; cost++) {
        enum cost trap = cost == COST_STEPPED        ? COST_EMULATED
                         : cost == COST_COLD_STEPPED ? COST_COLD_EMULATED
                                                     : cost;
        uint32_t trap_ns = (uint32_t)min_u64(hit_ns[trap], hit_ns[cost]);

        event.costs.before_ns[cost] = trap_ns / 2;
        event.costs.after_ns[cost] = hit_ns[cost] - trap_ns / 2;
    }
    event_queue_post(probes->options.queue, (struct queued_event){.event = event});
}
