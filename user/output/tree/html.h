/* A profile as one page that needs no network: table, flame graph, histograms and slowest calls.
 * The caller checks the stream for write errors. */
#pragma once

#include "profile/profile.h"

#include <stdio.h>

void html_write(const struct profile *profile, FILE *out);
