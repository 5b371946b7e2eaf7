/* A perf timer that catches one running thread of a target. It fires until it is closed.
 *
 * It is never made to stop itself with PERF_EVENT_IOC_REFRESH: Linux 6.16 and 6.17 then deadlock in
 * the timer's interrupt, and the whole machine hangs. */
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

/* Well above what an interrupt costs in a nested virtual machine. The kernel does not throttle a
 * timer whose samples are excluded, and a thread that is interrupted without pause never runs. */
#define THREAD_TIMER_PERIOD_NS 100000

/* `attr` says what a sample holds. Returns a descriptor or a negative errno. */
int thread_timer_open(pid_t tid, struct perf_event_attr attr);
