#include "output/table/stack_sections.h"

#include "base/macros.h"
#include "output/table/stack_tree_section.h"
#include "profile/stacks/describe.h"
#include "profile/stacks/findings.h"
#include "profile/stacks/ranking.h"

#include <string.h>

#define MOST_FUNCTIONS 8
#define MOST_WAITS 5
#define MOST_IDLE 3
#define MOST_EXPLAINED 10
#define MOST_DEADLOCKED 8
#define MOST_FRAMES 24
/* Of the time in its list, the least that is worth a line. */
#define LEAST_SHARE 0.01
#define COMPLETE_ENOUGH 0.99
#define FUNCTION_WIDTH 48

static struct short_text duration(const struct table_sections *sections, uint64_t ns)
{
    return ns ? sections_format(sections, UNIT_NS, (double)ns) : (struct short_text){"0"};
}

static struct short_text share(const struct table_sections *sections, uint64_t ns,
                               uint64_t whole_ns)
{
    return sections_format(sections, UNIT_SHARE, (double)ns / (double)max_u64(whole_ns, 1));
}

/* Takes `text` over. Without UTF-8, µs becomes us. */
static void write_sentence(const struct table_sections *sections, const char *heading, char *text)
{
    for (char *at = text; sections->view->ascii && (at = strstr(at, "µs"));) {
        *at = 'u';
        memmove(at + 1, at + strlen("µ"), strlen(at + strlen("µ")) + 1);
    }
    grid_write_note(sections->view, sections->out, "%s: %s", heading, text);
    free(text);
}

static void write_totals(const struct table_sections *sections)
{
    const struct profile *profile = sections->profile;
    const struct stack_profile *stacks = profile->stacks;
    struct sampled_times total = stacks_total(stacks);

    if (!profile->rows.count && !profile->events) {
        fputs(GRID_BOLD(sections->view), sections->out);
        grid_write_note(sections->view, sections->out, "%s: sampled for %s, with %.2f CPUs busy",
                        profile->run.target ? profile->run.target : "target",
                        duration(sections, profile->duration_ns).text,
                        (double)total.ns[TIME_CPU] / (double)max_u64(stacks->span_ns, 1));
        fputs(GRID_PLAIN(sections->view), sections->out);
    }
    grid_write_note(sections->view, sections->out,
                    "Threads' time: %s running, %s waiting for a CPU, %s blocked, %s idle",
                    duration(sections, total.ns[TIME_CPU]).text,
                    duration(sections, total.ns[TIME_RUNQUEUE]).text,
                    duration(sections, total.ns[TIME_BLOCKED]).text,
                    duration(sections, total.ns[TIME_IDLE]).text);
}

static void write_deadlocked(const struct table_sections *sections,
                             const struct thread_view *thread)
{
    AUTO(grid_free) struct grid grid = {.view = sections->view};
    AUTO_FREE char *title = mem_printf("%s (%u) waits for %s (%u)", thread->name, thread->tid,
                                       thread->holder->name, thread->holder->tid);
    uint32_t depth = stack_user_depth(thread->stack);

    grid_add_column(&grid, title, true, 0);
    grid_add_column(&grid, "", true, 0);
    for (uint32_t i = depth - (uint32_t)min_u64(depth, MOST_FRAMES); i < depth; i++) {
        const struct frame_info *frame = thread->stack->frames[i];
        AUTO_FREE char *name = mem_printf("  %s", frame->function);

        grid_take(&grid, grid_cut(sections->view, name, FUNCTION_WIDTH));
        grid_take(&grid, describe_source(frame));
    }
    grid_write(&grid, sections->out);
}

void stack_sections_write_findings(const struct table_sections *sections)
{
    struct findings findings = findings_of(sections->profile);
    size_t shown = 0;

    write_totals(sections);
    if (findings.count)
        fputc('\n', sections->out);
    vec_each (finding, &findings)
        write_sentence(sections, finding->heading, mem_printf("%s.", finding->text));
    findings_free(&findings);
    vec_each (thread, &sections->profile->stacks->threads)
        if (thread->deadlocked && ++shown <= MOST_DEADLOCKED)
            write_deadlocked(sections, thread);
}

static void write_explanations(const struct table_sections *sections)
{
    size_t shown = 0;

    for (size_t i = 0; i < sections->row_count && shown < MOST_EXPLAINED; i++) {
        const struct row *row = sections->rows[i];
        char *text =
            row->slowest_count ? findings_explain_call(sections->profile, row, row->slowest) : NULL;

        if (!text)
            continue;
        if (!shown++)
            fprintf(sections->out, "\n%sWHY THE SLOWEST CALL WAS SLOW%s\n",
                    GRID_BOLD(sections->view), GRID_PLAIN(sections->view));
        AUTO_FREE char *name = sections_row_name(sections, row);
        write_sentence(sections, name, text);
    }
}

static void write_functions(const struct table_sections *sections, uint64_t cpu_ns)
{
    AUTO(grid_free) struct grid grid = {.view = sections->view};
    struct hot_codes codes = ranking_of_functions(sections->profile->stacks);

    grid_add_column(&grid, "HOT FUNCTIONS", true, 0);
    grid_add_column(&grid, "~SELF", false, 0);
    grid_add_column(&grid, "~KERNEL", false, 2);
    grid_add_column(&grid, "~TOTAL", false, 1);
    grid_add_column(&grid, "SOURCE", true, 0);
    for (size_t i = 0; i < codes.count && i < MOST_FUNCTIONS; i++) {
        const struct hot_code *code = &codes.items[i];
        const struct frame_info *frame = stack_user_frame(code->sum->stack);

        if ((double)code->self_ns < LEAST_SHARE * (double)cpu_ns && (i || !code->self_ns))
            break;
        grid_take(&grid, grid_cut(sections->view, code->function, FUNCTION_WIDTH));
        grid_add(&grid, share(sections, code->self_ns, cpu_ns).text);
        grid_add(&grid, code->kernel_ns ? share(sections, code->kernel_ns, cpu_ns).text : "");
        grid_add(&grid, share(sections, code->total_ns, cpu_ns).text);
        grid_take(&grid, frame && frame->function == code->function ? describe_source(frame)
                                                                    : mem_strdup(""));
    }
    vec_free(&codes);
    grid_write(&grid, sections->out);
}

static void write_waits(const struct table_sections *sections, enum time_kind kind,
                        uint64_t whole_ns)
{
    AUTO(grid_free) struct grid grid = {.view = sections->view};
    struct stack_parts parts = stacks_sorted(sections->profile->stacks, 1 << kind);
    struct place_sums places = ranking_of_places(&parts);

    grid_add_column(&grid, kind == TIME_IDLE ? "IDLE, WAITING FOR WORK" : "WAITS", true, 0);
    grid_add_column(&grid, "~TIME", false, 0);
    grid_add_column(&grid, "LONGEST", false, 1);
    grid_add_column(&grid, "WOKEN BY", true, 0);
    for (size_t i = 0; i < places.count && i < (kind == TIME_IDLE ? MOST_IDLE : MOST_WAITS); i++) {
        const struct place_sum *place = &places.items[i];
        AUTO_FREE char *where = describe_place(place->sum->stack);
        AUTO_FREE char *name =
            mem_printf("%s under %s", describe_state(place->sum->state, place->sum->wait), where);

        if ((double)place->time_ns < LEAST_SHARE * (double)whole_ns)
            break;
        grid_take(&grid, grid_cut(sections->view, name, FUNCTION_WIDTH));
        grid_add(&grid, duration(sections, place->time_ns).text);
        grid_add(&grid, duration(sections, place->longest_ns).text);
        grid_take(&grid, describe_waker(place->sum) ?: mem_strdup("-"));
    }
    vec_free(&parts);
    vec_free(&places);
    grid_write(&grid, sections->out);
}

void stack_sections_write_figures(const struct table_sections *sections, enum time_set set)
{
    const struct view *view = sections->view;
    struct sampled_times total = stacks_total(sections->profile->stacks);
    bool only_idle =
        findings_say_idle(sections->profile->stacks) && !view->tree && !view->idle && !view->time;

    write_explanations(sections);
    if (!only_idle)
        stack_tree_section_write(sections, set);
    if (!only_idle && set & TIMES_RUNNING)
        write_functions(sections, total.ns[TIME_CPU]);
    if (!(set & TIMES_WAITING))
        return;
    write_waits(sections, TIME_BLOCKED, sampled_ns(&total, TIMES_ACTIVE));
    write_waits(sections, TIME_IDLE, total.ns[TIME_IDLE]);
}

void stack_sections_write_caveats(const struct table_sections *sections)
{
    const struct stack_profile *stacks = sections->profile->stacks;
    double complete = stacks_complete_share(stacks);

    if (!stacks->sums.count) {
        grid_write_note(sections->view, sections->out, "No stack was seen.");
        return;
    }
    grid_write_note(sections->view, sections->out, "Columns with ~ are sampled%s.%s",
                    sections->row_count ? "; calls and their times are measured" : "",
                    sections->view->tree ? "" : " --tree shows more of the tree.");
    if (complete >= 0 && complete < COMPLETE_ENOUGH)
        grid_write_note(sections->view, sections->out,
                        "%s of running time has an incomplete stack, and is under " STACK_INCOMPLETE
                        ".",
                        sections_format(sections, UNIT_SHARE, 1 - complete).text);
}
