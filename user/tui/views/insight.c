#include "tui/views/views.h"

#include "tui/term/names.h"
#include "tui/top_state.h"

static void forget_callers(struct insight *insight)
{
    if (insight->callers)
        stack_tree_free(insight->callers);
    insight->callers = NULL;
    insight->callers_root = NULL;
}

static void forget_trees(struct insight *insight)
{
    if (insight->tree)
        stack_tree_free(insight->tree);
    insight->tree = NULL;
    insight->root = NULL;
    forget_callers(insight);
}

void insight_update(struct top *top)
{
    struct insight *insight = &top->insight;
    struct model *model = top->model;
    enum window window = top->since_start ? WINDOW_ALL : WINDOW_RECENT;
    bool stale = insight->edition != model->sampling.edition || insight->window != window;
    bool callers = top->tab == TAB_CALLERS && insight->subject;

    /* Such a scope would have only the samples of its slices, and too small a share. */
    if (!insight->frames_only && (model->sliced || top->tracing.preset)) {
        insight->frames_only = true;
        forget_trees(insight);
    }
    if (stale)
        insight->callers_root = NULL;
    if (!top_has_stacks(top) || (insight->root && !stale && (!callers || insight->callers_root)))
        return;
    model_open_stacks(model, window);
    if (stale || !insight->root) {
        if (!insight->tree)
            insight->tree =
                stack_tree_new(&(struct tree_shape){.frames_only = insight->frames_only});
        insight->root = stack_tree_update(insight->tree, model->profile);
        findings_free(&insight->findings);
        insight->findings = findings_of(model->profile);
        vec_each (finding, &insight->findings) {
            AUTO_FREE char *whole = finding->text;

            finding->text = names_without_arguments(whole);
        }
    }
    if (callers) {
        if (!insight->callers)
            insight->callers = stack_tree_new(&(struct tree_shape){
                .frames_only = insight->frames_only, .callers_of = insight->subject});
        insight->callers_root = stack_tree_update(insight->callers, model->profile);
    }
    model_close_stacks(model);
    insight->edition = model->sampling.edition;
    insight->window = window;
}

void insight_set_subject(struct top *top, const char *function)
{
    char *copy = mem_strdup(function);

    forget_callers(&top->insight);
    free(top->insight.subject);
    top->insight.subject = copy;
    top->cursors[TAB_CALLERS] = top->cursors[TAB_LINES] = (struct list_cursor){0};
}

void insight_free(struct insight *insight)
{
    forget_trees(insight);
    findings_free(&insight->findings);
    free(insight->subject);
}

enum time_set insight_times(const struct insight *insight)
{
    if (insight->times)
        return insight->times;
    return insight->root && !sampled_ns(&insight->root->total, TIMES_ACTIVE) ? TIMES_WALL
                                                                             : TIMES_ACTIVE;
}

const char *insight_times_name(enum time_set set)
{
    return set == TIMES_RUNNING   ? "running"
           : set == TIMES_WAITING ? "waiting"
           : set == TIMES_ACTIVE  ? "running and waiting"
                                  : "running, waiting and idle";
}
