#include "symbolize/kernel.h"

#include "base/mem.h"

#include <asm/unistd.h>
#include <fnmatch.h>

enum trait {
    ENTRY = 1 << 0,
    SCHEDULER = 1 << 1,
    FAULT = 1 << 2,
    PROBE = 1 << 3,
    INTERRUPT = 1 << 4,
    TIMER = 1 << 5,
    DISK = 1 << 6,
    NETWORK = 1 << 7,
    TRACING = 1 << 8,
    STOP = 1 << 9,
};

static const struct {
    const char *pattern;
    uint32_t traits;
} known[] = {
    {"entry_SYSCALL_64*", ENTRY},
    {"do_syscall_64", ENTRY},
    {"x64_sys_call", ENTRY},
    {"el0t_64_*", ENTRY},
    {"el0_svc*", ENTRY},
    {"do_el0_svc", ENTRY},
    {"invoke_syscall", ENTRY},
    {"__x64_sys_*", ENTRY},
    {"__arm64_sys_*", ENTRY},
    {"__[ds][oe]_sys_*", ENTRY},
    {"ret_from_fork*", ENTRY},
    {"asm_*", ENTRY},

    {"__schedule", SCHEDULER},
    {"schedule", SCHEDULER},
    {"schedule_tail", SCHEDULER},
    {"finish_task_switch", SCHEDULER},
    {"__switch_to", SCHEDULER},
    {"try_to_wake_up", SCHEDULER},

    {"*exc_page_fault", ENTRY | FAULT},
    {"el0_[di]a", ENTRY | FAULT},

    {"do_signal_stop", STOP},
    {"ptrace_stop", STOP},
    {"do_freezer_trap", STOP},
    {"__refrigerator", STOP},

    {"*exc_int3", PROBE},
    {"*exc_debug", PROBE},
    {"el0_dbg", PROBE},
    {"el0_brk64", PROBE},
    {"el0_softstp", PROBE},
    {"uprobe_notify_resume", PROBE},
    {"bpf_trace_run*", TRACING},
    {"trace_call_bpf", TRACING},

    {"*sysvec_*", INTERRUPT},
    {"*common_interrupt", INTERRUPT},
    {"el[01]_interrupt", INTERRUPT},
    {"gic_handle_irq", INTERRUPT},
    {"*irq_exit_rcu", INTERRUPT},

    /* Timers and disks interrupt whichever thread is there. The network's work is often done by
     * the thread that sent the packet, which is then the waker. */
    {"hrtimer_interrupt", INTERRUPT | TIMER},
    {"*hrtimer_run_queues", INTERRUPT | TIMER},
    {"run_timer_softirq", INTERRUPT | TIMER},
    {"call_timer_fn", INTERRUPT | TIMER},
    {"blk_done_softirq", INTERRUPT | DISK},
    {"blk_complete_reqs", INTERRUPT | DISK},
    {"blk_update_request", DISK},
    {"blk_mq_end_request*", DISK},
    {"net_rx_action", NETWORK},
};

uint32_t kernel_traits(const char *function)
{
    uint32_t traits = 0;

    for (size_t i = 0; i < ARRAY_LEN(known); i++)
        if (!fnmatch(known[i].pattern, function, 0))
            traits |= known[i].traits;
    return traits;
}

static const char *name_interrupt(uint32_t traits)
{
    if (!(traits & INTERRUPT))
        return NULL;
    /* The network and the disk may be served on the way out of the timer's interrupt. */
    if (traits & NETWORK)
        return "network interrupt";
    if (traits & DISK)
        return "disk interrupt";
    return traits & TIMER ? "timer interrupt" : "interrupt";
}

struct kernel_path kernel_path_of(const uint32_t *traits, size_t depth, bool traced)
{
    struct kernel_path path = {.end = depth};
    uint32_t all = 0;
    size_t at = 0;

    while (traced && at < depth && !(traits[at] & SCHEDULER))
        at++;
    while (traced && at < depth && (traits[at] & SCHEDULER))
        path.first = ++at;
    /* What an interrupt broke into is no part of it. */
    for (at = path.first; at < path.end; at++) {
        all |= traits[at];
        if (traced && (traits[at] & INTERRUPT) && (traits[at] & ENTRY))
            path.end = at + 1;
    }
    while (path.end > path.first && (traits[path.end - 1] & ENTRY))
        path.page_fault |= traits[--path.end] & FAULT;
    path.probe = (all & PROBE) || (!traced && (all & TRACING) && (all & SCHEDULER));
    path.stopped = all & STOP;
    path.interrupt = name_interrupt(all);
    return path;
}

const char *kernel_system_call_name(int64_t number)
{
    static const char *const names[] = {
#include <system_calls.h>
    };

    return (uint64_t)number < ARRAY_LEN(names) ? names[number] : NULL;
}
