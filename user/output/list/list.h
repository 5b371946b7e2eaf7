/* What `list` prints: tables for people, or JSON (docs/selectors.md) as the entries arrive. The
 * caller checks the stream for write errors. */
#pragma once

#include "output/table/summary.h"
#include "plan/explain/catalog.h"

struct list_format {
    void *(*begin)(FILE *out, const struct view *view);
    /* Entries of one file come together. */
    void (*entry)(void *writer, const struct binary *binary, const struct catalog_entry *entry);
    /* Also frees the writer. The warnings are those that standard error has shown. */
    void (*end)(void *writer, const struct warning_list *warnings);
};

extern const struct list_format list_table_format, list_json_format;
