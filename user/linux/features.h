/* What this kernel, CPU and user allow. Each feature is tried, never inferred from a version.
 *
 * A probe takes well under a millisecond and nothing is remembered: ask once and keep the answer.
 * SCOPETOP_WITHOUT, a comma-separated list of the features' names, forces those off. */
#pragma once

#include "base/error.h"

#include <linux/capability.h>
#include <stdbool.h>
#include <sys/resource.h>

enum feature {
    FEATURE_BPF, /* this user may load tracing programs */
    FEATURE_BTF,
    FEATURE_UPROBES,
    FEATURE_COOKIES,
    FEATURE_KERNEL_READ,  /* not locked down */
    FEATURE_UPROBE_MULTI, /* only where its pid filter covers the whole process */
    FEATURE_UPROBE_PERF,  /* this user may open a uprobe as a perf event */
    FEATURE_PERF_EVENTS,  /* this user may open perf events for a whole CPU */
    FEATURE_SLEEPABLE,    /* uprobe programs */
    FEATURE_FIND_VMA,     /* BPF can look at a mapping */
    FEATURE_TSC,          /* the cycle counter that user space reads is fit to be a clock */
    FEATURE_CODE_WRITES,  /* running code can be changed through /proc/PID/mem */
    FEATURE_TIERS,        /* there unless forced off */
    FEATURE_CALIBRATION,  /* the same */
    FEATURE_PMU,
    FEATURE_CGROUP2,
    FEATURE_COUNT,
};

struct feature_info {
    const char *name;
    const char *gives;  /* what it is for */
    const char *remedy; /* what its absence means, and what to do */
    bool required;
    bool privileged; /* cannot be probed without FEATURE_BPF, and then reads as absent */
};

const struct feature_info *feature_info(enum feature feature);
bool feature_available(enum feature feature);
bool feature_forced_off(enum feature feature);

/* As far as it goes. Returns what it was. */
struct rlimit features_raise_descriptor_limit(void);

/* 0 if tracing can work here; otherwise the one thing to mend first. */
int features_require(struct error *err);

/* In the effective set. */
bool features_has_capability(int capability);
