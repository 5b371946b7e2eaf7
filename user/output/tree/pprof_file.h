/* Writes a gzipped profile.proto piece by piece. It copies what it is given, and keeps only the
 * distinct texts and locations. Sample types come before samples. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define PPROF_MAX_LABELS 5

struct pprof_sample {
    uint64_t *locations; /* innermost first */
    size_t depth;
    int64_t *values; /* one for each sample type */
    struct {
        const char *key, *text; /* left out if the text is NULL */
    } labels[PPROF_MAX_LABELS];
};

struct pprof_file;

/* `target` may be NULL. */
struct pprof_file *pprof_file_open(FILE *out, const char *target);
/* Frees it, and leaves `out` open. */
void pprof_file_close(struct pprof_file *file, uint64_t epoch_ns, uint64_t duration_ns);

void pprof_file_type(struct pprof_file *file, const char *name, const char *unit, bool is_default);
/* The CPU time between two samples. */
void pprof_file_period(struct pprof_file *file, uint64_t period_ns);
void pprof_file_comment(struct pprof_file *file, const char *text);
/* `source` may be NULL. */
uint64_t pprof_file_location(struct pprof_file *file, const char *function, const char *source,
                             uint32_t line);
void pprof_file_sample(struct pprof_file *file, const struct pprof_sample *sample);
