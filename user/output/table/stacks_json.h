/* The members of the JSON summary that come from stacks. */
#pragma once

#include "output/table/summary.h"

#include <jansson.h>

/* Adds "explanation" and "stacks" to the object of a slow call. */
void stacks_json_add_call(json_t *object, const struct profile *profile, const struct row *row,
                          const struct slow_call *call);

/* Writes the summary: the members of `root`, then those of the stacks. */
void stacks_json_write(json_t *root, const struct profile *profile, const struct view *view,
                       FILE *out);
