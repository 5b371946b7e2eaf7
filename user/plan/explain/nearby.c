#include "plan/explain/nearby.h"

#include "base/mem.h"
#include "base/near.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>

#define MAX_LENGTH 120
#define FAR SIZE_MAX

struct nearby nearby_start(const char *pattern)
{
    struct nearby nearby = {.wanted = mem_strdup(pattern)};
    char *to = nearby.wanted;

    for (; *pattern; pattern++)
        if (*pattern != '*' && *pattern != '?')
            *to++ = (char)tolower((unsigned char)*pattern);
    *to = '\0';
    return nearby;
}

static size_t edit_distance(const char *wanted, const char *name)
{
    struct near near = {.wanted = wanted};

    near_offer(&near, name);
    return near.best ? near.distance : FAR;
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

static bool holds_piece(const char *symbol, const char *start, size_t length)
{
    char piece[MAX_LENGTH + 1] = {0};

    return strcasestr(symbol, memcpy(piece, start, MIN(length, MAX_LENGTH)));
}

/* A slip leaves whole either one half of the last word, or the word before it. */
bool nearby_may_hold(const struct nearby *nearby, const char *symbol)
{
    const char *word = last_part(nearby->wanted), *owner_end = word, *owner;
    size_t length = strcspn(word, "(<"), half = length / 2;

    while (owner_end > nearby->wanted && owner_end[-1] == ':')
        owner_end--;
    for (owner = owner_end; owner > nearby->wanted && owner[-1] != ':';)
        owner--;
    return holds_piece(symbol, word, half) || holds_piece(symbol, word + length - half, half) ||
           (owner < owner_end && holds_piece(symbol, owner, (size_t)(owner_end - owner)));
}

void nearby_offer(struct nearby *nearby, const char *name)
{
    struct nearby_name *best = nearby->best;
    size_t distance = strlen(name) <= MAX_LENGTH ? distance_to(nearby->wanted, name) : FAR;
    size_t at = 0;

    for (size_t i = 0; i < nearby->count; i++) {
        if (strcmp(best[i].name, name) == 0)
            return;
        at += best[i].distance <= distance;
    }
    if (distance == FAR || at == NEARBY_MOST)
        return;
    if (nearby->count == NEARBY_MOST)
        free(best[--nearby->count].name);
    memmove(&best[at + 1], &best[at], (nearby->count++ - at) * sizeof *best);
    best[at] = (struct nearby_name){mem_strdup(name), distance};
}

char *nearby_finish(struct nearby *nearby)
{
    char *text = NULL;

    for (size_t i = 0; i < nearby->count; i++) {
        bool last = i + 1 == nearby->count;
        const char *joint = i == 0 ? "did you mean " : last ? " or " : ", ";
        char *longer = mem_printf("%s%s'%s'%s", text ? text : "", joint, nearby->best[i].name,
                                  last ? "?" : "");

        free(text);
        free(nearby->best[i].name);
        text = longer;
    }
    free(nearby->wanted);
    return text;
}
