/* The machine's processes, as ps would list them. Text is raw. */
#pragma once

#include "base/vec.h"

#include <stdint.h>
#include <sys/types.h>

struct process_entry {
    pid_t pid, parent;
    uid_t user;
    uint64_t cpu_ns; /* since it started */
    char *name;      /* the kernel's, of at most 15 bytes */
    char *program;   /* the executable's path; empty if we may not read it */
    char *command;   /* its words, joined by spaces */
};

/* All zeroes is empty. */
struct process_table {
    VEC(struct process_entry) entries; /* by pid */
};

/* Leaves out the kernel's threads, zombies and ourselves. */
void process_table_read(struct process_table *table);
void process_table_free(struct process_table *table);

const struct process_entry *process_table_find(const struct process_table *table, pid_t pid);

/* The path of a process's executable, without " (deleted)"; or empty. The caller frees it. */
char *process_program(pid_t pid);
