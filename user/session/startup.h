/* The steps of session_start() that decide what is traced, and refuse what cannot be. */
#pragma once

#include "session/control.h"

/* Checks the machine and the options, and chooses the marker mode and the rings. */
int startup_choose(struct control *control, struct program_options *options, struct error *err);

/* Plans the target's files. Fails if a selector finds nothing. */
int startup_plan(struct control *control, struct error *err);

/* For a heading. The caller frees it. */
char *startup_describe_target(const struct control *control, pid_t command_pid);
