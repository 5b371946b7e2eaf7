/* A snapshot of a profile in Prometheus's text format (docs/prometheus.md). It keeps nothing of the
 * profile, so another thread may write it while events go on arriving.
 *
 * From one update to the next no counter goes down and no series changes its meaning. */
#pragma once

#include "profile/profile.h"

#include <stdio.h>

/* Label sets of each kind: scopes, instants and values. The excess is summed as "(other)". */
#define METRICS_MOST_SERIES 1000
#define METRICS_LABEL_BYTES 256

struct metrics;

struct metrics *metrics_new(void);
void metrics_free(struct metrics *metrics);

/* Always with the same profile, which is not split and never reset. */
void metrics_update(struct metrics *metrics, const struct profile *profile, size_t processes);

void metrics_write(const struct metrics *metrics, FILE *out);
