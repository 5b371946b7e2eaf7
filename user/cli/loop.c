#include "cli/loop.h"

#include "base/clock.h"
#include "cli/message.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum {
    WAIT_EVENTS,
    WAIT_SIGNALS,
    WAIT_CALLER,
};

int loop_open(struct loop *loop, bool with_terminal, struct error *err)
{
    static const int of_terminal[] = {SIGWINCH, SIGTSTP, SIGCONT, SIGQUIT};
    struct sigaction hangup;
    sigset_t signals;

    /* A blocked SIGINT arrives even where a shell has ignored it for a background job. */
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGUSR1);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* nohup */
        sigaddset(&signals, SIGHUP);
    for (size_t i = 0; with_terminal && i < ARRAY_LEN(of_terminal); i++)
        sigaddset(&signals, of_terminal[i]);

    *loop = (struct loop){.signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK),
                          .deadline_ns = UINT64_MAX};
    if (loop->signal_fd < 0)
        return error_set(err, -errno, "cannot watch for signals: %m");
    sigaddset(&signals, SIGPIPE);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    return 0;
}

void loop_close(struct loop *loop)
{
    mem_auto_close(&loop->signal_fd);
    loop->signal_fd = -1;
}

void loop_limit(struct loop *loop, uint64_t duration_ns)
{
    loop->deadline_ns = duration_ns ? clock_now_ns() + duration_ns : UINT64_MAX;
}

bool loop_goes_on(const struct loop *loop)
{
    return !loop->interrupted && clock_now_ns() < loop->deadline_ns;
}

static int take_signal(struct loop *loop)
{
    struct signalfd_siginfo info;

    if (read(loop->signal_fd, &info, sizeof info) != sizeof info)
        return 0;

    int signal = (int)info.ssi_signo;
    if (signal == SIGUSR1 || signal == SIGWINCH || signal == SIGTSTP || signal == SIGCONT)
        return signal;
    loop->interrupted = true;
    return 0;
}

struct turn loop_turn(struct loop *loop, struct pollfd *fds, size_t count, uint64_t until_ns)
{
    struct pollfd all[WAIT_CALLER + LOOP_MAX_FDS] = {
        [WAIT_EVENTS] = {loop->session ? session_fd(loop->session) : -1, POLLIN, 0},
        [WAIT_SIGNALS] = {loop->signal_fd, POLLIN, 0},
    };
    uint64_t end_ns = MIN(until_ns, loop->deadline_ns), now_ns = clock_now_ns();
    uint64_t wait_ns = end_ns - MIN(end_ns, now_ns);
    struct turn turn = {0};

    for (size_t i = 0; i < count; i++)
        all[WAIT_CALLER + i] = (struct pollfd){fds[i].fd, fds[i].events, 0};
    ppoll(all, WAIT_CALLER + count, &(struct timespec){wait_ns / NS_PER_S, wait_ns % NS_PER_S},
          NULL);
    for (size_t i = 0; i < count; i++)
        fds[i].revents = all[WAIT_CALLER + i].revents;
    if (all[WAIT_SIGNALS].revents)
        turn.signal = take_signal(loop);
    turn.target_ended = loop->session && !session_drain(loop->session);
    return turn;
}

bool loop_sees_end(pid_t pid, int within_ms)
{
    AUTO_CLOSE int pid_fd = (int)syscall(SYS_pidfd_open, pid, 0);

    return pid_fd < 0 || poll(&(struct pollfd){pid_fd, POLLIN, 0}, 1, within_ms) > 0;
}

bool loop_await_end(struct loop *loop, pid_t pid)
{
    AUTO_CLOSE int pid_fd = (int)syscall(SYS_pidfd_open, pid, 0);
    struct pollfd end = {pid_fd, POLLIN, 0};

    loop_limit(loop, 0);
    while (pid_fd >= 0 && !end.revents && !loop->interrupted)
        loop_turn(loop, &end, 1, UINT64_MAX);
    return pid_fd < 0 || end.revents;
}

int loop_reap(pid_t pid)
{
    int status;

    if (waitpid(pid, &status, 0) < 0)
        return message_error("the command's exit status is not known: %s", strerror(errno));
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
