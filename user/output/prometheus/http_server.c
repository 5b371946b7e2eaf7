#include "output/prometheus/http_server.h"

#include "base/clock.h"
#include "output/prometheus/http_clients.h"
#include "output/prometheus/metrics.h"
#include "output/prometheus/profile_requests.h"

#include <errno.h>
#include <microhttpd.h>
#include <netdb.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#define IDLE_SECONDS 10U
#define PUBLISH_GAP_NS (50 * NS_PER_MS)
#define PATIENCE_SECONDS 5   /* for a fresh snapshot */
#define DEFAULT_SECONDS "30" /* of a profile, as in Go */
#define STALLED "Tracing has stopped or stalled.\n"
#define DIGITS "0123456789"

struct http_server {
    int fd; /* until the daemon has it */
    char *url;
    struct MHD_Daemon *daemon;
    struct http_clients *clients;
    struct profile_requests *profiles;
    bool has_stacks;
    uint64_t published_ns;
    atomic_bool wanted;

    pthread_mutex_t lock; /* over the rest */
    pthread_cond_t published;
    struct metrics *metrics;
    uint64_t generation;
    bool closing;
};

int http_server_parse_address(const char *text, struct listen_address *out, struct error *err)
{
    const char *host = text, *port = HTTP_SERVER_DEFAULT_PORT;
    size_t length = strcspn(text, *text == '[' ? "]" : ":");
    const char *rest = text + length;

    if (*text == '[' && *rest) {
        host++, length--, rest++;
    } else if (*text && !text[strspn(text, DIGITS)]) {
        port = text;
        length = 0;
    }
    if (*rest == ':')
        port = rest + 1;
    if (!*text || (*rest && *rest != ':') || *host == '[' || length >= sizeof out->host || !*port ||
        port[strspn(port, DIGITS)] || strtoul(port, NULL, 10) > UINT16_MAX)
        return error_set(err, -EINVAL,
                         "'%s' is not HOST:PORT; write it like 127.0.0.1:" HTTP_SERVER_DEFAULT_PORT
                         " or [::1]:" HTTP_SERVER_DEFAULT_PORT ", with a port up to 65535",
                         text);
    if (length)
        snprintf(out->host, sizeof out->host, "%.*s", (int)length, host);
    else
        snprintf(out->host, sizeof out->host, "127.0.0.1");
    snprintf(out->port, sizeof out->port, "%u", (uint16_t)strtoul(port, NULL, 10));
    return 0;
}

/* The socket, or a negative errno. */
static int listen_at(const struct addrinfo *at)
{
    int fd = socket(at->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(fd, at->ai_addr, at->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0)
        return fd;

    int code = -errno;
    mem_auto_close(&fd);
    return code;
}

static char *make_url(int fd)
{
    struct sockaddr_storage bound = {0};
    struct listen_address name = {0};
    socklen_t size = sizeof bound;

    getsockname(fd, (struct sockaddr *)&bound, &size);
    getnameinfo((struct sockaddr *)&bound, size, name.host, sizeof name.host, name.port,
                sizeof name.port, NI_NUMERICHOST | NI_NUMERICSERV);
    return mem_printf(bound.ss_family == AF_INET6 ? "http://[%s]:%s/metrics"
                                                  : "http://%s:%s/metrics",
                      name.host, name.port);
}

int http_server_open(const struct listen_address *address, struct http_server **out,
                     struct error *err)
{
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *found;
    int code = getaddrinfo(address->host, address->port, &hints, &found), fd = -EADDRNOTAVAIL;

    if (code != 0)
        return error_set(err, -EINVAL,
                         "cannot listen on '%s': %s; give --listen an address of this machine",
                         address->host, gai_strerror(code));
    for (const struct addrinfo *at = found; at && fd < 0 && fd != -EADDRINUSE; at = at->ai_next)
        fd = listen_at(at);
    freeaddrinfo(found);
    if (fd < 0)
        return error_set(err, fd, "cannot listen on port %s of %s: %s; give --listen %s",
                         address->port, address->host, strerror(-fd),
                         fd == -EADDRINUSE || fd == -EACCES ? "another port"
                                                            : "an address of this machine");

    *out = mem_alloc(1, sizeof **out);
    **out = (struct http_server){.fd = fd,
                                 .url = make_url(fd),
                                 .lock = PTHREAD_MUTEX_INITIALIZER,
                                 .published = PTHREAD_COND_INITIALIZER,
                                 .clients = http_clients_new(),
                                 .profiles = profile_requests_new(),
                                 .metrics = metrics_new()};
    return 0;
}

const char *http_server_url(const struct http_server *server)
{
    return server->url;
}

/* Fails, rather than pass off old figures as current, if no fresh snapshot comes. */
static bool write_fresh_metrics(struct http_server *server, FILE *out)
{
    struct timespec deadline;

    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += PATIENCE_SECONDS;
    pthread_mutex_lock(&server->lock);

    uint64_t stale = server->generation;
    atomic_store(&server->wanted, true);
    for (int code = 0; code == 0 && server->generation == stale && !server->closing;)
        code =
            pthread_cond_clockwait(&server->published, &server->lock, CLOCK_MONOTONIC, &deadline);

    bool fresh = server->generation != stale;
    if (fresh)
        metrics_write(server->metrics, out);
    pthread_mutex_unlock(&server->lock);
    return fresh;
}

/* The kinds of time that a path asks a profile of, or 0. */
static enum time_set profile_at(const char *path)
{
    if (strcmp(path, "/debug/pprof/profile") == 0)
        return TIMES_RUNNING;
    return strcmp(path, "/debug/pprof/wall") == 0 ? TIMES_WALL : 0;
}

static unsigned int write_profile(struct http_server *server, struct MHD_Connection *connection,
                                  enum time_set set, FILE *out)
{
    const char *text = MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "seconds")
                           ?: DEFAULT_SECONDS;
    unsigned long seconds = text[strspn(text, DIGITS)] ? 0 : strtoul(text, NULL, 10);
    int fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;

    if (!server->has_stacks) {
        fputs("There are no profiles without stacks; start scopetop serve with --stacks.\n", out);
        return MHD_HTTP_NOT_FOUND;
    }
    if (!seconds || seconds > PROFILE_REQUESTS_MOST_SECONDS) {
        fprintf(out, "seconds must be a whole number from 1 to %d.\n",
                PROFILE_REQUESTS_MOST_SECONDS);
        return MHD_HTTP_BAD_REQUEST;
    }
    enum request_outcome outcome =
        profile_requests_await(server->profiles, set, (uint32_t)seconds, fd, out);
    if (outcome == REQUEST_ANSWERED)
        return MHD_HTTP_OK;
    if (outcome == REQUEST_REFUSED) {
        fprintf(out, "At most %d profiles are taken at once; try again later.\n",
                PROFILE_REQUESTS_MOST);
        return MHD_HTTP_TOO_MANY_REQUESTS;
    }
    fseek(out, 0, SEEK_SET); /* the body is what lies before the position */
    fputs(STALLED, out);
    return MHD_HTTP_SERVICE_UNAVAILABLE;
}

static unsigned int write_body(struct http_server *server, struct MHD_Connection *connection,
                               const char *method, const char *path, FILE *out)
{
    if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0) {
        fputs("Only GET and HEAD are served.\n", out);
        return MHD_HTTP_METHOD_NOT_ALLOWED;
    }
    if (profile_at(path))
        return write_profile(server, connection, profile_at(path), out);
    if (strcmp(path, "/metrics") != 0) {
        fputs("scopetop's metrics are at /metrics.\n", out);
        if (server->has_stacks)
            fputs("Its profiles are at /debug/pprof/profile?seconds=N (running time) and "
                  "/debug/pprof/wall?seconds=N.\n",
                  out);
        return strcmp(path, "/") == 0 ? MHD_HTTP_OK : MHD_HTTP_NOT_FOUND;
    }
    if (write_fresh_metrics(server, out))
        return MHD_HTTP_OK;
    fputs(STALLED, out);
    return MHD_HTTP_SERVICE_UNAVAILABLE;
}

static enum MHD_Result answer(void *context, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_size, void **state)
{
    char *body = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&body, &size);

    (void)version, (void)upload, (void)upload_size, (void)state;
    if (!out)
        return MHD_NO;

    struct http_server *server = context;
    http_clients_mark(server->clients, connection, true);
    unsigned int status = write_body(server, connection, method, path, out);
    http_clients_mark(server->clients, connection, false);
    struct MHD_Response *response =
        fclose(out) == 0 ? MHD_create_response_from_buffer(size, body, MHD_RESPMEM_MUST_FREE)
                         : NULL;
    if (!response) {
        free(body);
        return MHD_NO;
    }
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
                            status == MHD_HTTP_OK && profile_at(path)
                                ? "application/octet-stream"
                                : "text/plain; version=0.0.4; charset=utf-8");
    MHD_add_response_header(response, MHD_HTTP_HEADER_X_CONTENT_TYPE_OPTIONS, "nosniff");
    MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");

    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

int http_server_start(struct http_server *server, bool has_stacks, struct error *err)
{
    server->has_stacks = has_stacks;
    server->daemon = MHD_start_daemon(
        MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC, 0, NULL, NULL,
        answer, server, MHD_OPTION_LISTEN_SOCKET, server->fd, MHD_OPTION_CONNECTION_LIMIT,
        HTTP_CLIENTS_HARD_LIMIT, MHD_OPTION_NOTIFY_CONNECTION, http_clients_notify, server->clients,
        MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_END);
    /* It closes the socket even when it fails. */
    server->fd = -1;
    if (!server->daemon)
        return error_set(
            err, -EAGAIN,
            "cannot start the HTTP server: %s; check the limits on threads and descriptors",
            strerror(errno));
    return 0;
}

bool http_server_is_due(const struct http_server *server, uint64_t now_ns)
{
    return atomic_load(&server->wanted) && now_ns - server->published_ns >= PUBLISH_GAP_NS;
}

void http_server_publish(struct http_server *server, const struct profile *profile,
                         size_t processes, uint64_t now_ns)
{
    if (pthread_mutex_trylock(&server->lock) != 0)
        return;
    metrics_update(server->metrics, profile, processes);
    server->generation++;
    server->published_ns = now_ns;
    atomic_store(&server->wanted, false);
    pthread_cond_broadcast(&server->published);
    pthread_mutex_unlock(&server->lock);
}

void http_server_feed(struct http_server *server, struct profile *profile)
{
    profile_requests_feed(server->profiles, profile);
}

void http_server_free(struct http_server *server)
{
    if (!server)
        return;
    pthread_mutex_lock(&server->lock);
    server->closing = true;
    pthread_cond_broadcast(&server->published);
    pthread_mutex_unlock(&server->lock);
    profile_requests_close(server->profiles);
    if (server->daemon)
        MHD_stop_daemon(server->daemon);
    mem_auto_close(&server->fd);
    http_clients_free(server->clients);
    profile_requests_free(server->profiles);
    metrics_free(server->metrics);
    free(server->url);
    free(server);
}
