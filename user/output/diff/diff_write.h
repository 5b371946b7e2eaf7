/* A diff as a table for people and as JSON (docs/diff.md). The caller checks the stream for write
 * errors. */
#pragma once

#include "output/diff/diff.h"

#include <stdio.h>

/* Without `all`, a scope that did not change takes one line, and one that did shows its main
 * figures and the others that moved. */
void diff_write_table(FILE *out, const struct diff *diff, bool all);
void diff_write_json(FILE *out, const struct diff *diff);
