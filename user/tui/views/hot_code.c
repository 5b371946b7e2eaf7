/* Where the time is, without the tree: by function, and within one function by line. */
#include "tui/views/views.h"

#include "profile/stacks/describe.h"
#include "profile/stacks/ranking.h"
#include "tui/top_state.h"
#include "tui/views/source_text.h"

#include <string.h>
#include <sys/param.h>

#define MOST_LINES_READ 60

static int compare_shares(const void *left, const void *right)
{
    const struct line *a = left, *b = right;

    return a->rank != b->rank ? COMPARE(b->rank, a->rank) : COMPARE(a->id, b->id);
}

/* Finds or adds the line with the id of `like`. */
static struct line *line_for(struct top *top, struct map *places, struct line like)
{
    uintptr_t place = (uintptr_t)map_get(places, like.id, 0);

    if (!place) {
        vec_push(&top->page.lines, like);
        map_put(places, like.id, 0, (void *)(place = top->page.lines.count));
    }
    return &top->page.lines.items[place - 1];
}

static struct line function_line(const char *name)
{
    return (struct line){
        .id = map_hash_text(name), .name = name, .function = *name == '[' ? NULL : name};
}

/* An old recording has only the innermost function of each sample. */
static void list_bare_samples(struct top *top)
{
    const struct profile *profile = top->model->profile;
    AUTO(map_free) struct map places = {0};
    double samples = 0;

    vec_each (hot, &profile->hot)
        line_for(top, &places, function_line(hot->name))->rank += (double)hot->samples;
    vec_each (row, &profile->rows)
        vec_each (hot, &(*row)->hot)
            line_for(top, &places, function_line(hot->name))->rank += (double)hot->samples;
    vec_each (line, &top->page.lines)
        samples += line->rank;
    vec_each (line, &top->page.lines) {
        line->self = line->rank / MAX(samples, 1);
        line->share = -1;
    }
    vec_sort(&top->page.lines, compare_shares);
}

static void list_ranking(struct top *top)
{
    const struct stack_profile *stacks = model_open_stacks(top->model, top->window);
    struct hot_codes codes = ranking_of_functions(stacks);
    double running_ns = (double)MAX(stacks_total(stacks).ns[TIME_CPU], 1);

    model_close_stacks(top->model);
    vec_each (code, &codes) {
        struct line line = function_line(code->function);

        line.self = (double)code->self_ns / running_ns;
        line.share = (double)code->total_ns / running_ns;
        if (code->total_ns)
            vec_push(&top->page.lines, line);
    }
    vec_free(&codes);
}

void hot_list_functions(struct top *top)
{
    size_t kept = 0;

    (top->model->profile->stacks ? list_ranking : list_bare_samples)(top);
    vec_each (line, &top->page.lines)
        if (strcasestr(line->name, top->filter))
            top->page.lines.items[kept++] = *line;
    top->page.lines.count = kept;
}

/* Of a recursive function, the innermost call is the one that is at work. */
static uint32_t depth_of(const struct call_stack *stack, const char *function)
{
    for (uint32_t depth = stack->depth; depth; depth--)
        if (strcmp(stack->frames[depth - 1]->function, function) == 0)
            return depth;
    return 0;
}

/* Without line numbers, what it called is the best guide to the place. */
static void add_to_line(struct top *top, struct map *places, const struct stack_sum *sum,
                        uint32_t depth)
{
    const struct frame_info *frame = sum->stack->frames[depth - 1];
    const struct frame_info *inner = depth < sum->stack->depth ? sum->stack->frames[depth] : NULL;
    const char *callee = !inner                        ? NULL
                         : inner->probe_cost           ? STACK_PROBE_COST
                         : inner->kind == FRAME_KERNEL ? "[kernel]"
                                                       : inner->function;
    uint64_t id = frame->line ? map_hash_text(frame->file ? frame->file : "") + frame->line
                              : map_hash_text(callee ? callee : "");
    struct line *line = line_for(top, places, (struct line){.id = id, .place.frame = frame});

    line->times.ns[stack_sum_kind(sum)] += sum->time_ns;
    line->rank += (double)sum->time_ns;
    line->self += callee ? 0 : (double)sum->time_ns;
    if (callee && sum->time_ns > line->place.callee_ns) {
        line->place.callee_ns = sum->time_ns;
        line->place.callee = callee;
    }
}

static const char *text_of_line(struct top *top, const struct line *line)
{
    const struct frame_info *frame = line->place.frame;
    char *text = frame->line && frame->file && line - top->page.lines.items < MOST_LINES_READ
                     ? source_text_line(frame->file, frame->line)
                     : NULL;

    if (!text && !line->place.callee)
        return "(its own code)";
    return page_keep(&top->page, text ? text : mem_printf("→ %s", line->place.callee));
}

void hot_list_lines(struct top *top)
{
    AUTO(map_free) struct map places = {0};
    enum time_set times = insight_times(&top->insight);
    double all_ns = 0, own_ns = 0;
    bool numbered = false;

    if (!top->insight.subject)
        return;

    const struct stack_profile *stacks = model_open_stacks(top->model, top->window);
    vec_each (at, &stacks->sums) {
        const struct stack_sum *sum = *at;
        bool counts = sum->time_ns && times & 1U << stack_sum_kind(sum);
        uint32_t depth = counts ? depth_of(sum->stack, top->insight.subject) : 0;

        all_ns += counts ? (double)sum->time_ns : 0;
        own_ns += depth ? (double)sum->time_ns : 0;
        if (depth)
            add_to_line(top, &places, sum, depth);
    }
    model_close_stacks(top->model);
    vec_sort(&top->page.lines, compare_shares);
    vec_each (line, &top->page.lines) {
        line->share = line->rank / own_ns;
        line->self /= own_ns;
        line->name = text_of_line(top, line);
        numbered |= line->place.frame->line > 0;
    }
    top->page.caption = page_keep(
        &top->page,
        mem_printf("%s of the time is in %s%s", field_percent(own_ns / MAX(all_ns, 1)).text,
                   top->insight.subject, numbered || !own_ns ? "" : "; lines need debug info"));
}
