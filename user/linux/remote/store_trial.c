#include "linux/remote/store_trial.h"

#include "base/mem.h"
#include "base/thread.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/timerfd.h>

#define PAGE_BYTES 4096
/* An interrupt and the next arming take up to 40 us in a virtual machine. Stores get the rest. */
#define INTERRUPT_PERIOD_NS 60000
#define STORES_A_CHANGE 4
#define VERDICT_CHANGES 3000
/* Across the widest word that a processor stores at once. */
#define STRADDLING_OFFSET 93

struct watch {
    const char *word;
    atomic_uint changes;
    atomic_bool done, torn;
};

static void *watch_word(void *argument)
{
    struct watch *watch = argument;
    const volatile struct __attribute__((packed)) {
        uint64_t value;
    } *word = (const void *)watch->word;

    for (uint64_t last = 0, now; !watch->done; last = now) {
        now = word->value;
        if (now && now != UINT64_MAX)
            watch->torn = true;
        if (now != last)
            watch->changes++;
    }
    return NULL;
}

/* A timerfd is armed again only when it is read, so however slow interrupts are, the thread gets on
 * between two of them. A perf timer this fast could hold the CPU for good. */
static bool store_until_seen(store_function *store, struct watch *watch, unsigned changes)
{
    const struct timespec period = {.tv_nsec = INTERRUPT_PERIOD_NS};
    AUTO_CLOSE int memory = remote_open(getpid());
    AUTO_CLOSE int timer = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    uint8_t bytes[REMOTE_STORE_BYTES];
    uint64_t expiries;

    if (timerfd_settime(timer, 0, &(struct itimerspec){period, period}, NULL))
        return false;
    for (unsigned i = 0, seen = 0; i < STORES_A_CHANGE * changes && seen < changes && !watch->torn;
         i++) {
        /* An interrupt is wasted while the watcher waits for a CPU. */
        bool watched = seen != watch->changes;

        seen = watch->changes;
        if ((watched && read(timer, &expiries, sizeof expiries) < 0 && errno != EAGAIN) ||
            !store(memory, (uintptr_t)watch->word, memset(bytes, i % 2 ? 0 : 0xff, sizeof bytes)))
            return false;
    }
    return true;
}

bool store_trial_passes(store_function *store, size_t offset, unsigned changes)
{
    char *page = mmap(NULL, PAGE_BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    bool stored = false;
    pthread_t watcher;

    if (page == MAP_FAILED)
        return false;
    struct watch watch = {.word = page + offset};
    if (!thread_start(&watcher, watch_word, &watch)) {
        stored = store_until_seen(store, &watch, changes);
        watch.done = true;
        pthread_join(watcher, NULL);
    }
    munmap(page, PAGE_BYTES);
    return stored && !watch.torn;
}

bool store_trial_verdict(void)
{
    return store_trial_passes(remote_store, REMOTE_STORE_MARGIN, VERDICT_CHANGES) &&
           store_trial_passes(remote_store, STRADDLING_OFFSET, VERDICT_CHANGES);
}
