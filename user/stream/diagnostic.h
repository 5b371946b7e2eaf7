/* What a warning or a reason for skipping is about, as a stable code. Code and scripts look at
 * this, never at the sentence. To add one, give it a line in diagnostic_codes.h and in
 * docs/warnings.md. */
#pragma once

#include "base/map.h"
#include "base/vec.h"

#include <stdbool.h>

enum diagnostic {
    DIAG_NONE, /* from a recording that has no code, or one that is not known here */
#define X(identifier, name) DIAG_##identifier,
#include "stream/diagnostic_codes.h"
#undef X
    DIAG_COUNT,
};

/* "events-lost". NULL for DIAG_NONE. */
const char *diagnostic_name(enum diagnostic code);
enum diagnostic diagnostic_find(const char *name);
/* Whether it says that a process ran, at least for a while, without probes that it should have had.
 */
bool diagnostic_means_missing_calls(enum diagnostic code);

struct coded_warning {
    enum diagnostic code;
    char *text; /* cleaned */
};

/* The warnings on a result that is not a profile. All zeroes is empty. */
struct warning_list {
    struct coded_warning *items; /* a VEC */
    size_t count, capacity;
};

/* Returns the cleaned text, which the list owns. */
const char *warning_list_add(struct warning_list *list, enum diagnostic code, const char *format,
                             ...) __attribute__((format(printf, 3, 4)));
void warning_list_free(struct warning_list *list);

/* The messages that have been given, so that each is given once. All zeroes is empty. */
struct diagnostic_set {
    struct map hashes;
};

/* True the first time that it is shown `text`, raw or cleaned. After several thousand different
 * texts it starts afresh. */
bool diagnostic_set_add(struct diagnostic_set *set, const char *text);
void diagnostic_set_free(struct diagnostic_set *set);
