#include "code/long_nop.h"

#include "code/graph.h"

#define PLAIN_NOP_BYTES 5 /* a longer one has prefixes, which older kernels refuse */

/* Some kernels turn a probed 5-byte nop into a call, which overwrites the red zone below the stack
 * pointer. Compilers keep data there only in a function that makes no call itself. */
static bool has_no_red_zone(const struct code_graph *graph)
{
    vec_each (node, &graph->nodes)
        if (code_is_call(&node->insn))
            return true;
    return false;
}

bool code_plan_long_nop(const struct code_view *view, uint64_t vaddr, struct code_site *site)
{
    AUTO(code_graph_free) struct code_graph graph = {0};
    struct code_range range;

    if (!view->extent(view->context, vaddr, &range) || code_graph_build(&graph, view, range.vaddr))
        return false;
    uint32_t nop = code_graph_find(&graph, vaddr);
    if (nop == CODE_NONE)
        return false;
    if (graph.nodes.items[nop].insn.size == PLAIN_NOP_BYTES && has_no_red_zone(&graph)) {
        *site = (struct code_site){.vaddr = vaddr, .cost = COST_EMULATED};
        return true;
    }
    uint32_t next = code_graph_next(&graph, nop);
    if (next == CODE_NONE || code_graph_analyse(&graph) ||
        code_graph_only_source(&graph, next) != nop ||
        graph.nodes.items[next].insn.handling == HANDLING_UNSAFE)
        return false;
    *site = code_site_on(&graph.nodes.items[next].insn, ROLE_NONE, graph.machine->stack_pointer, 0);
    return true;
}
