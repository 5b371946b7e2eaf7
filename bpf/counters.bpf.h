/* A thread's own counts. perf events are per CPU, so they are read at each switch of the thread to
 * take out what other tasks added. */
#pragma once

#include "bpf/state.bpf.h"

static __always_inline struct reading read_cpu(__u32 index)
{
    struct bpf_perf_event_value value;

    /* A core whose PMU lacks the event: time passes, but the counter does not run. */
    if (bpf_perf_event_read_value(&counters, bpf_get_smp_processor_id() * MAX_COUNTERS + index,
                                  &value, sizeof value))
        return (struct reading){0, bpf_ktime_get_ns(), 0};
    return (struct reading){value.counter, value.enabled, value.running};
}

static __always_inline struct reading read_own(const struct thread *thread, __u32 index)
{
    struct reading now = read_cpu(index);
    const struct reading *total = &thread->totals[index], *in = &thread->at_switch_in[index];

    return (struct reading){total->count + now.count - in->count,
                            total->enabled_ns + now.enabled_ns - in->enabled_ns,
                            total->running_ns + now.running_ns - in->running_ns};
}

#define each_perf_counter(i)                                                                       \
    for (__u32 i = 0; (i) < MAX_COUNTERS && (i) < settings.counter_count; (i)++) /* NOLINT */      \
        if (settings.counter_kinds[i] == READ_PERF)

__noinline int counters_switch_in(struct thread *thread)
{
    if (!thread)
        return 0;
    each_perf_counter(i) thread->at_switch_in[i] = read_cpu(i);
    thread->switch_count++;
    return 0;
}

__noinline int counters_switch_out(struct thread *thread)
{
    if (!thread)
        return 0;
    each_perf_counter(i) thread->totals[i] = read_own(thread, i);
    return 0;
}

struct readings {
    struct reading each[MAX_COUNTERS];
};

/* Apart from read_task_counters(), because a sleepable program may not mention a perf-event array.
 */
__noinline int read_perf_counters(struct thread *thread, struct readings *out)
{
    if (!thread || !out)
        return 0;
    /* A switch in the middle would mix two sets of totals. */
    for (int attempt = 0; attempt < 3; attempt++) {
        __u32 switch_count = *(volatile __u32 *)&thread->switch_count;

        each_perf_counter(i) out->each[i] = read_own(thread, i);
        if (switch_count == *(volatile __u32 *)&thread->switch_count)
            break;
    }
    return 0;
}

__noinline int read_task_counters(struct readings *out)
{
    struct task_struct *task = bpf_get_current_task_btf();
    __u64 minor = task->min_flt, major = task->maj_flt, switched = task->nvcsw + task->nivcsw;

    if (!out)
        return 0;
    for (__u32 i = 0; i < MAX_COUNTERS && i < settings.counter_count; i++) {
        __u8 kind = settings.counter_kinds[i];

        out->each[i] = (struct reading){kind == READ_FAULTS         ? minor + major
                                        : kind == READ_MINOR_FAULTS ? minor
                                        : kind == READ_MAJOR_FAULTS ? major
                                        : kind == READ_SWITCHES     ? switched
                                                                    : 0,
                                        0, 0};
    }
    return 0;
}
