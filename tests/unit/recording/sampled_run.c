#include "tests/unit/recording/sampled_run.h"

#include "base/mem.h"

#define START_NS (1000 * NS_PER_S)
#define PUT(...) event_put(&sink, &(struct event){__VA_ARGS__})

enum {
    SAVER = 100,
    FLUSHER,
    POOL
};
enum {
    SAVE,
    HOT
};
enum {
    RUNNING = 1,
    LOCKING,
    FLUSHING,
    IDLE,
    PROBED
};

static void describe_stacks(struct event_sink sink)
{
    static const struct frame_info frames[] = {
        [1] = {"main", "app.c", "/bin/app", .line = 10},
        {"save", "app.c", "/bin/app", .line = 20},
        {"encode", "codec.h", "/bin/app", 30, .inlined = true},
        {"lock", "app.c", "/bin/app", .line = 40},
        {"futex_wait", .kind = FRAME_KERNEL},
        {"write_batch", .kind = FRAME_JIT},
        {"take_job", "pool.c", "/bin/app", .line = 50},
        {"uprobe_notify_resume", .kind = FRAME_KERNEL, .probe_cost = true},
    };
    const struct stack_info stacks[] = {
        [RUNNING] = {(const uint32_t[]){1, 2, 3}, 3, true},
        [LOCKING] = {(const uint32_t[]){1, 2, 4, 5}, 4, true},
        [FLUSHING] = {(const uint32_t[]){6}, 1, false},
        [IDLE] = {(const uint32_t[]){7}, 1, true},
        [PROBED] = {(const uint32_t[]){1, 8}, 2, true},
    };

    for (uint32_t id = 1; id < ARRAY_LEN(frames); id++)
        PUT(EVENT_FRAME, .frame = {id, frames[id]});
    for (uint32_t id = 1; id < ARRAY_LEN(stacks); id++)
        PUT(EVENT_STACK, .stack = {id, stacks[id]});
}

static void describe(struct event_sink sink)
{
    static const struct scope_filter filter = {0, COMPARE_LESS, "400"};
    static const struct scope_info scopes[] = {
        [SAVE] = {SCOPE_FUNCTION, SCOPE_NEEDS_RESULT, "save", .arg_count = 2, .result_count = 1,
                  .arg_names = {"id", "retval"}, .filter_count = 1, .filters = &filter, .code = 1},
        [HOT] = {SCOPE_FUNCTION, .name = "hot", .code = 2},
    };
    static const struct run_info run = {
        "host",          "6.1", "scopetop record --stacks", "app (100)", 1700000000000000000,
        .sample_hz = 500};

    PUT(EVENT_START, .time_ns = START_NS, .run = &run);
    PUT(EVENT_STACK_TICK, .time_ns = START_NS);
    PUT(EVENT_WARNING, .code = DIAG_STACKS_LOST, .text = "a warning with a code");
    for (uint32_t id = 0; id < ARRAY_LEN(scopes); id++)
        PUT(EVENT_SCOPE, .scope = id, .info = &scopes[id]);
    PUT(EVENT_SCOPE_PATCHED, .scope = SAVE);
    PUT(EVENT_SCOPE_PATCHED, .scope = HOT);
    PUT(EVENT_SCOPE_UNPATCHED, .scope = HOT);
    PUT(EVENT_THREAD, .tid = SAVER, .thread = {SAVER, "saver", "app"});
    describe_stacks(sink);
}

static void put_sample(struct event_sink sink, struct thread_sample sample)
{
    sample.pid = SAVER;
    sample.thread_name = sample.tid == POOL ? "pool" : "saver";
    PUT(EVENT_STACK_SAMPLE, .sample = &sample);
}

static void play_round(struct event_sink sink, unsigned round)
{
    uint64_t at_ns = START_NS + round * SAMPLED_ROUND_NS, next_ns = at_ns + SAMPLED_ROUND_NS;
    uint64_t begin_ns = at_ns + 10 * NS_PER_MS, wait_ns = round % 3 ? 0 : 38 * NS_PER_MS;
    uint64_t end_ns = begin_ns + 2 * NS_PER_MS + wait_ns;
    const struct arg args[] = {{ARG_UNSIGNED, .u = round}, {ARG_SIGNED, .i = 500}};

    if (round == 1 || round == 5)
        PUT(round == 1 ? EVENT_SCOPE_PAUSED : EVENT_SCOPE_RESUMED, .scope = HOT, .time_ns = at_ns);
    PUT(EVENT_STACK_TAKEN, .tid = SAVER, .time_ns = begin_ns - 1);
    PUT(EVENT_PROBE, ROLE_ENTER, .scope = SAVE, .tid = SAVER, .time_ns = begin_ns,
        .probe = {.frame = 900, .args = args, .arg_count = 1});
    PUT(EVENT_STACK_TAKEN, .tid = SAVER, .time_ns = end_ns);
    PUT(EVENT_PROBE, ROLE_LEAVE, .scope = SAVE, .tid = SAVER, .time_ns = end_ns,
        .probe = {.frame = 900, .args = args + 1, .arg_count = 1});
    PUT(EVENT_TICK, .time_ns = next_ns);

    put_sample(sink,
               (struct thread_sample){
                   .tid = SAVER, .end_ns = begin_ns - 1, .weight_ns = NS_PER_MS, .stack = PROBED});
    put_sample(sink, (struct thread_sample){.tid = SAVER,
                                            .end_ns = begin_ns + NS_PER_MS,
                                            .weight_ns = 2 * NS_PER_MS,
                                            .stack = RUNNING});
    if (wait_ns)
        put_sample(sink, (struct thread_sample){.tid = SAVER,
                                                .end_ns = end_ns,
                                                .length_ns = wait_ns,
                                                .weight_ns = wait_ns,
                                                .stack = LOCKING,
                                                .state = THREAD_BLOCKED,
                                                .wait = "futex",
                                                .waker = "flusher",
                                                .waker_stack = FLUSHING});
    put_sample(sink, (struct thread_sample){.tid = POOL,
                                            .end_ns = next_ns,
                                            .length_ns = next_ns - NS_PER_S,
                                            .weight_ns = next_ns - NS_PER_S,
                                            .stack = IDLE,
                                            .state = THREAD_BLOCKED,
                                            .under_way = true,
                                            .wait = "epoll_wait"});
    PUT(EVENT_STACK_TICK, .time_ns = next_ns);
}

void sampled_run_play(struct event_sink sink, unsigned rounds)
{
    static const struct thread_report threads[] = {
        {SAVER, SAVER, "saver", THREAD_BLOCKED, "futex", 5, LOCKING, FLUSHER},
        {SAVER, FLUSHER, "flusher", THREAD_BLOCKED, "futex", 0, FLUSHING, SAVER},
        {SAVER, POOL, "pool", THREAD_CPU, NULL, 0, 0, 0},
    };
    uint64_t stop_ns = START_NS + rounds * SAMPLED_ROUND_NS;

    describe(sink);
    for (unsigned round = 0; round < rounds; round++)
        play_round(sink, round);
    PUT(EVENT_STACK_LOSS, .lost = 3);
    PUT(EVENT_THREAD_LIST, .time_ns = stop_ns, .threads = {threads, ARRAY_LEN(threads)});
    PUT(EVENT_THREAD_END, .flags = EVENT_PROCESS_ENDS, .tid = SAVER, .time_ns = stop_ns);
    PUT(EVENT_STOP, .time_ns = stop_ns);
}
