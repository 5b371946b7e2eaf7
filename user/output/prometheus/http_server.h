/* Serves /metrics over HTTP, on threads of its own. The thread that owns the profile never waits
 * for a client: it only refreshes a snapshot when one asks. */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

#define EXPORTER_DEFAULT_PORT "9747"

struct listen_address {
    char host[256], port[6];
};

/* "HOST:PORT", "[IPV6]:PORT", ":PORT", "PORT" or "HOST". The host is loopback unless it is given.
 */
int exporter_parse_address(const char *text, struct listen_address *out, struct error *err);

struct exporter;

/* Binds the socket, and starts no thread yet. Port 0 takes any that is free. */
int exporter_open(const struct listen_address *address, struct exporter **out, struct error *err);

/* "http://127.0.0.1:9747/metrics" */
const char *exporter_url(const struct exporter *exporter);

/* The threads inherit the caller's signal mask. */
int exporter_start(struct exporter *exporter, struct error *err);

/* Whether a client waits for exporter_publish(). At most twenty times a second. */
bool exporter_is_due(const struct exporter *exporter, uint64_t now_ns);

/* Does nothing, and stays due, while the last snapshot is being read. */
void exporter_publish(struct exporter *exporter, const struct profile *profile, size_t processes,
                      uint64_t now_ns);

/* Safe on NULL. */
void exporter_free(struct exporter *exporter);
