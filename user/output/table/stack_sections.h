/* The parts of summary_write_table() that come from stacks. The profile must have some. */
#pragma once

#include "output/table/table_sections.h"

/* The totals, the findings and the stacks of each deadlock. */
void stack_sections_write_findings(const struct table_sections *sections);
/* Why the slowest calls were slow, the tree, the hot functions, the waits and the idle threads. */
void stack_sections_write_figures(const struct table_sections *sections, enum time_set set);
void stack_sections_write_caveats(const struct table_sections *sections);
