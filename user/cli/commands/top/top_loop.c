/* One thread waits for events, keys, signals and room in the terminal. Each turn does a bounded
 * amount of each, and a frame is skipped while the one before is still on its way. */
#include "cli/commands/top/top_run.h"

#include "base/clock.h"
#include "base/thread.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#define KEYS_PER_TURN 32
#define READING_NS (40 * NS_PER_MS) /* of a recording, between looks at the keys */
#define FIRST_FIGURES_NS (500 * NS_PER_MS)

enum {
    WAIT_KEYS,
    WAIT_OUTPUT,
    WAIT_COUNT,
};

static struct nonblocking_writer *writer_of(struct top_run *run)
{
    return run->terminal ? terminal_writer(run->terminal) : &run->text;
}

static uint64_t stream_now_ns(const struct top_run *run)
{
    return run->loop.session ? session_now_ns(run->loop.session) : top_model(run->top)->now_ns;
}

static void *detach(void *session)
{
    session_free(session);
    return NULL;
}

void top_stop_session(struct top_run *run, const char *ending)
{
    if (!run->loop.session)
        return;
    session_stop(run->loop.session);
    top_end(run->top, ending);
    command_output_show(&run->output, run->top);
    /* The probes go at once, though the figures may stay for hours; some kernels take minutes. */
    run->detaching = thread_start(&run->detacher, detach, run->loop.session) == 0;
    if (!run->detaching)
        session_free(run->loop.session);
    run->loop.session = NULL;
    run->stale = true;
}

void top_print_frame(struct top_run *run)
{
    struct winsize window = {0};
    AUTO_FREE char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    if (!out)
        abort();
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
    top_print(run->top, window.ws_col, run->screen.ascii, run->told, out);
    fclose(out);
    run->told = top_model(run->top)->message_total;
    nonblocking_write(&run->text, text, size);
}

void top_fit(struct top_run *run)
{
    terminal_fit(run->terminal, &run->screen);
    top_resize(run->top, run->screen.width, run->screen.height);
    run->stale = true;
}

static void suspend(struct top_run *run)
{
    sigset_t stop;

    terminal_leave(run->terminal);
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    signal(SIGTSTP, SIG_DFL);
    raise(SIGTSTP);
    pthread_sigmask(SIG_UNBLOCK, &stop, NULL);
    pthread_sigmask(SIG_BLOCK, &stop, NULL);
    terminal_enter(run->terminal);
    top_fit(run);
}

void top_take_signal(struct top_run *run, int signal)
{
    if (signal == SIGTSTP) {
        suspend(run);
    } else if (signal == SIGCONT) {
        /* After SIGSTOP, the shell has had the terminal. */
        terminal_leave(run->terminal);
        terminal_enter(run->terminal);
        top_fit(run);
    } else if (signal == SIGWINCH) {
        top_fit(run);
    }
}

/* Returns whether more may be waiting. */
static bool take_keys(struct top_run *run)
{
    int key;

    for (int i = 0; i < KEYS_PER_TURN; i++) {
        if (!terminal_read_key(run->terminal, &run->screen, &key))
            return false;

        enum top_verdict verdict = top_press(run->top, key, stream_now_ns(run));
        run->stale = true;
        if (verdict == TOP_SUSPEND)
            suspend(run);
        else if (verdict == TOP_REPAINT)
            top_fit(run);
        else if ((run->verdict = verdict) != TOP_GO_ON)
            return false;
    }
    return true;
}

static void read_recording(struct top_run *run)
{
    uint64_t until_ns = clock_now_ns() + READING_NS;

    while (recording_step(run->recording, top_sink(run->top)) && clock_now_ns() < until_ns)
        continue;
    top_set_progress(run->top, recording_progress(run->recording));
    run->stale = true;
}

static void end_interval(struct top_run *run)
{
    /* While the reader of plain text is behind, the interval grows, so that no call is left out. */
    if (!run->terminal && nonblocking_is_busy(&run->text))
        return;
    top_advance(run->top, stream_now_ns(run));
    if (run->terminal)
        command_output_show(&run->output, run->top);
    else
        top_print_frame(run);
    run->stale = true;
}

static void show(struct top_run *run)
{
    if (!run->terminal || !run->stale || nonblocking_is_busy(writer_of(run)))
        return;
    screen_resize(&run->screen, run->screen.width, run->screen.height);
    top_draw(run->top, &run->screen);
    terminal_show(run->terminal, &run->screen);
    run->stale = false;
}

static bool goes_on(struct top_run *run)
{
    return run->verdict == TOP_GO_ON && loop_goes_on(&run->loop) && !writer_of(run)->failure &&
           (run->terminal || !top_model(run->top)->stopped);
}

void top_loop(struct top_run *run)
{
    const struct model *model = top_model(run->top);
    uint64_t due_ns = clock_now_ns() +
                      (run->terminal ? MIN(run->interval_ns, FIRST_FIGURES_NS) : run->interval_ns);
    bool more_keys = false, had_probes = model->probes.count;

    if (run->terminal)
        top_fit(run);
    loop_limit(&run->loop, run->duration_ns);
    while (goes_on(run)) {
        const struct nonblocking_writer *writer = writer_of(run);
        bool reading = run->recording && !model->stopped;

        show(run);
        struct pollfd fds[WAIT_COUNT] = {
            [WAIT_KEYS] = {run->terminal ? terminal_input_fd(run->terminal) : -1, POLLIN, 0},
            [WAIT_OUTPUT] = {nonblocking_is_busy(writer) ? writer->fd : -1, POLLOUT, 0},
        };
        uint64_t until_ns = more_keys || reading ? 0 : run->loop.session ? due_ns : UINT64_MAX;
        struct turn turn = loop_turn(&run->loop, fds, WAIT_COUNT, until_ns);
        uint64_t now_ns = clock_now_ns();
        if (reading)
            read_recording(run);
        if (turn.target_ended)
            top_stop_session(run, "TARGET ENDED");
        run->stale |= top_notice_events(run->top);
        nonblocking_flush(writer_of(run), 0);

        /* Functions that were chosen by sampling get their first figures early too. */
        if (!had_probes && model->probes.count && run->terminal)
            due_ns = now_ns + MIN(run->interval_ns, FIRST_FIGURES_NS);
        had_probes = model->probes.count;
        if (run->loop.session && now_ns >= due_ns && now_ns < run->loop.deadline_ns) {
            end_interval(run);
            due_ns = (now_ns - due_ns < run->interval_ns / 2 ? due_ns : now_ns) + run->interval_ns;
        }
        top_take_signal(run, turn.signal);
        /* A terminal can hang up without SIGHUP, and then polls readable for ever. */
        if (fds[WAIT_KEYS].revents & ~POLLIN)
            run->loop.interrupted = true;
        else if (fds[WAIT_KEYS].revents || more_keys)
            more_keys = take_keys(run);
    }
}
