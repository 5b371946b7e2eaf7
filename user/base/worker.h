/* A thread that does one job at a time beside its owner. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* All zeroes is idle. The thread starts with the first job, and the struct must not move after. */
struct worker {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    void (*job)(void *argument); /* until it is done */
    void *argument;
    bool started, stopping;
};

/* The last job has been waited for. If no thread can be had, does the job before it returns. */
void worker_start(struct worker *worker, void (*job)(void *argument), void *argument);
/* Returns once the job, if there is one, is done. */
void worker_wait(struct worker *worker);
/* Waits too. */
void worker_free(struct worker *worker);
