/* A small shop back end with markers: one thread accepts requests and three serve them.
 *
 *   cc -O2 -pthread -Iusdt examples/service.c -o service
 *   scopetop stat --tree -- ./service 2000
 *   scopetop stat -m 'db:query' --by table -- ./service 2000
 *
 * Without a number of requests it runs until it is interrupted, ready for `scopetop -p`. */
#include <scopetop.h>

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    WORKERS = 3,
    QUEUE_SIZE = 64,
    CACHE_SIZE = 256,
    PRODUCTS = 300,
};

struct request {
    unsigned long id;
    bool checkout;
    unsigned product; /* from 1 */
};

struct service {
    pthread_mutex_t queue_lock, cache_lock, orders_lock;
    pthread_cond_t queue_changed;
    struct request queue[QUEUE_SIZE];
    unsigned long accepted, taken;
    bool closed;
    unsigned cache[CACHE_SIZE];
};

static void compute(unsigned rounds)
{
    volatile uint64_t state = rounds;

    while (rounds--)
        state = state * 6364136223846793005U + 1;
}

/* The database is on another machine, so a query shows as blocked time. */
static void query(const char *table, unsigned key)
{
    SCOPETOP_SCOPE("db", "query", "table", table, "key", key);

    /* One product has far too many reviews. It shows in p99 and among the slowest calls. */
    usleep(key == 42 ? 8000 : 400);
}

static bool cache_lookup(struct service *service, unsigned product)
{
    SCOPETOP_FUNCTION("cache", "product", product);
    unsigned *slot = &service->cache[product % CACHE_SIZE];

    pthread_mutex_lock(&service->cache_lock);
    bool hit = *slot == product;
    if (!hit && *slot)
        SCOPETOP_INSTANT("cache", "evicted", "product", *slot);
    *slot = product;
    pthread_mutex_unlock(&service->cache_lock);
    return hit;
}

/* BEGIN and END suit a scope that is not a block, such as the wait for a lock. */
static void place_order(struct service *service, unsigned product)
{
    SCOPETOP_BEGIN("lock", "wait for orders");
    pthread_mutex_lock(&service->orders_lock);
    SCOPETOP_END();
    query("stock", product);
    query("orders", 0);
    pthread_mutex_unlock(&service->orders_lock);
}

static void serve(struct service *service, const struct request *request)
{
    const char *route = request->checkout ? "POST /checkout" : "GET /product";
    SCOPETOP_SCOPE_DYN("http", route, "product", request->product);

    {
        SCOPETOP_SCOPE("http", "parse");
        compute(5000);
    }
    if (request->checkout)
        place_order(service, request->product);
    else if (!cache_lookup(service, request->product))
        query("products", request->product);

    SCOPETOP_SCOPE("http", "render");
    compute(request->checkout ? 20000 : 60000);
}

static bool take(struct service *service, struct request *request)
{
    pthread_mutex_lock(&service->queue_lock);
    while (service->taken == service->accepted && !service->closed)
        pthread_cond_wait(&service->queue_changed, &service->queue_lock);
    bool found = service->taken < service->accepted;
    if (found)
        *request = service->queue[service->taken++ % QUEUE_SIZE];
    pthread_cond_broadcast(&service->queue_changed);
    pthread_mutex_unlock(&service->queue_lock);
    return found;
}

static void *worker(void *service)
{
    struct request request;

    while (take(service, &request)) {
        serve(service, &request);
        SCOPETOP_ASYNC_END("http", "request", request.id);
    }
    return NULL;
}

static void accept_request(struct service *service, struct request request)
{
    /* What the client sees: from here, through the queue, to the end on a worker's thread. */
    SCOPETOP_ASYNC_BEGIN("http", "request", request.id);

    pthread_mutex_lock(&service->queue_lock);
    while (service->accepted - service->taken == QUEUE_SIZE)
        pthread_cond_wait(&service->queue_changed, &service->queue_lock);
    service->queue[service->accepted++ % QUEUE_SIZE] = request;
    SCOPETOP_VALUE("http", "queue depth", service->accepted - service->taken);
    pthread_cond_broadcast(&service->queue_changed);
    pthread_mutex_unlock(&service->queue_lock);
}

int main(int argc, char **argv)
{
    struct service service = {
        .queue_lock = PTHREAD_MUTEX_INITIALIZER,
        .cache_lock = PTHREAD_MUTEX_INITIALIZER,
        .orders_lock = PTHREAD_MUTEX_INITIALIZER,
        .queue_changed = PTHREAD_COND_INITIALIZER,
    };
    unsigned long count = argc > 1 ? strtoul(argv[1], NULL, 10) : -1UL;
    pthread_t workers[WORKERS];
    unsigned seed = 1;

    for (int i = 0; i < WORKERS; i++)
        if (pthread_create(&workers[i], NULL, worker, &service) != 0) {
            fputs("service: cannot start a thread\n", stderr);
            return 1;
        }

    for (unsigned long id = 0; id < count; id++) {
        accept_request(&service, (struct request){id, id % 10 < 2, 1 + rand_r(&seed) % PRODUCTS});
        /* Requests come in bursts of four. */
        if (id % 4 == 3)
            usleep(2500);
    }

    pthread_mutex_lock(&service.queue_lock);
    service.closed = true;
    pthread_cond_broadcast(&service.queue_changed);
    pthread_mutex_unlock(&service.queue_lock);
    for (int i = 0; i < WORKERS; i++)
        pthread_join(workers[i], NULL);
    return 0;
}
