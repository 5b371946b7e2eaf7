/* Finds the preset for a program by what its files hold, whatever they are called. */
#pragma once

#include "cli/presets/shelf.h"

#include <sys/types.h>

/* Each returns one of the shelf's, or NULL. A program with markers of its own gets none, and
 * neither does one that lacks something that the preset selects. */
struct preset *recognise_process(const struct preset_shelf *shelf, pid_t pid);
/* `command` is as it would be typed. */
struct preset *recognise_command(const struct preset_shelf *shelf, const char *command);
