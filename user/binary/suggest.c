#include "binary/suggest.h"

#include "base/mem.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>

#define MAX_LENGTH 120
#define FAR SIZE_MAX

struct suggestions suggest_start(const char *pattern)
{
    struct suggestions suggestions = {.wanted = mem_strdup(pattern)};
    char *to = suggestions.wanted;

    for (; *pattern; pattern++)
        if (*pattern != '*' && *pattern != '?')
            *to++ = (char)tolower((unsigned char)*pattern);
    *to = '\0';
    return suggestions;
}

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* Edits, counting a swap of neighbours as one; FAR if more than a third of `wanted` is wrong. */
static size_t edit_distance(const char *wanted, const char *name)
{
    size_t height = strlen(wanted), width = strlen(name), limit = least(1 + height / 4, 4);
    size_t rows[3][MAX_LENGTH + 1];

    if (width > MAX_LENGTH || height > width + limit || width > height + limit)
        return FAR;
    for (size_t j = 0; j <= width; j++)
        rows[0][j] = j;
    for (size_t i = 1; i <= height; i++) {
        size_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *before = rows[(i + 1) % 3];

        row[0] = i;
        for (size_t j = 1; j <= width; j++) {
            char letter = (char)tolower((unsigned char)name[j - 1]);

            row[j] =
                least(above[j - 1] + (wanted[i - 1] != letter), least(above[j], row[j - 1]) + 1);
            if (i > 1 && j > 1 && wanted[i - 2] == letter &&
                wanted[i - 1] == tolower((unsigned char)name[j - 2]))
                row[j] = least(row[j], before[j - 2] + 1);
        }
    }
    return rows[height % 3][width] <= limit ? rows[height % 3][width] : FAR;
}

/* `run` of app::Worker::run, main.run or provider:run. */
static const char *last_part(const char *name)
{
    const char *at = name + strlen(name);

    while (at > name && at[-1] != ':' && at[-1] != '.')
        at--;
    return at;
}

static size_t distance_to(const char *wanted, const char *name)
{
    size_t whole = edit_distance(wanted, name);
    size_t part = whole == FAR ? edit_distance(last_part(wanted), last_part(name)) : FAR;

    if (whole != FAR)
        return 10 * whole;
    if (part != FAR && *last_part(wanted))
        return 10 * part + 5;
    if (strlen(wanted) >= 3 && strcasestr(name, wanted))
        return 25 + strlen(name) - strlen(wanted);
    return FAR;
}

/* One slip leaves either half of a word whole. */
bool suggest_may_be_near(const struct suggestions *suggestions, const char *symbol)
{
    const char *word = last_part(suggestions->wanted);
    size_t length = strcspn(word, "(<"), half = least(length / 2, MAX_LENGTH);
    char head[MAX_LENGTH + 1] = {0}, tail[MAX_LENGTH + 1] = {0};

    memcpy(head, word, half);
    memcpy(tail, word + length - half, half);
    return strcasestr(symbol, head) || strcasestr(symbol, tail);
}

void suggest_offer(struct suggestions *suggestions, const char *name)
{
    struct suggestion *best = suggestions->best;
    size_t distance = strlen(name) <= MAX_LENGTH ? distance_to(suggestions->wanted, name) : FAR;
    size_t at = 0;

    for (size_t i = 0; i < suggestions->count; i++) {
        if (strcmp(best[i].name, name) == 0)
            return;
        at += best[i].distance <= distance;
    }
    if (distance == FAR || at == SUGGEST_MOST)
        return;
    if (suggestions->count == SUGGEST_MOST)
        free(best[--suggestions->count].name);
    memmove(&best[at + 1], &best[at], (suggestions->count++ - at) * sizeof *best);
    best[at] = (struct suggestion){mem_strdup(name), distance};
}

char *suggest_finish(struct suggestions *suggestions)
{
    char *text = NULL;

    for (size_t i = 0; i < suggestions->count; i++) {
        bool last = i + 1 == suggestions->count;
        const char *joint = i == 0 ? "did you mean " : last ? " or " : ", ";
        char *longer = mem_printf("%s%s'%s'%s", text ? text : "", joint, suggestions->best[i].name,
                                  last ? "?" : "");

        free(text);
        free(suggestions->best[i].name);
        text = longer;
    }
    free(suggestions->wanted);
    return text;
}
