/* What sysfs says of the CPUs and their PMUs. */
#include "linux/counters/event.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <string.h>

#define DEVICES "bus/event_source/devices"

/* Without its newline; NULL if it cannot be read. */
static char *read_line(const char *path)
{
    AUTO_FCLOSE FILE *file = fopen(path, "re");
    char *line = NULL;
    size_t size = 0;

    if (!file || getline(&line, &size, file) < 0) {
        free(line);
        return NULL;
    }
    line[strcspn(line, "\n")] = '\0';
    return line;
}

static char *read_pmu_file(const struct pmus *pmus, const char *pmu, const char *folder,
                           const char *name)
{
    AUTO_FREE char *path = mem_printf("%s/" DEVICES "/%s/%s/%s", pmus->sysfs, pmu, folder, name);

    return read_line(path);
}

/* Takes the next "N" or "N-M" of a list with commas. */
static bool next_range(const char **text, unsigned long *first, unsigned long *last)
{
    char *end;

    if (!isdigit((unsigned char)**text))
        return false;
    *first = *last = strtoul(*text, &end, 10);
    if (*end == '-')
        *last = strtoul(end + 1, &end, 10);
    *text = end + (*end == ',');
    return true;
}

struct cpu_list cpu_list_parse(const char *text)
{
    struct cpu_list list = {0};
    unsigned long first, last;

    while (next_range(&text, &first, &last) && last < COUNTER_MAX_CPUS) {
        for (unsigned long cpu = first; cpu <= last; cpu++)
            list.bits[cpu / 64] |= UINT64_C(1) << cpu % 64;
        if ((int)last >= list.end)
            list.end = (int)last + 1;
    }
    return list;
}

bool cpu_list_has(const struct cpu_list *list, int cpu)
{
    return cpu >= 0 && cpu < list->end && (list->bits[cpu / 64] >> cpu % 64 & 1);
}

/* A core PMU is called "cpu" or lists its `cpus`; the others have a `cpumask`, or neither. */
static void add_if_core(struct pmus *pmus, const char *name)
{
    AUTO_FREE char *type = read_pmu_file(pmus, name, ".", "type");
    AUTO_FREE char *cpus = read_pmu_file(pmus, name, ".", "cpus");

    if (type && (cpus || strcmp(name, "cpu") == 0))
        vec_push(&pmus->cores, (struct core_pmu){
                                   .name = mem_strdup(name),
                                   .type = strtoul(type, NULL, 10),
                                   .cpus = cpus ? cpu_list_parse(cpus) : pmus->online,
                               });
}

int pmus_read(const char *sysfs, struct pmus *out, struct error *err)
{
    AUTO_FREE char *online_path = mem_printf("%s/devices/system/cpu/online", sysfs);
    AUTO_FREE char *devices_path = mem_printf("%s/" DEVICES, sysfs);
    AUTO_FREE char *online = read_line(online_path);
    struct dirent **entries = NULL;

    *out = (struct pmus){.sysfs = sysfs, .online = cpu_list_parse(online ? online : "")};
    if (out->online.end == 0)
        return error_set(err, -ENOENT, "cannot open counters: %s lists no CPU; is sysfs mounted?",
                         online_path);

    int count = scandir(devices_path, &entries, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        add_if_core(out, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return 0;
}

void pmus_free(struct pmus *pmus)
{
    vec_each (pmu, &pmus->cores)
        free(pmu->name);
    vec_free(&pmus->cores);
}

const struct core_pmu *pmus_of_cpu(const struct pmus *pmus, int cpu)
{
    vec_each (pmu, &pmus->cores)
        if (cpu_list_has(&pmu->cpus, cpu))
            return pmu;
    return NULL;
}

bool pmus_has_event(const struct pmus *pmus, const struct core_pmu *pmu, const char *name)
{
    AUTO_FREE char *terms = read_pmu_file(pmus, pmu->name, "events", name);

    return terms != NULL;
}

/* A format such as "config:0-7,32-35" says where the bits of a term's value go. */
static bool place_bits(const char *format, uint64_t value, struct counter_event *event)
{
    static const char *const fields[] = {"config:", "config1:", "config2:"};
    unsigned long first, last;

    for (size_t i = 0; i < ARRAY_LEN(fields); i++) {
        if (strncmp(format, fields[i], strlen(fields[i])) != 0)
            continue;
        for (format += strlen(fields[i]); next_range(&format, &first, &last) && last < 64;)
            for (unsigned long bit = first; bit <= last; bit++, value >>= 1)
                event->config[i] = (event->config[i] & ~(UINT64_C(1) << bit)) | (value & 1) << bit;
        return value == 0;
    }
    return false;
}

static int encode_term(const struct pmus *pmus, const struct core_pmu *pmu, char *term,
                       struct counter_event *event, struct error *err)
{
    const char *name = strsep(&term, "=");
    AUTO_FREE char *format = read_pmu_file(pmus, pmu->name, "format", name);
    char *end = NULL;

    if (!format)
        return error_set(err, -EINVAL,
                         "'%s' is in neither format/ nor events/ of %s/" DEVICES "/%s", name,
                         pmus->sysfs, pmu->name);
    errno = 0;
    uint64_t value = term ? strtoull(term, &end, 0) : 1;
    if ((term && (errno || end == term || *end)) || !place_bits(format, value, event))
        return error_set(err, -EINVAL, "'%s' takes a number that fits in %s", name, format);
    return 0;
}

int pmus_encode(const struct pmus *pmus, const struct core_pmu *pmu, const char *terms,
                struct counter_event *event, struct error *err)
{
    AUTO_FREE char *copy = mem_strdup(terms);
    int status = 0;

    event->source = COUNTER_PERF;
    event->type = pmu->type;
    for (char *rest = copy, *term; status == 0 && (term = strsep(&rest, ","));) {
        AUTO_FREE char *listed = read_pmu_file(pmus, pmu->name, "events", term);

        for (char *parts = listed ? listed : term; status == 0 && parts;)
            status = encode_term(pmus, pmu, strsep(&parts, ","), event, err);
    }
    return status;
}
