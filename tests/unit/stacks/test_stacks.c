#include "base/clock.h"
#include "stacks/mutex.h"
#include "stacks/pace.h"
#include "stacks/samples.h"

#include <linux/futex.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>

#include <cmocka.h>

#define PAGE UINT64_C(4096)
/* No process has these ids. */
#define PARENT 5000001
#define CHILD 5000002

static void map_file(struct spaces *spaces, pid_t pid, uint64_t page, uint64_t pages,
                     uint64_t inode)
{
    spaces_apply(spaces, &(struct space_event){.type = SPACE_MAPPED,
                                               .pid = pid,
                                               .mapping = {page * PAGE, (page + pages) * PAGE, 0, 1,
                                                           inode, .path = "/lib"}});
}

static void an_address_is_in_what_was_mapped_there_last(void **state)
{
    AUTO(spaces_free) struct spaces spaces = {0};
    const struct space *space = spaces_get(&spaces, PARENT);
    uint64_t inodes[256] = {0}, offsets[256] = {0};
    unsigned short seed[3] = {3};

    (void)state;
    for (uint64_t inode = 1; inode < 200; inode++) {
        uint64_t first = ((uint64_t)nrand48(seed) % 200),
                 pages = 1 + ((uint64_t)nrand48(seed) % 40);

        map_file(&spaces, PARENT, first, pages, inode);
        for (uint64_t i = 0; i < pages; i++) {
            inodes[first + i] = inode;
            offsets[first + i] = i * PAGE;
        }
        for (uint64_t page = 0; page < ARRAY_LEN(inodes); page++) {
            const struct region *region = space_find(space, page * PAGE);

            assert_int_equal(region ? module_identity(region->module)->inode : 0, inodes[page]);
            assert_int_equal(region ? page * PAGE - region->start + region->file_offset : 0,
                             offsets[page]);
        }
    }
}

static void fork_copies_exec_clears_and_sweeps_forget(void **state)
{
    AUTO(spaces_free) struct spaces spaces = {0};

    (void)state;
    map_file(&spaces, PARENT, 1, 1, 7);
    assert_int_equal(spaces.by_pid.count, 0);
    spaces_get(&spaces, PARENT);
    map_file(&spaces, PARENT, 1, 1, 7);
    spaces_apply(&spaces,
                 &(struct space_event){.type = SPACE_FORKED, .pid = CHILD, .parent = PARENT});
    spaces_apply(&spaces, &(struct space_event){.type = SPACE_CLEARED, .pid = PARENT});
    map_file(&spaces, PARENT, 2, 1, 8);
    assert_null(space_find(spaces_get(&spaces, PARENT), PAGE));
    for (int i = 0; i < 100; i++) {
        assert_non_null(space_find(spaces_get(&spaces, CHILD), PAGE));
        spaces_sweep(&spaces);
    }
    assert_int_equal(spaces.by_pid.count, 1);
    assert_int_equal(spaces.modules.count, 1);
}

static void a_perf_map_is_followed_as_it_grows_or_is_rewritten(void **state)
{
    AUTO(perf_map_free) struct perf_map map = {0};
    AUTO_CLOSE int fd = memfd_create("map", 0);

    (void)state;
    dprintf(fd, "1000 10 first\n2000 10 sec");
    perf_map_read(&map, fd);
    assert_null(symbol_list_find(&map.symbols, 0x2000));
    dprintf(fd, "ond\n");
    perf_map_read(&map, fd);
    assert_string_equal(symbol_list_find(&map.symbols, 0x2000), "second");
    assert_int_equal(map.symbols.symbols.count, 2);

    lseek(fd, 0, SEEK_SET);
    dprintf(fd, "3000 10 a longer one, in the place of both\n");
    perf_map_read(&map, fd);
    assert_null(symbol_list_find(&map.symbols, 0x1000));
    assert_non_null(symbol_list_find(&map.symbols, 0x3000));

    assert_int_equal(ftruncate(fd, (off_t)1 << 40), 0);
    perf_map_read(&map, fd);
    assert_true(map.symbols.full);
}

static void real_mutexes_name_their_holders(void **state)
{
    (void)state;
    for (int kind = 0; kind < 4; kind++) {
        pthread_mutexattr_t attributes;
        pthread_mutex_t mutex;
        struct mutex_words words;

        pthread_mutexattr_init(&attributes);
        pthread_mutexattr_settype(&attributes, kind == 1 ? PTHREAD_MUTEX_RECURSIVE : 0);
        pthread_mutexattr_setrobust(&attributes, kind == 2);
        pthread_mutexattr_setpshared(&attributes, kind == 3);
        pthread_mutex_init(&mutex, &attributes);
        pthread_mutex_lock(&mutex);
        memcpy(&words, &mutex, sizeof words);
        pthread_mutex_unlock(&mutex);
        /* What a waiter does before it sleeps. */
        words.lock = kind == 2 ? words.lock | FUTEX_WAITERS : 2;
        assert_true(mutex_may_wait(FUTEX_WAIT_PRIVATE, words.lock));
        assert_int_equal(mutex_holder(FUTEX_WAIT_PRIVATE, &words), gettid());
    }
    /* A condition variable, and malloc's own lock with a flag where an owner would be. */
    assert_false(mutex_may_wait(FUTEX_WAIT_BITSET_PRIVATE, 0));
    assert_int_equal(mutex_holder(FUTEX_WAIT, &(struct mutex_words){2, 0, 1, 0, 0}), 0);
    assert_int_equal(mutex_holder(FUTEX_LOCK_PI, &(struct mutex_words){.lock = FUTEX_WAITERS | 77}),
                     77);
}

static void the_pace_settles_at_the_budget(void **state)
{
    const uint64_t round_ns = 50 * NS_PER_MS;

    (void)state;
    for (uint64_t waiting = 1; waiting <= 256; waiting *= 4) {
        uint64_t quantum_ns = PACE_LEAST_QUANTUM_NS, taken = 0;
        uint32_t stride = 1;

        for (int round = 0; round < 20; round++) {
            taken = waiting * round_ns / quantum_ns;
            quantum_ns = pace_quantum(quantum_ns, (uint32_t)taken, round_ns);
            stride = pace_stride(stride, (uint32_t)(waiting * 25 / stride), round_ns);
        }
        assert_in_range(taken * 20, PACE_WAITS_PER_SECOND * 0.9, PACE_WAITS_PER_SECOND * 1.1);
        assert_in_range(waiting * 500 / stride, 500, PACE_SAMPLES_PER_SECOND * 1.1);
        for (int round = 0; round < 20; round++)
            quantum_ns = pace_quantum(quantum_ns, 2, round_ns);
        assert_int_equal(quantum_ns, PACE_LEAST_QUANTUM_NS);
    }
}

struct seen {
    struct thread_sample samples[4];
    size_t count, frames;
};

static void see(void *context, const struct event *event)
{
    struct seen *seen = context;

    seen->frames += event->type == EVENT_FRAME;
    if (event->type == EVENT_STACK_SAMPLE)
        seen->samples[seen->count++] = *event->sample;
}

static void a_wait_has_two_parts_and_ends_with_the_run(void **state)
{
    struct timed_queue queue;
    struct samples samples = {.resolver.ids.queue = &queue, .start_ns = 100, .stop_ns = 5000};
    struct capture wait = {.type = CAPTURE_WAIT,
                           .pid = PARENT,
                           .tid = PARENT,
                           .out_ns = 1000,
                           .ready_ns = 1010,
                           .time_ns = 1500,
                           .blocked_ns = 200,
                           .runqueue_ns = 200};
    struct seen seen = {0};
    struct event_sink sink = {.put = see, .context = &seen};

    (void)state;
    timed_queue_init(&queue);
    memset(wait.registers, 0x10, sizeof wait.registers);
    samples_take(&samples, &wait, sizeof wait);
    wait.out_ns = 4000;
    wait.ready_ns = 6000;
    wait.time_ns = 7000;
    samples_take(&samples, &wait, sizeof wait);

    timed_queue_deliver(&queue, 1499, &sink);
    assert_int_equal(seen.count, 1);
    timed_queue_deliver(&queue, UINT64_MAX, &sink);
    assert_int_equal(seen.count, 3);
    assert_int_equal(seen.frames, 1);
    const uint64_t expected[][4] = {{THREAD_BLOCKED, 1010, 10, 200},
                                    {THREAD_RUNQUEUE, 1500, 490, 490},
                                    {THREAD_BLOCKED, 5000, 1000, 1000}};
    for (size_t i = 0; i < seen.count; i++) {
        const struct thread_sample *got = &seen.samples[i];
        const uint64_t found[] = {got->state, got->end_ns, got->length_ns, got->weight_ns};

        assert_memory_equal(found, expected[i], sizeof found);
        assert_int_equal(got->under_way, i == 2);
    }
    samples_free(&samples);
    timed_queue_free(&queue);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_address_is_in_what_was_mapped_there_last),
        cmocka_unit_test(fork_copies_exec_clears_and_sweeps_forget),
        cmocka_unit_test(a_perf_map_is_followed_as_it_grows_or_is_rewritten),
        cmocka_unit_test(real_mutexes_name_their_holders),
        cmocka_unit_test(the_pace_settles_at_the_budget),
        cmocka_unit_test(a_wait_has_two_parts_and_ends_with_the_run),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
