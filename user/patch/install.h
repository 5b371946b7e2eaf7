/* Has a running process map an area near one of its files. */
#pragma once

#include "linux/maps.h"
#include "patch/area.h"
#include "patch/suitability.h"

struct install_file {
    uint64_t device, inode;
    const struct patch_facts *facts;
};

struct install_request {
    pid_t pid;
    struct install_file file;
    const struct install_file *hosts; /* files whose spare bytes may hold the stub */
    size_t host_count;
    size_t area_count; /* that it is known to map: another tracer may have added one since */
    uint64_t pool;     /* of another area in this process, or 0 */
};

size_t install_count_areas(const struct maps *maps);

/* -EAGAIN if it may work later. Otherwise a failure sets `*reason`, as suitability_of_process(). */
int install_area(const struct install_request *request, struct area **out, const char **reason);

struct install_range {
    uint64_t address, size;
};

/* Free addresses from which all of `image` is within a jump's reach, and into which neither the
 * stack nor the heap will grow; fewer than `size` if need be, or none. `maps` is /proc/PID/maps. */
struct install_range install_choose_place(const char *maps, struct install_range image,
                                          uint64_t size);
