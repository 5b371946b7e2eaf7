#include "output/table/json_stream.h"

#include "base/macros.h"

#include <string.h>

static void put_bytes(struct json_stream *stream, const char *bytes, size_t size)
{
    fwrite_unlocked(bytes, 1, size, stream->out);
}

/* What lies deeper than this is indented no further. */
static void start_line(struct json_stream *stream, bool comma)
{
    static const char line[] = ",\n                                                ";

    put_bytes(stream, line + !comma, min_u64(2 + 2 * stream->depth, sizeof line - 1) - !comma);
}

static void put_value(struct json_stream *stream, json_t *value)
{
    if (value)
        json_dumpf(value, stream->out, JSON_ENCODE_ANY);
    else
        put_bytes(stream, "null", 4);
    json_decref(value);
}

static void put_text(struct json_stream *stream, const char *text)
{
    size_t plain = 0;

    while (text && text[plain] >= ' ' && text[plain] <= '~' && text[plain] != '"' &&
           text[plain] != '\\')
        plain++;
    if (!text || text[plain]) {
        put_value(stream, json_string(text));
        return;
    }
    putc_unlocked('"', stream->out);
    put_bytes(stream, text, plain);
    putc_unlocked('"', stream->out);
}

static void start_member(struct json_stream *stream, const char *key)
{
    if (stream->depth)
        start_line(stream, stream->has_members);
    stream->has_members = true;
    if (key) {
        put_text(stream, key);
        put_bytes(stream, ": ", 2);
    }
}

void json_stream_open(struct json_stream *stream, const char *key, char bracket)
{
    start_member(stream, key);
    putc_unlocked(bracket, stream->out);
    stream->depth++;
    stream->has_members = false;
}

void json_stream_close(struct json_stream *stream, char bracket)
{
    stream->depth--;
    if (stream->has_members)
        start_line(stream, false);
    stream->has_members = true;
    putc_unlocked(bracket, stream->out);
    if (!stream->depth)
        putc_unlocked('\n', stream->out);
}

void json_stream_text(struct json_stream *stream, const char *key, const char *text)
{
    start_member(stream, key);
    put_text(stream, text);
}

void json_stream_count(struct json_stream *stream, const char *key, uint64_t count)
{
    char digits[20], *end = digits + sizeof digits, *at = end;

    count = min_u64(count, INT64_MAX);
    do
        *--at = (char)('0' + count % 10);
    while (count /= 10);
    start_member(stream, key);
    put_bytes(stream, at, (size_t)(end - at));
}

void json_stream_value(struct json_stream *stream, const char *key, json_t *value)
{
    start_member(stream, key);
    put_value(stream, value);
}
