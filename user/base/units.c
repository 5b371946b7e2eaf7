#include "base/units.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

struct unit {
    const char *spellings; /* each followed by a space */
    long double factor;
};

static const struct unit time_units[] = {
    {"ns nsec nanosecond nanoseconds ", 1},
    {"us µs μs usec microsecond microseconds ", 1e3L},
    {"ms msec millisecond milliseconds ", 1e6L},
    {"s sec secs second seconds ", 1e9L},
    {"m min mins minute minutes ", 60e9L},
    {"h hr hrs hour hours ", 3600e9L},
    {"d day days ", 86400e9L},
    {0},
};
static const struct unit size_units[] = {
    {"b byte bytes ", 1},
    {"k kb kib ", 1 << 10},
    {"m mb mib ", 1 << 20},
    {"g gb gib ", 1 << 30},
    {0},
};
static const struct unit rate_units[] = {{"hz ", 1}, {"k khz ", 1e3L}, {0}};
static const struct unit count_units[] = {{"k ", 1e3L}, {0}};

static const struct {
    const struct unit *units;
    long double bare; /* the factor of a number without a unit; 0 if it needs one */
    const char *noun, *examples;
} quantities[] = {
    [QUANTITY_DURATION] = {time_units, 0, "a duration", "200us, 5ms, 10s or 2m"},
    [QUANTITY_SECONDS] = {time_units, 1e9L, "a duration", "500ms, 10s, 2m or 1h"},
    [QUANTITY_SIZE] = {size_units, 1, "a size", "512K, 16MB or 1G"},
    [QUANTITY_RATE] = {rate_units, 1, "a frequency", "99, 997Hz or 4kHz"},
    [QUANTITY_COUNT] = {count_units, 1, "a whole number", "20 or 1000"},
};

static long double find_factor(const struct unit *unit, const char *word, size_t length)
{
    for (; unit->spellings; unit++) {
        for (const char *at = unit->spellings; *at; at = strchr(at, ' ') + 1) {
            if (strcspn(at, " ") == length && strncasecmp(at, word, length) == 0)
                return unit->factor;
        }
    }
    return 0;
}

/* Not strtod(), which also takes "nan", "0x1p3", a sign and the locale's decimal mark. */
static bool take_number(const char **text, long double *number)
{
    const char *at = *text + strspn(*text, " ");
    long double digits = 0, divisor = 1;
    bool any = false, fraction = false;

    for (; isdigit((unsigned char)*at) || (*at == '.' && !fraction); at++) {
        if (*at == '.') {
            fraction = true;
            continue;
        }
        digits = digits * 10 + (*at - '0');
        divisor *= fraction ? 10 : 1;
        any = true;
    }
    *number = digits / divisor;
    *text = at + strspn(at, " ");
    return any;
}

int units_parse(enum quantity quantity, const char *text, uint64_t *out, struct error *err)
{
    const char *at = text, *examples = quantities[quantity].examples;
    long double sum = 0, number;
    bool valid, first = true;

    do {
        valid = take_number(&at, &number);
        size_t length = strcspn(at, " .0123456789");
        long double factor = length  ? find_factor(quantities[quantity].units, at, length)
                             : first ? quantities[quantity].bare
                                     : 0;

        at += length + strspn(at + length, " ");
        if (valid && !length && !*at && !factor && number > 0)
            return error_set(err, -EINVAL, "'%s' needs a unit, as in %s", text, examples);
        valid = valid && (length ? factor > 0 : !*at);
        sum += number * factor;
        first = false;
    } while (valid && *at && quantities[quantity].units == time_units);

    if (valid && !(sum < 0x1p63L))
        return error_set(err, -EINVAL, "'%s' is too large; try %s", text, examples);
    if (!valid || *at || (quantity == QUANTITY_COUNT && sum != (long double)(uint64_t)sum))
        return error_set(err, -EINVAL, "'%s' is not %s; write it like %s", text,
                         quantities[quantity].noun, examples);
    *out = (uint64_t)(sum + 0.5L);
    return 0;
}

int units_parse_percent(const char *text, double *share, struct error *err)
{
    const char *at = text;
    long double number;

    if (!take_number(&at, &number) || (*at && strcmp(at, "%") != 0) || !(number < 1e9L))
        return error_set(err, -EINVAL, "'%s' is not a percentage; write it like 5%% or 0.5%%",
                         text);
    if (!*at && number > 0 && number < 1)
        return error_set(err, -EINVAL, "'%s' could mean %Lg%% or %Lg%%; write the one you mean",
                         text, number, number * 100);
    *share = (double)(number / 100);
    return 0;
}

bool units_is_unit(enum quantity quantity, const char *word)
{
    return find_factor(quantities[quantity].units, word, strlen(word)) > 0;
}
