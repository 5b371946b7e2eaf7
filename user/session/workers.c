#include "session/workers.h"

#include "base/thread.h"

void workers_init(struct workers *workers)
{
    /* It is held for less time than going to sleep takes, so a waiter spins first. */
    *workers = (struct workers){.lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
                                .posted = PTHREAD_COND_INITIALIZER,
                                .finished = PTHREAD_COND_INITIALIZER,
                                .count = 1};
    for (uint32_t i = 0; i < LANE_COUNT; i++)
        workers->each[i] = (struct lane_worker){.lane = {i, &workers->lock}, .all = workers};
}

void workers_close(struct workers *workers)
{
    pthread_mutex_lock(&workers->lock);
    workers->closing = true;
    pthread_cond_broadcast(&workers->posted);
    pthread_mutex_unlock(&workers->lock);
    while (workers->count > 1)
        pthread_join(workers->each[--workers->count].thread, NULL);
}

static void take_jobs(struct lane_worker *worker)
{
    struct workers *workers = worker->all;

    while (workers->next < workers->end) {
        workers->running++;
        workers->job(workers->context, &worker->lane, workers->next++);
        workers->running--;
    }
}

static void *work(void *context)
{
    struct lane_worker *worker = context;
    struct workers *workers = worker->all;

    pthread_setname_np(pthread_self(), "reader");
    pthread_mutex_lock(&workers->lock);
    while (!workers->closing) {
        take_jobs(worker);
        if (!workers->running)
            pthread_cond_signal(&workers->finished);
        pthread_cond_wait(&workers->posted, &workers->lock);
    }
    pthread_mutex_unlock(&workers->lock);
    return NULL;
}

void workers_run(struct workers *workers, uint32_t most_threads, uint32_t count, worker_job *job,
                 void *context)
{
    /* Without a thread the jobs only take longer. */
    while (
        workers->count < most_threads && workers->count < LANE_COUNT &&
        !thread_start(&workers->each[workers->count].thread, work, &workers->each[workers->count]))
        workers->count++;

    pthread_mutex_lock(&workers->lock);
    workers->job = job;
    workers->context = context;
    workers->next = 0;
    workers->end = count;
    for (uint32_t i = 1; i < most_threads; i++)
        pthread_cond_signal(&workers->posted);
    take_jobs(&workers->each[0]);
    while (workers->running)
        pthread_cond_wait(&workers->finished, &workers->lock);
    pthread_mutex_unlock(&workers->lock);
}
