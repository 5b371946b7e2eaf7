#include "linux/launch.h"

#include "base/mem.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#ifdef __x86_64__
#define PROGRAM_COUNTER rip
#define BREAKPOINT 0xccL
#else
#define PROGRAM_COUNTER pc
#define BREAKPOINT 0xd4200000L
#endif

struct failure {
    int code;
    bool at_exec;
};

static void become(char *const *command, int output_fd, int report_fd)
{
    struct failure failure = {0};
    sigset_t none;

    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (output_fd > 0) {
        /* Off the terminal: it can neither write on the screen nor be hung up with it. */
        setsid();
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
        dup2(output_fd, STDOUT_FILENO);
        dup2(output_fd, STDERR_FILENO);
    }
    if (!ptrace(PTRACE_TRACEME, 0, NULL, NULL)) {
        execvp(command[0], command);
        failure.at_exec = true;
    }
    failure.code = errno;
    _exit(write(report_fd, &failure, sizeof failure) < 0 ? 126 : 127);
}

/* Passes on other signals. Returns false if the child ended, and has been reaped. */
static bool wait_for_trap(pid_t pid)
{
    for (int status;;) {
        if (waitpid(pid, &status, 0) < 0) {
            if (errno == EINTR)
                continue;
            return false;
        }
        if (!WIFSTOPPED(status))
            return false;
        if (WSTOPSIG(status) == SIGTRAP)
            return true;
        ptrace(PTRACE_CONT, pid, NULL, (void *)(long)WSTOPSIG(status));
    }
}

static uint64_t entry_point(pid_t pid)
{
    AUTO_FREE char *path = mem_printf("/proc/%d/auxv", pid);
    AUTO_FCLOSE FILE *file = fopen(path, "re");

    for (Elf64_auxv_t entry; file && fread(&entry, sizeof entry, 1, file) == 1;)
        if (entry.a_type == AT_ENTRY)
            return entry.a_un.a_val;
    return 0;
}

static int run_to_entry(pid_t pid, const char *name, struct error *err)
{
    struct user_regs_struct registers;
    struct iovec vector = {&registers, sizeof registers};
    uint64_t entry = entry_point(pid);

    /* With the breakpoint in, it must not outlive us. */
    ptrace(PTRACE_SETOPTIONS, pid, NULL, (void *)PTRACE_O_EXITKILL);
    if (ptrace(PTRACE_GETREGSET, pid, (void *)NT_PRSTATUS, &vector) ||
        vector.iov_len != sizeof registers || !entry) {
        launch_cancel(pid);
        return error_set(err, -ENOEXEC, "cannot trace %s: only readable 64-bit programs can be",
                         name);
    }
    if (registers.PROGRAM_COUNTER == entry)
        return 0;

    long code = ptrace(PTRACE_PEEKTEXT, pid, (void *)entry, NULL);
    ptrace(PTRACE_POKETEXT, pid, (void *)entry, (void *)((code & ~0xffffffffL) | BREAKPOINT));
    ptrace(PTRACE_CONT, pid, NULL, NULL);
    if (!wait_for_trap(pid))
        return error_set(err, -ECHILD, "%s ended before it reached main; run it alone to see why",
                         name);
    ptrace(PTRACE_POKETEXT, pid, (void *)entry, (void *)code);
    ptrace(PTRACE_GETREGSET, pid, (void *)NT_PRSTATUS, &vector);
    /* Otherwise a library's constructor called exec, and this is the start of another program. */
    if (registers.PROGRAM_COUNTER - entry <= 1) {
        registers.PROGRAM_COUNTER = entry;
        ptrace(PTRACE_SETREGSET, pid, (void *)NT_PRSTATUS, &vector);
    }
    return 0;
}

int launch_start(char *const *command, int output_fd, pid_t *pid, struct error *err)
{
    struct failure failure = {ECHILD, true};
    int pipe_fds[2];

    if (pipe2(pipe_fds, O_CLOEXEC))
        return error_set(err, -errno, "cannot start %s: %s", command[0], strerror(errno));
    AUTO_CLOSE int report_fd = pipe_fds[0];
    pid_t child = fork();
    if (!child)
        become(command, output_fd, pipe_fds[1]);
    failure.code = child < 0 ? errno : ECHILD;
    close(pipe_fds[1]);

    if (child > 0 && wait_for_trap(child)) {
        int result = run_to_entry(child, command[0], err);

        *pid = result ? 0 : child;
        return result;
    }
    if (read(report_fd, &failure, sizeof failure) > 0 && !failure.at_exec)
        return error_set(err, -failure.code,
                         "cannot hold %s until its probes are in: ptrace: %s; start it yourself "
                         "and use -p",
                         command[0], strerror(failure.code));
    return error_set(err, -failure.code, "cannot run '%s': %s; check its path and its permissions",
                     command[0], strerror(failure.code));
}

void launch_release(pid_t pid)
{
    ptrace(PTRACE_DETACH, pid, NULL, NULL);
}

void launch_cancel(pid_t pid)
{
    kill(pid, SIGKILL);
    while (waitpid(pid, NULL, 0) < 0 && errno == EINTR)
        ;
}
