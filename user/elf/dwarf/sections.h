/* Opens a file's DWARF for libdw, whatever its sections are compressed with. */
#pragma once

#include "base/vec.h"

#include <elfutils/libdw.h>

/* All zeroes is closed. */
struct dwarf_sections {
    Dwarf *dwarf; /* or NULL */
    Elf *elf;
    VEC(void *) unpacked;
};

/* `fd` must stay open meanwhile. Closing frees all that was unpacked. The locations of variables
 * are a quarter of that, so they can be left out. DWARF that names a pipe or a device as one of its
 * parts counts as none. */
struct dwarf_sections dwarf_sections_open(int fd, bool with_locations);
void dwarf_sections_close(struct dwarf_sections *sections);

/* The name of the file in which dwz has put what several share, or NULL. */
const char *dwarf_sections_shared_file(Dwarf *dwarf);
