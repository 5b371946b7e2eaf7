/* Event names as perf spells them. */
#include "linux/counters/event.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <string.h>
#include <strings.h>

#define HARDWARE(event) PERF_TYPE_HARDWARE, COUNTER_PERF, PERF_COUNT_HW_##event
#define SOFTWARE(event, source) PERF_TYPE_SOFTWARE, source, PERF_COUNT_SW_##event
#define CACHE_EVENT(cache, operation, result)                                                      \
    PERF_TYPE_HW_CACHE, COUNTER_PERF,                                                              \
        PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_OP_##operation << 8 |                    \
            PERF_COUNT_HW_CACHE_RESULT_##result << 16
/* clang-format off */
#define CACHE(name, cache)                                                                         \
    {name "-loads", CACHE_EVENT(cache, READ, ACCESS)},                                             \
    {name "-load-misses", CACHE_EVENT(cache, READ, MISS)},                                         \
    {name "-stores", CACHE_EVENT(cache, WRITE, ACCESS)},                                           \
    {name "-store-misses", CACHE_EVENT(cache, WRITE, MISS)},                                       \
    {name "-prefetches", CACHE_EVENT(cache, PREFETCH, ACCESS)},                                    \
    {name "-prefetch-misses", CACHE_EVENT(cache, PREFETCH, MISS)}
/* clang-format on */

static const struct generic_event {
    const char *name;
    uint32_t type;
    enum counter_source source;
    uint64_t config;
} generic_events[] = {
    {"cycles", HARDWARE(CPU_CYCLES)},
    {"cpu-cycles", HARDWARE(CPU_CYCLES)},
    {"instructions", HARDWARE(INSTRUCTIONS)},
    {"branches", HARDWARE(BRANCH_INSTRUCTIONS)},
    {"branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS)},
    {"branch-misses", HARDWARE(BRANCH_MISSES)},
    {"cache-references", HARDWARE(CACHE_REFERENCES)},
    {"cache-misses", HARDWARE(CACHE_MISSES)},
    {"bus-cycles", HARDWARE(BUS_CYCLES)},
    {"ref-cycles", HARDWARE(REF_CPU_CYCLES)},
    {"stalled-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND)},
    {"idle-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND)},
    {"stalled-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND)},
    {"idle-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND)},
    CACHE("L1-dcache", L1D),
    CACHE("L1-icache", L1I),
    CACHE("LLC", LL),
    CACHE("dTLB", DTLB),
    CACHE("iTLB", ITLB),
    CACHE("branch", BPU),
    CACHE("node", NODE),
    {"page-faults", SOFTWARE(PAGE_FAULTS, COUNTER_FAULTS)},
    {"faults", SOFTWARE(PAGE_FAULTS, COUNTER_FAULTS)},
    {"minor-faults", SOFTWARE(PAGE_FAULTS_MIN, COUNTER_MINOR_FAULTS)},
    {"major-faults", SOFTWARE(PAGE_FAULTS_MAJ, COUNTER_MAJOR_FAULTS)},
    {"context-switches", SOFTWARE(CONTEXT_SWITCHES, COUNTER_SWITCHES)},
    {"cs", SOFTWARE(CONTEXT_SWITCHES, COUNTER_SWITCHES)},
    {"cpu-migrations", SOFTWARE(CPU_MIGRATIONS, COUNTER_PERF)},
    {"migrations", SOFTWARE(CPU_MIGRATIONS, COUNTER_PERF)},
    {"cpu-clock", SOFTWARE(CPU_CLOCK, COUNTER_PERF)},
    /* What a CPU's clock gains while the thread runs there is the thread's clock. */
    {"task-clock", SOFTWARE(CPU_CLOCK, COUNTER_PERF)},
    {"alignment-faults", SOFTWARE(ALIGNMENT_FAULTS, COUNTER_PERF)},
    {"emulation-faults", SOFTWARE(EMULATION_FAULTS, COUNTER_PERF)},
};

static const struct generic_event *find_generic(const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(generic_events); i++)
        if (strcasecmp(name, generic_events[i].name) == 0)
            return &generic_events[i];
    return NULL;
}

/* Cuts ":u", ":k", ":uk" or ":u:k" off the name; after "pmu/terms/" the colon is optional. */
static void take_modifiers(char *name, struct counter_event *event)
{
    for (;;) {
        char *letters = name + strlen(name);

        while (letters > name && strchr("ukUK", letters[-1]))
            letters--;
        if (letters == name || !*letters || !strchr(":/", letters[-1]))
            return;
        event->user |= strpbrk(letters, "uU") != NULL;
        event->kernel |= strpbrk(letters, "kK") != NULL;
        letters[letters[-1] == ':' ? -1 : 0] = '\0';
    }
}

static void encode_generic(const struct generic_event *generic, bool modified,
                           struct counter_event *event)
{
    event->type = generic->type;
    event->config[0] = generic->config;
    event->source = generic->source;
    if (generic->type != PERF_TYPE_SOFTWARE || generic->source == COUNTER_SWITCHES)
        return;
    /* task_struct does not tell the faults of one mode from the other's. */
    if (modified)
        event->source = COUNTER_PERF;
    /* A migration is counted in the scheduler, so user mode alone would always read 0. */
    if (generic->config == PERF_COUNT_SW_CPU_MIGRATIONS)
        event->user = event->kernel = true;
}

static bool encode_raw(const char *name, struct counter_event *event)
{
    if (*name != 'r' && *name != 'R')
        return false;

    const char *digits = name + (strncasecmp(name + 1, "0x", 2) == 0 ? 3 : 1);
    size_t length = strspn(digits, "0123456789abcdefABCDEF");
    if (length == 0 || length > 16 || digits[length])
        return false;
    event->source = COUNTER_PERF;
    event->type = PERF_TYPE_RAW;
    event->config[0] = strtoull(digits, NULL, 16);
    event->any_core = true;
    return true;
}

/* "cpu/event=0xc0,umask=1/" */
static int encode_on_pmu(const struct pmus *pmus, char *name, struct counter_event *event,
                         struct error *err)
{
    const char *pmu_name = strsep(&name, "/");
    const char *terms = strsep(&name, "/");

    if (!name || *name || !*terms || !*pmu_name)
        return error_set(err, -EINVAL, "the form is PMU/TERMS/, as in cpu/event=0xc0,umask=0/u");
    vec_each (pmu, &pmus->cores)
        if (strcasecmp(pmu->name, pmu_name) == 0)
            return pmus_encode(pmus, pmu, terms, event, err);
    event->missing = "no core has a PMU of that name";
    return 0;
}

/* A name that sysfs lists. Where the cores differ, it stands for all that agree with the first. */
static int encode_listed(const struct pmus *pmus, const char *name, struct counter_event *event,
                         struct error *err)
{
    struct counter_event first = *event;
    size_t agreeing = 0;

    vec_each (pmu, &pmus->cores) {
        struct counter_event other = *event;

        if (!pmus_has_event(pmus, pmu, name) || pmus_encode(pmus, pmu, name, &other, err) < 0)
            continue;
        if (agreeing == 0)
            first = other;
        agreeing += memcmp(first.config, other.config, sizeof first.config) == 0;
    }
    if (agreeing == 0)
        return -ENOENT;
    *event = first;
    event->any_core = agreeing == pmus->cores.count;
    return 0;
}

static int encode(const struct pmus *pmus, char *name, struct counter_event *event,
                  struct near *near, struct error *err)
{
    take_modifiers(name, event);

    bool modified = event->user || event->kernel;
    const struct generic_event *generic = find_generic(name);

    event->user |= !modified;
    if (generic) {
        encode_generic(generic, modified, event);
        return 0;
    }
    if (strchr(name, '/'))
        return encode_on_pmu(pmus, name, event, err);
    if (encode_raw(name, event) || encode_listed(pmus, name, event, err) == 0)
        return 0;

    AUTO_FREE char *stem = mem_printf("%.*s", (int)strcspn(name, ":"), name);
    if (find_generic(stem) || strcasecmp(stem, "default") == 0)
        return error_set(err, -EINVAL, "the modifiers are :u (user), :k (kernel) and :uk (both)");
    near_offer(near, "default");
    for (size_t i = 0; i < ARRAY_LEN(generic_events); i++)
        near_offer(near, generic_events[i].name);
    return counter_vendor_encode(name, event, near, err);
}

int counter_parse(const struct pmus *pmus, const char *name, struct counter_event *event,
                  struct error *err)
{
    AUTO_FREE char *copy = mem_strdup(name);
    AUTO_FREE char *stem = mem_printf("%.*s", (int)strcspn(name, ":."), name);
    struct near near = {.wanted = stem};

    *event = (struct counter_event){0};

    int status = encode(pmus, copy, event, &near, err);
    if (status == 0)
        return 0;
    if (status != -ENOENT)
        return error_set(err, -EINVAL, "bad event '%s': %s", name, err->text);
    if (near.best)
        return error_set(err, -EINVAL, "unknown event '%s'; did you mean '%s'?", name, near.best);
    return error_set(err, -EINVAL,
                     "unknown event '%s'; 'scopetop doctor' lists the common ones, and rNNNN takes "
                     "a raw code",
                     name);
}
