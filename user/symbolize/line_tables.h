/* The tables of lines of one file, each read when it is first asked about.
 *
 * libdw keeps every table that it has decoded, at about 45 bytes a row. So they are copied, in far
 * less, from a handle that is replaced now and then. */
#pragma once

#include "base/map.h"

#include <elfutils/libdw.h>

/* All zeroes is empty. */
struct line_tables {
    struct map tables; /* by unit */
    struct map files;  /* their names, by hash */
    Dwarf *reader;
    size_t reader_rows;
};

/* Names are valid until line_tables_free(), and NULL if there is none. */
const char *line_tables_find(struct line_tables *lines, Dwarf_Die *unit, uint64_t vaddr,
                             uint32_t *line);
const char *line_tables_file(struct line_tables *lines, Dwarf_Die *unit, uint64_t number);

/* Before the units' own handle ends. */
void line_tables_free(struct line_tables *lines);
