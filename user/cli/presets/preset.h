/* A preset says what to trace in one program. It is a file of `key = value` lines: see
 * docs/presets.md. */
#pragma once

#include "cli/options.h"
#include "plan/selector.h"

#define PRESET_MAX_BYTES 65536

/* All zeroes is empty. */
struct preset {
    char *name, *description;
    char *library;       /* the start of the name of a library to look in too, or NULL */
    VEC(char *) symbols; /* a file that defines them all is this program */
    struct selection selection;
    VEC(char *) values; /* what the selection may point at */
};

/* Adds to `preset`. Errors name `path` and the line. */
int preset_parse(const char *text, size_t size, const char *path, struct preset *preset,
                 struct error *err);
void preset_free(struct preset *preset);
