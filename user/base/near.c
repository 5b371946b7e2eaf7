#include "base/near.h"

#include "base/mem.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define FAR SIZE_MAX
#define SLIP 10 /* the distance of one */

static bool same(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t rows[3][NEAR_MAX_NAME + 1];

    for (size_t j = 0; j <= b_length; j++)
        rows[0][j] = j;
    for (size_t i = 1; i <= a_length; i++) {
        size_t *row = rows[i % 3];
        const size_t *above = rows[(i - 1) % 3];

        row[0] = i;
        for (size_t j = 1; j <= b_length; j++) {
            row[j] = least(least(row[j - 1], above[j]) + 1,
                           above[j - 1] + (same(a[i - 1], b[j - 1]) ? 0 : 1));
            if (i > 1 && j > 1 && same(a[i - 1], b[j - 2]) && same(a[i - 2], b[j - 1]))
                row[j] = least(row[j], rows[(i - 2) % 3][j - 2] + 1);
        }
    }
    return rows[a_length % 3][b_length];
}

static size_t distance_by_slips(const char *wanted, const char *candidate)
{
    size_t wanted_length = strlen(wanted), length = strlen(candidate);
    size_t too_many = wanted_length / 4 + 2;

    if (wanted_length > NEAR_MAX_NAME || length > NEAR_MAX_NAME ||
        length >= wanted_length + too_many || wanted_length >= length + too_many)
        return FAR;
    size_t slips = edit_distance(wanted, wanted_length, candidate, length);
    return slips < too_many ? SLIP * slips : FAR;
}

static void keep(struct near *near, const char *candidate, size_t distance)
{
    struct near_name *nearest = near->nearest;
    size_t at = 0, length = strlen(candidate);

    for (size_t i = 0; i < near->count; i++) {
        if (strcmp(nearest[i].name, candidate) == 0)
            return;
        at += nearest[i].distance <= distance;
    }
    if (distance == FAR || at == NEAR_MOST || length > NEAR_MAX_NAME)
        return;
    near->count += near->count < NEAR_MOST;
    memmove(&nearest[at + 1], &nearest[at], (near->count - 1 - at) * sizeof *nearest);
    memcpy(nearest[at].name, candidate, length + 1);
    nearest[at].distance = distance;
    if (at == 0)
        near->best = candidate;
}

void near_offer(struct near *near, const char *candidate)
{
    keep(near, candidate, distance_by_slips(near->wanted, candidate));
}

const char *near_last_part(const char *name)
{
    const char *at = name + strlen(name);

    while (at > name && at[-1] != ':' && at[-1] != '.')
        at--;
    return at;
}

void near_offer_qualified(struct near *near, const char *candidate)
{
    const char *wanted = near->wanted, *part = near_last_part(wanted);
    size_t distance = distance_by_slips(wanted, candidate);

    if (distance == FAR && *part &&
        (distance = distance_by_slips(part, near_last_part(candidate))) != FAR)
        distance += SLIP / 2;
    if (distance == FAR && strlen(wanted) >= 3 && strcasestr(candidate, wanted))
        distance = 5 * SLIP / 2 + strlen(candidate) - strlen(wanted);
    keep(near, candidate, distance);
}

char *near_question(const struct near *near)
{
    char *text = NULL;

    for (size_t i = 0; i < near->count; i++) {
        bool last = i + 1 == near->count;
        const char *joint = i == 0 ? "did you mean " : last ? " or " : ", ";
        char *longer = mem_printf("%s%s'%s'%s", text ? text : "", joint, near->nearest[i].name,
                                  last ? "?" : "");

        free(text);
        text = longer;
    }
    return text;
}
