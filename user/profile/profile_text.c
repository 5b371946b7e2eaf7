#include "base/text.h"
#include "profile/profile_state.h"

#include <string.h>

const char *rows_text(struct profile_state *state, const char *raw, bool may_add)
{
    if (!raw)
        return NULL;
    char *clean = text_clean(raw), *known;
    uint64_t hash = map_hash_text(clean), slot = 0;

    while ((known = map_get(&state->texts, hash, slot)) && strcmp(known, clean) != 0)
        slot++;
    if (known || !may_add) {
        free(clean);
        return known;
    }
    map_put(&state->texts, hash, slot, clean);
    return clean;
}

static void append(struct profile *profile, enum diagnostic code, const char *text)
{
    vec_push(&profile->warnings, text);
    vec_push(&profile->warning_codes, code);
}

void warnings_add(struct profile_state *state, enum diagnostic code, const char *raw)
{
    struct profile *profile = &state->profile;

    if (state->warnings_cut || !diagnostic_set_add(&state->warned, raw))
        return;
    state->warnings_cut = profile->warnings.count >= PROFILE_MAX_WARNINGS;
    if (state->warnings_cut)
        append(profile, DIAG_TOO_MANY_WARNINGS, "there were more warnings, which are left out");
    else
        append(profile, code, rows_text(state, raw, true));
}

void warnings_note_limit(struct profile_state *state, enum profile_limit limit)
{
    static const struct {
        enum diagnostic code;
        const char *what;
        int count;
        const char *rest;
    } limits[] = {
        [PROFILE_LIMIT_ROWS] = {DIAG_TOO_MANY_ROWS, "the split by thread or process",
                                PROFILE_MAX_SPLIT_ROWS,
                                "rows; later ones share a row for each scope,"},
        [PROFILE_LIMIT_DEPTH] = {DIAG_TREE_TOO_DEEP, "the call tree", PROFILE_MAX_DEPTH,
                                 "levels; the table is whole, and deeper calls are under"},
        [PROFILE_LIMIT_NODES] = {DIAG_TREE_TOO_LARGE, "the call tree", PROFILE_MAX_NODES,
                                 "paths; the table is whole, and later paths are under"},
        [PROFILE_LIMIT_HOT] = {DIAG_TOO_MANY_HOT_FUNCTIONS, "a scope's list of hot functions",
                               PROFILE_MAX_HOT_PER_ROW,
                               "names, or fewer when many scopes have long lists; the rest is"},
    };

    if (state->limits_reached & (1U << limit))
        return;
    state->limits_reached |= 1U << limit;
    AUTO_FREE char *text = mem_printf("%s stops at %s %s " PAIR_OTHER, limits[limit].what,
                                      text_count(limits[limit].count).text, limits[limit].rest);
    warnings_add(state, limits[limit].code, text);
}

/* One warning, rewritten as the count grows, and exempt from the limit. */
void warnings_note_loss(struct profile_state *state, const struct event *loss)
{
    struct profile *profile = &state->profile;
    bool first = !state->loss_text[0];

    profile->lost_events += loss->lost;
    snprintf(state->loss_text, sizeof state->loss_text,
             "%s %s lost, so counts are too low and calls across a gap are untimed",
             profile->lost_events ? text_count(profile->lost_events).text : "some",
             profile->lost_events == 1 ? "event was" : "events were");
    if (first)
        append(profile, DIAG_EVENTS_LOST, state->loss_text);
}

void warnings_forget_loss(struct profile_state *state)
{
    struct profile *profile = &state->profile;
    size_t count = profile->warnings.count;

    profile->warnings.count = profile->warning_codes.count = 0;
    for (size_t i = 0; i < count; i++)
        if (profile->warnings.items[i] != state->loss_text)
            append(profile, profile->warning_codes.items[i], profile->warnings.items[i]);
    state->loss_text[0] = '\0';
}
