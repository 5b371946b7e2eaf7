#include "tui/probing.h"

#include "tui/top_state.h"

#include <math.h>
#include <string.h>

#define CHEAP 0.05 /* of the target's time */
#define MAX_CALLEES 16

bool probing_is_possible(struct top *top)
{
    if (!top_is_live(top))
        top_hint(top, top->actions ? "Tracing has ended, so the probes cannot change."
                                   : "This is a recording, so the probes cannot change.");
    return top_is_live(top);
}

/* The name that the tracer knows the selected line by. NULL once the user has been told why not. */
static const char *selected_name(struct top *top)
{
    const struct line *line = top_selected(top);

    if (!probing_is_possible(top))
        return NULL;
    if (!line || (!line->entry && !line->function)) {
        top_hint(top, "Select a function or a scope first.");
        return NULL;
    }
    top_hold_selection(top);
    if (line->inlined && !line->entry) {
        top_hint(top, "%.150s is inlined here, so it has no calls to time; try its caller.",
                 line->name);
        return NULL;
    }
    return line->entry ? line->entry->scope->row->name : line->function;
}

static void forget(struct wanted_probe *wanted)
{
    free(wanted->pattern);
    vec_each (name, &wanted->callees)
        free(*name);
    vec_free(&wanted->callees);
    *wanted = (struct wanted_probe){0};
}

void probing_free(struct probing *probing)
{
    forget(&probing->wanted);
    free(probing->awaited);
}

static void ask_for_callees(struct top *top)
{
    const struct wanted_probe *wanted = &top->probing.wanted;

    top->actions->drill(top->actions->context, wanted->pattern,
                        (const char *const *)wanted->callees.items, wanted->callees.count);
}

static void carry_out(struct top *top)
{
    free(top->probing.awaited);
    top->probing.awaited = text_clean(top->probing.wanted.pattern);
    top->actions->add(top->actions->context, top->probing.wanted.pattern);
    if (top->probing.wanted.drill)
        ask_for_callees(top);
    top_hint(top, "Probing %.200s…", top->probing.awaited);
    forget(&top->probing.wanted);
}

static void want(struct top *top, const char *pattern)
{
    forget(&top->probing.wanted);
    top->probing.wanted.pattern = mem_strdup(pattern);
}

static void predict(struct top *top)
{
    AUTO_FREE char *shown = text_clean(top->probing.wanted.pattern);

    top->probing.wanted.predicting = true;
    top->actions->estimate(top->actions->context, top->probing.wanted.pattern);
    top_hint(top, "Counting the calls of %.150s, to predict the cost…", shown);
}

void probing_add(struct top *top, const char *pattern)
{
    want(top, pattern);
    predict(top);
}

void probing_add_selected(struct top *top)
{
    const char *name = selected_name(top);

    if (name)
        probing_add(top, name);
}

static void note_callees(struct top *top, const struct line *line)
{
    const struct row *row = line->entry ? line->entry->scope->row : &(struct row){0};
    AUTO_FREE struct hot_function *hot = column_sort_hot(row->hot.items, row->hot.count);
    struct wanted_probe *wanted = &top->probing.wanted;

    if (top->tab == TAB_TREE) {
        vec_each (child, &line->chain.anchor->children)
            if ((*child)->frame && !(*child)->frame->inlined && wanted->callees.count < MAX_CALLEES)
                vec_push(&wanted->callees, mem_strdup((*child)->name));
        return;
    }
    for (size_t i = 0; i < row->hot.count && wanted->callees.count < MAX_CALLEES; i++)
        if (strcmp(hot[i].name, wanted->pattern) != 0)
            vec_push(&wanted->callees, mem_strdup(hot[i].name));
}

bool probing_drill(struct top *top)
{
    const char *name = selected_name(top);
    const struct line *line = top_selected(top);

    if (!name)
        return false;
    want(top, name);
    note_callees(top, line);
    top->probing.wanted.drill = true;
    if (!line->entry || entry_is_detached(line->entry)) {
        predict(top);
    } else {
        ask_for_callees(top);
        top_hint(top, "Probing what %.200s calls…", name);
    }
    return true;
}

void probing_remove(struct top *top)
{
    const char *name = selected_name(top);

    if (!name)
        return;
    model_dismiss(top->model, name);
    top->actions->remove(top->actions->context, name);
    top_hint(top, "Removing the probes of %.200s…", name);
}

bool probing_poll(struct top *top)
{
    double share;

    if (!top->probing.wanted.predicting || !top_is_live(top) ||
        !top->actions->estimated(top->actions->context, &share))
        return false;

    AUTO_FREE char *shown = text_clean(top->probing.wanted.pattern);
    /* A key meant for a prompt must not answer the question. */
    if (share > CHEAP && top->mode != MODE_BROWSE)
        return false;
    top->probing.wanted.predicting = false;
    if (share > CHEAP) {
        snprintf(top->probing.question, sizeof top->probing.question,
                 "Timing every call of %.150s would add about %.0f%% to the target's time. %s%s",
                 shown, 100 * share,
                 top->tracing.can_patch && !top->tracing.patching ? "Patching (P) costs far less. "
                                                                  : "",
                 top->tracing.capped ? "Under the cap it is probed in slices of time. Probe it?"
                                     : "There is no cap; --max-overhead sets one. Probe it?");
        top->mode = MODE_ASK;
        top->hint[0] = '\0';
        return true;
    }
    /* If the pattern finds nothing, the tracer's answer says why. */
    if (!isnan(share)) {
        AUTO_FREE char *text = mem_printf("predicted cost of %s: %s of the target's time", shown,
                                          field_percent(share).text);

        model_note(top->model, text);
    }
    carry_out(top);
    return true;
}

void probing_offer_patching(struct top *top)
{
    if (!probing_is_possible(top))
        return;
    if (top->tracing.patching || !top->tracing.can_patch) {
        top_hint(top, top->tracing.patching
                          ? "Patching is on already."
                          : "This target cannot be patched; 'scopetop doctor' may say why.");
        return;
    }
    forget(&top->probing.wanted);
    top->probing.wanted.patch = true;
    snprintf(
        top->probing.question, sizeof top->probing.question,
        "Patching writes jumps into the target's code, so that a timed call costs nanoseconds, "
        "not microseconds. They are taken out on exit. Unlike a probe it changes the target's "
        "memory; patching.md in the manual lists the hazards. Patch?");
    top->mode = MODE_ASK;
}

static void begin_patching(struct top *top)
{
    top->tracing.patching = true;
    top->actions->patch(top->actions->context);
    top_hint(top, "Patching…");
}

void probing_answer(struct top *top, bool yes)
{
    top->mode = MODE_BROWSE;
    if (yes && probing_is_possible(top))
        (top->probing.wanted.patch ? begin_patching : carry_out)(top);
    forget(&top->probing.wanted);
}
