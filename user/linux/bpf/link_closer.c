#include "linux/bpf/link_closer.h"

#include "base/thread.h"
#include "base/vec.h"

#include <stdbool.h>

#define MAX_THREADS 32

struct link_closer {
    pthread_mutex_t lock;
    pthread_cond_t work;
    VEC(int) fds;
    VEC(pthread_t) threads;
    size_t busy;
    bool finishing;
};

static void *run(void *argument)
{
    struct link_closer *closer = argument;

    pthread_mutex_lock(&closer->lock);
    while (closer->fds.count || !closer->finishing) {
        if (!closer->fds.count) {
            pthread_cond_wait(&closer->work, &closer->lock);
            continue;
        }
        int fd = closer->fds.items[--closer->fds.count];
        closer->busy++;
        pthread_mutex_unlock(&closer->lock);
        close(fd);
        pthread_mutex_lock(&closer->lock);
        closer->busy--;
    }
    pthread_mutex_unlock(&closer->lock);
    return NULL;
}

struct link_closer *link_closer_new(void)
{
    struct link_closer *closer = mem_alloc(1, sizeof *closer);

    pthread_mutex_init(&closer->lock, NULL);
    pthread_cond_init(&closer->work, NULL);
    return closer;
}

void link_closer_add(struct link_closer *closer, int fd)
{
    pthread_t thread;

    pthread_mutex_lock(&closer->lock);
    vec_push(&closer->fds, fd);
    if (closer->threads.count < MAX_THREADS &&
        closer->threads.count < closer->busy + closer->fds.count &&
        !thread_start(&thread, run, closer))
        vec_push(&closer->threads, thread);
    pthread_cond_signal(&closer->work);
    pthread_mutex_unlock(&closer->lock);
}

size_t link_closer_pending(struct link_closer *closer)
{
    pthread_mutex_lock(&closer->lock);
    size_t count = closer->fds.count + closer->busy;
    pthread_mutex_unlock(&closer->lock);
    return count;
}

void link_closer_wait(struct link_closer *closer)
{
    while (link_closer_pending(closer) && closer->threads.count)
        usleep(1000);
}

void link_closer_free(struct link_closer *closer)
{
    if (!closer)
        return;
    pthread_mutex_lock(&closer->lock);
    closer->finishing = true;
    pthread_cond_broadcast(&closer->work);
    pthread_mutex_unlock(&closer->lock);
    run(closer);
    vec_each (thread, &closer->threads)
        pthread_join(*thread, NULL);
    vec_free(&closer->threads);
    vec_free(&closer->fds);
    free(closer);
}
