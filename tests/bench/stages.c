/* What each stage of the reader costs, without a kernel or a target: stages SCOPES
 *
 * Full buffers of three nested markers go through more and more of the stages. Each line has a name
 * and the nanoseconds for one scope. */
#include "base/clock.h"
#include "base/macros.h"
#include "base/mem.h"
#include "bpf/markers.h"
#include "decode/decode.h"
#include "profile/profile.h"

enum {
    DEPTH = 3,
    EVENTS = (SCOPETOP_BUFFER_WORDS_ - 1) / SCOPETOP_HEAD_WORDS_,
    BATCHES = 24, /* about what wakes the reader; they hold a whole number of rounds */
    TID = 100,
    PREEMPTED_NS = 20000,
};

struct batch {
    struct batch_record record;
    uint64_t words[EVENTS][SCOPETOP_HEAD_WORDS_];
};

/* The link sends the stages' calls of the lock here. */
static uint64_t locked_ns, lock_count, taken_ns;

// NOLINTBEGIN(bugprone-reserved-identifier)
int __wrap_pthread_mutex_lock(pthread_mutex_t *lock);
int __wrap_pthread_mutex_unlock(pthread_mutex_t *lock);

int __wrap_pthread_mutex_lock(pthread_mutex_t *lock)
{
    (void)lock;
    lock_count++;
    taken_ns = clock_now_ns();
    return 0;
}

int __wrap_pthread_mutex_unlock(pthread_mutex_t *lock)
{
    uint64_t held_ns = clock_now_ns() - taken_ns;

    (void)lock;
    locked_ns += held_ns < PREEMPTED_NS ? held_ns : 0;
    return 0;
}
// NOLINTEND(bugprone-reserved-identifier)

static uint64_t marker_id(uint64_t depth)
{
    return (depth + 1) << 56;
}

static void fill(struct batch *batches)
{
    uint64_t ticks = 0;

    for (uint64_t i = 0; i < (uint64_t)BATCHES * EVENTS; i++) {
        uint64_t step = i % (UINT64_C(2) * DEPTH),
                 depth = step < DEPTH ? step : 2 * DEPTH - 1 - step;
        uint64_t *words = batches[i / EVENTS].words[i % EVENTS];

        batches[i / EVENTS].record =
            (struct batch_record){{RECORD_BATCH, 0, TID, 0}, EVENTS * SCOPETOP_HEAD_WORDS_, EVENTS};
        words[0] = ticks += 12 + (i * UINT64_C(0x9e3779b97f4a7c15) >> 61);
        words[1] = marker_id(depth) | SCOPETOP_HEAD_WORDS_ << 4 |
                   (step < DEPTH ? SCOPETOP_OP_BLOCK_BEGIN_ : SCOPETOP_OP_BLOCK_END_);
        words[2] = depth << 48 | (UINT64_C(0x7ffd00000000) + 8 * depth);
    }
}

static void describe(struct decoder *decoder, const struct event_sink *sink)
{
    static const char *const names[DEPTH] = {"outer", "middle", "inner"};
    struct thread_record thread = {.head = {RECORD_THREAD, 0, TID, 0}, .pid = TID};

    event_put(sink, &(struct event){.type = EVENT_START, .run = &(struct run_info){0}});
    decode_describe_own_scopes(decoder);
    for (uint32_t i = 0; i < DEPTH; i++) {
        decode_add_marker(decoder, marker_id(i), DECODE_FIRST_SCOPE + i, false);
        event_put(sink, &(struct event){.type = EVENT_SCOPE,
                                        .scope = DECODE_FIRST_SCOPE + i,
                                        .info = &(struct scope_info){.name = names[i]}});
    }
    decode_record(decoder, NULL, &thread, sizeof thread);
}

/* Returns how many scopes it played, and prints what each took. */
static double play(const char *name, uint64_t scopes, struct event_sink sink,
                   const struct reader_lane *lane)
{
    AUTO_FREE struct batch *batches = mem_alloc(BATCHES, sizeof *batches);
    struct tick_clock clock = {.ns_per_tick = INT64_C(1) << TICK_FRACTION_BITS};
    struct decoder *decoder = decode_new(&(struct decode_options){.clock = &clock}, sink);
    uint64_t done = 0;

    fill(batches);
    describe(decoder, &sink);

    uint64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    for (; done < scopes; done += BATCHES * EVENTS / 2) {
        lane_enter(lane);
        for (struct batch *batch = batches; batch < batches + BATCHES; batch++)
            decode_record(decoder, lane, batch, sizeof *batch);
        lane_leave(lane);
        clock.anchor.ns += batches[BATCHES - 1].words[EVENTS - 1][0];
    }
    if (name)
        printf("%s %f\n", name,
               (double)(clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) / (double)done);
    event_put(&sink, &(struct event){.type = EVENT_STOP, .time_ns = clock.anchor.ns});
    decode_free(decoder);
    return (double)done;
}

static void drop_event(void *context, const struct event *event)
{
    (void)context, (void)event;
}

static void drop_calls(void *context, const struct nested_calls *calls)
{
    (void)context, (void)calls;
}

/* What the two readings of the clock add to each time that the lock is held. */
static double timing_ns(void)
{
    uint64_t least_ns = UINT64_MAX;

    for (int attempt = 0; attempt < 20; attempt++) {
        locked_ns = 0;
        for (int i = 0; i < 100; i++) {
            __wrap_pthread_mutex_lock(NULL);
            __wrap_pthread_mutex_unlock(NULL);
        }
        least_ns = min_u64(least_ns, locked_ns);
    }
    locked_ns = lock_count = 0;
    return (double)least_ns / 100;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: stages SCOPES\n", stderr);
        return 2;
    }
    uint64_t scopes = strtoull(argv[1], NULL, 10);
    struct profile *profile = profile_new(SPLIT_NONE);
    struct pairer *bare = pair_new((struct pair_observer){.nested = drop_calls});
    struct pairer *whole = pair_new(profile_observer(profile));

    play("decoded", scopes, (struct event_sink){drop_event, NULL, true}, NULL);
    play("paired", scopes, pair_sink(bare), NULL);

    double done = play("summed", scopes, pair_sink(whole), NULL), own_ns = timing_ns();
    play(NULL, scopes, pair_sink(whole), &(struct reader_lane){0});
    printf("locked %f\n", ((double)locked_ns - own_ns * (double)lock_count) / done);
    printf("locks %f\n", (double)lock_count / done);

    bool exact = (double)profile->events == 4 * done;
    pair_free(bare);
    pair_free(whole);
    profile_free(profile);
    return !exact;
}
