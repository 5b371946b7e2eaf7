/* The only code that writes to a running target, or stops one of its threads. x86-64 only.
 *
 * The tracer may be killed between any two steps here, and the target then runs on unharmed. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* The process's memory, or a negative errno. After an exec it reads and writes nothing. */
int remote_open(pid_t tid);
bool remote_read(int memory, uint64_t address, void *bytes, size_t size);
/* For bytes that no thread can be running. */
bool remote_write(int memory, uint64_t address, const void *bytes, size_t size);

#define REMOTE_STORE_BYTES 8
/* The kernel copies from the start of a page of its own. AMD processors take a destination that is
 * only a few bytes further into its page for an overlap, and then copy byte by byte. On Zen 4 that
 * is so up to byte 15. */
#define REMOTE_STORE_MARGIN 32

/* Changes code that may be running, in one store if linux/remote/store_trial.h says so. The bytes
 * must lie in one cache line, and past the margin at the start of their page. */
bool remote_store(int memory, uint64_t address, const uint8_t bytes[REMOTE_STORE_BYTES]);

/* ---- System calls, made by one of the target's threads ---- */

#define REMOTE_STUB_BYTES 65

struct remote_thread;

/* Runs `work` while one thread of the process is stopped, on a thread of its own unless the caller
 * holds the process in a ptrace stop already. Only a thread that will notice nothing is taken: one
 * that runs its own code, or sleeps in a call that restarts unseen.
 *
 * Returns what `work` does; -EAGAIN if there is no such thread now, or another is under ptrace, so
 * that two tracers never work at once; -EPERM if ptrace is refused. */
int remote_borrow(pid_t pid, int (*work)(struct remote_thread *thread, void *context),
                  void *context);

pid_t remote_tid(const struct remote_thread *thread);

/* Readies the thread for calls, with a stub at `stub`, in executable bytes that nothing runs. The
 * stub takes the thread back to its own work if the tracer dies, and is erased otherwise. */
int remote_begin(struct remote_thread *thread, uint64_t stub);
/* Whether these bytes, of REMOTE_STUB_BYTES, are a stub that was left behind. */
bool remote_is_stub(const uint8_t *bytes);

/* These return a negative errno on failure: -ENOSYS if a seccomp filter might not allow the call,
 * which is then not made. */

/* Makes the thread's one memory file, and returns a descriptor of our own for it.
 * The target's is closed when the thread is let go. Its other threads may close that before, and
 * use its number for something else: each call here that finds so gives -EAGAIN. */
long remote_memory_file(struct remote_thread *thread, const char *name);
/* Of that file from its start, unless `flags` has MAP_ANONYMOUS. */
long remote_map(struct remote_thread *thread, uint64_t address, uint64_t size, int protection,
                int flags);
long remote_unmap(struct remote_thread *thread, uint64_t address, uint64_t size);
/* 1 if the thread may read the cycle counter, else 0. */
long remote_reads_cycles(struct remote_thread *thread);
