/* Quantities as people type them: "10s", "10 s", "1.5MB", "5%", "1m30s". Units ignore case, and a
 * quantity is never negative. A failure is -EINVAL, with the text and an example. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

enum quantity {
    QUANTITY_DURATION, /* in ns; a number other than 0 needs its unit */
    QUANTITY_SECONDS,  /* the same, but a bare number is seconds */
    QUANTITY_SIZE,     /* in bytes; K, KB and KiB all mean 1,024 */
    QUANTITY_RATE,     /* in Hz */
    QUANTITY_COUNT,
};

/* Rounds to the nearest whole. At most 2^63. */
int units_parse(enum quantity quantity, const char *text, uint64_t *out, struct error *err);

/* "5%" and "5" are both 0.05. A bare fraction such as "0.05" is refused as ambiguous. */
int units_parse_percent(const char *text, double *share, struct error *err);

/* Whether `word` is a unit of the quantity, as the second word of `10 s` is. */
bool units_is_unit(enum quantity quantity, const char *word);
