/* What the writers of the HTML page's data share. page/data.js describes that data. */
#pragma once

#include "base/map.h"
#include "output/table/summary.h"

#include <jansson.h>

struct page {
    const struct profile *profile;
    const struct view *view;
    FILE *out;
    struct map row_numbers; /* from 1 */
};

/* -1 for one that is not in the profile's list. */
static inline long page_row_index(const struct page *page, const struct row *row)
{
    return (long)(intptr_t)map_get(&page->row_numbers, (uintptr_t)row, 0) - 1;
}

/* ---- html_json.c ---- */

/* Takes `value` over, and writes it so that it cannot end its script element. */
void page_write_json(const struct page *page, const char *before, json_t *value);
/* Takes `text` over. NULL gives null. */
json_t *page_string(char *text);

/* ---- html_stacks.c ---- */

/* One JSON value: null if the page shows no stacks. */
void page_write_stacks(const struct page *page);
