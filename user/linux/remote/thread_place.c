#include "linux/remote/thread_place.h"

#include "base/clock.h"
#include "linux/proc.h"
#include "linux/remote/thread_timer.h"

#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#define PAGE_BYTES 4096
#define SCANNED_PAGES 256 /* a signal handler's own frames take less */
#define SAMPLED_STACK_BYTES (48 << 10)
#define SAMPLE_PAGES 16 /* room for the first sample alone */
#define LOOK_TIMEOUT_NS (500 * NS_PER_MS)
#define MAX_NESTED_STACKS 4

/* Of asm/perf_regs.h and struct sigcontext on x86-64. */
#define SAMPLED_REGISTERS (1 << 7 | 1 << 8) /* sp and ip */
#define USER_CODE_SEGMENT 0x33

bool thread_place_parse(const char *text, struct thread_place *place)
{
    uint64_t words[8];
    size_t count = 0;
    char *rest;

    *place = (struct thread_place){.running = !strncmp(text, "running", 7)};
    place->call = strtol(text, &rest, 10);
    while (count < ARRAY_LEN(words) && *rest == ' ')
        words[count++] = strtoull(rest, &rest, 16);
    if (count < 2)
        return place->running;
    memcpy(place->args, words, (count - 2) * sizeof *words);
    place->sp = words[count - 2];
    place->pc = words[count - 1];
    return true;
}

bool thread_place_read(pid_t tid, struct thread_place *place)
{
    AUTO_FREE char *text = proc_read(tid, "syscall");

    return text && thread_place_parse(text, place) && (place->running || place->pc);
}

#ifdef __x86_64__
/* A socket or a terminal may have a timeout, which would start again, or hold part of what is asked
 * for, which would be returned. Pipes do neither, nor do eventfd and its like, which have no type.
 */
static bool waits_for_first_byte(pid_t tid, int fd)
{
    AUTO_FREE char *path = mem_printf("/proc/%d/fd/%d", tid, fd);
    struct stat status;

    return !stat(path, &status) && (S_ISFIFO(status.st_mode) || !(status.st_mode & S_IFMT));
}
#endif

bool thread_place_restarts_unseen(pid_t tid, const struct thread_place *place)
{
    (void)tid;
    switch (place->running ? PLACE_NO_CALL : place->call) {
#ifdef __x86_64__
    case SYS_futex:
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_restart_syscall:
    case SYS_poll:
    case SYS_ppoll:
    case SYS_select:
    case SYS_pselect6:
    case SYS_wait4:
    case SYS_waitid:
    case SYS_pause:
    case SYS_rt_sigsuspend:
        return true;
    case SYS_read:
    case SYS_readv:
        return waits_for_first_byte(tid, (int)place->args[0]);
    /* These would start their timeouts again. */
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
        return (int32_t)place->args[3] < 0;
    case SYS_rt_sigtimedwait:
        return !place->args[2];
#endif
    default:
        return false;
    }
}

uint64_t thread_signals(pid_t tid, const char *field)
{
    AUTO_FREE char *status = proc_read(tid, "status");
    const char *mask = proc_status_field(status, field);

    return mask ? strtoull(mask, NULL, 16) : UINT64_MAX;
}

bool threads_are_traced(pid_t pid, pid_t except)
{
    struct pids threads = {0};
    bool traced = false;

    proc_list_threads(pid, &threads);
    vec_each (tid, &threads)
        traced |= *tid != except && proc_status(*tid, "TracerPid") > 0;
    vec_free(&threads);
    return traced;
}

/* ---- Signal frames ---- */

struct frame_search {
    pid_t tid;
    struct map *addresses;
    unsigned stacks;
};

static void search_stack(struct frame_search *search, uint64_t sp);

/* A frame has the interrupted sp, ip, flags and code segment in a row. One on a signal stack leads
 * on to the stack that was interrupted, where there may be more. */
static void search_words(struct frame_search *search, uint64_t sp, const uint64_t *words,
                         size_t count)
{
    for (size_t i = 0; i + 3 < count; i++) {
        if ((uint32_t)words[i + 3] != USER_CODE_SEGMENT)
            continue;
        map_remove(search->addresses, words[i + 1], 0);
        if (words[i] - sp > count * sizeof *words && search->stacks < MAX_NESTED_STACKS)
            search_stack(search, words[i]);
    }
}

/* Page by page, so that the read ends at the stack's top or at the next guard page. */
static void search_stack(struct frame_search *search, uint64_t sp)
{
    AUTO_FREE uint64_t *words = mem_alloc(SCANNED_PAGES, PAGE_BYTES);
    struct iovec local = {words, (size_t)SCANNED_PAGES * PAGE_BYTES}, pages[SCANNED_PAGES];
    uint64_t at = sp -= sp % sizeof *words;

    for (size_t i = 0; i < SCANNED_PAGES; at += pages[i++].iov_len)
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): in the other process */
        pages[i] = (struct iovec){(void *)at, PAGE_BYTES - at % PAGE_BYTES};
    ssize_t size = process_vm_readv(search->tid, &local, 1, pages, SCANNED_PAGES, 0);
    if (size > 0) {
        search->stacks++;
        search_words(search, sp, words, (size_t)size / sizeof *words);
    }
}

/* ---- One thread ---- */

struct thread_sampler {
    int fd;
    struct perf_event_mmap_page *ring;
};

#define SAMPLER_BYTES ((size_t)(1 + SAMPLE_PAGES) * PAGE_BYTES)

/* One sample has the registers and the stack as they were at one moment. */
static void sampler_open(struct thread_sampler *sampler, pid_t tid)
{
    struct perf_event_attr attr = {.sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
                                   .sample_regs_user = SAMPLED_REGISTERS,
                                   .sample_stack_user = SAMPLED_STACK_BYTES};

    sampler->fd = thread_timer_open(tid, attr);
    void *ring = mmap(NULL, SAMPLER_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, sampler->fd, 0);
    sampler->ring = ring == MAP_FAILED ? NULL : ring;
}

static void sampler_close(struct thread_sampler *sampler)
{
    if (sampler->ring)
        munmap(sampler->ring, SAMPLER_BYTES);
    mem_auto_close(&sampler->fd);
}

static bool search_sample(struct frame_search *search, const struct thread_sampler *sampler)
{
    const struct {
        struct perf_event_header header;
        uint64_t abi, sp, ip, size, words[SAMPLED_STACK_BYTES / sizeof(uint64_t)], used;
    } *sample = sampler->ring ? (const void *)((const char *)sampler->ring + PAGE_BYTES) : NULL;

    if (!sample || !__atomic_load_n(&sampler->ring->data_head, __ATOMIC_ACQUIRE) ||
        sample->header.type != PERF_RECORD_SAMPLE || sample->header.size != sizeof *sample)
        return false;
    map_remove(search->addresses, sample->ip, 0);
    search_words(search, sample->sp, sample->words, sample->used / sizeof(uint64_t));
    if (sample->used == SAMPLED_STACK_BYTES)
        search_stack(search, sample->sp + SAMPLED_STACK_BYTES - 4 * sizeof(uint64_t));
    return true;
}

static bool search_thread(pid_t tid, struct map *addresses)
{
    AUTO(sampler_close) struct thread_sampler sampler = {-1, NULL};
    struct thread_place place, again;

    for (uint64_t end_ns = clock_now_ns() + LOOK_TIMEOUT_NS; clock_now_ns() < end_ns;) {
        struct frame_search search = {tid, addresses, 0};

        if (!thread_place_read(tid, &place) || search_sample(&search, &sampler))
            return true;
        if (!place.running) {
            map_remove(addresses, place.pc, 0);
            search_stack(&search, place.sp);
            if (!thread_place_read(tid, &again) || (again.sp == place.sp && again.pc == place.pc))
                return true;
        }
        if (sampler.fd < 0)
            sampler_open(&sampler, tid);
        nanosleep(&(struct timespec){.tv_nsec = 2L * THREAD_TIMER_PERIOD_NS}, NULL);
    }
    return false;
}

bool threads_exclude_resume_points(pid_t pid, struct map *addresses)
{
    struct pids threads = {0};
    bool seen = true;

    proc_list_threads(pid, &threads);
    for (size_t i = 0; seen && i < threads.count; i++)
        seen = search_thread(threads.items[i], addresses);
    vec_free(&threads);
    return seen;
}
