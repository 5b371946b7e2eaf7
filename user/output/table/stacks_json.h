/* The members of the JSON summary that come from stacks. */
#pragma once

#include "output/table/json_stream.h"
#include "output/table/summary.h"

/* Many readers of JSON refuse deep nesting, so a deeper node has no children. */
#define STACKS_JSON_MOST_DEPTH 200

/* "explanation" and "stacks" of a slow call. */
void stacks_json_put_call(struct json_stream *json, const struct profile *profile,
                          const struct row *row, const struct slow_call *call);

/* Those of the whole document. */
void stacks_json_put(struct json_stream *json, const struct profile *profile,
                     const struct view *view);
