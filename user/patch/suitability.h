/* Whether this machine, a process and a file in it can take patches. Each answer is NULL or the
 * reason why not, as static text. */
#pragma once

#include "elf/patch_facts.h"

#include <sys/types.h>

const char *suitability_of_processor(void);
/* For a processor that is fit. It is a trial, which keeps two CPUs busy for some 30 ms. */
const char *suitability_of_kernel(void);

/* From /proc. The reason follows the process's name: "is being debugged". */
const char *suitability_of_process(pid_t pid);
/* By anybody but ourselves. */
bool suitability_is_debugged(pid_t tid);

struct loaded_file {
    const char *name; /* the last part of its path */
    const struct patch_facts *facts;
    bool is_program;
};

struct loaded_files {
    struct loaded_file *items; /* a VEC: all that one process maps */
    size_t count, capacity;
};

/* As suitability_of_process(), from the files. */
const char *suitability_of_files(const struct loaded_files *files);
/* Of one of them. */
const char *suitability_of_file(const struct loaded_files *files, const struct patch_facts *facts);
bool suitability_stays_loaded(const struct loaded_files *files, const struct patch_facts *facts);
/* Whether the dynamic linker has mapped every library that the program needs. */
bool suitability_is_known(const struct loaded_files *files);
