/* A profile as one page that needs no network: table, flame graph, histograms and slowest calls.
 * The caller checks the stream for write errors. */
#pragma once

#include "output/table/summary.h"

#include <stdio.h>

void html_write(FILE *out, const struct profile *profile, const struct view *view);
