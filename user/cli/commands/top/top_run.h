/* One run of the live view, shared by the files of the top command. */
#pragma once

#include "cli/loop.h"
#include "cli/request.h"
#include "recording/recording.h"
#include "tui/term/terminal.h"
#include "tui/top.h"

#include <pthread.h>

/* A started command writes to a file, which can neither block it nor break when we have gone. */
struct command_output {
    int fd;
    char *path, *shown_path;
    bool temporary;
    off_t size_before, size_shown;
};

struct top_run {
    struct top *top;
    char *preset;
    uint64_t interval_ns, duration_ns;

    /* The source is the loop's session or the recording. The session passes to `detacher` once it
     * has stopped. */
    struct loop loop;
    struct recording *recording;
    pthread_t detacher;
    bool detaching;
    struct command_output output;

    /* Without a terminal, plain text goes to `text`. */
    struct terminal *terminal;
    struct screen screen;
    struct nonblocking_writer text;
    uint64_t told; /* the messages that it has had */

    enum top_verdict verdict;
    bool stale;
};

/* top_loop.c. Runs until the user, a signal or -d ends it; plain text ends with the stream too. */
void top_loop(struct top_run *run);
/* Stops the session if it is running, and starts to detach it. */
void top_stop_session(struct top_run *run, const char *ending);
void top_print_frame(struct top_run *run);
/* Sizes the screen to the terminal's window. */
void top_fit(struct top_run *run);
/* Acts on a `struct turn`'s signal. */
void top_take_signal(struct top_run *run, int signal);

/* top_picker.c. Needs a terminal. Returns 0 if the user gives up. */
pid_t top_pick_process(struct top_run *run);

/* top_output.c. With a NULL `path`, a new temporary file. */
int command_output_open(struct command_output *output, const char *path, struct error *err);
/* Gives the view the end of the file, if it has grown. */
void command_output_show(struct command_output *output, struct top *top);
/* Says where the output is, or removes a temporary file that will stay empty. */
void command_output_close(struct command_output *output, bool command_runs);

/* top_stat.c. The stat command that traces what is probed now. The caller frees it. */
char *top_stat_command(const struct trace_request *request, const struct top *top);
