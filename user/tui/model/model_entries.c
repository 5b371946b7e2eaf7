/* The entries of scopes, paths and threads, and their histories. */
#include "tui/model/model_state.h"

#include "base/clock.h"
#include "base/text.h"
#include "output/table/table_sections.h"

#include <string.h>
#include <sys/param.h>

static struct entry *new_entry(struct model *model)
{
    struct entry *entry = mem_alloc(1, sizeof *entry);

    entry->id = ++model_state(model)->last_id;
    return entry;
}

static void reset_entry(struct entry *entry)
{
    for (int window = 0; window < WINDOW_COUNT; window++)
        sums_free(&entry->sums[window]);
    sums_free(&entry->pending);
    memset(entry->history, 0, sizeof entry->history);
}

static void free_entry(struct entry *entry)
{
    reset_entry(entry);
    vec_free(&entry->children);
    free(entry->name);
    free(entry->thread_name);
    free(entry);
}

static void each_entry(struct model *model, void (*visit)(struct entry *))
{
    vec_each (entry, &model->threads)
        visit(*entry);
    vec_each (entry, &model->paths)
        visit(*entry);
    vec_each (entry, &model->scopes)
        visit(*entry);
}

/* A function's frames are also sampled before its probe is placed, and between its slices. */
const struct entry *model_entry_of_node(const struct model *model, const struct tree_node *node)
{
    const struct model_state *state = model_state(model);

    if (node->scope)
        return map_get(&state->scope_of_row, (uintptr_t)node->scope->row, 0);
    if (!node->frame || node->frame->inlined || !state->scope_of_function.count)
        return NULL;
    return map_get(&state->scope_of_function, map_hash_text(node->name), 0);
}

static struct entry *scope_entry(struct model *model, const struct row *row)
{
    struct model_state *state = model_state(model);
    struct entry *entry = map_get(&state->scope_of_row, (uintptr_t)row, 0);

    if (!entry) {
        entry = new_entry(model);
        entry->scope = entry;
        entry->row = row;
        entry->name = sections_name(row->name, row->category, row->group);
        entry->probe = model_find_probe(model, row->name);
        entry->label_id = UINT32_MAX;
        map_put(&state->scope_of_row, (uintptr_t)row, 0, entry);
        vec_push(&model->scopes, entry);
        if (row->kind == SCOPE_FUNCTION && !row->group)
            map_put(&state->scope_of_function, map_hash_text(row->name), 0, entry);
    }
    /* A row gets its label at its first hit. */
    if (entry->label_id != row->label_id) {
        entry->label_id = row->label_id;
        map_put(&state->scope_of_label, row->label_id, 0, entry);
    }
    return entry;
}

static struct entry *thread_entry(struct model *model, uint32_t label_id, uint32_t tid,
                                  const char *name)
{
    struct model_state *state = model_state(model);
    struct entry *entry = map_get(&state->thread_entries, label_id, tid);

    if (!entry) {
        entry = new_entry(model);
        entry->label_id = label_id;
        entry->tid = tid;
        entry->thread_name = text_clean(name ? name : "");
        map_put(&state->thread_entries, label_id, tid, entry);
        vec_push(&model->threads, entry);
    }
    return entry;
}

struct sums *entries_pending(struct model *model, const struct label *label,
                             const struct thread_info *thread)
{
    uint32_t label_id = label->id;
    struct entry *entry = map_get(&model_state(model)->thread_entries, label_id, thread->tid);

    if (!entry && model->threads.count < MODEL_MAX_THREAD_ENTRIES)
        entry = thread_entry(model, label_id, thread->tid, thread->name);
    else if (!entry)
        entry = thread_entry(model, label_id, 0, PAIR_OTHER);
    return &entry->pending;
}

/* Makes room for new threads, as a server that forks for each client needs. */
static void fold_idle_threads(struct model *model)
{
    size_t count = model->threads.count, kept = 0;

    for (size_t i = 0; i < count; i++) {
        struct entry *entry = model->threads.items[i];

        if (!entry->tid || entry->pending.calls)
            continue;
        sums_add(&thread_entry(model, entry->label_id, 0, PAIR_OTHER)->sums[WINDOW_ALL],
                 &entry->sums[WINDOW_ALL]);
        map_remove(&model_state(model)->thread_entries, entry->label_id, entry->tid);
        free_entry(entry);
        model->threads.items[i] = NULL;
    }
    vec_each (entry, &model->threads)
        if (*entry)
            model->threads.items[kept++] = *entry;
    model->threads.count = kept;
}

static void advance_threads(struct model *model)
{
    if (model->threads.count >= MODEL_MAX_THREAD_ENTRIES)
        fold_idle_threads(model);
    vec_each (at, &model->threads) {
        struct entry *entry = *at;

        if (!entry->scope)
            entry->scope = map_get(&model_state(model)->scope_of_label, entry->label_id, 0);
        if (!entry->pending.calls && !entry->sums[WINDOW_LAST].calls)
            continue;
        sums_add(&entry->sums[WINDOW_ALL], &entry->pending);
        sums_free(&entry->sums[WINDOW_LAST]);
        entry->sums[WINDOW_LAST] = entry->pending;
        entry->pending = (struct sums){0};
    }
}

static void advance_paths(struct model *model, struct entry *parent, const struct node *node)
{
    /* A node's children only ever grow at the end. */
    for (size_t i = parent->children.count; i < node->children.count; i++) {
        struct entry *entry = new_entry(model);

        entry->node = node->children.items[i];
        entry->scope = scope_entry(model, entry->node->row);
        entry->parent = parent == &model->root ? NULL : parent;
        vec_push(&parent->children, entry);
        vec_push(&model->paths, entry);
    }
    vec_each (at, &parent->children) {
        struct entry *entry = *at;

        if (entry->node->calls != entry->sums[WINDOW_ALL].calls || entry->sums[WINDOW_LAST].calls) {
            struct sums now = sums_of_node(entry->node);

            sums_catch_up(&entry->sums[WINDOW_ALL], &now, &entry->sums[WINDOW_LAST]);
        }
        advance_paths(model, entry, entry->node);
    }
}

static void advance_scope(struct entry *entry)
{
    const struct row *row = entry->row;
    const struct sums *all = &entry->sums[WINDOW_ALL];

    entry->has_figures = true;
    if (row->calls != all->calls || row->unwound != all->unwound || row->untimed != all->untimed ||
        row->unmatched_ends != all->unmatched_ends || sums_any(&entry->sums[WINDOW_LAST])) {
        struct sums now = sums_of_row(row);

        sums_catch_up(&entry->sums[WINDOW_ALL], &now, &entry->sums[WINDOW_LAST]);
    }
}

/* Self times add up to the time in scopes, except that a long call brings all of its time into the
 * interval in which it ends. */
static uint64_t traced_time(const struct model *model, enum window window)
{
    uint64_t self_ns = 0, longest_ns = 0;

    vec_each (entry, &model->scopes) {
        const struct sums *sums = &(*entry)->sums[window];
        double coverage = model_coverage(model, *entry, window);

        if ((*entry)->row->kind != SCOPE_ASYNC && coverage > 0) {
            self_ns += (uint64_t)((double)sums->self.wall_ns / coverage);
            longest_ns = MAX(longest_ns, (uint64_t)((double)sums->total.wall_ns / coverage));
        }
    }
    return MAX(self_ns, longest_ns);
}

static void halve_history(struct entry *entry)
{
    for (int trend = 0; trend < TREND_COUNT; trend++) {
        float *history = entry->history[trend];

        for (int to = MODEL_HISTORY - 1, from = to; to >= 0; to--, from -= 2)
            history[to] = from > 0 ? (history[from] + history[from - 1]) / 2 : 0;
    }
}

static void extend_history(const struct model *model, struct entry *entry)
{
    const struct sums *last = &entry->sums[WINDOW_LAST];
    double calls = (double)last->calls;

    if (!entry->sums[WINDOW_ALL].calls || !entry->scope)
        return;

    double probed_ns = model_coverage(model, entry, WINDOW_LAST) *
                       (double)model_watched_ns(model, entry, WINDOW_LAST);
    for (int trend = 0; trend < TREND_COUNT; trend++)
        memmove(entry->history[trend], entry->history[trend] + 1,
                (MODEL_HISTORY - 1) * sizeof **entry->history);
    entry->history[TREND_RATE][MODEL_HISTORY - 1] =
        probed_ns > 0 ? (float)(calls * NS_PER_S / probed_ns)
                      : entry->history[TREND_RATE][MODEL_HISTORY - 2];
    entry->history[TREND_MEAN][MODEL_HISTORY - 1] =
        last->calls ? (float)((double)last->sum_ns / calls) : 0;
}

static void advance_histories(struct model *model)
{
    if (model->replay_step_ns && model->history_count == MODEL_HISTORY) {
        each_entry(model, halve_history);
        model->history_count /= 2;
        model->replay_step_ns *= 2;
    }
    model->history_count = MIN(model->history_count + 1, MODEL_HISTORY);
    vec_each (entry, &model->scopes)
        extend_history(model, *entry);
    vec_each (entry, &model->paths)
        extend_history(model, *entry);
    vec_each (entry, &model->threads)
        extend_history(model, *entry);
}

static void extend_epoch(struct entry *entry)
{
    if (!sums_any(&entry->sums[WINDOW_LAST]))
        return;
    sums_add(&entry->sums[WINDOW_RECENT], &entry->sums[WINDOW_LAST]);
    sums_add(&entry->sums[WINDOW_EPOCH], &entry->sums[WINDOW_LAST]);
}

static void end_epoch(struct entry *entry)
{
    sums_free(&entry->sums[WINDOW_RECENT]);
    entry->sums[WINDOW_RECENT] = entry->sums[WINDOW_EPOCH];
    entry->sums[WINDOW_EPOCH] = (struct sums){0};
}

void entries_advance(struct model *model, bool new_epoch)
{
    vec_each (row, &model->profile->rows)
        advance_scope(scope_entry(model, *row));
    advance_paths(model, &model->root, model->profile->root);
    advance_threads(model);
    if (!model->replay_step_ns)
        each_entry(model, extend_epoch);
    if (new_epoch)
        each_entry(model, end_epoch);
    for (int window = 0; window < WINDOW_COUNT; window++)
        model->traced_ns[window] = traced_time(model, window);
    if (model->window_ns[WINDOW_LAST])
        advance_histories(model);
}

void entries_reset(struct model *model)
{
    each_entry(model, reset_entry);
}

void entries_free(struct model *model)
{
    struct model_state *state = model_state(model);

    each_entry(model, free_entry);
    vec_free(&model->threads);
    vec_free(&model->paths);
    vec_free(&model->scopes);
    vec_free(&model->root.children);
    map_free(&state->scope_of_row);
    map_free(&state->scope_of_label);
    map_free(&state->scope_of_function);
    map_free(&state->thread_entries);
}
