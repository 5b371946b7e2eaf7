/* The tree of scopes and frames as a table: its largest branches, with chains of calls that only
 * pass time on folded into one line. */
#pragma once

#include "output/table/table_sections.h"

void stack_tree_section_write(const struct table_sections *sections, enum time_set set);
