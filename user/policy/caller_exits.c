/* Moves a hot function's exits into its callers.
 *
 * The kernel single-steps `ret`, which under virtualisation costs up to sixteen emulated hits. Soon
 * after nearly every call there is an instruction that it emulates, and the entry probe sees each
 * return address. A call from a caller that has no site yet is counted as untimed. */
#include "session/control.h"

#include "base/clock.h"

#define HOT_EXITS_PER_S 5000
/* By then the replaced link has closed. */
#define CLOSING_NS (300 * NS_PER_MS)

static struct seen_addresses *callers_of(const struct control *control,
                                         const struct traced_scope *scope)
{
    return control->decode_sites[scope->entry->id].seen_addresses;
}

static struct traced_file *locate_caller(struct control *control, const struct traced_scope *scope,
                                         const struct seen_address *caller, uint64_t *vaddr)
{
    const struct traced_file *file = scope->file;
    const struct process *process = map_get(&control->processes, caller->pid, 0);
    uint64_t entry = process ? maps_address_of(&process->maps, file->device, file->inode,
                                               scope->entry->plan.file_offset)
                             : 0;

    return entry ? process_locate(control, (pid_t)caller->pid, entry + caller->address, vaddr)
                 : NULL;
}

static bool add_caller_site(struct control *control, struct traced_file *file,
                            struct traced_scope *scope, const struct plan_site *plan)
{
    /* Processes with different layouts see one caller in another file at different distances. */
    vec_each (site, &file->sites)
        if ((*site)->scope == scope && (*site)->in_caller && (*site)->plan.role == plan->role &&
            (*site)->plan.vaddr == plan->vaddr)
            return true;

    struct site *site = file_add_site(control, file, scope, plan);
    if (site)
        site->in_caller = true;
    return site;
}

static bool cover_caller(struct control *control, struct traced_scope *scope,
                         const struct seen_address *caller)
{
    AUTO(plan_free) struct plan plan = {0};
    uint64_t vaddr;
    struct traced_file *file = locate_caller(control, scope, caller, &vaddr);

    if (!file || !plan_caller_sites(file->binary, vaddr, scope->file->binary, scope->vaddr, &plan))
        return false;
    vec_each (site, &plan.sites)
        if (!add_caller_site(control, file, scope, site))
            return false;
    return true;
}

static void use_exits(struct control *control, const struct traced_scope *scope, bool in_callers)
{
    map_each (entry, &control->files) {
        vec_each (each, &((struct traced_file *)entry->value)->sites) {
            struct site *site = *each;

            if (site->scope == scope && site->plan.role != ROLE_ENTER &&
                site->plan.role != ROLE_REENTER)
                site_set_active(site, site->in_caller == in_callers);
        }
    }
}

/* Returns false if the function has to keep, or get back, its own exits. */
static bool cover_callers(struct control *control, struct traced_scope *scope)
{
    const struct seen_addresses *callers = callers_of(control, scope);

    if (callers->overflowed)
        return false;
    for (uint32_t count = callers->count; scope->callers_planned < count; scope->callers_planned++)
        if (!cover_caller(control, scope, &callers->items[scope->callers_planned]))
            return false;
    return true;
}

/* The sites around a call through a pointer are hit for its other callees too. */
static bool callers_cost_more(const struct control *control, const struct traced_scope *scope,
                              uint64_t period_ns)
{
    uint64_t own_exits_ns = scope->period.entries * control->hit_ns[COST_STEPPED];

    return scope->period.in_callers_ns > own_exits_ns + period_ns / 100;
}

/* The first half of a step: adds the sites that will see the returns. */
static void add_sites(struct control *control, struct traced_scope *scope, uint64_t period_ns)
{
    bool hot = scope->period.stepped_exits * NS_PER_S >= HOT_EXITS_PER_S * period_ns;

    if (scope->tier == TIER_COLD && hot) {
        if (!callers_of(control, scope))
            control->decode_sites[scope->entry->id].seen_addresses =
                mem_alloc(1, sizeof(struct seen_addresses));
        scope->tier = TIER_WATCHED;
    } else if (scope->tier == TIER_WATCHED && !hot) {
        scope->tier = TIER_COLD;
    } else if (scope->tier != TIER_COLD && !callers_cost_more(control, scope, period_ns) &&
               cover_callers(control, scope)) {
        scope->tier = scope->tier == TIER_WATCHED ? TIER_RISING : scope->tier;
    } else if (scope->tier != TIER_COLD) {
        callers_of(control, scope)->blind_ns = 0;
        vec_each (site, &scope->file->sites)
            if ((*site)->scope == scope && !(*site)->in_caller)
                site_set_active(*site, true);
        scope->tier = TIER_FALLING;
    }
}

/* The second half, once those sites are in: drops the ones that they replace. */
static void drop_sites(struct control *control, struct traced_scope *scope, uint64_t now_ns)
{
    struct seen_addresses *callers = callers_of(control, scope);

    if (scope->tier == TIER_FALLING) {
        callers->all_covered = true;
        scope->tier = TIER_FIXED;
        /* A call in flight may be past its own exit, but that is over by the time they close. */
        use_exits(control, scope, false);
        return;
    }
    for (uint32_t i = 0; i < scope->callers_planned; i++)
        if (!callers->items[i].covered_ns)
            callers->items[i].covered_ns = now_ns;
    if (scope->tier == TIER_RISING) {
        event_queue_post(&control->queue, (struct queued_event){.event = {.type = EVENT_SCOPE_MOVED,
                                                                          .scope = scope->id}});
        callers->blind_ns = now_ns + CLOSING_NS;
        scope->tier = TIER_UPPER;
        use_exits(control, scope, true);
    }
}

void tiers_tick(struct control *control, uint64_t period_ns)
{
    vec_each (scope, &control->scopes)
        if ((*scope)->tier != TIER_FIXED)
            add_sites(control, *scope, period_ns);
    attach_update(control);

    uint64_t now_ns = control_now_ns(control);
    vec_each (scope, &control->scopes)
        if ((*scope)->tier > TIER_WATCHED)
            drop_sites(control, *scope, now_ns);
}
