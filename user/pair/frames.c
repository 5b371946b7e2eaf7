#include "pair/pair_state.h"

#include <string.h>

#define QUOTE(text) #text
#define NUMBER(macro) QUOTE(macro)

void pair_tell(struct pairer *pairer, const struct event *event, const struct pair_thread *thread)
{
    if (pairer->observer.other)
        pairer->observer.other(pairer->observer.context, event, thread ? &thread->info : NULL);
}

void pair_warn(struct pairer *pairer, enum limit limit)
{
    /* clang-format off */
    static const char *const texts[] = {
        [LIMIT_DEPTH] = "over " NUMBER(PAIR_MAX_DEPTH) " calls were open on one stack, or "
            NUMBER(PAIR_MAX_OPEN) " in all, so the outermost are counted as untimed; "
            "look for a begin that has no end",
        [LIMIT_ASYNC] = "over " NUMBER(PAIR_MAX_ASYNC) " async calls were open at once, so the "
            "oldest are counted as untimed; check that each end carries its begin's key",
        [LIMIT_QUEUE] = ("async or goroutine events came too fast to be put in order, so some "
            "calls are counted as untimed; trace fewer such scopes"),
        [LIMIT_RESULT] = "over " NUMBER(PAIR_MAX_WAITING) " events came inside calls whose retval was "
            "awaited, so it is taken to be null for some; trace less inside them",
    };
    /* clang-format on */
    static const enum diagnostic codes[] = {[LIMIT_DEPTH] = DIAG_TOO_MANY_OPEN_CALLS,
                                            [LIMIT_ASYNC] = DIAG_TOO_MANY_ASYNC_CALLS,
                                            [LIMIT_QUEUE] = DIAG_REORDER_OVERFLOW,
                                            [LIMIT_RESULT] = DIAG_RESULT_TOO_LATE};

    if (!(pairer->warned & (1U << limit)))
        pair_tell(
            pairer,
            &(struct event){.type = EVENT_WARNING, .code = codes[limit], .text = texts[limit]},
            NULL);
    pairer->warned |= 1U << limit;
}

void process_unlist(struct pairer *pairer, const struct pair_process *process)
{
    if (map_get(&pairer->processes, process->pid, 0) == process)
        map_remove(&pairer->processes, process->pid, 0);
}

void thread_destroy(struct pairer *pairer, struct pair_thread *thread)
{
    if (!--thread->process->references) {
        process_unlist(pairer, thread->process);
        free(thread->process);
    }
    free((void *)thread->info.name);
    free((void *)thread->info.process_name);
    free(thread->stack);
    vec_free(&thread->arms);
    free(thread);
}

void args_keep(struct arg **block, size_t *size, const struct arg *args, uint32_t count)
{
    size_t needed = count * sizeof *args;

    for (uint32_t i = 0; i < count; i++)
        if (args[i].type == ARG_STRING && args[i].text)
            needed += strlen(args[i].text) + 1;
    if (!*block || needed > *size) {
        *block = mem_resize(*block, 1, needed);
        *size = needed;
    }
    char *text = (char *)(*block + count);
    for (uint32_t i = 0; i < count; i++) {
        struct arg arg = args[i];

        if (arg.type == ARG_STRING && arg.text) {
            char *copy = text;

            text = stpcpy(copy, arg.text) + 1;
            arg.text = copy;
        }
        (*block)[i] = arg;
    }
}

void frames_free_spare(struct pairer *pairer)
{
    while (pairer->spare_frames) {
        struct frame *frame = pairer->spare_frames;

        pairer->spare_frames = frame->outer;
        free(frame->args);
        free(frame);
    }
}

struct frame *frame_new(struct pairer *pairer, const struct hit *hit)
{
    struct frame *frame = pairer->spare_frames;

    if (unlikely(!frame))
        frame = mem_alloc(1, sizeof *frame + FRAME_PART_COUNT * pairer->width * sizeof(uint64_t));
    pairer->spare_frames = frame->outer;
    frame->scope = hit->scope;
    frame->label = hit->label;
    frame->thread = hit->thread;
    frame->thread->references++;
    frame->address = hit->address;
    frame->key = hit->key;
    frame->serial = ++pairer->serial;
    frame->block = hit->role == ROLE_BLOCK_BEGIN;
    frame->uncovered = hit->flags & EVENT_UNCOVERED;
    frame->reentering = frame->revivable = frame->displaced = false;
    frame->excluded = hit->excluded;
    frame->arg_count = hit->arg_count;
    if (hit->arg_count)
        args_keep(&frame->args, &frame->args_size, hit->args, hit->arg_count);
    return frame;
}

void frame_add_results(struct frame *frame, const struct hit *end)
{
    AUTO_FREE struct arg *own = frame->args;
    struct arg all[SCOPE_MAX_ARGS];

    frame->arg_count =
        scope_join_args(frame->scope->info, own, frame->arg_count, end->args, end->arg_count, all);
    frame->args = NULL;
    args_keep(&frame->args, &frame->args_size, all, frame->arg_count);
}

void frame_free(struct pairer *pairer, struct frame *frame)
{
    thread_release(pairer, frame->thread);
    frame->serial = 0;
    frame->outer = pairer->spare_frames;
    pairer->spare_frames = frame;
}

void frame_describe(const struct frame *frame, struct call *call, enum outcome outcome,
                    uint64_t end_ns)
{
    call->label = frame->excluded ? NULL : frame->label;
    call->info = frame->scope->info;
    call->thread = &frame->thread->info;
    call->begin_ns = frame_begin_ns(frame);
    call->end_ns = max_u64(end_ns, call->begin_ns);
    call->depth = frame->depth;
    call->detached = frame->rule == MATCH_COUNT;
    call->key = call->detached ? frame->key : 0;
    call->args = frame->args;
    call->arg_count = frame->arg_count;
    call->token = frame->token;
    call->outcome = outcome;
    call->revived = call->cpu_known = call->counters_known = false;
}

void report_begin(struct pairer *pairer, struct frame *frame, uintptr_t parent_token)
{
    frame->token = parent_token;
    if (!pairer->observer.begin || frame->excluded)
        return;
    frame_describe(frame, &pairer->call, CALL_OPEN, 0);
    frame->token = pairer->observer.begin(pairer->observer.context, &pairer->call, parent_token);
}

void report_end(struct pairer *pairer)
{
    if (pairer->observer.end && pairer->call.label)
        pairer->observer.end(pairer->observer.context, &pairer->call);
}

static void describe_hit(struct call *call, const struct hit *hit, const struct label *label,
                         enum outcome outcome)
{
    memset(call, 0, offsetof(struct call, total));
    call->label = label;
    call->info = hit->scope->info;
    call->thread = &hit->thread->info;
    call->begin_ns = call->end_ns = hit->time_ns;
    call->outcome = outcome;
}

void report_point(struct pairer *pairer, const struct hit *hit, uint32_t depth)
{
    struct call *call = &pairer->call;

    describe_hit(call, hit, hit->label, CALL_ENDED);
    call->depth = depth;
    call->args = hit->args;
    call->arg_count = hit->arg_count;
    if (pairer->observer.point && !hit->excluded)
        pairer->observer.point(pairer->observer.context, call);
}

void report_unmatched(struct pairer *pairer, const struct hit *hit)
{
    struct call *call = &pairer->call;

    describe_hit(call, hit, hit->scope->identity->label, CALL_UNMATCHED);
    call->detached = hit->role == ROLE_ASYNC_END;
    call->key = call->detached ? hit->key : 0;
    report_end(pairer);
}

struct frame *frame_begin_detached(struct pairer *pairer, const struct hit *hit)
{
    struct frame *frame = frame_new(pairer, hit);

    frame->rule = MATCH_COUNT;
    frame->depth = 0;
    frame->words[WORD_WALL] = hit->time_ns;
    report_begin(pairer, frame, 0);
    return frame;
}

void report_detached(struct pairer *pairer, struct frame *frame, enum outcome outcome,
                     uint64_t end_ns, uint64_t probe_ns)
{
    struct call *call = &pairer->call;
    size_t size = pairer->width * sizeof(uint64_t);

    frame_describe(frame, call, outcome, end_ns);
    memset(&call->total, 0, size);
    call->total.wall_ns = call->end_ns - call->begin_ns;
    call->total.probe_ns = min_u64(probe_ns, call->total.wall_ns);
    memcpy(&call->self, &call->total, size);
    memcpy(&call->fresh, &call->total, size);
    report_end(pairer);
    frame_free(pairer, frame);
}
