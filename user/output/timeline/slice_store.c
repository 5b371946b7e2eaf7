#include "output/timeline/slice_store.h"

#include "base/map.h"
#include "base/text.h"
#include "output/timeline/timed_stacks.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

/* Most calls end while their record is still here. */
#define BUFFER_BYTES (1U << 20)
#define FIRST_POSITION 8 /* a position is a token, which is never 0 */

enum {
    NAME_BLOCKED,
    NAME_RUNNABLE,
    NAME_LOSS,
    FIXED_NAMES,
};

static const struct slice_name fixed_names[FIXED_NAMES] = {
    {NAME_BLOCKED, "blocked", NULL, "thread state"},
    {NAME_RUNNABLE, "waiting for a CPU", NULL, "thread state"},
    {NAME_LOSS, "events lost", NULL, "scopetop"},
};

struct slice_store_thread {
    struct slice_thread shown;
    uint64_t first_ns, last_ns, off_cpu_ns;
};

/* In the file the counters follow, then the arguments, then their text. Pointers into the record
 * are offsets there. */
struct record {
    size_t size;
    struct slice slice;
};

struct slice_store {
    FILE *file;
    char *directory;
    int failure;
    bool states, reading;
    VEC(char) buffer;
    uint64_t flushed, read;
    VEC(struct slice_name *) names; /* by label id; the capacity is the count */
    uint32_t name_count;
    struct map threads;
    struct timed_stacks stacks;
    struct map wait_names; /* by the pointer of their text */
    VEC(void *) owned;
    const struct slice_run *run;
    uint64_t tick_ns;
    struct slice_store_summary summary;
};

static uint64_t position(const struct slice_store *store)
{
    return FIRST_POSITION + store->flushed + store->buffer.count;
}

static void write_at(struct slice_store *store, const char *bytes, size_t size, uint64_t offset)
{
    while (size && !store->failure) {
        ssize_t written = pwrite(fileno(store->file), bytes, size, (off_t)offset);

        if (written <= 0) {
            store->failure = written ? errno : EIO;
            return;
        }
        bytes += written;
        offset += (size_t)written;
        size -= (size_t)written;
    }
}

static void flush(struct slice_store *store)
{
    write_at(store, store->buffer.items, store->buffer.count, store->flushed);
    store->flushed += store->buffer.count;
    store->buffer.count = 0;
}

static void *own(struct slice_store *store, void *block)
{
    vec_push(&store->owned, block);
    return block;
}

static const char *own_text(struct slice_store *store, const char *raw)
{
    return raw ? own(store, text_clean(raw)) : NULL;
}

static const struct slice_name *name_of(struct slice_store *store, const struct label *label)
{
    vec_reserve(&store->names, (size_t)label->id + 1);

    struct slice_name **name = &store->names.items[label->id];
    if (!*name) {
        *name = own(store, mem_alloc(1, sizeof **name));
        **name = (struct slice_name){FIXED_NAMES + store->name_count++,
                                     own_text(store, label->name ? label->name : ""),
                                     own_text(store, label->group),
                                     label->category ? own_text(store, label->category)
                                                     : scope_kind_name(label->info->kind)};
    }
    return *name;
}

static void name_thread(struct slice_thread *shown, const struct thread_info *info)
{
    free((void *)shown->name);
    free((void *)shown->process_name);
    *shown = (struct slice_thread){info->pid, info->tid, text_clean(info->name),
                                   text_clean(info->process_name)};
}

static struct slice_store_thread *thread_at(struct slice_store *store,
                                            const struct thread_info *info, uint64_t time_ns)
{
    struct slice_store_thread *thread = map_get(&store->threads, info->pid, info->tid);

    if (!thread) {
        thread = mem_alloc(1, sizeof *thread);
        name_thread(&thread->shown, info);
        map_put(&store->threads, info->pid, info->tid, thread);
    }
    if (!thread->first_ns)
        thread->first_ns = time_ns;
    if (thread->last_ns < time_ns)
        thread->last_ns = time_ns;
    return thread;
}

static size_t add_bytes(struct slice_store *store, size_t size)
{
    size_t at = store->buffer.count;

    size = (size + 7) & ~(size_t)7;
    vec_reserve(&store->buffer, at + size);
    memset(store->buffer.items + at, 0, size);
    store->buffer.count += size;
    return at;
}

/* Returns its offset from `start`, as a pointer. */
static const char *add_text(struct slice_store *store, size_t start, const char *raw)
{
    AUTO_FREE char *clean = text_clean(raw);
    size_t size = strlen(clean) + 1, at = add_bytes(store, size);

    memcpy(store->buffer.items + at, clean, size);
    return (const char *)(at - start);
}

static void add_args(struct slice_store *store, size_t start, const struct slice *slice)
{
    size_t at = add_bytes(store, slice->arg_count * sizeof(struct slice_arg));

    for (uint32_t i = 0; i < slice->arg_count; i++) {
        const char *name = slice->args[i].name;
        char numbered[16];

        if (!name)
            snprintf(numbered, sizeof numbered, "arg%u", i);
        struct slice_arg arg = {add_text(store, start, name ? name : numbered),
                                slice->args[i].value};
        if (arg.value.type == ARG_STRING)
            arg.value.text = add_text(store, start, arg.value.text);
        memcpy(store->buffer.items + at + i * sizeof arg, &arg, sizeof arg);
    }
}

/* The arguments are raw, and their names may be NULL. Returns the position. */
static uint64_t append(struct slice_store *store, struct slice slice)
{
    if (store->buffer.count >= BUFFER_BYTES)
        flush(store);
    slice.position = position(store);
    slice.run = store->run;
    slice.end.position = slice.position + 1;
    if (slice.end.ns < slice.begin_ns)
        slice.end.ns = slice.begin_ns;
    if (slice.type != SLICE_TICK && slice.begin_ns < store->summary.first_ns)
        store->summary.first_ns = slice.begin_ns;

    size_t start =
        add_bytes(store, sizeof(struct record) + slice.run->counter_count * sizeof(uint64_t));
    if (slice.arg_count)
        add_args(store, start, &slice);
    struct record record = {store->buffer.count - start, slice};
    memcpy(store->buffer.items + start, &record, sizeof record);
    return slice.position;
}

static uint64_t append_call(struct slice_store *store, enum slice_type type,
                            const struct call *call, uint64_t parent)
{
    struct slice_store_thread *thread =
        thread_at(store, call->thread, call->detached ? 0 : call->begin_ns);
    uint64_t idle_ns = thread->first_ns + thread->off_cpu_ns;
    struct slice_arg args[SCOPE_MAX_ARGS];

    for (uint32_t i = 0; i < call->arg_count; i++)
        args[i] = (struct slice_arg){i < call->info->arg_count ? call->info->arg_names[i] : NULL,
                                     call->args[i]};
    return append(
        store, (struct slice){.type = type,
                              .name = name_of(store, call->label),
                              .thread = &thread->shown,
                              .parent = parent,
                              .begin_ns = call->begin_ns,
                              .thread_ns = call->begin_ns > idle_ns ? call->begin_ns - idle_ns : 0,
                              .key = call->key,
                              .end.outcome = type == SLICE_UNMATCHED ? CALL_UNMATCHED : CALL_ENDED,
                              .args = args,
                              .arg_count = call->arg_count});
}

static uintptr_t on_begin(void *context, const struct call *call, uintptr_t parent_token)
{
    enum slice_type type = !call->detached                    ? SLICE_CALL
                           : call->info->kind == SCOPE_MARKER ? SLICE_REPORTED
                                                              : SLICE_ASYNC;

    return append_call(context, type, call, parent_token);
}

static void patch(struct slice_store *store, uint64_t token, size_t offset, const void *bytes,
                  size_t size)
{
    uint64_t at = token - FIRST_POSITION + offset;

    if (token - FIRST_POSITION >= store->flushed)
        memcpy(store->buffer.items + (at - store->flushed), bytes, size);
    else
        write_at(store, bytes, size, at);
}

static void patch_counters(struct slice_store *store, const struct call *call,
                           struct slice_end *end)
{
    uint64_t counts[EVENT_MAX_COUNTERS] = {0};

    for (uint32_t i = 0; i < store->run->counter_count; i++) {
        const struct counter_reading *sum = &call->total.counters[i];
        bool whole = sum->running_ns >= sum->enabled_ns;

        if (!store->run->counter_names[i] || (!whole && !sum->running_ns))
            continue;
        counts[i] =
            whole ? sum->count
                  : (uint64_t)((unsigned __int128)sum->count * sum->enabled_ns / sum->running_ns);
        end->counters_known |= 1U << i;
        end->counters_estimated |= (unsigned)!whole << i;
    }
    patch(store, call->token, sizeof(struct record), counts,
          store->run->counter_count * sizeof *counts);
}

static void on_end(void *context, const struct call *call)
{
    struct slice_store *store = context;
    bool timed = call->outcome == CALL_ENDED || call->outcome == CALL_OPEN;

    if (call->outcome == CALL_UNMATCHED) {
        append_call(store, SLICE_UNMATCHED, call, 0);
        return;
    }

    const struct slice_store_thread *thread = thread_at(
        store, call->thread, call->outcome == CALL_ENDED && !call->detached ? call->end_ns : 0);
    struct slice_end end = {
        .outcome = call->outcome, .ns = call->end_ns, .position = position(store)};
    if (!timed && (call->detached || thread->last_ns < call->begin_ns))
        end.ns = call->begin_ns;
    else if (!timed && thread->last_ns < end.ns)
        end.ns = thread->last_ns;
    if (call->outcome == CALL_ENDED && call->cpu_known) {
        end.cpu_known = true;
        end.cpu_ns = call->total.wall_ns - call->total.blocked_ns - call->total.runqueue_ns;
    }
    if (call->outcome == CALL_ENDED && call->counters_known)
        patch_counters(store, call, &end);
    patch(store, call->token, offsetof(struct record, slice.end), &end, sizeof end);
    store->summary.ended += call->outcome == CALL_ENDED;
    store->summary.open += call->outcome == CALL_OPEN;
}

static void on_point(void *context, const struct call *call)
{
    struct slice_store *store = context;
    bool value = call->info->kind == SCOPE_VALUE;

    append_call(store, value ? SLICE_VALUE : SLICE_INSTANT, call, 0);
    store->summary.instants += !value;
}

static void start_run(struct slice_store *store, const struct event *event)
{
    struct slice_store_summary *summary = &store->summary;
    struct slice_run *run = own(store, mem_alloc(1, sizeof *run));

    run->epoch_offset_ns = event->run->epoch_ns - event->time_ns;
    run->counter_count = event->run->counter_count;
    for (uint32_t i = 0; i < run->counter_count; i++) {
        const char *name = own_text(store, event->run->counters[i].name);
        uint32_t at = 0;

        run->counter_names[i] = event->run->counters[i].missing ? NULL : name;
        while (at < summary->counter_count && strcmp(summary->counter_names[at], name) != 0)
            at++;
        if (at == summary->counter_count && at < EVENT_MAX_COUNTERS)
            summary->counter_names[summary->counter_count++] = name;
    }
    store->run = run;
    store->tick_ns = event->time_ns;
    if (event->time_ns < summary->first_ns)
        summary->first_ns = event->time_ns;
}

static void add_off_cpu(struct slice_store *store, const struct event *event,
                        const struct thread_info *info)
{
    const uint64_t lengths_ns[] = {event->off_cpu.blocked_ns, event->off_cpu.runqueue_ns};
    struct slice_store_thread *thread = thread_at(store, info, 0);
    uint64_t at_ns = event->time_ns - lengths_ns[0] - lengths_ns[1];

    if (thread->first_ns)
        thread->off_cpu_ns += lengths_ns[0] + lengths_ns[1];
    for (size_t i = 0; store->states && i < ARRAY_LEN(lengths_ns); at_ns += lengths_ns[i++]) {
        uint64_t first_ns = store->summary.first_ns, end_ns = at_ns + lengths_ns[i];

        if (lengths_ns[i] && end_ns > first_ns)
            append(store, (struct slice){.type = SLICE_STATE,
                                         .name = &fixed_names[NAME_BLOCKED + i],
                                         .thread = &thread->shown,
                                         .begin_ns = at_ns > first_ns ? at_ns : first_ns,
                                         .end.ns = end_ns});
    }
}

static void add_loss(struct slice_store *store, const struct event *event,
                     const struct thread_info *info)
{
    struct slice_store_thread *thread = info ? thread_at(store, info, store->tick_ns) : NULL;

    append(store, (struct slice){.type = SLICE_LOSS,
                                 .name = &fixed_names[NAME_LOSS],
                                 .thread = thread ? &thread->shown : NULL,
                                 .begin_ns = thread ? thread->last_ns : store->tick_ns,
                                 .key = event->lost});
}

static const struct slice_name *name_of_wait(struct slice_store *store,
                                             const struct timed_stack *wait)
{
    if (wait->state != THREAD_BLOCKED || !wait->wait)
        return &fixed_names[wait->state == THREAD_BLOCKED ? NAME_BLOCKED : NAME_RUNNABLE];

    struct slice_name *name = map_get(&store->wait_names, (uintptr_t)wait->wait, 0);
    if (!name) {
        name = mem_alloc(1, sizeof *name);
        *name = (struct slice_name){FIXED_NAMES + store->name_count++, wait->wait, NULL,
                                    fixed_names[NAME_BLOCKED].category};
        map_put(&store->wait_names, (uintptr_t)wait->wait, 0, name);
    }
    return name;
}

/* A thread that hits no probe is never described, so its process is named for its first thread. */
static const struct slice_thread *thread_of_stack(struct slice_store *store,
                                                  const struct timed_stack *timed)
{
    const struct slice_store_thread *first = map_get(&store->threads, timed->pid, timed->pid);
    struct thread_info info = {.pid = timed->pid,
                               .tid = timed->tid,
                               .name = timed->thread_name,
                               .process_name =
                                   first ? first->shown.process_name : timed->thread_name};
    struct slice_store_thread *thread = thread_at(store, &info, 0);

    /* It may have been renamed, or have called exec. */
    if (timed->tid == timed->pid)
        info.process_name = info.name;
    if (strcmp(thread->shown.name, info.name) != 0 ||
        strcmp(thread->shown.process_name, info.process_name) != 0)
        name_thread(&thread->shown, &info);
    return &thread->shown;
}

static struct slice_arg text_arg(const char *name, const char *text)
{
    return (struct slice_arg){name, {text ? ARG_STRING : ARG_MISSING, .text = text}};
}

static void add_timed_stack(void *context, const struct timed_stack *timed)
{
    struct slice_store *store = context;
    struct slice slice = {.type = SLICE_SAMPLE,
                          .thread = thread_of_stack(store, timed),
                          .begin_ns = timed->begin_ns,
                          .stack = timed->stack,
                          .end.ns = timed->end_ns};

    if (timed->state == THREAD_CPU) {
        append(store, slice);
        return;
    }
    AUTO_FREE char *stack = timed_stack_text(timed->stack);
    AUTO_FREE char *waker_stack = timed_stack_text(timed->waker_stack);
    const struct slice_arg args[] = {text_arg("stack", stack), text_arg("waker", timed->waker),
                                     text_arg("waker_stack", waker_stack)};

    slice.type = SLICE_WAIT;
    slice.name = name_of_wait(store, timed);
    slice.end.outcome = timed->under_way ? CALL_OPEN : CALL_ENDED;
    slice.args = args;
    slice.arg_count = ARRAY_LEN(args);
    append(store, slice);
}

static void on_other(void *context, const struct event *event, const struct thread_info *thread)
{
    struct slice_store *store = context;

    if (store->states)
        timed_stacks_put(&store->stacks, event);
    if (event->type == EVENT_START) {
        start_run(store, event);
    } else if (event->type == EVENT_TICK) {
        store->tick_ns = event->time_ns > store->tick_ns ? event->time_ns : store->tick_ns;
        append(store, (struct slice){.type = SLICE_TICK, .begin_ns = event->time_ns});
    } else if (event->type == EVENT_STOP) {
        append(store, (struct slice){.type = SLICE_TICK, .begin_ns = UINT64_MAX});
    } else if (event->type == EVENT_THREAD) {
        name_thread(&thread_at(store, thread, 0)->shown, thread);
    } else if (event->type == EVENT_OFF_CPU) {
        add_off_cpu(store, event, thread);
    } else if (event->type == EVENT_LOSS) {
        add_loss(store, event, thread);
    }
}

struct slice *slice_store_next(struct slice_store *store)
{
    size_t size;

    if (!store->reading)
        flush(store);
    store->reading = true;
    if (store->failure || store->read == store->flushed)
        return NULL;

    bool sized = fread_unlocked(&size, sizeof size, 1, store->file);
    struct slice *slice = sized ? mem_resize(NULL, size - sizeof size, 1) : NULL;
    if (!sized || !fread_unlocked(slice, size - sizeof size, 1, store->file)) {
        store->failure = EIO;
        free(slice);
        return NULL;
    }
    store->read += size;

    uintptr_t record = (uintptr_t)slice - offsetof(struct record, slice);
    uint64_t *counters = (uint64_t *)(slice + 1);
    struct slice_arg *args = (struct slice_arg *)(counters + slice->run->counter_count);
    for (uint32_t i = 0; i < slice->arg_count; i++) {
        args[i].name = (const char *)(record + (uintptr_t)args[i].name);
        if (args[i].value.type == ARG_STRING)
            args[i].value.text = (const char *)(record + (uintptr_t)args[i].value.text);
    }
    slice->counters = counters;
    slice->args = args;
    return slice;
}

int slice_store_check(const struct slice_store *store, struct error *err)
{
    if (!store->failure)
        return 0;
    return error_set(
        err, -store->failure,
        "cannot use a temporary file in %s: %s; set TMPDIR to a directory with room, or "
        "export less with --from and --to",
        store->directory, strerror(store->failure));
}

int slice_store_new(bool states, struct slice_store **out, struct error *err)
{
    struct slice_store *store = mem_alloc(1, sizeof *store);
    const char *directory = getenv("TMPDIR");

    /* /tmp is often memory. */
    store->directory = mem_strdup(directory && *directory ? directory : "/var/tmp");
    store->states = states;
    store->stacks = (struct timed_stacks){.put = add_timed_stack, .context = store};
    store->summary.first_ns = UINT64_MAX;

    AUTO_FREE char *path = mem_printf("%s/scopetop-XXXXXX", store->directory);
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0 || unlink(path) || !(store->file = fdopen(fd, "r")))
        store->failure = errno;

    int failure = slice_store_check(store, err);
    if (failure)
        slice_store_free(store);
    else
        *out = store;
    return failure;
}

void slice_store_free(struct slice_store *store)
{
    if (!store)
        return;
    if (store->file)
        fclose(store->file);
    map_each (entry, &store->threads) {
        const struct slice_thread *thread = entry->value;

        free((void *)thread->name);
        free((void *)thread->process_name);
    }
    map_free_values(&store->threads);
    map_free_values(&store->wait_names);
    timed_stacks_free(&store->stacks);
    vec_each (block, &store->owned)
        free(*block);
    vec_free(&store->owned);
    vec_free(&store->names);
    vec_free(&store->buffer);
    free(store->directory);
    free(store);
}

struct pair_observer slice_store_observer(struct slice_store *store)
{
    return (struct pair_observer){
        .context = store, .begin = on_begin, .end = on_end, .point = on_point, .other = on_other};
}

const struct slice_store_summary *slice_store_summary(const struct slice_store *store)
{
    return &store->summary;
}

double slice_store_progress(const struct slice_store *store)
{
    return store->flushed ? (double)store->read / (double)store->flushed : 0;
}

const char *slice_outcome(const struct slice *slice)
{
    static const char *const names[] = {[CALL_ENDED] = "ended",
                                        [CALL_UNWOUND] = "unwound",
                                        [CALL_OPEN] = "open",
                                        [CALL_UNTIMED] = "untimed",
                                        [CALL_UNMATCHED] = "unmatched"};

    return names[slice->end.outcome];
}
