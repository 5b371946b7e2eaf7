/* Turns what a request names into what a session takes: names into processes, a unit or a container
 * into its cgroup, and the target into its preset. */
#pragma once

#include "cli/loop.h"
#include "cli/request.h"

/* Call it after request_finish() and before session_start(). With --wait it waits in `loop`. */
int resolve_request(struct trace_request *request, struct loop *loop, struct error *err);

/* Adds the processes of each name to the ids. `each` is as for by_name_find(). */
int resolve_names(struct process_choice *choice, bool each, struct error *err);
