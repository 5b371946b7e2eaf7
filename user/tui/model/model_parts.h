/* Between the files of the model. */
#pragma once

#include "tui/model/model.h"

/* model_probes.c */
void probes_attach(struct model *model, const struct event *event);
void probes_detach(struct model *model, uint32_t scope);

/* model_entries.c */
/* The running interval's sums for a scope on a thread. */
struct sums *entries_pending(struct model *model, const struct label *label,
                             const struct thread_info *thread);
void entries_advance(struct model *model);
void entries_reset(struct model *model);
void entries_free(struct model *model);

/* model_open.c */
void open_take(struct model *model);
void open_clear(struct model *model);

/* model_tallies.c */
void tallies_add_sample(struct model *model, const char *function);
void tallies_advance(struct model *model);
void tallies_reset(struct model *model);
void tallies_free(struct model *model);
