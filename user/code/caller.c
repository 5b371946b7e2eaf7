/* A function as a caller: what it calls, and where those calls come back to. */
#include "code/graph.h"

#include <string.h>

/* In instructions. */
#define MAX_STUB 6
#define MAX_APPROACH 96

/* In a fragment that never leads back to its function, the jumps into it cannot be seen. */
static bool build_caller(struct code_graph *graph, const struct code_view *view, uint64_t vaddr)
{
    struct code_range range;

    if (!view->extent(view->context, vaddr, &range) || code_graph_build(graph, view, range.vaddr))
        return false;
    if (code_is_fragment(view, range.vaddr)) {
        if (graph->piece_count < 2)
            return false;
        range = graph->pieces[1].range;
        code_graph_free(graph);
        if (code_graph_build(graph, view, range.vaddr))
            return false;
    }
    return !code_graph_analyse(graph);
}

/* Builds the caller's graph. Returns the node of the call, or CODE_NONE. */
static uint32_t find_call(struct code_graph *graph, const struct code_view *view,
                          uint64_t return_vaddr)
{
    if (!build_caller(graph, view, return_vaddr - 1))
        return CODE_NONE;
    uint32_t next = code_graph_find(graph, return_vaddr);

    return next != CODE_NONE && next && code_is_call(&graph->nodes.items[next - 1].insn)
               ? next - 1
               : CODE_NONE;
}

bool code_plan_return(const struct code_view *view, uint64_t return_vaddr, struct code_site *site)
{
    AUTO(code_graph_free) struct code_graph graph = {0};
    /* A callee's frame is its caller's stack pointer, once it has returned. */
    struct code_stack stack = {.copy_register = REGISTER_NONE};
    uint32_t call = find_call(&graph, view, return_vaddr);
    uint32_t written = 0;
    bool found = false;

    if (call == CODE_NONE)
        return false;
    for (uint32_t i = call + 1; i <= call + 1 + CODE_MAX_SKIPPED && i < graph.nodes.count; i++) {
        const struct code_insn *insn = &graph.nodes.items[i].insn;
        bool emulated = insn->handling == HANDLING_EMULATED;

        if (code_graph_only_source(&graph, i) != i - 1)
            break;
        if (insn->handling != HANDLING_UNSAFE && (emulated || !found) &&
            code_stack_site(graph.machine, &stack, insn, ROLE_RETURNED, site)) {
            found = true;
            site->sees_result = !(written & graph.machine->results);
            if (emulated)
                break;
        }
        if (insn->flow != FLOW_NEXT || insn->flags & INSN_SLOW)
            break;
        written |= insn->writes;
        code_stack_step(graph.machine, insn, &stack);
    }
    return found;
}

/* x86-64: `jmp *slot(%rip)`. arm64: `adrp x16, page; ldr x17, [x16, #offset]`. */
static uint64_t stub_slot(const struct code_view *view, uint64_t vaddr)
{
    struct code_insn insn;
    uint64_t page = 0;

    for (unsigned i = 0; i < MAX_STUB && code_decode_at(view, vaddr, &insn); i++) {
        if (insn.value.in_memory)
            return (insn.flags & INSN_RELATIVE ? 0 : page) + (uint64_t)insn.value.offset;
        if (insn.flow != FLOW_NEXT)
            break;
        if (insn.assigned != REGISTER_NONE)
            page = (uint64_t)insn.value.offset;
        vaddr += insn.size;
    }
    return 0;
}

static bool describe_call(const struct code_view *view, const struct code_insn *insn,
                          struct code_call *call)
{
    *call = (struct code_call){
        .vaddr = insn->vaddr,
        .target = {.base = REGISTER_NONE, .index = REGISTER_NONE},
    };
    if (insn->flow == FLOW_CALL || code_jumps_directly(insn)) {
        if (view->is_plt(view->context, insn->target))
            call->slot_vaddr = stub_slot(view, insn->target);
        else
            call->target_vaddr = insn->target;
        return call->slot_vaddr || call->target_vaddr;
    }
    if (insn->flags & INSN_RELATIVE)
        call->slot_vaddr = (uint64_t)insn->value.offset;
    if (insn->handling != HANDLING_UNSAFE)
        call->target = code_target_operand(insn);
    return call->slot_vaddr || insn->handling != HANDLING_UNSAFE;
}

static const char *callee_symbol(const struct code_view *view, const struct code_insn *insn)
{
    struct code_call call;

    if (!code_is_call(insn) || !describe_call(view, insn, &call))
        return NULL;
    return call.target_vaddr ? view->symbol(view->context, call.target_vaddr)
           : call.slot_vaddr ? view->import(view->context, call.slot_vaddr)
                             : NULL;
}

static bool returns_twice(const struct code_view *view, const struct code_insn *insn)
{
    const char *symbol = callee_symbol(view, insn);

    return symbol && (strstr(symbol, "setjmp") || strstr(symbol, "getcontext"));
}

struct approach {
    const struct code_graph *graph;
    const struct code_node *call;
    struct code_plan *plan;
    unsigned visited;
};

/* A branch that ends a loop before the call would be hit in every round. */
static bool ends_a_loop(const struct approach *approach, const struct code_edge *edge)
{
    const struct code_node *from = &approach->graph->nodes.items[edge->from];

    return from->insn.flow == FLOW_BRANCH && from->in_loop &&
           (from->component != approach->call->component ||
            (edge->kind == EDGE_NEXT && from->insn.target <= from->insn.vaddr));
}

/* Sees that every way to the call through this node passes a site, whether it comes from the
 * function's entry, a landing pad or a second return of setjmp. */
static bool cover_approach(struct approach *approach, uint32_t index)
{
    const struct code_graph *graph = approach->graph;
    const struct code_node *node = &graph->nodes.items[index];

    if (++approach->visited > MAX_APPROACH || returns_twice(graph->view, &node->insn))
        return false;
    if (node->insn.handling == HANDLING_EMULATED && node->stack.kind == STACK_KNOWN &&
        node->stack.sp_offset <= approach->call->stack.sp_offset) {
        vec_each (site, &approach->plan->sites)
            if (site->vaddr == node->insn.vaddr)
                return true;
        vec_push(&approach->plan->sites,
                 code_site_on(&node->insn, ROLE_CALLING, graph->machine->stack_pointer,
                              node->stack.sp_offset - approach->call->stack.sp_offset));
        return true;
    }
    if (index == 0 || node->open || node->first_in == CODE_NONE)
        return false;
    code_each_in (edge, graph, index)
        if (graph->nodes.items[edge->from].stack.is_code &&
            (ends_a_loop(approach, edge) || !cover_approach(approach, edge->from)))
            return false;
    return true;
}

bool code_plan_approach(const struct code_view *view, uint64_t return_vaddr,
                        struct code_callee callee, struct code_plan *plan)
{
    AUTO(code_graph_free) struct code_graph graph = {0};
    uint32_t index = find_call(&graph, view, return_vaddr);

    if (index == CODE_NONE)
        return false;
    const struct code_node *call = &graph.nodes.items[index];
    const char *symbol = callee_symbol(view, &call->insn);

    if ((call->insn.flow == FLOW_CALL && call->insn.target == callee.vaddr) ||
        (symbol && callee.symbol && strcmp(symbol, callee.symbol) == 0))
        return true;
    code_graph_find_loops(&graph);
    return call->stack.kind == STACK_KNOWN &&
           cover_approach(&(struct approach){&graph, call, plan, 0}, index);
}

void code_find_calls(const struct code_view *view, uint64_t vaddr, struct code_calls *out)
{
    AUTO(code_graph_free) struct code_graph graph = {0};

    if (code_graph_build(&graph, view, vaddr) || code_graph_analyse(&graph))
        return;
    vec_each (node, &graph.nodes) {
        bool tail_call =
            node->exit == EXIT_DIRECT || node->exit == EXIT_INDIRECT || node->exit == EXIT_MAYBE;
        struct code_call call;

        if (node->stack.is_code && (code_is_call(&node->insn) || tail_call) &&
            describe_call(view, &node->insn, &call))
            vec_push(&out->calls, call);
    }
}
