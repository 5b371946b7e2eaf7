#include "base/worker.h"

#include "base/thread.h"

static void *serve(void *context)
{
    struct worker *worker = context;

    pthread_mutex_lock(&worker->lock);
    while (!worker->stopping) {
        if (!worker->job) {
            pthread_cond_wait(&worker->changed, &worker->lock);
            continue;
        }
        pthread_mutex_unlock(&worker->lock);
        worker->job(worker->argument);
        pthread_mutex_lock(&worker->lock);
        worker->job = NULL;
        pthread_cond_signal(&worker->changed);
    }
    pthread_mutex_unlock(&worker->lock);
    return NULL;
}

void worker_start(struct worker *worker, void (*job)(void *argument), void *argument)
{
    if (!worker->started) {
        *worker =
            (struct worker){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
        worker->started = thread_start(&worker->thread, serve, worker) == 0;
    }
    if (!worker->started) {
        job(argument);
        return;
    }
    pthread_mutex_lock(&worker->lock);
    worker->job = job;
    worker->argument = argument;
    pthread_mutex_unlock(&worker->lock);
    pthread_cond_signal(&worker->changed);
}

void worker_wait(struct worker *worker)
{
    if (!worker->started)
        return;
    pthread_mutex_lock(&worker->lock);
    while (worker->job)
        pthread_cond_wait(&worker->changed, &worker->lock);
    pthread_mutex_unlock(&worker->lock);
}

void worker_free(struct worker *worker)
{
    if (!worker->started)
        return;
    worker_wait(worker);
    pthread_mutex_lock(&worker->lock);
    worker->stopping = true;
    pthread_mutex_unlock(&worker->lock);
    pthread_cond_signal(&worker->changed);
    pthread_join(worker->thread, NULL);
    worker->started = false;
}
