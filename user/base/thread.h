/* The session's own threads, which leave all signals to the caller's. */
#pragma once

#include <pthread.h>
#include <signal.h>

static inline int thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all, callers;

    sigfillset(&all);
    sigdelset(&all, SIGBUS); /* a fault that is blocked kills, and base/truncation.h mends these */
    pthread_sigmask(SIG_SETMASK, &all, &callers);
    int result = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    return -result;
}
