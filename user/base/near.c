#include "base/near.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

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

void near_offer(struct near *near, const char *candidate)
{
    size_t wanted_length = strlen(near->wanted), length = strlen(candidate);
    size_t beat = near->best ? near->distance : wanted_length / 4 + 2;

    if (wanted_length > NEAR_MAX_NAME || length > NEAR_MAX_NAME || length >= wanted_length + beat ||
        wanted_length >= length + beat)
        return;

    size_t distance = edit_distance(near->wanted, wanted_length, candidate, length);
    if (distance < beat) {
        near->best = candidate;
        near->distance = distance;
    }
}
