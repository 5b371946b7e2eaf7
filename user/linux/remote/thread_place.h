/* Where the threads of an x86-64 process are, and where they will resume, found without stopping
 * any of them. */
#pragma once

#include "base/map.h"

#include <stdbool.h>
#include <sys/types.h>

#define PLACE_NO_CALL (-1)

/* As /proc/TID/syscall has it. The rest is known only for a thread that is not running. */
struct thread_place {
    bool running;
    long call; /* the system call in which it sleeps, or PLACE_NO_CALL */
    uint64_t args[6], sp, pc;
};

bool thread_place_parse(const char *text, struct thread_place *place);
/* False if the thread has gone. */
bool thread_place_read(pid_t tid, struct thread_place *place);

/* Whether it sleeps in a call that has done nothing yet, and goes on as before once restarted. */
bool thread_place_restarts_unseen(pid_t tid, const struct thread_place *place);

/* A bit for each signal, from signal 1 on, in a field of /proc/TID/status such as "SigCgt". */
uint64_t thread_signals(pid_t tid, const char *field);

/* Whether any thread of the process is under ptrace, but for `except`, which may be 0. */
bool threads_are_traced(pid_t pid, pid_t except);

/* Takes out of `addresses`, which are the keys (address, 0), each one at which a thread is now or a
 * signal handler will return. False if some thread could not be looked at. */
bool threads_exclude_resume_points(pid_t pid, struct map *addresses);
