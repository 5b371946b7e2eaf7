#include "pair/pair_state.h"

static void name_thread(struct pair_thread *thread, const char *name, const char *process_name)
{
    free((void *)thread->info.name);
    free((void *)thread->info.process_name);
    thread->info.name = mem_strdup(name ? name : "");
    thread->info.process_name = mem_strdup(process_name ? process_name : "");
}

static struct pair_thread *add_thread(struct pairer *pairer, uint32_t pid, uint32_t tid)
{
    struct pair_thread *thread = mem_alloc(1, sizeof *thread);
    struct pair_process *process = map_get(&pairer->processes, pid, 0);

    if (!process) {
        process = mem_alloc(1, sizeof *process);
        process->pid = pid;
        process->serial = ++pairer->owner_serial;
        map_put(&pairer->processes, pid, 0, process);
    }
    process->references++;
    process->thread_count++;
    thread->info.pid = pid;
    thread->info.tid = tid;
    name_thread(thread, NULL, NULL);
    thread->process = process;
    thread->stack = stack_new(pairer->width, true);
    thread->info.serial = ++pairer->owner_serial;
    thread->references = 1;
    map_put(&pairer->threads, tid, 0, thread);
    return thread;
}

struct pair_thread *thread_find(struct pairer *pairer, uint32_t tid)
{
    struct pair_thread **recent = &pairer->recent_threads[tid % RECENT_THREADS];

    if (unlikely(!*recent || (*recent)->info.tid != tid)) {
        *recent = map_get(&pairer->threads, tid, 0);
        if (!*recent)
            *recent = add_thread(pairer, tid, tid);
    }
    return *recent;
}

static void queue_mark(struct pairer *pairer, enum queued_kind kind, struct pair_thread *thread,
                       uint64_t time_ns)
{
    time_ns = max_u64(time_ns, thread->stack->now[WORD_WALL]);
    reorder_add(pairer, kind, &(struct hit){.thread = thread, .time_ns = time_ns}, 0);
}

void thread_close_gap(struct pairer *pairer, struct pair_thread *thread, uint64_t time_ns)
{
    if (thread->in_gap)
        queue_mark(pairer, QUEUED_GAP_END, thread, time_ns);
    thread->in_gap = false;
}

/* The missing events may have ended any call that crosses threads, and begun another like it. */
void thread_open_gap(struct pairer *pairer, struct pair_thread *thread)
{
    conditions_abandon_all(pairer, thread->stack, NULL, CALL_UNTIMED);
    thread->arms.count = 0;
    thread->closed_address = thread->reenter_address = 0;
    thread->process->losses++;
    if (!thread->in_gap)
        queue_mark(pairer, QUEUED_GAP_START, thread, 0);
    thread->in_gap = pairer->gaps_open = true;
}

void thread_end(struct pairer *pairer, struct pair_thread *thread, uint64_t time_ns, uint8_t flags)
{
    struct pair_process *process = thread->process;

    thread_close_gap(pairer, thread, time_ns);
    stack_stamp(pairer, thread->stack, time_ns, COST_SHARED);
    conditions_abandon_all(pairer, thread->stack, NULL, CALL_UNWOUND);
    thread->ended_ns = max_u64(thread->stack->now[WORD_WALL], 1);
    pairer->last_end_ns = max_u64(pairer->last_end_ns, thread->ended_ns);
    map_remove(&pairer->threads, thread->info.tid, 0);
    pairer->recent_threads[thread->info.tid % RECENT_THREADS] = NULL;

    process->thread_count--;
    process->main_ended |= thread->info.tid == process->pid;
    /* An old recording does not say. Threads that have had no event are unknown here, so only the
     * main one's end is a sign. */
    bool guessed = !flags && !process->thread_count && process->main_ended;

    /* Otherwise it stays listed, as other threads' earlier events may be yet to come. */
    if (guessed)
        process_unlist(pairer, process);
    if (guessed || flags & EVENT_PROCESS_ENDS) {
        process->ended_ns = guessed ? pairer->last_end_ns : thread->ended_ns;
        queue_mark(pairer, QUEUED_PROCESS_END, thread, time_ns);
    }
}

struct pair_thread *thread_describe(struct pairer *pairer, const struct event *event)
{
    struct pair_thread *thread = map_get(&pairer->threads, event->tid, 0);

    if (thread && thread->info.pid != event->thread.pid) {
        thread_end(pairer, thread, 0, 0);
        thread_release(pairer, thread);
        thread = NULL;
    }
    if (!thread)
        thread = add_thread(pairer, event->thread.pid, event->tid);
    name_thread(thread, event->thread.name, event->thread.process_name);
    return thread;
}
