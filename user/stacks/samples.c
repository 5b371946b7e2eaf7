#include "stacks/samples.h"

#include "base/macros.h"

void samples_free(struct samples *samples)
{
    resolver_free(&samples->resolver);
    map_free_values(&samples->threads);
}

struct captured_thread *samples_thread(struct samples *samples, uint32_t tid)
{
    struct captured_thread *thread = map_get(&samples->threads, tid, 0);
    uint32_t generation = samples->resolver.ids.generation;

    if (!thread) {
        thread = mem_alloc(1, sizeof *thread);
        map_put(&samples->threads, tid, 0, thread);
    }
    if (thread->generation != generation)
        *thread =
            (struct captured_thread){.generation = generation, .sampled_ns = thread->sampled_ns};
    thread->listing = samples->listing;
    return thread;
}

void samples_sweep(struct samples *samples)
{
    struct map kept = {0};

    map_each (entry, &samples->threads) {
        if (samples->listing - ((struct captured_thread *)entry->value)->listing < 2)
            map_put(&kept, entry->a, 0, entry->value);
        else
            free(entry->value);
    }
    map_free(&samples->threads);
    samples->threads = kept;
    samples->listing++;
    spaces_sweep(&samples->resolver.spaces);
}

void samples_post(struct samples *samples, const struct capture *capture,
                  struct thread_sample sample)
{
    struct captured_thread *thread = samples_thread(samples, capture->tid);
    uint64_t late_ns = sample.end_ns - min_u64(sample.end_ns, samples->stop_ns);

    if (sample.end_ns < samples->start_ns || (late_ns && late_ns >= sample.length_ns))
        return;
    sample.pid = capture->pid;
    sample.tid = capture->tid;
    sample.thread_name = capture->name;
    sample.end_ns -= late_ns;
    sample.length_ns -= late_ns;
    sample.weight_ns -= late_ns;
    sample.under_way |= late_ns > 0;
    if (sample.state == THREAD_BLOCKED && !late_ns && thread->woken_out_ns == capture->out_ns) {
        sample.waker = thread->waker.text;
        sample.waker_stack = thread->waker_stack;
    }
    if (!sample.under_way)
        thread->sampled_ns = sample.end_ns;
    timed_queue_post(
        samples->resolver.ids.queue,
        &(struct event){.type = EVENT_STACK_SAMPLE, .time_ns = sample.end_ns, .sample = &sample});
}

static void take_running(struct samples *samples, const struct capture *capture,
                         const struct resolved *resolved)
{
    uint32_t stack = resolver_stack(&samples->resolver, resolved, true);

    samples_thread(samples, capture->tid)->running_stack = stack;
    samples_post(samples, capture,
                 (struct thread_sample){.state = THREAD_CPU,
                                        .end_ns = capture->time_ns,
                                        .weight_ns = capture->running_ns,
                                        .stack = stack});
}

static void take_wait(struct samples *samples, const struct capture *capture,
                      const struct resolved *resolved)
{
    const struct {
        enum thread_state state;
        uint64_t start_ns, end_ns, least_ns;
    } parts[] = {{THREAD_BLOCKED, capture->out_ns, capture->ready_ns, capture->blocked_ns},
                 {THREAD_RUNQUEUE, capture->ready_ns, capture->time_ns, capture->runqueue_ns}};

    for (size_t i = 0; i < ARRAY_LEN(parts); i++) {
        uint64_t length_ns = parts[i].end_ns - parts[i].start_ns;

        /* Where in the kernel a thread lost its CPU says nothing of why it has not got it back. */
        if (parts[i].least_ns)
            samples_post(
                samples, capture,
                (struct thread_sample){.state = parts[i].state,
                                       .end_ns = parts[i].end_ns,
                                       .length_ns = length_ns,
                                       .weight_ns = max_u64(length_ns, parts[i].least_ns),
                                       .stack = resolver_stack(&samples->resolver, resolved,
                                                               parts[i].state == THREAD_BLOCKED),
                                       .wait = *resolved->wait.text ? resolved->wait.text : NULL});
    }
}

static void take_waker(struct samples *samples, const struct capture *capture,
                       const struct resolved *resolved)
{
    struct captured_thread *woken = samples_thread(samples, capture->woken_tid);

    /* Without the kernel's names, a thread cannot be told from one that was merely interrupted. */
    if (!kernel_frames_have_names(&samples->resolver.kernel))
        return;
    woken->woken_out_ns = capture->out_ns;
    woken->waker_stack = resolver_stack(&samples->resolver, resolved, true);
    snprintf(woken->waker.text, sizeof woken->waker.text, "%s",
             resolved->interrupt ?: capture->name);
}

void samples_take(struct samples *samples, const struct capture *capture, size_t size)
{
    size_t skipped = capture->stack_start % CAPTURE_PAGE;
    struct unwind_memory stack = {
        capture->stack_start, (const uint8_t *)(capture + 1) + skipped,
        min_u64(capture->stack_end - capture->stack_start, size - sizeof *capture - skipped)};
    struct resolved resolved;

    ids_trim(&samples->resolver.ids);
    resolver_run(&samples->resolver, capture, stack, &resolved);
    if (capture->type == CAPTURE_RUNNING)
        take_running(samples, capture, &resolved);
    else if (capture->type == CAPTURE_WAIT)
        take_wait(samples, capture, &resolved);
    else
        take_waker(samples, capture, &resolved);
}
