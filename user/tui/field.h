/* The columns of the live table: those of output/column.h, and a few that only make sense live. */
#pragma once

#include "output/column.h"
#include "tui/model/model.h"

#define FIELD_MAX (25 + PROFILE_METRIC_COUNT + EVENT_MAX_COUNTERS)

enum field_kind {
    FIELD_NAME,
    FIELD_RATE,
    FIELD_SHARE, /* of the traced time; it has the bar */
    FIELD_TREND,
    FIELD_OPEN,
    FIELD_COVERAGE,
    FIELD_PART,   /* its column, as a share of the total */
    FIELD_COLUMN, /* its column */
};

struct field {
    enum field_kind kind;
    const char *name; /* for --sort */
    char heading[24];
    const char *meaning;
    struct column column;
};

struct fields {
    struct field items[FIELD_MAX];
    size_t count;
};

/* In the order shown, most useful first, which coverage is if probes are `sliced`. The first is the
 * name. */
void fields_list(struct fields *fields, const struct profile *profile, enum window window,
                 bool sliced);
/* In any case, also by the name that JSON gives it. NULL if there is none. */
const struct field *fields_find(const struct fields *fields, const char *name);

struct figure field_figure(const struct field *field, const struct model *model,
                           const struct entry *entry, enum window window);
/* `tight` saves the space before a unit, and shortens counts from a million, not ten. */
struct short_text field_format(const struct field *field, struct figure figure, bool tight);

/* Three significant digits: "0.50", "812", "12.3k", "1.20M". */
struct short_text field_brief(double value);
/* "3.1%", "100%". */
struct short_text field_percent(double share);
/* A process or thread id. */
struct short_text field_id(uint32_t id);
