#include "cli/suggest.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#define LONGEST 32

/* Insertions, deletions, changes and swaps of neighbours. */
static size_t count_edits(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t edits[LONGEST + 1][LONGEST + 1];

    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            size_t least = i + j;

            if (i && j) {
                bool differ = tolower((unsigned char)a[i - 1]) != b[j - 1];

                least =
                    MIN(edits[i - 1][j - 1] + differ, MIN(edits[i - 1][j], edits[i][j - 1]) + 1);
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                least = MIN(least, edits[i - 2][j - 2] + 1);
            edits[i][j] = least;
        }
    }
    return edits[a_length][b_length];
}

void suggest_consider(struct suggestion *suggestion, const char *keyword)
{
    size_t typed_length = strlen(suggestion->typed), length = strlen(keyword);

    if (typed_length < 2 || typed_length > LONGEST || length > LONGEST)
        return;
    size_t distance = count_edits(suggestion->typed, typed_length, keyword, length);
    if (distance > 1 && strncasecmp(suggestion->typed, keyword, typed_length) == 0)
        distance = 1;
    if (distance <= (typed_length > 4 ? 2 : 1) &&
        (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = keyword;
        suggestion->distance = distance;
    }
}
