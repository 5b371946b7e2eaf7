#include "cli/message.h"
#include "cli/resolve.h"
#include "patch/leftovers.h"

#include <errno.h>

struct unpatch_run {
    struct process_choice processes;
};

static const struct option_spec options[] = {
    {"pid", 'p', "PID|NAME", "Only these processes. Repeatable, or a list with commas.",
     OPTION(option_processes, struct unpatch_run, processes)},
    {0},
};

static void unpatch_free(struct unpatch_run *run)
{
    process_choice_free(&run->processes);
}

/* Returns whether nothing is left that it should have removed. */
static bool unpatch_process(pid_t pid, const struct maps *maps, bool *found)
{
    AUTO_FREE char *name = proc_name(pid);
    struct sweep sweep = {0};
    int result = leftovers_sweep(pid, maps, &sweep);

    leftovers_erase_stubs(pid, maps);
    *found |= sweep.restored || sweep.held || sweep.stuck || result;
    if (sweep.restored)
        message_note("removed %zu patches from %s (%d)", sweep.restored, name, pid);
    if (sweep.held)
        message_note("left %zu patches in %s (%d): a running scopetop is using them", sweep.held,
                     name, pid);
    if (sweep.stuck)
        message_error("a breakpoint is in the way of %zu patches in %s (%d); try again once the "
                      "debugger or tracer has gone",
                      sweep.stuck, name, pid);
    if (result == -EBUSY)
        message_error("another scopetop is patching %s (%d), and seems to be stopped; end it, and "
                      "try again",
                      name, pid);
    else if (result == -EACCES)
        message_error("may not change the code of %s (%d); run as root", name, pid);
    return !sweep.stuck && (!result || result == -ESRCH);
}

static int run_unpatch(int argc, char **argv)
{
    AUTO(unpatch_free) struct unpatch_run run = {0};
    AUTO(options_free) struct arguments arguments = {0};
    int status = options_parse(&unpatch_command, argc, argv, &run, &arguments);
    struct error err;
    bool found = false, clean = true;
    size_t denied = 0;

    if (status != OPTIONS_PARSED)
        return status;
    if (arguments.operands.count)
        return message_usage(&unpatch_command, "unexpected '%s'; for a process, write -p %s",
                             arguments.operands.items[0], arguments.operands.items[0]);
    if (resolve_names(&run.processes, true, &err) < 0)
        return message_error("%s", err.text);

    bool all = !run.processes.ids.count;
    if (all)
        proc_list(&run.processes.ids);
    vec_each (pid, &run.processes.ids) {
        AUTO(maps_free) struct maps maps = {0};
        int result = maps_read(*pid, &maps, &err);

        if (result && !all)
            return message_error("%s", err.text);
        denied += result == -EACCES || result == -EPERM;
        if (!result)
            clean &= unpatch_process(*pid, &maps, &found);
    }
    if (denied)
        message_note("%zu processes could not be looked at; run as root to include them", denied);
    else if (!found)
        message_note("no patches were left");
    return clean ? EXIT_OK : EXIT_FAILED;
}

const struct command unpatch_command = {
    .name = "unpatch",
    .summary = "remove the patches that a killed scopetop has left",
    .usage = (const char *const[]){"[-p PID]", NULL},
    .description = "A run with --patch restores the target's code when it ends. If it is killed, "
                   "its jumps stay, idle, at a nanosecond or two a call. This restores the code of "
                   "every such process. It leaves alone what a running scopetop is using.",
    .groups = (const struct option_group[]){{"Options", options, 0}, {0}},
    .examples =
        (const struct example[]){
            {"scopetop unpatch", "Every process."},
            {"scopetop unpatch -p redis-server", "One program's."},
            {0},
        },
    .run = run_unpatch,
};
