/* What each thread is doing, and why the slowest calls were slow. */
#include "tui/views/views.h"

#include "output/table/table_sections.h"
#include "profile/stacks/describe.h"
#include "tui/top_state.h"

#include <string.h>
#include <sys/param.h>

#define WIDE 120
#define MOST_CALLS 100
#define MOST_STACKS_OF_CALL 4

static int compare_ranks(const void *left, const void *right)
{
    const struct line *a = left, *b = right;

    return a->rank != b->rank ? COMPARE(b->rank, a->rank) : COMPARE(a->id, b->id);
}

static char *describe_holder(const struct watched_thread *thread)
{
    if (thread->holder_name)
        return mem_printf("%s (%u)", thread->holder_name, thread->view.held_by);
    return mem_printf("thread %u", thread->view.held_by);
}

void waits_list_threads(struct top *top)
{
    const struct sampling *sampling = &top->model->sampling;

    vec_each (thread, &sampling->threads) {
        const struct thread_view *view = &thread->view;
        struct line line = {.id = view->tid, .name = view->name, .thread = thread};
        const struct frame_info *inner = stack_place(view->stack).inner;
        AUTO_FREE char *place =
            inner && top->width < WIDE ? mem_strdup(inner->function) : describe_place(view->stack);

        line.function = inner ? inner->function : NULL;
        line.text =
            page_keep(&top->page, view->held_by ? mem_printf("%s, for %u", place, view->held_by)
                                                : mem_strdup(place));
        line.share = (double)thread->times.ns[TIME_CPU] / (double)MAX(sampling->now.span_ns, 1);
        line.rank = view->deadlocked ? 0x1p70 : (double)sampled_ns(&thread->times, TIMES_ACTIVE);
        if (strcasestr(line.name, top->filter) || strcasestr(line.text, top->filter) ||
            strstr(field_id(view->tid).text, top->filter))
            vec_push(&top->page.lines, line);
    }
    vec_sort(&top->page.lines, compare_ranks);
}

static void explain_call(struct top *top, struct line *line)
{
    const struct profile *profile = top->model->profile;
    const struct row *row = line->entry->row;
    const struct slow_call *call = &row->slowest[line->call.index];
    char *why = top_has_stacks(top) ? findings_explain_call(profile, row, call) : NULL;

    line->call.arguments = page_keep(&top->page, sections_arguments(call));
    line->text = why                   ? page_keep(&top->page, why)
                 : top_has_stacks(top) ? "No stack was taken in so short a call."
                                       : "Stacks were not taken, so the cause is not known.";
}

void waits_list_slowest(struct top *top)
{
    vec_each (at, &top->model->scopes) {
        const struct entry *entry = *at;

        if ((top->subject_scope && entry != top->subject_scope) ||
            !strcasestr(entry->name, top->filter))
            continue;
        for (uint32_t i = 0; i < entry->row->slowest_count; i++) {
            const struct slow_call *call = &entry->row->slowest[i];

            vec_push(&top->page.lines,
                     (struct line){.id = map_hash(call->begin_ns, &entry->id, sizeof entry->id),
                                   .entry = entry,
                                   .name = entry->name,
                                   .rank = (double)call->duration_ns,
                                   .call = {i, call->tid, call->begin_ns, NULL}});
        }
    }
    vec_sort(&top->page.lines, compare_ranks);
    top->page.lines.count = MIN(top->page.lines.count, MOST_CALLS);
    vec_each (line, &top->page.lines)
        explain_call(top, line);
    top->page.caption =
        top->subject_scope
            ? page_keep(&top->page,
                        mem_printf("The slowest calls of %s since the start; Esc for all",
                                   top->subject_scope->name))
            : "The slowest calls since the start";
}

static void add_detail(struct top *top, enum style style, char *text, char *remark)
{
    vec_push(&top->page.details, (struct detail){style, page_keep(&top->page, text),
                                                 remark ? page_keep(&top->page, remark) : ""});
}

/* Innermost first, as a debugger lists them. */
static void add_frames(struct top *top, const struct call_stack *stack)
{
    for (uint32_t i = stack->depth; i--;) {
        const struct frame_info *frame = stack->frames[i];

        if (frame->kind != FRAME_KERNEL)
            add_detail(top, frame_is_own(frame) ? STYLE_PLAIN : STYLE_DIM,
                       mem_printf("  %s%s", frame->function, frame->inlined ? " (inlined)" : ""),
                       describe_source(frame));
    }
    if (!stack->complete)
        add_detail(top, STYLE_WARN, mem_strdup("  (the rest of the stack is not known)"), NULL);
}

static void describe_thread(struct top *top, const struct watched_thread *thread)
{
    const struct thread_view *view = &thread->view;
    AUTO_FREE char *holder = describe_holder(thread);

    add_detail(top, view->deadlocked ? STYLE_BAD : STYLE_TITLE,
               mem_printf("%s (%u): %s%s%s%s", view->name, view->tid,
                          view->deadlocked ? "deadlock in " : "",
                          describe_state(view->state, view->wait),
                          view->held_by ? ", lock held by " : "", view->held_by ? holder : ""),
               NULL);
    add_frames(top, view->stack);
}

static void describe_call(struct top *top, const struct line *line)
{
    const struct row *row = line->entry->row;
    struct stack_parts parts =
        stacks_of_call(top->model->profile->stacks, row, &row->slowest[line->call.index]);

    for (size_t i = 0; i < MIN(parts.count, MOST_STACKS_OF_CALL); i++) {
        const struct stack_sum *sum = parts.items[i].sum;

        add_detail(top, STYLE_TITLE,
                   mem_printf("%s %s%s", text_duration((double)parts.items[i].time_ns).text,
                              sum->wait ? "in " : "", describe_state(sum->state, sum->wait)),
                   NULL);
        add_frames(top, sum->stack);
        if (sum->waker)
            add_detail(top, STYLE_LABEL, mem_printf("woken by %s", sum->waker), NULL);
        if (sum->waker_stack->depth)
            add_frames(top, sum->waker_stack);
    }
    vec_free(&parts);
}

void waits_describe(struct top *top)
{
    const struct line *line = top_selected(top);

    if (line && top->tab == TAB_THREADS)
        describe_thread(top, line->thread);
    else if (line && top->tab == TAB_SLOWEST && top_has_stacks(top))
        describe_call(top, line);
}
