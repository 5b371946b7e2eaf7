#include "tui/lines.h"

#include "tui/layout.h"
#include "tui/top_state.h"
#include "tui/views/views.h"

#include <math.h>
#include <string.h>

#define RECENT_INTERVALS 3

static bool passes(const struct top *top, const char *text)
{
    return !top->filter[0] || strcasestr(text, top->filter);
}

static int compare_lines(const void *left, const void *right, void *context)
{
    const struct line *a = left, *b = right;
    int by_name = *(const int *)context;

    if (a->rank != b->rank)
        return COMPARE(b->rank, a->rank);
    int order = strcasecmp(a->name, b->name);
    return order ? by_name * order : COMPARE(a->id, b->id);
}

static void sort_lines(const struct top *top, struct line *lines, size_t count)
{
    bool backwards = top_shows_table(top) && top->ascending && !top_sort_field(top)->kind;
    int by_name = backwards ? -1 : 1;

    if (count)
        qsort_r(lines, count, sizeof *lines, compare_lines, &by_name);
}

static struct line entry_line(const struct top *top, const struct field *sort,
                              const struct entry *entry)
{
    struct figure figure = field_figure(sort, top->model, entry, top->window);
    struct line line = {.id = entry->id, .entry = entry, .name = entry->scope->name};

    /* Unknown is last in either direction. Among the idle, those with an open call lead, and those
     * that were never called trail. */
    line.rank = !figure.certainty ? -HUGE_VAL : top->ascending ? -figure.value : figure.value;
    if (sort->kind != FIELD_NAME && line.rank == 0 && !entry->sums[WINDOW_ALL].calls)
        line.rank = -0x1p-64;
    if (sort->kind != FIELD_NAME && line.rank <= 0 && !top->ascending && entry->oldest_open_ns)
        line.rank = 0x1p-64;
    return line;
}

static bool is_gone(const struct top *top, const struct entry *entry)
{
    return entry_is_detached(entry) && entry->scope->probe->dismissed &&
           (top->window != WINDOW_ALL || !sums_any(&entry->sums[WINDOW_ALL]));
}

static void list_scopes(struct top *top)
{
    const struct field *sort = top_sort_field(top);

    vec_each (at, &top->model->scopes) {
        const struct entry *entry = *at;

        if (entry->has_figures && !is_gone(top, entry) && passes(top, entry->name))
            vec_push(&top->page.lines, entry_line(top, sort, entry));
    }
    sort_lines(top, top->page.lines.items, top->page.lines.count);
}

static bool was_called_lately(const struct entry *entry, int intervals)
{
    for (int i = 1; i <= intervals; i++)
        if (entry->history[TREND_RATE][MODEL_HISTORY - i] > 0)
            return true;
    return false;
}

static void list_threads(struct top *top)
{
    const struct field *sort = top_sort_field(top);

    vec_each (at, &top->model->threads) {
        const struct entry *entry = *at;
        char tid[16] = "";

        if (!entry->scope || !entry->sums[WINDOW_ALL].calls || is_gone(top, entry) ||
            (top->window != WINDOW_ALL && !was_called_lately(entry, MODEL_HISTORY)))
            continue;
        if (top->filter[0])
            snprintf(tid, sizeof tid, "%u", entry->tid);
        if (passes(top, entry->scope->name) || passes(top, entry->thread_name) || passes(top, tid))
            vec_push(&top->page.lines, entry_line(top, sort, entry));
    }
    sort_lines(top, top->page.lines.items, top->page.lines.count);
}

/* Adding or removing a probe moves the calls below it to new paths, and leaves the old ones. */
static bool is_stale(const struct top *top, const struct entry *path, bool under_gone)
{
    if (top->window == WINDOW_ALL)
        return !path->sums[WINDOW_ALL].calls && !path->scope->open_count;
    if (under_gone)
        return true;
    if (top->window == WINDOW_RECENT)
        return !path->sums[WINDOW_RECENT].calls && !path->scope->open_count;
    return path->scope->sums[WINDOW_LAST].calls && !was_called_lately(path, RECENT_INTERVALS);
}

/* A call that is still open has no figures yet, so its path ranks with the best below it. */
static struct line path_line(const struct top *top, const struct field *sort,
                             const struct entry *path)
{
    struct line line = entry_line(top, sort, path);

    if (!path->sums[top->window].calls && path->scope->open_count)
        vec_each (child, &path->children)
            line.rank = fmax(line.rank, path_line(top, sort, *child).rank);
    return line;
}

struct branch {
    uint32_t depth;
    bool matched, gone; /* an ancestor */
};

/* A filter keeps what it matches, the way there, and all that is below. */
static void list_branch(struct top *top, const struct field *sort, const struct entry *parent,
                        struct branch branch)
{
    size_t count = parent->children.count;
    AUTO_FREE struct line *children = mem_alloc(count, sizeof *children);

    for (size_t i = 0; i < count; i++)
        children[i] = path_line(top, sort, parent->children.items[i]);
    sort_lines(top, children, count);

    for (struct line *line = children; line < children + count; line++) {
        const struct entry *path = line->entry;
        struct branch below = {branch.depth + 1, branch.matched || passes(top, line->name),
                               branch.gone || entry_is_detached(path)};
        size_t at = top->page.lines.count;

        line->depth = branch.depth;
        vec_push(&top->page.lines, *line);
        if (path->children.count)
            list_branch(top, sort, path, below);
        if (top->page.lines.count == at + 1) {
            top->page.lines.count -= !below.matched || is_stale(top, path, below.gone);
        } else if (top_fold_of(top, path->id) == FOLD_CLOSED) {
            top->page.lines.count = at + 1;
            top->page.lines.items[at].folded = true;
        }
    }
}

static void find_guides(struct top *top)
{
    uint64_t later = 0;

    for (size_t i = top->page.lines.count; i--;) {
        struct line *line = &top->page.lines.items[i];
        uint64_t own = line->depth < 64 ? UINT64_C(1) << line->depth : 0;

        line->continues = later;
        later = (later & (own - 1)) | own;
    }
}

static void list_paths(struct top *top)
{
    list_branch(top, top_sort_field(top), &top->model->root, (struct branch){0});
    find_guides(top);
}

static bool is_outermost(const struct top *top, const struct entry *scope)
{
    vec_each (path, &top->model->root.children)
        if ((*path)->scope == scope &&
            2 * (*path)->sums[top->window].calls > scope->sums[top->window].calls)
            return true;
    return false;
}

/* Functions have their figures in the tree, but statements, requests and markers deserve a table.
 */
static void list_strip(struct top *top)
{
    const struct field *sort = fields_find(&top->fields, "total");

    vec_each (at, &top->model->scopes) {
        const struct entry *entry = *at;

        if ((top->tracing.preset || entry->row->kind != SCOPE_FUNCTION) && entry->has_figures &&
            entry->sums[top->window].calls) {
            double total = field_figure(sort, top->model, entry, top->window).value;

            /* What runs inside a preset's statements says less than they do. */
            if (top->tracing.preset && !is_outermost(top, entry))
                total = -1 / (1 + total);
            vec_push(
                &top->page.strip,
                (struct line){.id = entry->id, .entry = entry, .name = entry->name, .rank = total});
        }
    }
    sort_lines(top, top->page.strip.items, top->page.strip.count);
}

static void list_branches(struct top *top)
{
    if (top->tab == TAB_TREE)
        list_strip(top);
    branches_list(top, layout_room_for_branches(top));
    find_guides(top);
}

static void list_flame(struct top *top)
{
    flame_list(top, layout_of(top).list.height);
}

static void list_open(struct top *top)
{
    vec_each (open, &top->model->open) {
        struct line line = {.id = map_hash(open->begin_ns, &open->tid, sizeof open->tid) +
                                  open->depth,
                            .entry = open->scope,
                            .name = open->scope->name,
                            .open = open};

        if (passes(top, line.name) || passes(top, open->thread_name) ||
            passes(top, open->arguments))
            vec_push(&top->page.lines, line);
    }
}

static void add_tally(struct top *top, const struct tally *tally, double rank)
{
    if (passes(top, tally->name))
        vec_push(&top->page.lines,
                 (struct line){
                     .id = (uintptr_t)tally, .name = tally->name, .tally = tally, .rank = rank});
}

static void list_values(struct top *top)
{
    vec_each (tally, &top->model->points)
        add_tally(top, *tally, (*tally)->is_value);
    sort_lines(top, top->page.lines.items, top->page.lines.count);
}

static void list_log(struct top *top)
{
    for (size_t i = top->model->messages.count; i--;) {
        const struct message *message = &top->model->messages.items[i];

        if (passes(top, message->text))
            vec_push(&top->page.lines,
                     (struct line){.id = message->id, .name = message->text, .message = message});
    }
}

static void list_output(struct top *top)
{
    for (size_t i = 0; i < top->output.count; i++)
        if (passes(top, top->output.items[i]))
            vec_push(&top->page.lines, (struct line){.id = i + 1, .name = top->output.items[i]});
}

static void clear(struct page *page)
{
    vec_each (text, &page->texts)
        free(*text);
    page->lines.count = page->strip.count = page->details.count = page->texts.count = 0;
    page->resting = 0;
    page->caption = NULL;
}

void lines_list(struct top *top)
{
    static void (*const listers[TAB_COUNT])(struct top *) = {
        [TAB_SCOPES] = list_scopes,
        [TAB_PATHS] = list_paths,
        [TAB_BY_THREAD] = list_threads,
        [TAB_OPEN] = list_open,
        [TAB_VALUES] = list_values,
        [TAB_HOT] = hot_list_functions,
        [TAB_LOG] = list_log,
        [TAB_OUTPUT] = list_output,
        [TAB_SLOWEST] = waits_list_slowest,
        [TAB_TREE] = list_branches,
        [TAB_CALLERS] = list_branches,
        [TAB_LINES] = hot_list_lines,
        [TAB_FLAME] = list_flame,
        [TAB_THREADS] = waits_list_threads,
    };

    clear(&top->page);
    listers[top->tab](top);
}

void page_free(struct page *page)
{
    clear(page);
    vec_free(&page->lines);
    vec_free(&page->strip);
    vec_free(&page->details);
    vec_free(&page->texts);
}
