#include "output/table/summary.h"
#include "profile/stacks/findings.h"
#include "profile/stacks/tree.h"

enum time_set view_times(const struct view *view, const struct profile *profile)
{
    static const enum time_set sets[] = {[VIEW_WALL] = TIMES_ACTIVE,
                                         [VIEW_RUNNING] = TIMES_RUNNING,
                                         [VIEW_WAITING] = TIMES_WAITING,
                                         [VIEW_MEASURED] = 0};
    enum time_set set = profile_stacks(profile) ? sets[view->time] : 0;

    if (set & TIMES_WAITING && (view->idle || findings_say_idle(profile->stacks)))
        set |= TIMES_IDLE;
    return set;
}
