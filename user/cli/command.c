#include "cli/command.h"

#include <stddef.h>
#include <strings.h>

const struct command *const commands[] = {
    &top_command,   &stat_command, &record_command, &report_command,  &diff_command,
    &serve_command, &list_command, &doctor_command, &unpatch_command, NULL,
};

const struct command program_command = {
    .summary = "time the functions and marked scopes of a running program",
    .usage = (const char *const[]){"[COMMAND] [OPTIONS]", "help [COMMAND]", "--version", NULL},
    .description = "scopetop counts and times every call of the functions, USDT probe pairs and "
                   "markers that you choose, in a program that need not be rebuilt or restarted. "
                   "Without a command it runs top. Tracing needs root, or CAP_BPF and CAP_PERFMON.",
    .subcommands = commands,
    .examples =
        (const struct example[]){
            {"scopetop -p 1234", "Watch a process live; its hot functions are picked for you."},
            {"scopetop stat -p $(pidof redis-server) -f getCommand -f processCommand -d 5s --tree",
             "Time two functions for five seconds."},
            {"scopetop stat -- ./server --port 8080", "Start a program and time its markers."},
            {"scopetop record -p 1234 -f 'handle_*' -o run.rec", "Record until Ctrl-C."},
            {"scopetop report run.rec --format html -o run.html", "Make a page of a recording."},
            {"scopetop list ./server 'parse*'", "See what can be traced."},
            {0},
        },
};

const struct command *command_find(const char *name)
{
    for (size_t i = 0; commands[i]; i++) {
        if (strcasecmp(commands[i]->name, name) == 0)
            return commands[i];
    }
    return NULL;
}
