/* What /proc and the cgroup file system say of processes. Ids are those of our pid namespace. */
#pragma once

#include "base/error.h"
#include "base/vec.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct pids {
    pid_t *items; /* a VEC */
    size_t count, capacity;
};

/* Fails unless /proc shows our own pid namespace, on which all else here relies. */
int proc_check_mount(struct error *err);

/* The text of /proc/PID/FILE, for free(); or NULL and errno. */
char *proc_read(pid_t pid, const char *file);
/* What follows the colon of a field in the text of /proc/PID/status. NULL if either is missing. */
const char *proc_status_field(const char *status, const char *field);
/* That as a decimal number, or -1. */
long proc_status_number(const char *status, const char *field);
/* A number of /proc/PID/status, such as "PPid", or -1. */
long proc_status(pid_t pid, const char *field);
/* For free(); empty if the process is gone. */
char *proc_name(pid_t pid);
bool proc_exists(pid_t pid);
/* Whether any of its threads still runs; a zombie's do not. */
bool proc_is_alive(pid_t pid);
bool proc_share_memory(pid_t tid, pid_t other);
bool proc_has_shadow_stack(pid_t tid);
uint64_t proc_cpu_ns(pid_t pid);
/* By a signal or a debugger; also if it is gone. */
bool proc_is_stopped(pid_t tid);
/* A descriptor for pread(), or -1. */
int proc_open_memory(pid_t tid);
bool proc_peek(pid_t tid, uint64_t address, void *bytes, size_t size);

/* The whole machine's CPU time: what it used, and what a hypervisor kept from it besides. */
struct machine_time {
    uint64_t used_ns, stolen_ns;
};

struct machine_time proc_machine_time(void);

void proc_list(struct pids *pids);
void proc_list_threads(pid_t pid, struct pids *tids);
/* Of a cgroup v2 directory and all below it. */
void proc_list_cgroup(const char *directory, struct pids *pids);

/* What to subtract from our monotonic clock, in a time namespace, to get the kernel's. */
int64_t proc_clock_offset_ns(void);
