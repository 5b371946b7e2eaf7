/* Serves /metrics and /debug/pprof/ over HTTP, on threads of its own. The thread that owns the
 * profile never waits for a client: it only refreshes a snapshot when one asks. */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

#define HTTP_SERVER_DEFAULT_PORT "9747"

struct listen_address {
    char host[256], port[6];
};

/* "HOST:PORT", "[IPV6]:PORT", ":PORT", "PORT" or "HOST". The host is loopback unless it is given.
 */
int http_server_parse_address(const char *text, struct listen_address *out, struct error *err);

struct http_server;

/* Binds the socket, and starts no thread yet. Port 0 takes any that is free. */
int http_server_open(const struct listen_address *address, struct http_server **out,
                     struct error *err);

/* "http://127.0.0.1:9747/metrics" */
const char *http_server_url(const struct http_server *server);

/* The threads inherit the caller's signal mask. */
int http_server_start(struct http_server *server, bool has_stacks, struct error *err);

/* Whether a client waits for http_server_publish(). At most twenty times a second. */
bool http_server_is_due(const struct http_server *server, uint64_t now_ns);

/* Does nothing, and stays due, while the last snapshot is being read. */
void http_server_publish(struct http_server *server, const struct profile *profile,
                         size_t processes, uint64_t now_ns);

/* After each drain. Takes the profile's stacks out of it, for the clients that want them. */
void http_server_feed(struct http_server *server, struct profile *profile);

/* Safe on NULL. */
void http_server_free(struct http_server *server);
