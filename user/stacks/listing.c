#include "stacks/listing.h"

#include "base/macros.h"
#include "linux/proc.h"
#include "stacks/mutex.h"

#include <fcntl.h>
#include <sys/syscall.h>

void listing_free(struct listing *listing)
{
    vec_free(&listing->threads);
    vec_free(&listing->reports);
}

static enum thread_state state_of(const struct capture *capture)
{
    if (capture->flags & CAPTURE_ON_CPU)
        return THREAD_CPU;
    return (capture->flags & CAPTURE_ASLEEP) && !capture->ready_ns ? THREAD_BLOCKED
                                                                   : THREAD_RUNQUEUE;
}

/* When it stopped being blocked, as far as is known. */
static uint64_t ready_ns_of(const struct capture *capture)
{
    return max_u64(capture->out_ns, min_u64(capture->ready_ns ?: UINT64_MAX, capture->time_ns));
}

static void read_stack(struct samples *samples, const struct thread_capture *listed,
                       struct captured_thread *thread)
{
    const struct capture *capture = &listed->capture;
    size_t size = capture->stack_end - capture->stack_start;
    AUTO_FREE uint8_t *bytes = mem_resize(NULL, size + 1, 1);
    AUTO_FREE char *path = mem_printf("/proc/%u/mem", capture->tid);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t got = pread(fd, bytes, size, (off_t)capture->stack_start);
    struct resolved resolved;

    resolver_run(&samples->resolver, capture,
                 (struct unwind_memory){capture->stack_start, bytes, got > 0 ? (size_t)got : 0},
                 &resolved);
    thread->switches = listed->switches + 1;
    thread->blocked_stack = resolver_stack(&samples->resolver, &resolved, true);
    thread->runqueue_stack = resolver_stack(&samples->resolver, &resolved, false);
    thread->wait = resolved.wait;
}

static struct thread_report report_thread(struct samples *samples,
                                          const struct thread_capture *listed)
{
    const struct capture *capture = &listed->capture;
    struct captured_thread *thread = samples_thread(samples, capture->tid);
    struct thread_report report = {.pid = capture->pid,
                                   .tid = capture->tid,
                                   .name = capture->name,
                                   .state = state_of(capture),
                                   .stack = thread->running_stack};

    if (report.state == THREAD_CPU)
        return report;
    if (thread->switches != listed->switches + 1)
        read_stack(samples, listed, thread);
    bool blocked = report.state == THREAD_BLOCKED;
    uint64_t since_ns = blocked ? capture->out_ns : ready_ns_of(capture);
    report.stack = blocked ? thread->blocked_stack : thread->runqueue_stack;
    report.wait = *thread->wait.text ? thread->wait.text : NULL;
    if (since_ns > samples->start_ns && since_ns < capture->time_ns)
        report.waited_ns = capture->time_ns - since_ns;
    return report;
}

static uint32_t find_holder(const struct thread_capture *listed, const struct map *by_own_tid)
{
    const struct capture *capture = &listed->capture;
    uint64_t operation = capture_argument(capture, 1);
    struct mutex_words words;

    if (state_of(capture) != THREAD_BLOCKED || capture_system_call(capture) != SYS_futex ||
        !mutex_may_wait(operation, capture_argument(capture, 2)) ||
        !proc_peek((pid_t)capture->tid, capture_argument(capture, 0), &words, sizeof words))
        return 0;
    const struct thread_capture *holder =
        map_get(by_own_tid, listed->pid_namespace, mutex_holder(operation, &words));
    return holder ? holder->capture.tid : 0;
}

/* Returns whether there are any. */
static bool find_holders(struct listing *listing)
{
    struct map by_own_tid = {0};
    bool found = false;

    vec_each (listed, &listing->threads)
        map_put(&by_own_tid, listed->pid_namespace, listed->own_tid, listed);
    for (size_t i = 0; i < listing->reports.count; i++) {
        listing->reports.items[i].held_by = find_holder(&listing->threads.items[i], &by_own_tid);
        found |= listing->reports.items[i].held_by != 0;
    }
    map_free(&by_own_tid);
    return found;
}

/* The mutexes were read one after another. A circle of them is a deadlock only if none of its
 * threads has moved meanwhile. */
static void confirm_holders(struct listing *listing, const struct sampler *sampler)
{
    struct thread_captures again = {0};
    struct map by_tid = {0};

    sampler_list_threads(sampler, STACK_MAX_THREADS, &again);
    vec_each (listed, &again)
        map_put(&by_tid, listed->capture.tid, 0, listed);
    for (size_t i = 0; i < listing->reports.count; i++) {
        const struct thread_capture *now = map_get(&by_tid, listing->reports.items[i].tid, 0);

        if (!now || now->switches != listing->threads.items[i].switches ||
            state_of(&now->capture) != THREAD_BLOCKED)
            listing->reports.items[i].held_by = 0;
    }
    map_free(&by_tid);
    vec_free(&again);
}

void listing_resolve(struct listing *listing, struct samples *samples,
                     const struct sampler *sampler)
{
    listing->reports.count = 0;
    vec_each (listed, &listing->threads)
        vec_push(&listing->reports, (struct thread_report){.tid = listed->capture.tid});
    /* First, while the list is fresh. */
    if (find_holders(listing))
        confirm_holders(listing, sampler);
    for (size_t i = 0; i < listing->reports.count; i++) {
        uint32_t held_by = listing->reports.items[i].held_by;

        listing->reports.items[i] = report_thread(samples, &listing->threads.items[i]);
        listing->reports.items[i].held_by = held_by;
    }
}

static void post_stretch(struct samples *samples, const struct capture *capture,
                         enum thread_state state, uint64_t least_ns)
{
    const struct captured_thread *thread = samples_thread(samples, capture->tid);
    bool blocked = state == THREAD_BLOCKED;
    uint64_t start_ns = blocked ? capture->out_ns : ready_ns_of(capture);
    uint64_t end_ns = blocked ? ready_ns_of(capture) : capture->time_ns;

    if (end_ns > start_ns && end_ns - start_ns >= least_ns && thread->sampled_ns <= capture->out_ns)
        samples_post(samples, capture,
                     (struct thread_sample){.state = state,
                                            .under_way = true,
                                            .end_ns = end_ns,
                                            .length_ns = end_ns - start_ns,
                                            .weight_ns = end_ns - start_ns,
                                            .stack = blocked ? thread->blocked_stack
                                                             : thread->runqueue_stack,
                                            .wait = *thread->wait.text ? thread->wait.text : NULL});
}

void listing_post(const struct listing *listing, struct samples *samples, uint64_t least_ns,
                  uint64_t time_ns)
{
    vec_each (listed, &listing->threads) {
        if (state_of(&listed->capture) == THREAD_CPU)
            continue;
        post_stretch(samples, &listed->capture, THREAD_BLOCKED, least_ns);
        post_stretch(samples, &listed->capture, THREAD_RUNQUEUE, least_ns);
    }
    timed_queue_post(samples->resolver.ids.queue,
                     &(struct event){.type = EVENT_THREAD_LIST,
                                     .time_ns = time_ns,
                                     .threads = {listing->reports.items, listing->reports.count}});
}
