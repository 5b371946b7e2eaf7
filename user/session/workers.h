/* Threads that help the caller through a few jobs at a time. Each has a lane (stream/lane.h), and
 * calls a job with the lanes' lock held. None runs outside workers_run(). */
#pragma once

#include "stream/lane.h"

#include <stdbool.h>

typedef void worker_job(void *context, const struct reader_lane *lane, uint32_t number);

struct workers {
    pthread_mutex_t lock;
    pthread_cond_t posted, finished;
    struct lane_worker {
        struct reader_lane lane;
        struct workers *all;
        pthread_t thread;
    } each[LANE_COUNT]; /* the first is the caller */
    uint32_t count;
    bool closing;

    worker_job *job;
    void *context;
    uint32_t next, end, running;
};

/* `workers` must not move afterwards. */
void workers_init(struct workers *workers);
void workers_close(struct workers *workers);

/* Runs the jobs from 0 to below `count` on up to `most_threads`, which start when first needed. The
 * caller takes jobs too, so it never waits for a thread that has not got a CPU yet. */
void workers_run(struct workers *workers, uint32_t most_threads, uint32_t count, worker_job *job,
                 void *context);
