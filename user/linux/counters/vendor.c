/* The CPU vendors' own event names, through libpfm. */
#include "linux/counters/event.h"

#include <errno.h>
#include <perfmon/pfmlib_perf_event.h>
#include <string.h>
#include <strings.h>

/* Whether some kind of core has the event, and this machine's do not. */
static bool known_elsewhere(const char *name, struct near *near)
{
    const char *qualifier = strstr(name, "::");
    const char *event_name = qualifier ? qualifier + 2 : name;
    size_t length = strcspn(event_name, ":.");
    bool known = false;

    for (pfm_pmu_t id = PFM_PMU_NONE; id < PFM_PMU_MAX; id++) {
        pfm_pmu_info_t pmu = {.size = sizeof pmu};

        if (pfm_get_pmu_info(id, &pmu) != PFM_SUCCESS || pmu.type != PFM_PMU_TYPE_CORE)
            continue;
        for (int i = pmu.first_event; i != -1; i = pfm_get_event_next(i)) {
            pfm_event_info_t info = {.size = sizeof info};

            if (pfm_get_event_info(i, PFM_OS_NONE, &info) != PFM_SUCCESS)
                continue;
            if (pmu.is_present)
                near_offer(near, info.name);
            known |= strlen(info.name) == length && strncasecmp(info.name, event_name, length) == 0;
        }
    }
    return known;
}

static bool counts_a_core(int index)
{
    pfm_event_info_t info = {.size = sizeof info};
    pfm_pmu_info_t pmu = {.size = sizeof pmu};

    return pfm_get_event_info(index, PFM_OS_NONE, &info) == PFM_SUCCESS &&
           pfm_get_pmu_info(info.pmu, &pmu) == PFM_SUCCESS && pmu.type != PFM_PMU_TYPE_UNCORE;
}

static int encode(const char *name, struct counter_event *event, struct near *near,
                  struct error *err)
{
    struct perf_event_attr attr = {.size = sizeof attr};
    pfm_perf_encode_arg_t request = {.attr = &attr, .size = sizeof request};
    int levels = (event->user ? PFM_PLM3 : 0) | (event->kernel ? PFM_PLM0 : 0);
    int status = pfm_get_os_event_encoding(name, levels, PFM_OS_PERF_EVENT, &request);

    if (status == PFM_ERR_NOTFOUND || status == PFM_ERR_NOINIT || status == PFM_ERR_NOTSUPP) {
        event->missing = "this CPU has no such event";
        return known_elsewhere(name, near) ? 0 : -ENOENT;
    }
    if (status != PFM_SUCCESS)
        return error_set(err, -EINVAL, "%s; the form is EVENT:UNIT_MASK, then :u or :k",
                         pfm_strerror(status));
    if (!counts_a_core(request.idx) || attr.type == PERF_TYPE_TRACEPOINT)
        return error_set(err, -EINVAL, "only a core's own events can be credited to a scope");
    event->source = COUNTER_PERF;
    event->type = attr.type;
    event->config[0] = attr.config;
    event->config[1] = attr.config1;
    event->config[2] = attr.config2;
    event->user = !attr.exclude_user;
    event->kernel = !attr.exclude_kernel;
    return 0;
}

int counter_vendor_encode(const char *name, struct counter_event *event, struct near *near,
                          struct error *err)
{
    pfm_initialize();

    int status = encode(name, event, near, err);
    pfm_terminate();
    return status;
}
