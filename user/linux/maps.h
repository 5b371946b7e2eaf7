/* The files that a process has mapped for execution. */
#pragma once

#include "base/error.h"
#include "base/vec.h"

#include <stdint.h>
#include <sys/types.h>

/* How the names begin of the pages where the kernel runs probed instructions. */
#define MAPS_PROBES "[uprobes"

struct mapping {
    uint64_t start, end, file_offset;
    uint64_t device, inode; /* together they identify the file */
    char *path;             /* as the process sees it, without " (deleted)" */
};

/* All zeroes is empty. */
struct maps {
    VEC(struct mapping) mappings; /* by address; a file may have several */
    VEC(struct mapping) special;  /* the kernel's own code, with paths such as "[vdso]" */
    pid_t tid;                    /* the live thread through which they were read */
    char root[32];                /* the way to its root directory: "/proc/12/root" */
};

/* Parses the text of /proc/PID/maps. Lines that make no sense are passed over. */
void maps_parse(const char *text, size_t size, struct maps *maps);

/* Works after the main thread has exited too. -ESRCH if the process is gone or has no memory. */
int maps_read(pid_t pid, struct maps *maps, struct error *err);

void maps_free(struct maps *maps);

const struct mapping *maps_find_address(const struct maps *maps, uint64_t address);
/* The name of the special mapping there, or NULL. */
const char *maps_special_at(const struct maps *maps, uint64_t address);
/* The first mapping of that file, or NULL. */
const struct mapping *maps_find_file(const struct maps *maps, uint64_t device, uint64_t inode);
/* Where a byte of that file's code is in memory, or 0. */
uint64_t maps_address_of(const struct maps *maps, uint64_t device, uint64_t inode,
                         uint64_t file_offset);

/* Opens the very file that is mapped, even if it was deleted or replaced, or is in another mount
 * namespace. Returns a descriptor. */
int maps_open_file(const struct maps *maps, const struct mapping *mapping, struct error *err);
