/* What the guests trace: work MODE [rival]. It waits for one cue, or the end of its input.
 * `work no-admin COMMAND` runs a command without CAP_SYS_ADMIN. */
#include "cue.h"

#include <linux/capability.h>
#include <pthread.h>
#include <sched.h>
#include <scopetop.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>

#define TRACED __attribute__((noinline))
#define PAGES 1000

static volatile long sink;

/* Exactly two instructions a turn. */
static inline __attribute__((always_inline)) void spin(uint64_t turns)
{
#ifdef __aarch64__
    __asm__ volatile("1: subs %0, %0, 1; b.ne 1b" : "+r"(turns) : : "cc");
#else
    __asm__ volatile("1: dec %0; jnz 1b" : "+r"(turns) : : "cc");
#endif
}

static uint64_t cpu_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

static void in_threads(int count, void *(*function)(void *))
{
    pthread_t threads[4];

    for (int i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, function, NULL);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

TRACED long leaf(long value)
{
    sink += value;
    return sink;
}

TRACED long by_tail(long value)
{
    return leaf(value + 1);
}

TRACED long recurse(long depth)
{
    if (depth > 0)
        sink += recurse(depth - 1);
    return depth;
}

TRACED void greet(const char *name)
{
    sink += name[0];
}

static void *requests(void *unused)
{
    for (int i = 0; i < 300; i++) {
        SCOPETOP_SCOPE("vm", "request", "kind", i % 3 ? "read" : "write");
        SCOPETOP_BEGIN("vm", "step");
        leaf(i);
        SCOPETOP_END();
    }
    return unused;
}

static void markers(void)
{
    SCOPETOP_ASYNC_BEGIN("vm", "job", 7);
    requests(NULL);
    for (int i = 0; i < 10; i++) {
        SCOPETOP_SCOPE_DYN("vm", i % 2 ? "odd" : "even");
        SCOPETOP_INSTANT("vm", "tick");
        SCOPETOP_VALUE("vm", "depth", i);
    }
    SCOPETOP_ASYNC_END("vm", "job", 7);
}

static void functions(void)
{
    for (long i = 0; i < 100; i++)
        by_tail(i);
    recurse(sink ? 99 : 0);
    for (int i = 0; i < 30; i++)
        greet(i % 3 ? "world" : "moon");
    printf("%ld\n", sink);
}

static void *leave_early(void *unused)
{
    requests(NULL);
    SCOPETOP_BEGIN("vm", "abandoned");
    pthread_exit(unused);
}

static void threads(void)
{
    struct stat tasks;

    in_threads(3, leave_early);
    /* Older kernels report a thread's exit after its join, and so perhaps after the trace's end. */
    while (!stat("/proc/self/task", &tasks) && tasks.st_nlink > 3)
        usleep(1000);
}

static void forks(void)
{
    requests(NULL);
    for (int i = 0; i < 3; i++) {
        if (fork() == 0) {
            requests(NULL);
            if (i == 0)
                execlp("true", "true", (char *)NULL);
            _exit(0);
        }
        wait(NULL);
    }
}

/* Prints the CPU time of "busy" as seen from inside it, and from around it. */
static void times(void)
{
    uint64_t before_ns = cpu_ns(), start_ns, end_ns;

    {
        SCOPETOP_SCOPE("vm", "busy");
        start_ns = cpu_ns();
        while ((end_ns = cpu_ns()) - start_ns < 400000000)
            spin(1000000);
    }
    uint64_t around_ns = cpu_ns() - before_ns;
    {
        SCOPETOP_SCOPE("vm", "asleep");
        usleep(300000);
    }
    printf("%llu %llu\n", (unsigned long long)(end_ns - start_ns), (unsigned long long)around_ns);
}

TRACED void mostly_here(void)
{
    spin(1800000);
}

TRACED void seldom_here(void)
{
    spin(200000);
}

static void hot(void)
{
    SCOPETOP_SCOPE("vm", "mixed");
    for (uint64_t start_ns = cpu_ns(); cpu_ns() - start_ns < 400000000;) {
        mostly_here();
        seldom_here();
    }
}

TRACED void known_function(void)
{
    spin(5000000);
}

/* "outer" runs 60 million instructions, 40 million of them in "inner". */
static void instructions(void)
{
    {
        SCOPETOP_SCOPE("vm", "outer");
        spin(10000000);
        {
            SCOPETOP_SCOPE("vm", "inner");
            spin(20000000);
        }
    }
    known_function();
}

static void long_loop(void)
{
    SCOPETOP_SCOPE("vm", "long");
    spin(200000000);
}

static void touch(volatile char *pages, bool rest)
{
    for (int i = 0; i < PAGES; i++) {
        pages[i * 4096] = 1;
        if (rest && i % 250 == 0)
            usleep(1000);
    }
}

static char *fresh_pages(void)
{
    char *pages =
        mmap(NULL, PAGES * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    madvise(pages, PAGES * 4096, MADV_NOHUGEPAGE);
    return pages;
}

/* The first round brings in the code and the stack. */
static void *fault_twice(void *unused)
{
    for (int round = 0; round < 2; round++) {
        char *pages = fresh_pages();

        SCOPETOP_SCOPE_DYN("vm", round ? "touch" : "warm");
        touch(pages, true);
    }
    return unused;
}

static void faults(void)
{
    in_threads(4, fault_twice);
}

/* Spins and faults on the same CPU. */
static pid_t start_rival(void)
{
    cpu_set_t one;

    CPU_ZERO(&one);
    CPU_SET(0, &one);
    sched_setaffinity(0, sizeof one, &one);

    pid_t pid = fork();
    if (pid != 0)
        return pid;
    for (;;) {
        char *pages = fresh_pages();

        touch(pages, false);
        munmap(pages, PAGES * 4096);
        spin(1000000);
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } modes[] = {{"markers", markers}, {"functions", functions},
                 {"threads", threads}, {"forks", forks},
                 {"times", times},     {"hot", hot},
                 {"faults", faults},   {"instructions", instructions},
                 {"long", long_loop}};

    if (argc > 2 && strcmp(argv[1], "no-admin") == 0)
        return prctl(PR_CAPBSET_DROP, CAP_SYS_ADMIN) ?: execvp(argv[2], argv + 2);
    for (size_t i = 0; argc > 1 && i < sizeof modes / sizeof *modes; i++) {
        if (strcmp(argv[1], modes[i].name) != 0)
            continue;
        cue();

        pid_t rival = argc > 2 ? start_rival() : 0;
        modes[i].run();
        if (rival > 0) {
            kill(rival, SIGKILL);
            wait(NULL);
        }
        return 0;
    }
    return 2;
}
