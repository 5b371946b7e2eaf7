#include "profile/stacks/stacks_state.h"

#include <string.h>

/* How many of the innermost frames outside the kernel tell what a wait is for. */
#define TELLING_FRAMES 8
/* A thread is quiet while all else that it does is under one part in this many of its time. */
#define QUIET_PARTS 20

/* Parts of functions' names. Behind these, a wait is for a lock or a disk, whatever its call. */
static const char *const obstacles[] = {
    "mutex_lock",
    "mutex_timedlock",
    "mutex_clocklock",
    "lock_wait",
    "rwlock_",
    "lock_contended",
    "ObjectMonitor::enter",
    "ObjectMonitor::EnterI",
    "take_gil",
    "LWLockAcquire",
    "ProcSleep",
    "io_schedule",
    "folio_wait",
    "wait_on_page",
    NULL,
};

/* Behind these, a futex is where a thread is parked until it is wanted. */
static const char *const parking[] = {
    "pthread_cond_",
    "cnd_wait",
    "cnd_timedwait",
    "sem_wait",
    "sem_timedwait",
    "sem_clockwait",
    "pthread_join",
    "pthread_clockjoin",
    "runtime.notesleep",
    "runtime.notetsleep",
    "Condvar::wait",
    "::park",
    NULL,
};

static const char *const calls_for_work[] = {
    "epoll_wait",      "epoll_pwait",   "epoll_pwait2", "accept", "accept4", "pause",
    "rt_sigtimedwait", "rt_sigsuspend", "wait4",        "waitid", NULL,
};

/* A thread may make these for want of work, or in the middle of it. */
static const char *const calls_for_either[] = {
    "futex",           "futex_waitv", "poll",         "ppoll",
    "select",          "pselect6",    "nanosleep",    "clock_nanosleep",
    "restart_syscall", "read",        "readv",        "recvfrom",
    "recvmsg",         "recvmmsg",    "msgrcv",       "mq_timedreceive",
    "semop",           "semtimedop",  "io_getevents", "io_pgetevents",
    "io_uring_enter",  NULL,
};

static bool is_among(const char *name, const char *const *names)
{
    while (*names && strcmp(*names, name) != 0)
        names++;
    return *names != NULL;
}

static bool has_frame(const struct call_stack *stack, const char *const *parts)
{
    for (uint32_t i = stack->depth, seen = 0; i-- && seen < TELLING_FRAMES;) {
        seen += stack->frames[i]->kind != FRAME_KERNEL;
        for (const char *const *part = parts; *part; part++)
            if (strstr(stack->frames[i]->function, *part))
                return true;
    }
    return false;
}

static enum idleness nature_of(const struct stack_sum *sum)
{
    if (has_frame(sum->stack, obstacles))
        return IDLE_NEVER;
    if (is_among(sum->wait, calls_for_work) || has_frame(sum->stack, parking))
        return IDLE_ALWAYS;
    return is_among(sum->wait, calls_for_either) ? IDLE_IF_QUIET : IDLE_NEVER;
}

enum idleness idle_judge(struct stacks_state *state, const struct stack_sum *sum)
{
    if (sum->state != THREAD_BLOCKED || !sum->wait)
        return IDLE_NEVER;
    /* A wait in a call is part of its work, unless the function is the event loop itself. */
    if (sum->scope && (sum->scope->row->kind != SCOPE_FUNCTION || !strstr(sum->wait, "epoll")))
        return IDLE_NEVER;

    uintptr_t known =
        (uintptr_t)map_get(&state->natures, (uintptr_t)sum->stack, (uintptr_t)sum->wait);
    if (!known) {
        known = 1 + nature_of(sum);
        if (state->natures.count < STACKS_MAX_SUMS)
            map_put(&state->natures, (uintptr_t)sum->stack, (uintptr_t)sum->wait, (void *)known);
    }
    return (enum idleness)(known - 1);
}

/* Waiting for a CPU is left out: how much there is depends on the machine, not on the thread. */
bool idle_thread_is_quiet(const struct sampled_thread *thread)
{
    uint64_t active_ns = thread->times.ns[TIME_CPU] + thread->times.ns[TIME_BLOCKED];

    return active_ns < (active_ns + thread->times.ns[TIME_IDLE]) / QUIET_PARTS;
}
