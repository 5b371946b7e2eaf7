#include "decode/decode_state.h"

#include <string.h>

_Static_assert(sizeof(struct reading) == sizeof(struct counter_reading), "passed on as they are");
_Static_assert(MAX_COUNTERS == EVENT_MAX_COUNTERS, "one limit");

struct decoder *decode_new(const struct decode_options *options, struct event_sink sink)
{
    struct decoder *decoder = mem_alloc(1, sizeof *decoder);

    decoder->options = *options;
    decoder->sink = sink;
    decoder->stop_ns = UINT64_MAX;
    return decoder;
}

static void free_thread(struct decode_thread *thread)
{
    decode_drop_parts(thread);
    vec_free(&thread->parts);
    free(thread);
}

void decode_free(struct decoder *decoder)
{
    if (!decoder)
        return;
    map_each (entry, &decoder->threads)
        free_thread(entry->value);
    map_free(&decoder->threads);
    map_free_values(&decoder->markers);
    free(decoder);
}

void decode_set_window(struct decoder *decoder, uint64_t start_ns, uint64_t stop_ns)
{
    decoder->start_ns = start_ns;
    decoder->stop_ns = stop_ns;
}

void decode_describe_own_scopes(struct decoder *decoder)
{
    static const struct scope_info scopes[DECODE_FIRST_SCOPE] = {
        [DECODE_HIDDEN_SCOPE] = {.kind = SCOPE_MARKER, .flags = SCOPE_HIDDEN, .name = "(hidden)"},
        [DECODE_END_SCOPE] = {.kind = SCOPE_MARKER, .name = "(end)"},
    };

    for (uint32_t i = 0; i < DECODE_FIRST_SCOPE; i++)
        event_put(&decoder->sink,
                  &(struct event){.type = EVENT_SCOPE, .scope = i, .info = &scopes[i]});
}

/* ---- Threads. ---- */

static struct decode_thread *find_thread(struct decoder *decoder, uint32_t tid)
{
    if (!decoder->last_thread || decoder->last_thread->tid != tid)
        decoder->last_thread = map_get(&decoder->threads, tid, 0);
    return decoder->last_thread;
}

static struct decode_thread *describe_thread(struct decoder *decoder,
                                             const struct thread_record *record)
{
    struct decode_thread *thread = find_thread(decoder, record->head.tid);
    char name[sizeof record->name + 1] = "", process_name[sizeof record->process_name + 1] = "";

    if (!thread) {
        thread = mem_alloc(1, sizeof *thread);
        thread->tid = record->head.tid;
        map_put(&decoder->threads, thread->tid, 0, thread);
    }
    thread->pid = (uint32_t)record->pid;
    thread->signal_stack = record->signal_stack;
    thread->signal_stack_size = record->signal_stack_size;
    memcpy(name, record->name, sizeof record->name);
    memcpy(process_name, record->process_name, sizeof record->process_name);
    event_put(&decoder->sink, &(struct event){.type = EVENT_THREAD,
                                              .tid = thread->tid,
                                              .thread = {thread->pid, name, process_name}});
    return thread;
}

static void end_thread(struct decoder *decoder, struct decode_thread *thread, uint64_t time_ns,
                       bool last)
{
    struct event event = {.type = EVENT_THREAD_END,
                          .flags = last ? EVENT_PROCESS_ENDS : EVENT_PROCESS_LIVES,
                          .time_ns = time_ns > decoder->start_ns ? time_ns : decoder->start_ns};

    decode_deliver(decoder, thread, &event);
    map_remove(&decoder->threads, thread->tid, 0);
    decoder->last_thread = NULL;
    free_thread(thread);
}

void decode_gap(struct decoder *decoder, uint32_t tid, const struct gap *gap, uint64_t now_ns)
{
    struct decode_thread *thread = find_thread(decoder, tid);

    if (!thread)
        thread =
            describe_thread(decoder, &(struct thread_record){.head.tid = tid, .pid = gap->pid});
    thread->lane = NULL;
    if (gap->open)
        decode_loss(decoder, thread, gap->lost + decode_drop_parts(thread));
    decode_merge_parts(decoder, thread);
    if (gap->ended)
        end_thread(decoder, thread, now_ns < decoder->stop_ns ? now_ns : decoder->stop_ns,
                   gap->process_ended);
}

void decode_finish(struct decoder *decoder)
{
    map_each (entry, &decoder->threads) {
        struct decode_thread *thread = entry->value;

        thread->lane = NULL;
        decode_merge_parts(decoder, thread);
    }
}

struct decode_totals decode_totals(const struct decoder *decoder)
{
    return decoder->totals;
}

/* ---- Hits. ---- */

static const struct seen_address *sight(struct seen_addresses *seen, uint64_t address, uint32_t pid)
{
    uint32_t count = atomic_load_explicit(&seen->count, memory_order_relaxed);

    for (uint32_t i = 0; i < count; i++)
        if (seen->items[i].address == address)
            return &seen->items[i];
    if (count == MAX_SEEN_ADDRESSES) {
        seen->overflowed = true;
        return NULL;
    }
    seen->items[count].address = address;
    seen->items[count].pid = pid;
    seen->count = count + 1;
    return &seen->items[count];
}

/* For the entry of a function that can move up a tier. */
static void check_caller(struct seen_addresses *seen, uint64_t distance, uint32_t pid,
                         struct event *event)
{
    if (seen && seen->all_covered)
        return;
    const struct seen_address *caller = seen ? sight(seen, distance, pid) : NULL;
    uint64_t covered_ns = caller ? caller->covered_ns : 0, blind_ns = seen ? seen->blind_ns : 0;

    if (covered_ns && covered_ns <= event->time_ns)
        return;
    event->flags |= EVENT_UNCOVERED;
    /* Its return will not be seen. A frame that matches no other keeps the return of some other
     * call, at the same depth, from being taken for it. */
    if (blind_ns && blind_ns <= event->time_ns)
        event->probe.frame--;
}

static void decode_hit(struct decoder *decoder, struct decode_thread *thread,
                       const struct hit_record *hit, size_t size)
{
    size_t counters_size = decoder->options.counter_count * sizeof(struct reading);

    if (size < sizeof *hit + counters_size || hit->site >= MAX_SITES)
        return;
    struct decode_site *site = &decoder->options.sites[hit->site];
    const struct probe_spec *spec = site->spec;
    if (!spec)
        return;
    const uint64_t *words = (const uint64_t *)(hit + 1) + counters_size / sizeof(uint64_t);
    size_t word_count = (size - sizeof *hit - counters_size) / sizeof *words;
    struct arg args[PROBE_MAX_OPERANDS];
    struct event event = {.type = EVENT_PROBE,
                          .role = site->role,
                          .cost = atomic_load_explicit(&site->cost, memory_order_relaxed),
                          .flags = site->event_flags,
                          .scope = site->scope,
                          .time_ns = hit->head.time_ns,
                          .probe.counters = counters_size ? (const void *)(hit + 1) : NULL};

    decoder->totals.received++;
    if (event.cost != COST_SHARED) {
        if (event.time_ns > thread->last_trap_ns + COST_COLD_AFTER_NS)
            event.cost = (uint8_t)cost_when_cold(event.cost);
        thread->last_trap_ns = event.time_ns;
    }
    if (hit->head.type == RECORD_MARKER) {
        decode_trapped_marker(decoder, thread, &event, hit, words, word_count);
        return;
    }
    if (hit->head.flags & RECORD_MISSED) {
        event.role = ROLE_NONE;
        decode_deliver(decoder, thread, &event);
        return;
    }
    event.probe.frame = spec->flags & PROBE_GO ? hit->frame : decode_frame(thread, hit->frame);
    event.probe.goroutine = spec->flags & PROBE_GO ? hit->extra : 0;
    if (spec->flags & PROBE_CALLER)
        check_caller(site->seen_addresses,
                     spec->flags & PROBE_GO ? (uint64_t)hit->go_caller : hit->extra, thread->pid,
                     &event);
    if (spec->operand_count) {
        event.probe.args = args;
        event.probe.arg_count = operands_read(spec, hit->unread, words, word_count, args);
    }
    if (spec->operand_count && spec->flags & PROBE_KEYED && event.probe.arg_count) {
        if (args[0].type == ARG_MISSING) {
            decode_loss(decoder, thread, 1);
            return;
        }
        event.probe.key = args[0].type == ARG_STRING ? map_hash_text(args[0].text) : args[0].u;
        event.probe.args++;
        event.probe.arg_count--;
        if (site->seen_addresses)
            sight(site->seen_addresses, event.probe.key, thread->pid);
    }
    decode_deliver(decoder, thread, &event);
}

void decode_record(struct decoder *decoder, const struct reader_lane *lane, const void *record,
                   size_t size)
{
    static const size_t least_size[] = {
        [RECORD_HIT] = sizeof(struct hit_record),
        [RECORD_MARKER] = sizeof(struct hit_record),
        [RECORD_BATCH] = sizeof(struct batch_record),
        [RECORD_MERGE] = sizeof(struct record_head),
        [RECORD_OFF_CPU] = sizeof(struct off_cpu_record),
        [RECORD_STACK_TAKEN] = sizeof(struct record_head),
        [RECORD_LOSS] = sizeof(struct loss_record),
        [RECORD_THREAD] = sizeof(struct thread_record),
        [RECORD_THREAD_END] = sizeof(struct record_head),
    };
    const struct record_head *head = record;

    if (size < sizeof *head || head->type >= ARRAY_LEN(least_size) || size < least_size[head->type])
        return;
    struct decode_thread *thread = head->type == RECORD_THREAD ? describe_thread(decoder, record)
                                                               : find_thread(decoder, head->tid);
    if (!thread || head->type == RECORD_THREAD)
        return;
    thread->lane = lane;
    if (head->type == RECORD_LOSS) {
        /* Parts without their sibling would pair wrongly, so they are lost with it. */
        decode_loss(decoder, thread,
                    ((const struct loss_record *)record)->lost + decode_drop_parts(thread));
        return;
    }
    if (thread->parts.count && !(head->flags & RECORD_PART))
        decode_merge_parts(decoder, thread);

    if (head->type == RECORD_HIT || head->type == RECORD_MARKER) {
        decode_hit(decoder, thread, record, size);
    } else if (head->type == RECORD_BATCH) {
        decode_batch(decoder, thread, record, size);
    } else if (head->type == RECORD_OFF_CPU) {
        const struct off_cpu_record *off = record;

        decode_deliver(decoder, thread,
                       &(struct event){.type = EVENT_OFF_CPU,
                                       .time_ns = head->time_ns,
                                       .off_cpu = {off->blocked_ns, off->runqueue_ns}});
    } else if (head->type == RECORD_STACK_TAKEN) {
        decode_deliver(decoder, thread,
                       &(struct event){.type = EVENT_STACK_TAKEN, .time_ns = head->time_ns});
    } else if (head->type == RECORD_THREAD_END) {
        end_thread(decoder, thread, head->time_ns, head->flags & RECORD_LAST);
    }
}
