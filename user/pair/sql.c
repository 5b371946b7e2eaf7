#include "pair/sql.h"

#include <stdbool.h>
#include <string.h>

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_letter(char c)
{
    return ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_' || (c & 0x80);
}

static bool is_one_of(char c, const char *set)
{
    return c && strchr(set, c);
}

/* Each skip_ function returns the end of its kind of token, or `at` if none starts there. */

static const char *skip_blank(const char *at)
{
    if (at[0] == '-' && at[1] == '-')
        return at + strcspn(at, "\n");
    if (at[0] == '/' && at[1] == '*') {
        const char *close = strstr(at + 2, "*/");

        return close ? close + 2 : at + strlen(at);
    }
    return at + strspn(at, " \t\n\r\f\v");
}

static const char *skip_quoted(const char *at, bool backslashes)
{
    char quote = *at++;

    for (; *at; at++) {
        if (at[0] == quote && at[1] != quote)
            return at + 1;
        if (at[0] == quote || (backslashes && at[0] == '\\' && at[1]))
            at++;
    }
    return at;
}

static const char *skip_string(const char *at)
{
    if (at[0] == '\'')
        return skip_quoted(at, false);
    if (is_one_of(at[0], "eEbBxXnN") && at[1] == '\'')
        return skip_quoted(at + 1, (at[0] | 0x20) == 'e');
    if (at[0] != '$' || is_digit(at[1]))
        return at;

    size_t tag = 1;
    while (is_letter(at[tag]) || is_digit(at[tag]))
        tag++;
    if (at[tag++] != '$')
        return at;
    size_t left = strlen(at + tag);
    const char *close = memmem(at + tag, left, at, tag);
    return close ? close + tag : at + tag + left;
}

/* A sign belongs to the number where it cannot be an operator, so 5 and -5 give one shape. */
static const char *skip_number(const char *at, char previous)
{
    const char *end = at + (is_one_of(*at, "+-") && is_one_of(previous, "(,=<>+-*/%["));

    if (!is_digit(end[end[0] == '.']))
        return at;
    bool hex = end[0] == '0' && (end[1] | 0x20) == 'x';
    for (end++; is_digit(*end) || is_letter(*end) || *end == '.'; end++)
        end += !hex && (*end | 0x20) == 'e' && is_one_of(end[1], "+-");
    return end;
}

/* A name, a parameter such as $1, or one character. */
static const char *skip_other(const char *at)
{
    if (*at == '"' || *at == '`')
        return skip_quoted(at, false);
    if (!is_letter(*at) && *at != '$')
        return at + 1;
    while (is_letter(*at) || is_digit(*at) || *at == '$')
        at++;
    return at;
}

void sql_normalise(const char *sql, char *out, size_t size)
{
    size_t used = 0;
    bool spaced = false;

    for (const char *at = sql, *end; *at && used + 1 < size; at = end) {
        end = skip_blank(at);
        if (end != at) {
            spaced = used > 0;
            continue;
        }
        end = skip_string(at);
        if (end == at)
            end = skip_number(at, used ? out[used - 1] : '(');
        if (spaced)
            out[used++] = ' ';
        spaced = false;

        const char *token = "?";
        size_t length = 1;
        if (end == at) {
            end = skip_other(at);
            token = at;
            length = (size_t)(end - at);
        }
        for (size_t i = 0; i < length && used + 1 < size; i++)
            out[used++] = token[i];
    }
    out[used] = '\0';
}
