/* The command is followed from one system call to the next. Nothing is written into it, so its
 * constructors may fork and exec, and it just runs on if the tracer dies. */
#include "linux/launch.h"

#include "base/mem.h"
#include "linux/proc.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#define STOP_AT_EXEC (SIGTRAP | PTRACE_EVENT_EXEC << 8)
#define STOP_AT_SYSCALL (SIGTRAP | 0x80)

struct range {
    uint64_t start, end;
};

/* Where the program or its dynamic linker lies. */
struct layout {
    struct range code;
    struct range relro; /* made read-only once it is relocated; may be empty */
};

static void become(char *const *command, const struct account *account, int output_fd, int go_fd,
                   int report_fd)
{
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
    /* The pipe closes when the parent has seized us, or has died. */
    bool ready = read(go_fd, (char[1]){0}, 1) >= 0 && (!account || account_become(account) == 0);
    if (ready)
        execvp(command[0], command);

    int code = ready ? errno : -errno;
    _exit(write(report_fd, &code, sizeof code) < 0 ? 126 : 127);
}

/* Passes on signals and stops. Returns false if the child ended, and has been reaped. */
static bool wait_for(pid_t pid, int stop, enum __ptrace_request resume)
{
    for (int status;;) {
        if (waitpid(pid, &status, 0) < 0) {
            if (errno == EINTR)
                continue;
            return false;
        }
        if (!WIFSTOPPED(status))
            return false;
        if (status >> 8 == stop)
            return true;

        int event = status >> 16;
        if (event == PTRACE_EVENT_STOP && WSTOPSIG(status) != SIGTRAP)
            ptrace(PTRACE_LISTEN, pid, NULL, NULL);
        else
            ptrace(resume, pid, NULL, (void *)(long)(event ? 0 : WSTOPSIG(status)));
    }
}

static uint64_t auxiliary_value(pid_t pid, uint64_t type)
{
    AUTO_FREE char *path = mem_printf("/proc/%d/auxv", pid);
    AUTO_FCLOSE FILE *file = fopen(path, "re");

    for (Elf64_auxv_t entry; file && fread(&entry, sizeof entry, 1, file) == 1;)
        if (entry.a_type == type)
            return entry.a_un.a_val;
    return 0;
}

static struct layout read_layout(pid_t pid, uint64_t headers, uint64_t count, uint64_t bias)
{
    struct layout layout = {0};
    Elf64_Phdr header;

    for (uint64_t i = 0;
         i < count && proc_peek(pid, headers + i * sizeof header, &header, sizeof header); i++) {
        if (header.p_type == PT_PHDR)
            bias = headers - header.p_vaddr;

        struct range range = {bias + header.p_vaddr, bias + header.p_vaddr + header.p_memsz};
        if (header.p_type == PT_GNU_RELRO)
            layout.relro = range;
        else if (header.p_type == PT_LOAD && header.p_flags & PF_X)
            layout.code = range;
    }
    return layout;
}

static bool overlap(struct range a, struct range b)
{
    return a.start < b.end && b.start < a.end;
}

static bool protects(const struct __ptrace_syscall_info *call, const struct layout *layout)
{
    const uint64_t *args = call->entry.args;

    return call->entry.nr == SYS_mprotect && args[2] == PROT_READ &&
           overlap((struct range){args[0], args[0] + args[1]}, layout->relro);
}

/* A dynamic linker relocates the program after its libraries, then protects it, and only then runs
 * constructors. glibc's does the same to itself next, which serves for a program without RELRO. */
static bool run_until_linked(pid_t pid)
{
    uint64_t base = auxiliary_value(pid, AT_BASE);
    Elf64_Ehdr head;

    if (!base || !proc_peek(pid, base, &head, sizeof head))
        return true;
    struct layout linker = read_layout(pid, base + head.e_phoff, head.e_phnum, base);
    struct layout program =
        read_layout(pid, auxiliary_value(pid, AT_PHDR), auxiliary_value(pid, AT_PHNUM), 0);

    for (bool protecting = false; linker.relro.end || program.relro.end;) {
        struct __ptrace_syscall_info call = {0};

        ptrace(PTRACE_SYSCALL, pid, NULL, NULL);
        if (!wait_for(pid, STOP_AT_SYSCALL, PTRACE_SYSCALL))
            return false;
        ptrace(PTRACE_GET_SYSCALL_INFO, pid, (void *)sizeof call, &call);

        struct range caller = {call.instruction_pointer, call.instruction_pointer + 1};
        if (protecting || !overlap(caller, linker.code))
            break;
        /* That call is let through, so that the kernel finds each semaphore in one place only. */
        protecting = call.op == PTRACE_SYSCALL_INFO_ENTRY &&
                     (protects(&call, &program) || protects(&call, &linker));
    }
    return true;
}

static int hold(pid_t pid, const char *name, struct error *err)
{
    struct user_regs_struct registers;
    struct iovec vector = {&registers, sizeof registers};

    if (ptrace(PTRACE_GETREGSET, pid, (void *)NT_PRSTATUS, &vector) ||
        vector.iov_len != sizeof registers || !auxiliary_value(pid, AT_ENTRY)) {
        launch_cancel(pid);
        return error_set(
            err, -ENOEXEC, "cannot trace %s: %s", name,
            vector.iov_len != sizeof registers
                ? "it is 32-bit code; scopetop traces 64-bit x86 and arm64 programs"
                : "its memory cannot be read; make the program readable, or run as root");
    }
    if (!run_until_linked(pid))
        return error_set(err, -ECHILD, "%s ended before it reached main; run it alone to see why",
                         name);
    return 0;
}

static bool open_pipe(int *in, int *out)
{
    int fds[2] = {-1, -1};
    bool opened = !pipe2(fds, O_CLOEXEC);

    *in = fds[0];
    *out = fds[1];
    return opened;
}

static void close_end(int *fd)
{
    close(*fd);
    *fd = -1;
}

int launch_start(char *const *command, const struct account *account, int output_fd, pid_t *pid,
                 struct error *err)
{
    AUTO_CLOSE int go_in = -1, go_out = -1, report_in = -1, report_out = -1;
    int code = ECHILD;
    pid_t child = -1;

    if (open_pipe(&go_in, &go_out) && open_pipe(&report_in, &report_out))
        child = fork();
    if (child < 0)
        return error_set(err, -errno, "cannot start %s: %s", command[0], strerror(errno));
    if (!child) {
        close(go_out);
        become(command, account, output_fd, go_in, report_out);
    }
    if (ptrace(PTRACE_SEIZE, child, NULL, (void *)(PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD))) {
        code = errno;
        launch_cancel(child);
        return error_set(err, -code,
                         "cannot hold %s until its probes are in: ptrace: %s; start it yourself "
                         "and use -p",
                         command[0], strerror(code));
    }
    close_end(&report_out);
    close_end(&go_out);

    if (wait_for(child, STOP_AT_EXEC, PTRACE_CONT)) {
        int result = hold(child, command[0], err);

        *pid = result ? 0 : child;
        return result;
    }
    if (read(report_in, &code, sizeof code) != sizeof code)
        code = ECHILD;
    if (code < 0)
        return error_set(err, code, "cannot start %s as %s: %s; only root can change user",
                         command[0], account ? account->name : "this user", strerror(-code));
    return error_set(err, -code, "cannot run '%s': %s; check its path and its permissions",
                     command[0], strerror(code));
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
