/* What a thread's seccomp filters would make of a system call. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* Whether one filter lets the call through. False for a program that is not understood. */
bool syscall_filter_allows(const struct sock_filter *program, size_t count,
                           const struct seccomp_data *call);

/* Whether all of them do, for a thread that the caller holds in a ptrace stop. False if they cannot
 * be read, which takes CAP_SYS_ADMIN. */
bool syscall_filters_allow(pid_t tid, const struct seccomp_data *call);
