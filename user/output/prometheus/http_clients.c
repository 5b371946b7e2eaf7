#include "output/prometheus/http_clients.h"

#include "base/vec.h"

#include <pthread.h>
#include <stdint.h>

struct http_client {
    const struct MHD_Connection *connection;
    int fd;
    uint64_t turn; /* at which it connected or was last answered */
    bool being_answered;
};

struct http_clients {
    pthread_mutex_t lock;
    VEC(struct http_client) open;
    uint64_t turns;
};

struct http_clients *http_clients_new(void)
{
    struct http_clients *clients = mem_alloc(1, sizeof *clients);

    pthread_mutex_init(&clients->lock, NULL);
    return clients;
}

void http_clients_free(struct http_clients *clients)
{
    vec_free(&clients->open);
    free(clients);
}

static struct http_client *find(const struct http_clients *clients,
                                const struct MHD_Connection *connection)
{
    vec_each (client, &clients->open)
        if (client->connection == connection)
            return client;
    return NULL;
}

static void forget(struct http_clients *clients, struct http_client *client)
{
    *client = clients->open.items[--clients->open.count];
}

static void close_stalest(struct http_clients *clients)
{
    struct http_client *stalest = NULL;

    vec_each (client, &clients->open)
        if (!client->being_answered && (!stalest || client->turn < stalest->turn))
            stalest = client;
    if (!stalest)
        return;
    /* Its thread wakes and ends. The daemon closes the descriptor only after it has told us. */
    shutdown(stalest->fd, SHUT_RDWR);
    forget(clients, stalest);
}

void http_clients_notify(void *context, struct MHD_Connection *connection, void **state,
                         enum MHD_ConnectionNotificationCode code)
{
    struct http_clients *clients = context;

    (void)state;
    pthread_mutex_lock(&clients->lock);
    struct http_client *known = find(clients, connection);
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        int fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;

        if (clients->open.count >= HTTP_CLIENTS_MOST)
            close_stalest(clients);
        vec_push(&clients->open, (struct http_client){connection, fd, ++clients->turns, false});
    } else if (known) {
        forget(clients, known);
    }
    pthread_mutex_unlock(&clients->lock);
}

void http_clients_mark(struct http_clients *clients, const struct MHD_Connection *connection,
                       bool being_answered)
{
    pthread_mutex_lock(&clients->lock);
    struct http_client *client = find(clients, connection);
    if (client) {
        client->being_answered = being_answered;
        client->turn = ++clients->turns;
    }
    pthread_mutex_unlock(&clients->lock);
}
