#include "linux/remote/thread_timer.h"

#include "linux/bpf/links.h"

int thread_timer_open(pid_t tid, struct perf_event_attr attr)
{
    attr.type = PERF_TYPE_SOFTWARE;
    attr.size = sizeof attr;
    attr.config = PERF_COUNT_SW_CPU_CLOCK;
    attr.sample_period = THREAD_TIMER_PERIOD_NS;
    return perf_open(&attr, tid, -1);
}
