/* Plans one function: its entry, the jumps back to it, and the tail calls that it makes. */
#include "code/code.h"

#include "code/exit.h"
#include "code/patch/places.h"
#include "code/special.h"

#include <fnmatch.h>

#define MAX_TAIL_CALLEES 32
#define MAX_TAIL_SITES 256 /* no further callee is followed once a plan has so many */
#define MAX_CLAIMS 8       /* searches for sites that do not compete for padding */
#define MAX_FILLER 64      /* bytes between two functions */

#define NOTE_INDIRECT "ends at an indirect tail call"
#define NOTE_IMPORTED "ends at a tail call through the PLT"
#define NOTE_AS_ASKED "ends at a tail call that --end-at names"
#define NOTE_UNFOLLOWED "ends at a tail call that could not be followed"
#define NOTE_LOOP "starts with a loop, so every round of it is probed"

struct function_search {
    const struct code_view *view;
    const struct code_request *request;
    struct code_plan *plan;
    unsigned attempts; /* at following a tail call */
};

struct entry_choice {
    uint32_t node;
    struct code_site site;
};

/* Go checks its stack first: `jbe more; ...; more: call morestack; jmp entry`. Returns the edge
 * back to the entry if `branch` is such a check. */
static uint32_t stack_check_edge(const struct code_graph *graph, uint32_t branch)
{
    const struct code_node *nodes = graph->nodes.items;
    uint32_t node = code_graph_find(graph, nodes[branch].insn.target);
    unsigned calls = 0;

    if (nodes[branch].insn.flow != FLOW_BRANCH)
        return CODE_NONE;
    for (; node != CODE_NONE && node > branch; node = code_graph_next(graph, node)) {
        const struct code_insn *insn = &nodes[node].insn;

        calls += code_is_call(insn);
        if (code_jumps_directly(insn))
            return insn->flow == FLOW_JUMP && insn->target == nodes[0].insn.vaddr && calls == 1 &&
                           nodes[node].stack.sp_offset == nodes[0].stack.sp_offset
                       ? nodes[node].first_out
                       : CODE_NONE;
    }
    return CODE_NONE;
}

/* Entering only once the check has passed counts a call once, however often its stack grows. */
static bool enter_after_stack_check(struct code_graph *graph, uint64_t keep,
                                    struct entry_choice *entry)
{
    uint32_t back = CODE_NONE;

    for (uint32_t i = 0; i < CODE_MAX_SKIPPED / 2 && i < graph->pieces[0].count; i++) {
        const struct code_node *node = &graph->nodes.items[i];
        uint32_t edge = stack_check_edge(graph, i);

        if (i && code_graph_only_source(graph, i) != i - 1)
            break;
        if (edge != CODE_NONE && (back == CODE_NONE || back == edge) &&
            node->insn.handling == HANDLING_EMULATED &&
            code_stack_site(graph->machine, &node->stack, &node->insn, ROLE_ENTER, &entry->site)) {
            entry->node = i;
            entry->site.condition = code_branch_condition(&node->insn, false);
            back = edge;
        } else if (node->insn.flow != FLOW_NEXT || node->insn.writes & keep ||
                   node->insn.store_base != REGISTER_NONE) {
            break;
        }
    }
    if (back != CODE_NONE)
        code_graph_unlink(graph, back);
    return back != CODE_NONE;
}

static bool stores_outside_stack(const struct code_graph *graph, const struct code_node *node)
{
    uint8_t base = node->insn.store_base;

    return base != REGISTER_NONE && base != graph->machine->stack_pointer &&
           !(base == graph->machine->frame_pointer && node->stack.fp_known);
}

/* The first emulated instruction of the straight line that starts the function. Failing that, the
 * exit that ends the line, so that one step serves both; failing that, the first that is safe. */
static bool slide_entry(const struct code_graph *graph, uint64_t keep, bool exact,
                        struct entry_choice *entry)
{
    bool found = false;

    for (uint32_t i = 0; i <= CODE_MAX_SKIPPED && i < graph->pieces[0].count; i++) {
        const struct code_node *node = &graph->nodes.items[i];
        const struct code_insn *insn = &node->insn;
        bool best = insn->handling == HANDLING_EMULATED || node->exit == EXIT_RETURN ||
                    node->exit == EXIT_INDIRECT;

        if (i && code_graph_only_source(graph, i) != i - 1)
            break;
        if (insn->handling != HANDLING_UNSAFE && (best || !found) &&
            code_stack_site(graph->machine, &node->stack, insn, ROLE_ENTER, &entry->site)) {
            entry->node = i;
            found = true;
            if (best || exact)
                break;
        }
        /* A store that cannot itself be probed is passed rather than the function refused. */
        if (insn->flow != FLOW_NEXT || insn->flags & INSN_SLOW || insn->writes & keep ||
            (stores_outside_stack(graph, node) && (found || keep)))
            break;
    }
    return found;
}

static const struct refusal *plan_reentries(const struct code_graph *graph, struct code_plan *plan)
{
    code_each_in (edge, graph, 0) {
        const struct code_node *from = &graph->nodes.items[edge->from];
        struct code_site site =
            code_site_on(&from->insn, ROLE_REENTER, graph->machine->stack_pointer,
                         graph->machine->return_address_size);

        if (!from->stack.is_code)
            continue;
        if (edge->kind != EDGE_TAKEN || from->insn.handling == HANDLING_UNSAFE)
            return REFUSAL(DIAG_NO_SAFE_SITE,
                           "goes back to its first instruction in a way that cannot be probed");
        site.condition = code_branch_condition(&from->insn, true);
        vec_push(&plan->sites, site);
        if (!plan->note)
            plan->note = NOTE_LOOP;
    }
    return NULL;
}

/* Also sets `last` to the latest place that any request would enter at. Exits stay behind that, so
 * a function has the same exits in its own plan as in the plans of those that jump to it. */
static bool find_entry(struct code_graph *graph, const struct code_request *request,
                       struct entry_choice *entry, uint32_t *last)
{
    uint64_t keep = request->keep_registers;
    struct entry_choice latest = {0};

    if (request->go && enter_after_stack_check(graph, keep, entry)) {
        *last = entry->node;
        return true;
    }
    slide_entry(graph, 0, false, &latest);
    *last = latest.node;
    if (request->exact_entry)
        keep |= graph->machine->arguments;
    return slide_entry(graph, keep, request->exact_entry, entry);
}

/* Other tools probe a function's first instruction, so that is taken only if nothing else can be.
 */
static bool slide_patched_entry(struct patch_places *places, uint64_t keep,
                                struct entry_choice *entry)
{
    struct code_graph *graph = places->graph;

    patch_places_prefer(places, true);
    enum code_handling first = graph->nodes.items[0].insn.handling;
    graph->nodes.items[0].insn.handling = HANDLING_UNSAFE;
    bool found = slide_entry(graph, keep, false, entry);
    graph->nodes.items[0].insn.handling = first;
    found = found || slide_entry(graph, keep, false, entry);
    patch_places_prefer(places, false);
    if (!found)
        return patch_places_borrow(places) && slide_patched_entry(places, keep, entry);
    return patch_places_claim(places, &entry->site, 1);
}

/* As find_entry() sets `last`. The padding that this entry needs is set aside, whether or not it is
 * wanted, so that the exits do not depend on the request either. */
static bool reserve_patched_entry(struct patch_places *places, struct code_graph *graph,
                                  const struct code_request *request, struct entry_choice *latest)
{
    if (!request->patch || request->go || graph->view->arch != ARCH_X86_64)
        return false;
    patch_places_find(places, graph);
    return slide_patched_entry(places, 0, latest);
}

/* Moves the plan's entry to a place that can be patched, or else to one that no exit precedes. */
static void patch_entry(struct patch_places *places, const struct code_request *request,
                        const struct entry_choice *latest, struct entry_choice *entry,
                        struct code_plan *plan)
{
    struct entry_choice patched;
    bool shared = false;

    vec_each (site, &plan->sites)
        shared |= site->patch.form && site->vaddr == latest->site.vaddr;
    if (!shared && request->keep_registers)
        patch_places_release(places, &latest->site);
    if (!request->uprobe_entry && !request->keep_registers)
        *entry = *latest;
    else if (!request->uprobe_entry &&
             slide_patched_entry(places, request->keep_registers, &patched) &&
             patched.node <= latest->node)
        *entry = patched;
    else if (entry->node > latest->node)
        slide_entry(places->graph, request->keep_registers, true, entry);
    plan->sites.items[0] = entry->site;
}

static const struct refusal *plan_exits(struct code_graph *graph, struct patch_places *places,
                                        const struct code_exit_request *request,
                                        struct code_plan *plan)
{
    size_t first = plan->sites.count;

    for (unsigned i = 0; places && places->graph && i < MAX_CLAIMS; i++) {
        patch_places_prefer(places, true);
        const struct refusal *refusal = code_plan_exits(graph, request, plan);
        patch_places_prefer(places, false);
        if (refusal && !patch_places_borrow(places))
            break;
        if (!refusal &&
            patch_places_claim(places, plan->sites.items + first, plan->sites.count - first))
            return NULL;
        plan->sites.count = first;
    }
    return code_plan_exits(graph, request, plan);
}

static const struct refusal *analyse(const struct code_view *view, uint64_t vaddr,
                                     struct code_graph *graph)
{
    const char *name = view->symbol(view->context, vaddr);
    const struct refusal *refusal = name ? special_refusal(special_function(name)) : NULL;

    if (!refusal)
        refusal = code_graph_build(graph, view, vaddr);
    if (!refusal)
        refusal = code_graph_analyse(graph);
    if (refusal)
        return refusal;
    vec_each (node, &graph->nodes) {
        if (node->exit == EXIT_NONE || node->stack.is_code)
            continue;
        if (node->piece == 0 && node->exit != EXIT_DIRECT)
            return REFUSAL(DIAG_UNDECODABLE, "has bytes that nothing leads to, which may be data");
        node->exit = EXIT_NONE; /* a spare jump from a macro, or the rest of another function */
    }
    return NULL;
}

static bool is_followed(const struct code_plan *plan, uint64_t vaddr)
{
    vec_each (callee, &plan->tail_callees) {
        if (*callee == vaddr)
            return true;
    }
    return false;
}

static const struct refusal *plan_body(struct function_search *search, struct code_graph *graph,
                                       struct patch_places *places, uint32_t entry,
                                       bool tail_callee);

/* Adds the exits of the function at `vaddr`, or changes nothing. */
static bool follow(struct function_search *search, uint64_t vaddr)
{
    const struct code_view *view = search->view;
    struct code_plan *plan = search->plan, old = *plan;
    AUTO(code_graph_free) struct code_graph graph = {0};
    struct code_request request = {.vaddr = vaddr, .go = search->request->go};
    AUTO(patch_places_free) struct patch_places places = {0};
    struct entry_choice entry;
    uint32_t last;

    if (is_followed(plan, vaddr))
        return true;
    if (vaddr == search->request->vaddr) {
        vec_push(&plan->tail_callees, vaddr);
        return true;
    }
    if (view->is_plt(view->context, vaddr) || plan->sites.count >= MAX_TAIL_SITES ||
        ++search->attempts > MAX_TAIL_CALLEES || analyse(view, vaddr, &graph))
        return false;
    find_entry(&graph, &request, &entry, &last);
    if (reserve_patched_entry(&places, &graph, search->request, &entry))
        last = entry.node;
    vec_push(&plan->tail_callees, vaddr);
    if (!plan_body(search, &graph, &places, last, true))
        return true;
    plan->sites.count = old.sites.count;
    plan->tail_callees.count = old.tail_callees.count;
    plan->note = old.note;
    return false;
}

static bool is_asked_end(const struct function_search *search, uint64_t vaddr)
{
    const struct code_request *request = search->request;
    const char *symbol =
        request->ends_at_count ? search->view->symbol(search->view->context, vaddr) : NULL;

    for (size_t i = 0; symbol && i < request->ends_at_count; i++)
        if (fnmatch(request->ends_at[i], symbol, 0) == 0)
            return true;
    return false;
}

/* A checking variant of a routine may run on, through filler, into the routine itself. */
static bool follow_fall(struct function_search *search, const struct code_insn *last)
{
    const struct code_view *view = search->view;
    struct code_range range;
    struct code_insn insn;

    for (uint64_t at = last->vaddr + last->size; at - last->vaddr <= MAX_FILLER; at += insn.size) {
        if (view->extent(view->context, at, &range) && range.vaddr == at)
            return follow(search, at);
        if (!code_decode_at(view, at, &insn) || !(insn.flags & INSN_PADDING))
            break;
    }
    return false;
}

static const struct refusal *plan_body(struct function_search *search, struct code_graph *graph,
                                       struct patch_places *places, uint32_t entry,
                                       bool tail_callee)
{
    const struct code_view *view = search->view;
    struct code_plan *plan = search->plan;
    struct code_exit_request request = {entry, search->request->exact_exits, tail_callee};

    for (uint32_t i = 1; i < graph->piece_count; i++) {
        uint64_t start = graph->pieces[i].range.vaddr;

        if (view->symbol(view->context, start) && !graph->pieces[i].own &&
            !is_followed(plan, start))
            vec_push(&plan->tail_callees, start);
    }
    vec_each (node, &graph->nodes) {
        if (node->exit == EXIT_FALLS) {
            if (!follow_fall(search, &node->insn))
                return REFUSAL(DIAG_UNDECODABLE, "runs on past its last instruction");
            node->exit = EXIT_NONE;
        } else if (node->exit == EXIT_DIRECT && !node->deep &&
                   is_asked_end(search, node->insn.target)) {
            plan->note = plan->note ? plan->note : NOTE_AS_ASKED;
        } else if (node->exit == EXIT_DIRECT && follow(search, node->insn.target)) {
            node->exit = EXIT_NONE;
        } else if (node->exit == EXIT_DIRECT) {
            if (node->deep)
                return REFUSAL(DIAG_NO_SAFE_SITE,
                               "jumps to other code with its frame still on the stack");
            plan->note =
                view->is_plt(view->context, node->insn.target) ? NOTE_IMPORTED : NOTE_UNFOLLOWED;
        } else if (node->exit == EXIT_INDIRECT || node->exit == EXIT_MAYBE) {
            plan->note = NOTE_INDIRECT;
        }
    }
    return plan_exits(graph, search->request->uprobe_exits ? NULL : places, &request, plan);
}

const struct refusal *code_plan_function(const struct code_view *view,
                                         const struct code_request *request, struct code_plan *plan)
{
    struct function_search search = {.view = view, .request = request, .plan = plan};
    AUTO(code_graph_free) struct code_graph graph = {0};
    AUTO(patch_places_free) struct patch_places places = {0};
    const struct refusal *refusal;
    struct entry_choice entry, latest;
    uint32_t last;

    *plan = (struct code_plan){0};
    if (!request->go && code_is_fragment(view, request->vaddr))
        return REFUSAL(DIAG_PART_OF_FUNCTION, "is a part of another function, entered by a jump");
    refusal = analyse(view, request->vaddr, &graph);
    if (refusal)
        return refusal;
    if (!find_entry(&graph, request, &entry, &last))
        return REFUSAL(DIAG_NO_SAFE_SITE,
                       "starts with an instruction that cannot be probed safely");
    vec_push(&plan->sites, entry.site);
    bool patchable = reserve_patched_entry(&places, &graph, request, &latest);
    last = patchable ? latest.node : last > entry.node ? last : entry.node;
    refusal = plan_reentries(&graph, plan);
    size_t reentries_end = plan->sites.count;
    if (!refusal)
        refusal = plan_body(&search, &graph, &places, last, false);
    if (!refusal && patchable)
        patch_entry(&places, request, &latest, &entry, plan);
    for (size_t i = 1; !refusal && places.graph && i < reentries_end; i++)
        patch_places_claim(&places, &plan->sites.items[i], 1);
    if (refusal)
        code_plan_free(plan);
    return refusal;
}

bool code_plan_tail_jumps(const struct code_view *view, const struct code_request *request,
                          struct code_plan *plan)
{
    AUTO(code_plan_free) struct code_plan followed = {0};
    struct function_search search = {.view = view, .request = request, .plan = &followed};
    AUTO(code_graph_free) struct code_graph graph = {0};
    AUTO(patch_places_free) struct patch_places places = {0};
    struct entry_choice entry, latest;
    uint32_t last;

    *plan = (struct code_plan){0};
    if (analyse(view, request->vaddr, &graph) || !find_entry(&graph, request, &entry, &last))
        return false;
    bool patchable = reserve_patched_entry(&places, &graph, request, &latest);
    last = patchable ? latest.node : last > entry.node ? last : entry.node;
    /* A piece that may be shared has ROLE_RETURNED sites too, even for exits that lie elsewhere. */
    for (uint32_t i = 0; i < graph.piece_count; i++)
        if (!graph.pieces[i].own)
            return false;
    vec_each (node, &graph.nodes) {
        if (node->exit == EXIT_NONE)
            continue;
        if (node->exit == EXIT_FALLS || node->deep)
            return false;
        if (node->exit != EXIT_DIRECT || !follow(&search, node->insn.target))
            node->exit = EXIT_NONE;
    }
    return !plan_exits(&graph, &places, &(struct code_exit_request){.entry = last}, plan) &&
           plan->sites.count;
}

void code_plan_free(struct code_plan *plan)
{
    vec_free(&plan->sites);
    vec_free(&plan->tail_callees);
    plan->note = NULL;
}
