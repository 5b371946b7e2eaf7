#include "linux/counters/event.h"

#include "linux/bpf/links.h"
#include "linux/features.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <string.h>
#include <strings.h>

#define NO_PMU "this machine has no hardware PMU, as is usual in a virtual machine"

static const char *const default_names[] = {
    "cycles",          "instructions",          "branches",  "branch-misses",
    "L1-dcache-loads", "L1-dcache-load-misses", "LLC-loads", "LLC-load-misses",
};

struct counter {
    char *name;
    struct counter_event event;
    int *fds;     /* by CPU */
    bool partial; /* some online CPU lacks it */
};

struct counters {
    struct counter items[EVENT_MAX_COUNTERS];
    uint32_t count;
    int cpu_end;
    char *warning;
};

static int add_name(struct counters *counters, const struct pmus *pmus, const char *name,
                    struct error *err)
{
    for (uint32_t i = 0; i < counters->count; i++)
        if (strcasecmp(counters->items[i].name, name) == 0)
            return 0;
    if (counters->count == EVENT_MAX_COUNTERS)
        return error_set(err, -EINVAL,
                         "too many events: '%s' is past the limit of %d ('default' is %zu); "
                         "measure the rest in a second run",
                         name, EVENT_MAX_COUNTERS, ARRAY_LEN(default_names));

    struct counter *counter = &counters->items[counters->count++];
    counter->name = mem_strdup(name);
    return counter_parse(pmus, name, &counter->event, err);
}

static int add_word(struct counters *counters, const struct pmus *pmus, const char *word,
                    struct error *err)
{
    size_t stem = strcspn(word, ":");
    int status = 0;

    if (strlen(word) > COUNTER_MAX_NAME)
        return error_set(err, -EINVAL, "the event name '%.32s...' is longer than %d bytes", word,
                         COUNTER_MAX_NAME);
    if (strpbrk(word, "{}"))
        return error_set(err, -EINVAL,
                         "bad event '%s': events are not grouped, since a group may never run; "
                         "leave out the braces",
                         word);
    if (stem != strlen("default") || strncasecmp(word, "default", stem) != 0)
        return add_name(counters, pmus, word, err);
    for (size_t i = 0; status == 0 && i < ARRAY_LEN(default_names); i++) {
        AUTO_FREE char *name = mem_printf("%s%s", default_names[i], word + stem);

        status = add_name(counters, pmus, name, err);
    }
    return status;
}

static int add_list(struct counters *counters, const struct pmus *pmus, const char *list,
                    struct error *err)
{
    while (*(list += strspn(list, ", \t"))) {
        size_t length = 0;

        /* A comma between slashes belongs to the event: cpu/event=1,umask=2/ */
        for (bool inside = false; list[length] && (inside || !strchr(", \t", list[length]));)
            inside ^= list[length++] == '/';

        AUTO_FREE char *word = mem_printf("%.*s", (int)length, list);
        int status = add_word(counters, pmus, word, err);
        if (status < 0)
            return status;
        list += length;
    }
    if (counters->count == 0)
        return error_set(err, -EINVAL, "no event is named; try -e default or -e page-faults");
    return 0;
}

static bool is_core_type(const struct pmus *pmus, uint32_t type)
{
    vec_each (pmu, &pmus->cores)
        if (pmu->type == type)
            return true;
    return false;
}

static int open_on_cpu(const struct counter_host *host, const struct pmus *pmus,
                       const struct counter_event *event, int cpu)
{
    const struct core_pmu *pmu = pmus_of_cpu(pmus, cpu);
    struct perf_event_attr attr = {
        .size = sizeof attr,
        .type = event->any_core && pmu ? pmu->type : event->type,
        .config = event->config[0],
        .config1 = event->config[1],
        .config2 = event->config[2],
        .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
        .exclude_user = !event->user,
        .exclude_kernel = !event->kernel,
        .exclude_hv = !event->user || !event->kernel,
        .exclude_guest = 1,
    };

    /* One core's code means something else to another kind. */
    if (pmu && attr.type != pmu->type && is_core_type(pmus, attr.type))
        return -ENOENT;
    if (pmu && pmus->cores.count > 1 &&
        (attr.type == PERF_TYPE_HARDWARE || attr.type == PERF_TYPE_HW_CACHE)) {
        struct perf_event_attr extended = attr;

        /* Hybrid x86 must be told the PMU. arm64 refused that until 6.6, and goes by the CPU. */
        extended.config |= (uint64_t)pmu->type << PERF_PMU_TYPE_SHIFT;

        int fd = host->open(host->context, &extended, cpu);
        if (fd != -ENOENT)
            return fd;
    }
    return host->open(host->context, &attr, cpu);
}

static const char *missing_reason(int code, bool no_pmu)
{
    if (no_pmu)
        return NO_PMU;
    switch (code) {
    case -EACCES:
    case -EPERM:
        return "not permitted; run as root, or with CAP_PERFMON and kernel.perf_event_paranoid at "
               "2 or below";
    case -EBUSY:
        return "another program holds the PMU";
    case -ENOSYS:
        return "the kernel has no perf events";
    default:
        return "this CPU has no such event";
    }
}

static int open_everywhere(const struct counter_host *host, const struct pmus *pmus,
                           struct counter *counter, struct error *err)
{
    struct counter_event *event = &counter->event;
    int failure = 0, opened = 0;

    counter->fds = mem_alloc(pmus->online.end, sizeof *counter->fds);
    memset(counter->fds, -1, pmus->online.end * sizeof *counter->fds);
    for (int cpu = 0; cpu < pmus->online.end; cpu++) {
        if (!cpu_list_has(&pmus->online, cpu))
            continue;

        int fd = open_on_cpu(host, pmus, event, cpu);
        if (fd == -EMFILE || fd == -ENFILE)
            return error_set(err, fd,
                             "cannot open '%s': out of descriptors, as each event takes one for "
                             "each CPU; raise the limit (ulimit -n) or ask for fewer events",
                             counter->name);
        if (fd >= 0) {
            counter->fds[cpu] = fd;
            opened++;
        } else if (fd != -ENODEV) { /* ENODEV: it has just gone offline */
            failure = fd;
        }
    }
    counter->partial = opened > 0 && failure != 0;
    if (opened == 0) {
        event->source = COUNTER_MISSING;
        event->missing =
            missing_reason(failure, event->type != PERF_TYPE_SOFTWARE && pmus->cores.count == 0);
    }
    return 0;
}

static const char *caveat(const struct counter *counter)
{
    return counter->partial ? "only some CPUs have the event, and the rest is estimated"
                            : counter->event.missing;
}

/* Names that share a reason are listed together. */
static char *describe_caveats(const struct counters *counters)
{
    bool told[EVENT_MAX_COUNTERS] = {0};
    char *text = NULL;

    for (uint32_t i = 0; i < counters->count; i++) {
        const char *reason = caveat(&counters->items[i]);

        if (!reason || told[i])
            continue;

        AUTO_FREE char *names = mem_strdup(counters->items[i].name);
        for (uint32_t j = i + 1; j < counters->count; j++) {
            const char *other = caveat(&counters->items[j]);

            if (other && strcmp(other, reason) == 0) {
                AUTO_FREE char *earlier = names;

                names = mem_printf("%s, %s", earlier, counters->items[j].name);
                told[j] = true;
            }
        }

        AUTO_FREE char *before = text;
        text = mem_printf("%s%s%s %s: %s", before ? before : "", before ? "; " : "",
                          counters->items[i].partial ? "cannot fully count" : "cannot count", names,
                          reason);
    }
    return text;
}

int counters_open_on(const struct counter_host *host, const char *list, struct counters **out,
                     struct error *err)
{
    AUTO(pmus_free) struct pmus pmus = {0};
    struct counters *counters = mem_alloc(1, sizeof *counters);
    int status = pmus_read(host->sysfs, &pmus, err);

    counters->cpu_end = pmus.online.end;
    if (status == 0)
        status = add_list(counters, &pmus, list, err);
    for (uint32_t i = 0; status == 0 && i < counters->count; i++) {
        struct counter *counter = &counters->items[i];

        if (counter->event.source == COUNTER_PERF)
            status = open_everywhere(host, &pmus, counter, err);
        else if (counter->event.source == COUNTER_MISSING && pmus.cores.count == 0)
            counter->event.missing = NO_PMU;
    }
    if (status < 0) {
        counters_free(counters);
        return status;
    }
    counters->warning = describe_caveats(counters);
    *out = counters;
    return 0;
}

static int open_perf_event(void *context, const struct perf_event_attr *attr, int cpu)
{
    struct perf_event_attr copy = *attr; /* the kernel may write to it */

    (void)context;
    if (attr->type != PERF_TYPE_SOFTWARE && feature_forced_off(FEATURE_PMU))
        return -ENOENT;

    return perf_open(&copy, -1, cpu);
}

int counters_open(const char *list, struct counters **out, struct error *err)
{
    const struct counter_host host = {.sysfs = "/sys", .open = open_perf_event};

    return counters_open_on(&host, list, out, err);
}

void counters_free(struct counters *counters)
{
    if (!counters)
        return;
    for (uint32_t i = 0; i < counters->count; i++) {
        for (int cpu = 0; cpu < counters->cpu_end; cpu++)
            if (counters_fd(counters, i, cpu) >= 0)
                close(counters_fd(counters, i, cpu));
        free(counters->items[i].fds);
        free(counters->items[i].name);
    }
    free(counters->warning);
    free(counters);
}

uint32_t counters_count(const struct counters *counters)
{
    return counters->count;
}

struct counter_info counters_info(const struct counters *counters, uint32_t index)
{
    const struct counter *counter = &counters->items[index];

    return (struct counter_info){.name = counter->name, .missing = counter->event.missing};
}

enum counter_source counters_source(const struct counters *counters, uint32_t index)
{
    return counters->items[index].event.source;
}

int counters_fd(const struct counters *counters, uint32_t index, int cpu)
{
    const int *fds = counters->items[index].fds;

    return fds && cpu >= 0 && cpu < counters->cpu_end ? fds[cpu] : -1;
}

const char *counters_warning(const struct counters *counters)
{
    return counters->warning;
}
