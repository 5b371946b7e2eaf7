#include "tests/unit/recording/tape.h"

#include "recording/recording.h"

#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>

static void put_texts(FILE *out, const char *const *texts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        fprintf(out, texts[i] ? " '%s'" : " null", texts[i]);
}

static void put_numbers(FILE *out, const uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        fprintf(out, " %" PRIu64, numbers[i]);
}

#define LIST(type, ...) (type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}) / sizeof(type)
#define TEXTS(...) put_texts(out, LIST(const char *, __VA_ARGS__))
#define NUMBERS(...) put_numbers(out, LIST(uint64_t, __VA_ARGS__))

static void put_probe(FILE *out, const struct event *e, uint32_t counter_count)
{
    NUMBERS(e->scope, e->role, e->cost, e->flags, e->probe.frame, e->probe.key, e->probe.goroutine);
    TEXTS(e->probe.name);
    for (uint32_t i = 0; i < e->probe.arg_count; i++) {
        if (e->probe.args[i].type == ARG_STRING)
            TEXTS(e->probe.args[i].text);
        else
            NUMBERS(e->probe.args[i].type, e->probe.args[i].u);
    }
    for (uint32_t i = 0; e->probe.counters && i < counter_count; i++)
        NUMBERS(e->probe.counters[i].count, e->probe.counters[i].enabled_ns,
                e->probe.counters[i].running_ns);
}

static void put_scope(FILE *out, const struct scope_info *info)
{
    NUMBERS(info->kind, info->flags, info->source_line, info->group_arg, info->code);
    TEXTS(info->name, info->category, info->source_file, info->note);
    put_texts(out, info->arg_names, info->arg_count);
    put_numbers(out, info->tail_codes, info->tail_count);
    NUMBERS(info->result_count);
    for (uint32_t i = 0; i < info->filter_count; i++) {
        NUMBERS(info->filters[i].arg, info->filters[i].comparison);
        TEXTS(info->filters[i].value);
    }
}

static void put_stack(FILE *out, const struct stack_table *table, uint32_t id)
{
    const struct described *stack = stack_table_stack(table, id);

    NUMBERS(stack && stack->event->stack.info.complete);
    for (uint32_t i = 0; stack && i < stack->event->stack.info.depth; i++) {
        const struct frame_info *frame =
            &stack_table_frame(table, stack->event->stack.info.frames[i])->event->frame.info;

        TEXTS(frame->function, frame->file, frame->module);
        NUMBERS(frame->line, frame->kind, frame->inlined, frame->probe_cost);
    }
}

static void put_sample(FILE *out, const struct stack_table *table, const struct thread_sample *s)
{
    NUMBERS(s->pid, s->tid, s->end_ns, s->length_ns, s->weight_ns, s->state, s->under_way);
    TEXTS(s->thread_name, s->wait, s->waker);
    put_stack(out, table, s->stack);
    put_stack(out, table, s->waker_stack);
}

static void put_threads(FILE *out, const struct stack_table *table, const struct event *e)
{
    for (const struct thread_report *t = e->threads.items; t < e->threads.items + e->threads.count;
         t++) {
        NUMBERS(t->pid, t->tid, t->state, t->waited_ns, t->held_by);
        TEXTS(t->name, t->wait);
        put_stack(out, table, t->stack);
    }
}

static void transcribe(void *context, const struct event *e)
{
    struct transcript *transcript = context;
    FILE *out = transcript->file;

    /* A recording repeats these as it needs, so they are written out where they are used. */
    if (e->type == EVENT_FRAME || e->type == EVENT_STACK) {
        stack_table_put(&transcript->stacks, e);
        return;
    }
    NUMBERS(e->type, e->tid, e->time_ns, e->flags, e->code);
    if (e->type == EVENT_PROBE) {
        put_probe(out, e, transcript->counter_count);
    } else if (e->type == EVENT_OFF_CPU) {
        NUMBERS(e->off_cpu.blocked_ns, e->off_cpu.runqueue_ns);
    } else if (e->type == EVENT_SAMPLE || e->type == EVENT_WARNING || e->type == EVENT_NOTICE) {
        TEXTS(e->text);
    } else if (e->type == EVENT_LOSS || e->type == EVENT_STACK_LOSS) {
        NUMBERS(e->lost);
    } else if (e->type == EVENT_THREAD) {
        NUMBERS(e->thread.pid);
        TEXTS(e->thread.name, e->thread.process_name);
    } else if (e->type == EVENT_SCOPE) {
        NUMBERS(e->scope);
        put_scope(out, e->info);
    } else if (e->type == EVENT_SCOPE_MOVED || e->type == EVENT_SCOPE_DETACHED ||
               e->type >= EVENT_SCOPE_PAUSED) {
        NUMBERS(e->scope);
    } else if (e->type == EVENT_STACK_SAMPLE) {
        put_sample(out, &transcript->stacks, e->sample);
    } else if (e->type == EVENT_THREAD_LIST) {
        put_threads(out, &transcript->stacks, e);
    } else if (e->type == EVENT_START) {
        transcript->counter_count = e->run->counter_count;
        NUMBERS(e->run->epoch_ns, e->run->sample_hz);
        TEXTS(e->run->host, e->run->kernel, e->run->command_line, e->run->target);
        for (uint32_t i = 0; i < e->run->counter_count; i++)
            TEXTS(e->run->counters[i].name, e->run->counters[i].missing);
    } else if (e->type == EVENT_FILE) {
        TEXTS(e->file.path, e->file.build_id);
    } else if (e->type == EVENT_COSTS) {
        for (int i = 0; i < COST_COUNT; i++)
            NUMBERS(e->costs.before_ns[i], e->costs.after_ns[i]);
    } else if (e->type == EVENT_OVERHEAD) {
        NUMBERS(e->overhead.probe_ns, e->overhead.target_ns);
    } else if (e->type == EVENT_SKIPPED) {
        TEXTS(e->skipped.name, e->skipped.reason);
    }
    fputc('\n', out);
}

struct event_sink transcript_start(struct transcript *transcript)
{
    transcript->file = open_memstream(&transcript->text, &transcript->size);
    return (struct event_sink){.put = transcribe, .context = transcript};
}

const char *transcript_text(struct transcript *transcript)
{
    fflush(transcript->file);
    return transcript->text;
}

void transcript_free(struct transcript *transcript)
{
    fclose(transcript->file);
    free(transcript->text);
    stack_table_free(&transcript->stacks);
}

struct tape tape_new(void)
{
    struct tape tape = {.fd = memfd_create("tape", MFD_CLOEXEC)};

    tape.writer = recording_writer_new(tape.fd, "tape");
    tape.sink = recording_writer_sink(tape.writer);
    return tape;
}

void tape_finish(struct tape *tape)
{
    tape->size = recording_writer_size(tape->writer).bytes;
    tape->bytes = mem_alloc(tape->size, 1);
    assert_int_equal(pread(tape->fd, tape->bytes, tape->size, 0), tape->size);
}

void tape_free(struct tape *tape)
{
    recording_writer_free(tape->writer);
    close(tape->fd);
    free(tape->bytes);
}

int tape_play(const void *bytes, size_t size, struct event_sink sink, struct error *err)
{
    struct recording *recording = NULL;
    int failure =
        recording_open_stream(fmemopen((void *)bytes, size, "r"), "tape", &recording, err);

    while (recording && recording_step(recording, sink))
        continue;
    recording_close(recording);
    return failure;
}

struct scene tape_scene(const void *bytes, size_t size)
{
    struct scene scene = {.profile = profile_new(SPLIT_NONE)};
    struct error err;

    scene.pairer = pair_new(profile_observer(scene.profile));
    assert_int_equal(tape_play(bytes, size, pair_sink(scene.pairer), &err), 0);
    return scene;
}

enum {
    MAIN,
    REQUEST,
    STEP,
    NOTE,
    DEPTH,
    HIDDEN,
    JOB,
    GO,
    STRADDLE,
    UNUSED
};

struct traffic {
    struct event_sink sink;
    uint64_t seed;
    struct counter_reading counters[2];
};

static void hit(struct traffic *traffic, uint32_t tid, uint64_t time_ns, enum role role,
                uint32_t scope, uint64_t place)
{
    struct arg args[] = {{ARG_SIGNED, .i = (int64_t)scene_random(&traffic->seed, 2000) - 1000},
                         {ARG_STRING, .text = "a \"b\"\xff\n"},
                         {ARG_DOUBLE, .d = 0.1},
                         {ARG_POINTER, .u = UINT64_MAX},
                         {ARG_UNSIGNED, .u = traffic->seed},
                         {.type = ARG_MISSING}};
    bool full = scope == REQUEST && role == ROLE_BLOCK_BEGIN;

    traffic->counters[0].count += 10;
    traffic->counters[0].enabled_ns += 4;
    traffic->counters[0].running_ns += 2;
    event_put(
        &traffic->sink,
        &(struct event){.type = EVENT_PROBE,
                        .role = role,
                        .scope = scope,
                        .tid = tid,
                        .time_ns = time_ns,
                        /* The sample of version 1 is this traffic, and knows no later cost. */
                        .cost = (uint8_t)scene_random(&traffic->seed, COST_STEPPED + 1),
                        .flags = scope == STEP && role == ROLE_ENTER ? EVENT_UNCOVERED : 0,
                        .probe = {.frame = place,
                                  .key = place,
                                  .goroutine = scope == GO ? 0xc000 : 0,
                                  .name = scope == DEPTH ? "queue" : NULL,
                                  .args = args,
                                  .arg_count = full ? ARRAY_LEN(args) : scope == DEPTH,
                                  .counters = scope == GO ? NULL : traffic->counters}});
}

static void request(struct traffic *traffic, uint32_t tid, uint64_t at_ns, uint64_t length_ns)
{
    hit(traffic, tid, at_ns, ROLE_BEGIN, HIDDEN, 0);
    hit(traffic, tid, at_ns, ROLE_BLOCK_BEGIN, REQUEST, 9000);
    hit(traffic, tid, at_ns + 1, ROLE_END, HIDDEN, 0);
    for (uint64_t i = 1; i <= 2; i++) {
        hit(traffic, tid, at_ns + 1000 * i, ROLE_ENTER, STEP, 8000);
        hit(traffic, tid, at_ns + 1000 * i + 500, ROLE_LEAVE, STEP, 8000);
    }
    hit(traffic, tid, at_ns + 3000, ROLE_INSTANT, NOTE, 0);
    hit(traffic, tid, at_ns + 4000, ROLE_VALUE, DEPTH, 0);
    event_put(
        &traffic->sink,
        &(struct event){.type = EVENT_SAMPLE, .tid = tid, .time_ns = at_ns + 5000, .text = "hot"});
    event_put(&traffic->sink, &(struct event){.type = EVENT_OFF_CPU,
                                              .tid = tid,
                                              .time_ns = at_ns + 50000,
                                              .off_cpu = {30000, 10000}});
    hit(traffic, tid, at_ns + length_ns, ROLE_BLOCK_END, REQUEST, 9000);
}

static void describe(struct event_sink sink)
{
    static const uint64_t tails[] = {7, UINT64_MAX};
    static const struct scope_info scopes[] = {
        [MAIN] = {SCOPE_FUNCTION, .name = "main", .code = 1, .tail_codes = tails, .tail_count = 2},
        [REQUEST] = {SCOPE_MARKER, 0, "request", "web", "web.c", 12, "a note", 6,
                     .arg_names = {"n", "s", "d", "p", "u", NULL}},
        [STEP] = {SCOPE_FUNCTION, .name = "step", .code = 2},
        [NOTE] = {SCOPE_INSTANT, .name = "note", .category = "web"},
        [DEPTH] = {SCOPE_VALUE, SCOPE_DYNAMIC, .name = "", .category = "web", .arg_count = 1},
        [HIDDEN] = {SCOPE_MARKER, SCOPE_HIDDEN, .name = "hidden"},
        [JOB] = {SCOPE_ASYNC, .name = "job"},
        [GO] = {SCOPE_FUNCTION, .name = "go", .code = 3},
        [STRADDLE] = {SCOPE_MARKER, .name = "straddle"},
        [UNUSED] = {SCOPE_USDT, .name = "unused", .arg_count = 1, .group_arg = 1},
    };
    struct run_info run = {"host",
                           "6.1",
                           "scopetop record",
                           "web (100)",
                           1700000000000000000,
                           99,
                           2,
                           {{"cycles", NULL}, {"branches", "no PMU"}}};

    event_put(&sink,
              &(struct event){.type = EVENT_START, .time_ns = TRAFFIC_START_NS, .run = &run});
    event_put(&sink, &(struct event){.type = EVENT_FILE, .file = {"/bin/web", "abcd"}});
    event_put(&sink,
              &(struct event){.type = EVENT_COSTS, .costs = {{0, 1, 2, 3, 4}, {0, 5, 6, 7, 8}}});
    event_put(&sink, &(struct event){.type = EVENT_SKIPPED, .skipped = {"_start", "no exit"}});
    event_put(&sink, &(struct event){.type = EVENT_WARNING, .text = "picked up late"});
    for (uint32_t i = 0; i < ARRAY_LEN(scopes); i++)
        event_put(&sink, &(struct event){.type = EVENT_SCOPE, .scope = i, .info = &scopes[i]});
    event_put(&sink, &(struct event){.type = EVENT_SCOPE_MOVED, .scope = UNUSED});
    event_put(&sink, &(struct event){.type = EVENT_SCOPE_DETACHED, .scope = UNUSED});
    for (uint32_t tid = 100; tid <= 106; tid++)
        event_put(&sink, &(struct event){.type = EVENT_THREAD,
                                         .tid = tid,
                                         .thread = {100, tid == 101 ? "first" : "other", "web"}});
}

void traffic_play(struct event_sink sink, uint64_t seed, unsigned rounds)
{
    struct traffic traffic = {.sink = sink, .seed = seed};
    uint64_t at_ns = TRAFFIC_START_NS;

    describe(sink);
    hit(&traffic, 100, at_ns + 1, ROLE_ENTER, MAIN, 9999);
    for (unsigned round = 0; round < rounds; round++, at_ns += TRAFFIC_ROUND_NS) {
        uint64_t length_ns = round % 3 ? TRAFFIC_FAST_NS : TRAFFIC_SLOW_NS;

        /* The ends come first, as they may from another ring. */
        hit(&traffic, 106, at_ns + 10 + length_ns, ROLE_ASYNC_END, JOB, round);
        hit(&traffic, 106, at_ns + 20 + length_ns, ROLE_LEAVE, GO, 500);
        hit(&traffic, 105, at_ns + 10, ROLE_ASYNC_BEGIN, JOB, round);
        hit(&traffic, 105, at_ns + 20, ROLE_ENTER, GO, 500);
        if (round)
            hit(&traffic, 104, at_ns + 30, ROLE_END, STRADDLE, 0);
        hit(&traffic, 104, at_ns + TRAFFIC_ROUND_NS - 70, ROLE_BEGIN, STRADDLE, 0);
        for (uint32_t i = 0; i < 12; i++)
            request(&traffic, 101 + i % 3,
                    at_ns + 1 + i / 3 * TRAFFIC_ROUND_NS / 4 + scene_random(&traffic.seed, 1000),
                    i ? TRAFFIC_FAST_NS : length_ns);
        event_put(&sink,
                  &(struct event){.type = EVENT_OVERHEAD, .time_ns = at_ns, .overhead = {1, 100}});
        event_put(&sink, &(struct event){.type = EVENT_TICK, .time_ns = at_ns + TRAFFIC_ROUND_NS});
    }
    event_put(&sink, &(struct event){.type = EVENT_THREAD_END, .tid = 101, .time_ns = at_ns});
    event_put(&sink, &(struct event){.type = EVENT_STOP, .time_ns = at_ns});
}
