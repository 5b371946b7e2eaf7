/* Writes an indented JSON document as it is made. A tree of the summary of 100,000 scopes would
 * take a gigabyte, and seconds to build. Within an array, each `key` is NULL. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct json_stream {
    FILE *out;
    uint32_t depth;
    bool has_members; /* the innermost object or array */
};

/* `bracket` is one of { [ } ]. */
void json_stream_open(struct json_stream *stream, const char *key, char bracket);
void json_stream_close(struct json_stream *stream, char bracket);

/* NULL is written as null. */
void json_stream_text(struct json_stream *stream, const char *key, const char *text);
/* Cut to 2^63 - 1, which is the most that many readers take. */
void json_stream_count(struct json_stream *stream, const char *key, uint64_t count);
/* Takes `value` over, and writes it on one line. NULL is written as null. */
void json_stream_value(struct json_stream *stream, const char *key, json_t *value);
