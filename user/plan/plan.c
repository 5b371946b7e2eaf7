#include "plan/planner.h"

static int plan_selector(struct planner *planner, const struct selector *selector, uint32_t *found,
                         struct error *err)
{
    switch (selector->kind) {
    case SELECT_FUNCTIONS:
        plan_functions(planner, selector, found);
        return 0;
    case SELECT_USDT:
        return plan_usdt(planner, selector, found, err);
    case SELECT_SPAN:
        return plan_span(planner, selector, found, err);
    case SELECT_ENABLE:
        return plan_enable(planner, selector, found, err);
    default:
        return 0;
    }
}

/* What two selectors match is traced once, by the earlier turn: so --by holds beside a wide glob,
 * and --enable adds no probe for a semaphore that is raised anyway. */
static int turn_of(const struct selector *selector)
{
    if (selector->kind == SELECT_ENABLE)
        return 2;
    return selector->args.count ? 0 : 1;
}

int plan_file(struct binary *binary, const struct selection *selection,
              const struct plan_options *options, struct plan *plan, struct plan_matches *matches,
              struct error *err)
{
    AUTO(planner_close) struct planner planner = planner_open(binary, options, plan);
    size_t count = selection->selectors.count;
    int status = 0;

    planner.only_asked_values |= selection->only_asked_values;
    vec_reserve(&matches->found, count);
    if (matches->found.count < count)
        matches->found.count = count;
    if (selection_has_markers(selection))
        plan_markers(&planner, selection, matches->found.items);
    for (int turn = 0; turn < 3; turn++)
        for (size_t i = 0; !status && i < count; i++)
            if (turn_of(&selection->selectors.items[i]) == turn)
                status = plan_selector(&planner, &selection->selectors.items[i],
                                       &matches->found.items[i], err);
    binary_drop_pages(binary);
    return status;
}

void plan_free(struct plan *plan)
{
    vec_each (scope, &plan->scopes)
        free(scope->info);
    vec_each (skip, &plan->skipped) {
        free(skip->name);
        free(skip->reason);
    }
    vec_free(&plan->scopes);
    vec_free(&plan->sites);
    vec_free(&plan->skipped);
}
