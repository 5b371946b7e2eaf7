#include "linux/remote/remote.h"

#include "base/clock.h"
#include "base/thread.h"
#include "linux/proc.h"
#include "linux/remote/syscall_filter.h"
#include "linux/remote/thread_place.h"
#include "linux/remote/thread_timer.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>

int remote_open(pid_t tid)
{
    AUTO_FREE char *path = mem_printf("/proc/%d/mem", tid);
    int fd = open(path, O_RDWR | O_CLOEXEC);

    return fd < 0 ? -errno : fd;
}

bool remote_read(int memory, uint64_t address, void *bytes, size_t size)
{
    return pread(memory, bytes, size, (off_t)address) == (ssize_t)size;
}

bool remote_write(int memory, uint64_t address, const void *bytes, size_t size)
{
    return pwrite(memory, bytes, size, (off_t)address) == (ssize_t)size;
}

/* The kernel's memcpy() splits some shorter lengths in two. */
bool remote_store(int memory, uint64_t address, const uint8_t bytes[REMOTE_STORE_BYTES])
{
    return remote_write(memory, address, bytes, REMOTE_STORE_BYTES);
}

#ifdef __x86_64__

#define RED_ZONE_BYTES 128
#define SYSCALL_BYTES 2
#define STOP_TIMEOUT_NS (5 * NS_PER_S)
#define RUNNING_TIMEOUT_NS (20 * NS_PER_MS)
#define MOST_RUNNING_TRIED 2
#define STOP_AT_SYSCALL (SIGTRAP | 0x80)
#define STOP_AT_INTERRUPT (SIGTRAP | PTRACE_EVENT_STOP << 8)
#define GET_SYSCALL_DISPATCH 0x4211 /* PTRACE_GET_SYSCALL_USER_DISPATCH_CONFIG, from Linux 6.4 */

/* What a system call leaves in rax for the kernel to restart it. */
enum {
    RESTART_IF_ASKED = -512,
    RESTART_ALWAYS = -513,
    RESTART_IF_UNHANDLED = -514,
    RESTART_BLOCK = -516,
};

/* The thread is stopped at each call. It gets to the tail only if the tracer has gone. */
/* clang-format off */
static const uint8_t stub_code[] = {
    0x0f, 0x05, 0x89, 0xc3, 0xeb, 0x02,             /* syscall; mov %eax, %ebx; jmp tail */
    0x0f, 0x05,                                     /* syscall */
    0x89, 0xdf, 0xb8, SYS_close, 0, 0, 0, 0x0f, 0x05, /* tail: close(%ebx) */
    0xbf, SIG_SETMASK, 0, 0, 0, 0x48, 0x89, 0xe6,   /* rt_sigprocmask(SIG_SETMASK, %rsp, */
    0xba, 0, 0, 0, 0, 0x41, 0xba, 8, 0, 0, 0,       /*                NULL, 8) */
    0xb8, SYS_rt_sigprocmask, 0, 0, 0, 0x0f, 0x05,
    0x48, 0x8d, 0x64, 0x24, 0x28,                   /* lea 40(%rsp), %rsp */
    0x58, 0x5b, 0x59, 0x5a, 0x5e, 0x5f,             /* pop rax, rbx, rcx, rdx, rsi, rdi */
    0x41, 0x58, 0x41, 0x59, 0x41, 0x5a, 0x41, 0x5b, /* pop r8 to r11 */
    0xc2, RED_ZONE_BYTES, 0,                        /* ret $128 */
};
/* clang-format on */
_Static_assert(sizeof stub_code == REMOTE_STUB_BYTES, "");

enum stub_offset {
    STUB_OPEN = 0, /* keeps the result, for the tail to close */
    STUB_CALL = 6,
    STUB_TAIL = 8,
    STUB_TAIL_CLOSE = 15,
    STUB_TAIL_MASK = 41,
};

/* On the thread's stack, below its red zone. */
struct stub_frame {
    uint64_t signal_mask;
    char scratch[32];
    uint64_t rax, rbx, rcx, rdx, rsi, rdi, r8, r9, r10, r11, rip;
};

struct remote_thread {
    pid_t pid, tid;
    int (*work)(struct remote_thread *thread, void *context);
    void *context;
    int result;
    bool held, running, filtered;
    bool lost; /* it stopped for something else: the stub has to take it back */
    int memory, fd;
    struct stat file;            /* what `fd` was given for; zeroes if we could not look */
    struct user_regs_struct own; /* its registers */
    uint64_t signal_mask, stub, frame;
    uint8_t covered[sizeof stub_code];
};

/* The stop's code, or 0. It is not collected: the signal of a stop that has been collected is lost
 * if the tracer dies, and the exit status of a command is not ours to take. */
static int await_stop(pid_t tid, uint64_t timeout_ns)
{
    for (uint64_t start_ns = clock_now_ns(), waited_ns = 0; waited_ns < timeout_ns;
         waited_ns = clock_now_ns() - start_ns) {
        siginfo_t info = {0};

        if (waitid(P_PID, (id_t)tid, &info, WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL) ||
            info.si_pid)
            return info.si_code == CLD_TRAPPED ? info.si_status : 0;
        if (waited_ns > 30 * NS_PER_US)
            nanosleep(&(struct timespec){.tv_nsec = 10 * NS_PER_US}, NULL);
    }
    return 0;
}

static bool step(struct remote_thread *thread)
{
    thread->lost = thread->lost || ptrace(PTRACE_SYSCALL, thread->tid, NULL, NULL) ||
                   await_stop(thread->tid, STOP_TIMEOUT_NS) != STOP_AT_SYSCALL;
    return !thread->lost;
}

static bool allows(const struct remote_thread *thread, enum stub_offset at, int number,
                   const uint64_t args[6])
{
    struct seccomp_data call = {number, AUDIT_ARCH_X86_64, thread->stub + at + SYSCALL_BYTES, {0}};

    memcpy(call.args, args, sizeof call.args);
    return !thread->filtered || syscall_filters_allow(thread->tid, &call);
}

static bool go_to(const struct remote_thread *thread, enum stub_offset at, int number,
                  const uint64_t args[6])
{
    struct user_regs_struct registers = thread->own;

    registers.rip = thread->stub + at;
    registers.rsp = thread->frame;
    registers.rax = (uint64_t)number;
    registers.orig_rax = UINT64_MAX; /* in no call, so there is none to restart */
    registers.rbx = (uint64_t)thread->fd;
    registers.rdi = args[0];
    registers.rsi = args[1];
    registers.rdx = args[2];
    registers.r10 = args[3];
    registers.r8 = args[4];
    registers.r9 = args[5];
    return !ptrace(PTRACE_SETREGS, thread->tid, NULL, &registers);
}

static long call(struct remote_thread *thread, enum stub_offset at, int number,
                 const uint64_t args[6])
{
    struct user_regs_struct registers;

    if (thread->lost || !thread->stub)
        return -EAGAIN;
    if (!allows(thread, at, number, args))
        return -ENOSYS;
    if (!go_to(thread, at, number, args) || !step(thread) || !step(thread) ||
        ptrace(PTRACE_GETREGS, thread->tid, NULL, &registers))
        return -EAGAIN;
    return (long)registers.rax;
}

static struct stub_frame frame_of(const struct remote_thread *thread)
{
    const struct user_regs_struct *own = &thread->own;
    struct stub_frame frame = {thread->signal_mask,
                               "",
                               own->rax,
                               own->rbx,
                               own->rcx,
                               own->rdx,
                               own->rsi,
                               own->rdi,
                               own->r8,
                               own->r9,
                               own->r10,
                               own->r11,
                               own->rip};
    int64_t result = (int64_t)own->rax;

    if ((int64_t)own->orig_rax >= 0 &&
        (result == RESTART_BLOCK ||
         (result >= RESTART_IF_UNHANDLED && result <= RESTART_IF_ASKED))) {
        frame.rax = result == RESTART_BLOCK ? SYS_restart_syscall : own->orig_rax;
        frame.rip -= SYSCALL_BYTES;
    }
    return frame;
}

/* A command may be held inside a call. One that has not begun is put off until its release. */
static bool leave_held_call(struct remote_thread *thread, bool *put_off)
{
    struct __ptrace_syscall_info info = {0};

    ptrace(PTRACE_GET_SYSCALL_INFO, thread->tid, sizeof info, &info);
    *put_off = info.op == PTRACE_SYSCALL_INFO_ENTRY;
    if ((info.op == PTRACE_SYSCALL_INFO_NONE && !step(thread)) ||
        ptrace(PTRACE_GETREGS, thread->tid, NULL, &thread->own))
        return false;
    if (*put_off) {
        thread->own.rax = thread->own.orig_rax;
        thread->own.orig_rax = UINT64_MAX;
        thread->own.rip -= SYSCALL_BYTES;
    }
    return true;
}

int remote_begin(struct remote_thread *thread, uint64_t stub)
{
    uint64_t dispatch[4] = {0}, all_signals = UINT64_MAX, none[6] = {0};
    bool put_off = false;

    thread->memory = remote_open(thread->tid);
    thread->filtered = proc_status(thread->tid, "Seccomp") > 0;
    ptrace(GET_SYSCALL_DISPATCH, thread->tid, sizeof dispatch, dispatch);
    if (thread->memory < 0 || (thread->held && !leave_held_call(thread, &put_off)) ||
        ptrace(PTRACE_GETSIGMASK, thread->tid, sizeof all_signals, &thread->signal_mask))
        return -EAGAIN;

    struct stub_frame frame = frame_of(thread);
    thread->frame = thread->own.rsp - RED_ZONE_BYTES - sizeof frame;
    thread->stub = stub;
    int result = 0;
    if (dispatch[0] || !allows(thread, STUB_TAIL_CLOSE, SYS_close, none) ||
        !allows(thread, STUB_TAIL_MASK, SYS_rt_sigprocmask,
                (uint64_t[6]){SIG_SETMASK, thread->frame, 0, sizeof all_signals}))
        result = -ENOSYS;
    else if (!remote_read(thread->memory, stub, thread->covered, sizeof stub_code) ||
             !remote_write(thread->memory, thread->frame, &frame, sizeof frame) ||
             !remote_write(thread->memory, stub, stub_code, sizeof stub_code) ||
             !go_to(thread, STUB_TAIL, 0, none))
        result = -EAGAIN;
    if (result) {
        thread->stub = 0;
        return result;
    }
    /* A handler that ran now would not interrupt the call in which the thread was. */
    ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof all_signals, &all_signals);
    return !put_off || step(thread) ? 0 : -EAGAIN;
}

static char *path_of_file(const struct remote_thread *thread)
{
    return mem_printf("/proc/%d/fd/%d", thread->tid, thread->fd);
}

static bool still_has_file(const struct remote_thread *thread)
{
    AUTO_FREE char *path = path_of_file(thread);
    struct stat now;

    return !thread->file.st_ino || (!stat(path, &now) && now.st_dev == thread->file.st_dev &&
                                    now.st_ino == thread->file.st_ino);
}

/* Once it is let go, the kernel restarts its call or delivers a signal, as it was about to. */
static void give_back(struct remote_thread *thread)
{
    int fd = thread->fd >= 0 && still_has_file(thread) ? thread->fd : -1;

    thread->fd = -1;
    if (fd >= 0)
        call(thread, STUB_TAIL_CLOSE, SYS_close, (uint64_t[6]){(uint64_t)fd});
    if (thread->stub && !thread->lost &&
        !ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof thread->signal_mask, &thread->signal_mask) &&
        !ptrace(PTRACE_SETREGS, thread->tid, NULL, &thread->own))
        remote_write(thread->memory, thread->stub, thread->covered, sizeof stub_code);
    mem_auto_close(&thread->memory);
}

/* The kernel aborts a restartable sequence only if it sees the thread resume there. */
static bool in_restartable_sequence(const struct remote_thread *thread)
{
    struct __ptrace_rseq_configuration area = {0};
    struct {
        uint64_t version, start, size;
    } sequence;
    uint64_t current;

    ptrace(PTRACE_GET_RSEQ_CONFIGURATION, thread->tid, sizeof area, &area);
    return area.rseq_abi_pointer &&
           proc_peek(thread->tid, area.rseq_abi_pointer + 8, &current, sizeof current) && current &&
           proc_peek(thread->tid, current, &sequence, sizeof sequence) &&
           thread->own.rip - sequence.start < sequence.size;
}

/* Has a timer send a signal when it next finds the thread in its own code, so that no system call
 * is cut short. The signal does nothing if it is delivered. Returns the timer. */
static int signal_in_own_code(pid_t tid, int *signal)
{
    uint64_t taken = thread_signals(tid, "SigCgt") | thread_signals(tid, "SigBlk");
    struct perf_event_attr attr = {.exclude_kernel = true};

    *signal = taken >> (SIGURG - 1) & 1 ? SIGWINCH : SIGURG;
    int fd = taken >> (*signal - 1) & 1 ? -1 : thread_timer_open(tid, attr);
    if (fd >= 0 && !fcntl(fd, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, tid}) &&
        !fcntl(fd, F_SETSIG, *signal))
        fcntl(fd, F_SETFL, O_ASYNC);
    return fd;
}

static bool stop_thread(struct remote_thread *thread)
{
    uint64_t end_ns = clock_now_ns() + (thread->running ? RUNNING_TIMEOUT_NS : STOP_TIMEOUT_NS);
    int wanted = STOP_AT_INTERRUPT, stop = 0;
    AUTO_CLOSE int timer = thread->running ? signal_in_own_code(thread->tid, &wanted) : -1;
    struct thread_place place;

    if (thread->running ? timer < 0
                        : !thread_place_read(thread->tid, &place) ||
                              !thread_place_restarts_unseen(thread->tid, &place) ||
                              ptrace(PTRACE_INTERRUPT, thread->tid, NULL, NULL))
        return false;
    for (uint64_t now_ns; (now_ns = clock_now_ns()) < end_ns;) {
        stop = await_stop(thread->tid, end_ns - now_ns);
        /* Anything but a signal on its way to the thread is a stop that somebody else wants. */
        if (stop == wanted || !stop || stop >= NSIG)
            break;
        ptrace(PTRACE_CONT, thread->tid, NULL, (long)stop);
    }
    if (stop != wanted || ptrace(PTRACE_GETREGS, thread->tid, NULL, &thread->own))
        return false;
    /* Some calls give up at any stop, though no handler has run. */
    if (!thread->running && (int64_t)thread->own.orig_rax >= 0 &&
        (int64_t)thread->own.rax == -EINTR) {
        thread->own.rax = (uint64_t)RESTART_IF_UNHANDLED;
        ptrace(PTRACE_SETREGS, thread->tid, NULL, &thread->own);
    }
    return !in_restartable_sequence(thread);
}

/* The end of this thread lets the other go, in whatever state, as PTRACE_DETACH could not. */
static void *seize_and_work(void *argument)
{
    struct remote_thread *thread = argument;

    if (ptrace(PTRACE_SEIZE, thread->tid, NULL, PTRACE_O_TRACESYSGOOD)) {
        thread->result = errno == EPERM && proc_is_alive(thread->pid) ? -EPERM : -EAGAIN;
    } else if (!threads_are_traced(thread->pid, thread->tid) && stop_thread(thread)) {
        thread->result = thread->work(thread, thread->context);
        give_back(thread);
        if (!thread->lost)
            ptrace(PTRACE_DETACH, thread->tid, NULL, NULL);
    }
    return NULL;
}

static int try_thread(struct remote_thread thread, pid_t tid, bool running)
{
    pthread_t helper;

    thread.tid = tid;
    thread.running = running;
    if (!thread_start(&helper, seize_and_work, &thread))
        pthread_join(helper, NULL);
    return thread.result;
}

int remote_borrow(pid_t pid, int (*work)(struct remote_thread *thread, void *context),
                  void *context)
{
    struct remote_thread thread = {.pid = pid,
                                   .tid = pid,
                                   .work = work,
                                   .context = context,
                                   .result = -EAGAIN,
                                   .memory = -1,
                                   .fd = -1};
    struct pids threads = {0}, running = {0};
    struct thread_place place;
    int result = -EAGAIN;

    if (proc_status(pid, "TracerPid") == gettid()) {
        thread.held = true;
        result = work(&thread, context);
        give_back(&thread);
        return result;
    }
    proc_list_threads(pid, &threads);
    /* The main thread last. While that is traced, the kernel queues even the signals that the
     * process ignores, and wakes another thread for them. */
    for (size_t i = threads.count; result == -EAGAIN && i-- > 0;) {
        if (!thread_place_read(threads.items[i], &place))
            continue;
        if (place.running) {
            vec_push(&running, threads.items[i]);
        } else if (thread_place_restarts_unseen(threads.items[i], &place)) {
            result = try_thread(thread, threads.items[i], false);
            break;
        }
    }
    for (size_t i = 0; result == -EAGAIN && i < running.count && i < MOST_RUNNING_TRIED; i++)
        result = try_thread(thread, running.items[i], true);
    vec_free(&threads);
    vec_free(&running);
    return result;
}

pid_t remote_tid(const struct remote_thread *thread)
{
    return thread->tid;
}

bool remote_is_stub(const uint8_t *bytes)
{
    return !memcmp(bytes, stub_code, sizeof stub_code);
}

static uint64_t scratch_of(const struct remote_thread *thread)
{
    return thread->frame + offsetof(struct stub_frame, scratch);
}

/* It is looked at before it is opened, which for a device or a pipe would have effects. */
static int open_memory_file(struct remote_thread *thread, const char *name)
{
    AUTO_FREE char *theirs = path_of_file(thread);
    AUTO_CLOSE int found = open(theirs, O_PATH | O_CLOEXEC);
    AUTO_FREE char *ours = mem_printf("/proc/self/fd/%d", found);
    AUTO_FREE char *wanted = mem_printf("/memfd:%s (deleted)", name);
    char link[sizeof(struct stub_frame)] = "";
    struct stat status;

    if (found < 0 && errno != ENOENT)
        return -errno;
    if (readlink(ours, link, sizeof link - 1) < 0 || strcmp(link, wanted) != 0 ||
        fstat(found, &status) || status.st_nlink || status.st_size) {
        thread->fd = -1;
        return -EAGAIN;
    }
    thread->file = status;
    int fd = open(ours, O_RDWR | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

long remote_memory_file(struct remote_thread *thread, const char *name)
{
    size_t size = strlen(name) + 1;

    if (thread->lost || size > sizeof(struct stub_frame){0}.scratch ||
        !remote_write(thread->memory, scratch_of(thread), name, size))
        return -EAGAIN;
    long fd =
        call(thread, STUB_OPEN, SYS_memfd_create, (uint64_t[6]){scratch_of(thread), MFD_CLOEXEC});
    thread->fd = fd < 0 ? -1 : (int)fd;
    return fd < 0 ? fd : open_memory_file(thread, name);
}

long remote_map(struct remote_thread *thread, uint64_t address, uint64_t size, int protection,
                int flags)
{
    int fd = flags & MAP_ANONYMOUS ? -1 : thread->fd;
    long result =
        call(thread, STUB_CALL, SYS_mmap,
             (uint64_t[6]){address, size, (uint64_t)protection, (uint64_t)flags, (uint64_t)fd});

    if (fd < 0 || still_has_file(thread))
        return result;
    if (result >= 0 && !(flags & MAP_FIXED))
        remote_unmap(thread, (uint64_t)result, size);
    return -EAGAIN;
}

long remote_unmap(struct remote_thread *thread, uint64_t address, uint64_t size)
{
    return call(thread, STUB_CALL, SYS_munmap, (uint64_t[6]){address, size});
}

long remote_reads_cycles(struct remote_thread *thread)
{
    long result = call(thread, STUB_CALL, SYS_prctl, (uint64_t[6]){PR_GET_TSC, scratch_of(thread)});
    int mode = 0;

    if (result < 0)
        return result;
    return remote_read(thread->memory, scratch_of(thread), &mode, sizeof mode) &&
           mode == PR_TSC_ENABLE;
}

#else

int remote_borrow(pid_t pid, int (*work)(struct remote_thread *thread, void *context),
                  void *context)
{
    (void)pid, (void)work, (void)context;
    return -EOPNOTSUPP;
}

pid_t remote_tid(const struct remote_thread *thread)
{
    (void)thread;
    return 0;
}

int remote_begin(struct remote_thread *thread, uint64_t stub)
{
    (void)thread, (void)stub;
    return -EOPNOTSUPP;
}

bool remote_is_stub(const uint8_t *bytes)
{
    (void)bytes;
    return false;
}

long remote_memory_file(struct remote_thread *thread, const char *name)
{
    (void)thread, (void)name;
    return -EOPNOTSUPP;
}

long remote_map(struct remote_thread *thread, uint64_t address, uint64_t size, int protection,
                int flags)
{
    (void)thread, (void)address, (void)size, (void)protection, (void)flags;
    return -EOPNOTSUPP;
}

long remote_unmap(struct remote_thread *thread, uint64_t address, uint64_t size)
{
    (void)thread, (void)address, (void)size;
    return -EOPNOTSUPP;
}

long remote_reads_cycles(struct remote_thread *thread)
{
    (void)thread;
    return -EOPNOTSUPP;
}

#endif
