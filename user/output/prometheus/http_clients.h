/* Keeps room for a new client. When there are too many, the one that has gone longest without a
 * whole request is closed, so clients that trickle bytes or never read cannot keep a scrape out. */
#pragma once

#include <microhttpd.h>
#include <stdbool.h>

#define HTTP_CLIENTS_MOST 64U
/* For the daemon, which still counts the connections that are being closed. */
#define HTTP_CLIENTS_HARD_LIMIT (8 * HTTP_CLIENTS_MOST)

struct http_clients;

struct http_clients *http_clients_new(void);
void http_clients_free(struct http_clients *clients);

/* For MHD_OPTION_NOTIFY_CONNECTION, with the clients as its context. */
void http_clients_notify(void *context, struct MHD_Connection *connection, void **state,
                         enum MHD_ConnectionNotificationCode code);

/* A client is never closed while its answer is being made. */
void http_clients_mark(struct http_clients *clients, const struct MHD_Connection *connection,
                       bool being_answered);
