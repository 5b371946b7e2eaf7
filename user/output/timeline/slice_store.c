#include "output/timeline/slice_store.h"

#include "base/map.h"
#include "base/text.h"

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

struct spool_thread {
    struct slice_thread shown;
    uint64_t first_ns, last_ns, off_cpu_ns;
};

/* In the file the counters follow, then the arguments, then their text. Pointers into the record
 * are offsets there. */
struct record {
    size_t size;
    struct slice slice;
};

struct spool {
    FILE *file;
    char *directory;
    int failure;
    bool states, reading;
    VEC(char) buffer;
    uint64_t flushed, read;
    VEC(struct slice_name *) names; /* by label id; the capacity is the count */
    uint32_t name_count;
    struct map threads;
    VEC(void *) owned;
    const struct slice_run *run;
    uint64_t tick_ns;
    struct spool_summary summary;
};

static uint64_t position(const struct spool *spool)
{
    return FIRST_POSITION + spool->flushed + spool->buffer.count;
}

static void write_at(struct spool *spool, const char *bytes, size_t size, uint64_t offset)
{
    while (size && !spool->failure) {
        ssize_t written = pwrite(fileno(spool->file), bytes, size, (off_t)offset);

        if (written <= 0) {
            spool->failure = written ? errno : EIO;
            return;
        }
        bytes += written;
        offset += (size_t)written;
        size -= (size_t)written;
    }
}

static void flush(struct spool *spool)
{
    write_at(spool, spool->buffer.items, spool->buffer.count, spool->flushed);
    spool->flushed += spool->buffer.count;
    spool->buffer.count = 0;
}

static void *own(struct spool *spool, void *block)
{
    vec_push(&spool->owned, block);
    return block;
}

static const char *own_text(struct spool *spool, const char *raw)
{
    return raw ? own(spool, text_clean(raw)) : NULL;
}

static const struct slice_name *name_of(struct spool *spool, const struct label *label)
{
    vec_reserve(&spool->names, (size_t)label->id + 1);

    struct slice_name **name = &spool->names.items[label->id];
    if (!*name) {
        *name = own(spool, mem_alloc(1, sizeof **name));
        **name = (struct slice_name){FIXED_NAMES + spool->name_count++,
                                     own_text(spool, label->name ? label->name : ""),
                                     own_text(spool, label->group),
                                     label->category ? own_text(spool, label->category)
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

static struct spool_thread *thread_at(struct spool *spool, const struct thread_info *info,
                                      uint64_t time_ns)
{
    struct spool_thread *thread = map_get(&spool->threads, info->pid, info->tid);

    if (!thread) {
        thread = mem_alloc(1, sizeof *thread);
        name_thread(&thread->shown, info);
        map_put(&spool->threads, info->pid, info->tid, thread);
    }
    if (!thread->first_ns)
        thread->first_ns = time_ns;
    if (thread->last_ns < time_ns)
        thread->last_ns = time_ns;
    return thread;
}

static size_t add_bytes(struct spool *spool, size_t size)
{
    size_t at = spool->buffer.count;

    size = (size + 7) & ~(size_t)7;
    vec_reserve(&spool->buffer, at + size);
    memset(spool->buffer.items + at, 0, size);
    spool->buffer.count += size;
    return at;
}

/* Returns its offset from `start`, as a pointer. */
static const char *add_text(struct spool *spool, size_t start, const char *raw)
{
    AUTO_FREE char *clean = text_clean(raw);
    size_t size = strlen(clean) + 1, at = add_bytes(spool, size);

    memcpy(spool->buffer.items + at, clean, size);
    return (const char *)(at - start);
}

static void add_args(struct spool *spool, size_t start, const struct call *call)
{
    size_t at = add_bytes(spool, call->arg_count * sizeof(struct slice_arg));

    for (uint32_t i = 0; i < call->arg_count; i++) {
        const char *name = i < call->info->arg_count ? call->info->arg_names[i] : NULL;
        char numbered[16];

        if (!name)
            snprintf(numbered, sizeof numbered, "arg%u", i);
        struct slice_arg arg = {add_text(spool, start, name ? name : numbered), call->args[i]};
        if (arg.value.type == ARG_STRING)
            arg.value.text = add_text(spool, start, arg.value.text);
        memcpy(spool->buffer.items + at + i * sizeof arg, &arg, sizeof arg);
    }
}

/* `call` gives the arguments, and may be NULL. Returns the position. */
static uint64_t append(struct spool *spool, struct slice slice, const struct call *call)
{
    if (spool->buffer.count >= BUFFER_BYTES)
        flush(spool);
    slice.position = position(spool);
    slice.run = spool->run;
    slice.arg_count = call ? call->arg_count : 0;
    slice.end.position = slice.position + 1;
    if (slice.end.ns < slice.begin_ns)
        slice.end.ns = slice.begin_ns;
    if (slice.type != SLICE_TICK && slice.begin_ns < spool->summary.first_ns)
        spool->summary.first_ns = slice.begin_ns;

    size_t start =
        add_bytes(spool, sizeof(struct record) + slice.run->counter_count * sizeof(uint64_t));
    if (slice.arg_count)
        add_args(spool, start, call);
    struct record record = {spool->buffer.count - start, slice};
    memcpy(spool->buffer.items + start, &record, sizeof record);
    return slice.position;
}

static uint64_t append_call(struct spool *spool, enum slice_type type, const struct call *call,
                            uint64_t parent)
{
    struct spool_thread *thread =
        thread_at(spool, call->thread, call->detached ? 0 : call->begin_ns);
    uint64_t idle_ns = thread->first_ns + thread->off_cpu_ns;

    return append(
        spool,
        (struct slice){.type = type,
                       .name = name_of(spool, call->label),
                       .thread = &thread->shown,
                       .parent = parent,
                       .begin_ns = call->begin_ns,
                       .thread_ns = call->begin_ns > idle_ns ? call->begin_ns - idle_ns : 0,
                       .key = call->key,
                       .end.outcome = type == SLICE_UNMATCHED ? CALL_UNMATCHED : CALL_ENDED},
        call);
}

static uintptr_t on_begin(void *context, const struct call *call, uintptr_t parent_token)
{
    enum slice_type type = !call->detached                    ? SLICE_CALL
                           : call->info->kind == SCOPE_MARKER ? SLICE_REPORTED
                                                              : SLICE_ASYNC;

    return append_call(context, type, call, parent_token);
}

static void patch(struct spool *spool, uint64_t token, size_t offset, const void *bytes,
                  size_t size)
{
    uint64_t at = token - FIRST_POSITION + offset;

    if (token - FIRST_POSITION >= spool->flushed)
        memcpy(spool->buffer.items + (at - spool->flushed), bytes, size);
    else
        write_at(spool, bytes, size, at);
}

static void patch_counters(struct spool *spool, const struct call *call, struct slice_end *end)
{
    uint64_t counts[EVENT_MAX_COUNTERS] = {0};

    for (uint32_t i = 0; i < spool->run->counter_count; i++) {
        const struct counter_reading *sum = &call->total.counters[i];
        bool whole = sum->running_ns >= sum->enabled_ns;

        if (!spool->run->counter_names[i] || (!whole && !sum->running_ns))
            continue;
        counts[i] =
            whole ? sum->count
                  : (uint64_t)((unsigned __int128)sum->count * sum->enabled_ns / sum->running_ns);
        end->counters_known |= 1U << i;
        end->counters_estimated |= (unsigned)!whole << i;
    }
    patch(spool, call->token, sizeof(struct record), counts,
          spool->run->counter_count * sizeof *counts);
}

static void on_end(void *context, const struct call *call)
{
    struct spool *spool = context;
    bool timed = call->outcome == CALL_ENDED || call->outcome == CALL_OPEN;

    if (call->outcome == CALL_UNMATCHED) {
        append_call(spool, SLICE_UNMATCHED, call, 0);
        return;
    }

    const struct spool_thread *thread = thread_at(
        spool, call->thread, call->outcome == CALL_ENDED && !call->detached ? call->end_ns : 0);
    struct slice_end end = {
        .outcome = call->outcome, .ns = call->end_ns, .position = position(spool)};
    if (!timed && (call->detached || thread->last_ns < call->begin_ns))
        end.ns = call->begin_ns;
    else if (!timed && thread->last_ns < end.ns)
        end.ns = thread->last_ns;
    if (call->outcome == CALL_ENDED && call->cpu_known) {
        end.cpu_known = true;
        end.cpu_ns = call->total.wall_ns - call->total.blocked_ns - call->total.runqueue_ns;
    }
    if (call->outcome == CALL_ENDED && call->counters_known)
        patch_counters(spool, call, &end);
    patch(spool, call->token, offsetof(struct record, slice.end), &end, sizeof end);
    spool->summary.ended += call->outcome == CALL_ENDED;
    spool->summary.open += call->outcome == CALL_OPEN;
}

static void on_point(void *context, const struct call *call)
{
    struct spool *spool = context;
    bool value = call->info->kind == SCOPE_VALUE;

    append_call(spool, value ? SLICE_VALUE : SLICE_INSTANT, call, 0);
    spool->summary.instants += !value;
}

static void start_run(struct spool *spool, const struct event *event)
{
    struct spool_summary *summary = &spool->summary;
    struct slice_run *run = own(spool, mem_alloc(1, sizeof *run));

    run->epoch_offset_ns = event->run->epoch_ns - event->time_ns;
    run->counter_count = event->run->counter_count;
    for (uint32_t i = 0; i < run->counter_count; i++) {
        const char *name = own_text(spool, event->run->counters[i].name);
        uint32_t at = 0;

        run->counter_names[i] = event->run->counters[i].missing ? NULL : name;
        while (at < summary->counter_count && strcmp(summary->counter_names[at], name) != 0)
            at++;
        if (at == summary->counter_count && at < EVENT_MAX_COUNTERS)
            summary->counter_names[summary->counter_count++] = name;
    }
    spool->run = run;
    spool->tick_ns = event->time_ns;
    if (event->time_ns < summary->first_ns)
        summary->first_ns = event->time_ns;
}

static void add_off_cpu(struct spool *spool, const struct event *event,
                        const struct thread_info *info)
{
    const uint64_t lengths_ns[] = {event->off_cpu.blocked_ns, event->off_cpu.runqueue_ns};
    struct spool_thread *thread = thread_at(spool, info, 0);
    uint64_t at_ns = event->time_ns - lengths_ns[0] - lengths_ns[1];

    if (thread->first_ns)
        thread->off_cpu_ns += lengths_ns[0] + lengths_ns[1];
    for (size_t i = 0; spool->states && i < ARRAY_LEN(lengths_ns); at_ns += lengths_ns[i++]) {
        uint64_t first_ns = spool->summary.first_ns, end_ns = at_ns + lengths_ns[i];

        if (lengths_ns[i] && end_ns > first_ns)
            append(spool,
                   (struct slice){.type = SLICE_STATE,
                                  .name = &fixed_names[NAME_BLOCKED + i],
                                  .thread = &thread->shown,
                                  .begin_ns = at_ns > first_ns ? at_ns : first_ns,
                                  .end.ns = end_ns},
                   NULL);
    }
}

static void add_loss(struct spool *spool, const struct event *event, const struct thread_info *info)
{
    struct spool_thread *thread = info ? thread_at(spool, info, spool->tick_ns) : NULL;

    append(spool,
           (struct slice){.type = SLICE_LOSS,
                          .name = &fixed_names[NAME_LOSS],
                          .thread = thread ? &thread->shown : NULL,
                          .begin_ns = thread ? thread->last_ns : spool->tick_ns,
                          .key = event->lost},
           NULL);
}

static void on_other(void *context, const struct event *event, const struct thread_info *thread)
{
    struct spool *spool = context;

    if (event->type == EVENT_START) {
        start_run(spool, event);
    } else if (event->type == EVENT_TICK) {
        spool->tick_ns = event->time_ns > spool->tick_ns ? event->time_ns : spool->tick_ns;
        append(spool, (struct slice){.type = SLICE_TICK, .begin_ns = event->time_ns}, NULL);
    } else if (event->type == EVENT_STOP) {
        append(spool, (struct slice){.type = SLICE_TICK, .begin_ns = UINT64_MAX}, NULL);
    } else if (event->type == EVENT_THREAD) {
        name_thread(&thread_at(spool, thread, 0)->shown, thread);
    } else if (event->type == EVENT_OFF_CPU) {
        add_off_cpu(spool, event, thread);
    } else if (event->type == EVENT_LOSS) {
        add_loss(spool, event, thread);
    }
}

struct slice *spool_next(struct spool *spool)
{
    size_t size;

    if (!spool->reading)
        flush(spool);
    spool->reading = true;
    if (spool->failure || spool->read == spool->flushed)
        return NULL;

    bool sized = fread_unlocked(&size, sizeof size, 1, spool->file);
    struct slice *slice = sized ? mem_resize(NULL, size - sizeof size, 1) : NULL;
    if (!sized || !fread_unlocked(slice, size - sizeof size, 1, spool->file)) {
        spool->failure = EIO;
        free(slice);
        return NULL;
    }
    spool->read += size;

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

int spool_check(const struct spool *spool, struct error *err)
{
    if (!spool->failure)
        return 0;
    return error_set(
        err, -spool->failure,
        "cannot use a temporary file in %s: %s; set TMPDIR to a directory with room, or "
        "export less with --from and --to",
        spool->directory, strerror(spool->failure));
}

int spool_new(bool states, struct spool **out, struct error *err)
{
    struct spool *spool = mem_alloc(1, sizeof *spool);
    const char *directory = getenv("TMPDIR");

    /* /tmp is often memory. */
    spool->directory = mem_strdup(directory && *directory ? directory : "/var/tmp");
    spool->states = states;
    spool->summary.first_ns = UINT64_MAX;

    AUTO_FREE char *path = mem_printf("%s/scopetop-XXXXXX", spool->directory);
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0 || unlink(path) || !(spool->file = fdopen(fd, "r")))
        spool->failure = errno;

    int failure = spool_check(spool, err);
    if (failure)
        spool_free(spool);
    else
        *out = spool;
    return failure;
}

void spool_free(struct spool *spool)
{
    if (!spool)
        return;
    if (spool->file)
        fclose(spool->file);
    map_each (entry, &spool->threads) {
        const struct slice_thread *thread = entry->value;

        free((void *)thread->name);
        free((void *)thread->process_name);
    }
    map_free_values(&spool->threads);
    vec_each (block, &spool->owned)
        free(*block);
    vec_free(&spool->owned);
    vec_free(&spool->names);
    vec_free(&spool->buffer);
    free(spool->directory);
    free(spool);
}

struct pair_observer spool_observer(struct spool *spool)
{
    return (struct pair_observer){
        .context = spool, .begin = on_begin, .end = on_end, .point = on_point, .other = on_other};
}

const struct spool_summary *spool_summary(const struct spool *spool)
{
    return &spool->summary;
}

double spool_progress(const struct spool *spool)
{
    return spool->flushed ? (double)spool->read / (double)spool->flushed : 0;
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
