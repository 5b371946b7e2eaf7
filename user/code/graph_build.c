/* Builds a function's graph: follows its jumps to every piece, and links the instructions. */
#include "code/graph.h"

/* Hand-written variants of one routine sit together, and jump into each other. */
#define NEIGHBOURHOOD 256

static const struct refusal *link_target(struct code_graph *graph, uint32_t from)
{
    uint64_t target = graph->nodes.items[from].insn.target;
    uint32_t to = code_graph_find(graph, target);

    if (!code_graph_piece(graph, target))
        return NULL;
    if (to == CODE_NONE) {
        /* glibc jumps over a lock prefix while a process has one thread. */
        to = code_graph_find(graph, target - 1);
        if (to == CODE_NONE || !(graph->nodes.items[to].insn.flags & INSN_LOCKED))
            return REFUSAL(DIAG_UNDECODABLE, "jumps into the middle of an instruction");
    }
    code_graph_link(graph, from, to, EDGE_TAKEN);
    return NULL;
}

static const struct refusal *note_own_address(struct code_graph *graph,
                                              const struct code_insn *insn)
{
    uint64_t vaddr = (uint64_t)insn->value.offset;
    bool relative = insn->flags & INSN_RELATIVE;
    bool absolute = graph->view->arch == ARCH_X86_64 && insn->assigned != REGISTER_NONE &&
                    insn->value.base == REGISTER_NONE && !insn->value.in_memory;
    uint32_t label;

    if ((!relative && !absolute) || !code_graph_piece(graph, vaddr))
        return NULL;
    label = code_graph_find(graph, vaddr);
    if (relative && (insn->value.in_memory || label == CODE_NONE))
        return REFUSAL(DIAG_UNDECODABLE, "has data among its instructions");
    if (label != CODE_NONE && label != 0)
        graph->nodes.items[label].open = graph->takes_labels = true;
    return NULL;
}

static const struct refusal *link_node(struct code_graph *graph, uint32_t from)
{
    const struct code_node *node = &graph->nodes.items[from];
    const struct code_insn *insn = &node->insn;
    uint32_t next = from + 1;

    if (next == graph->nodes.count || graph->nodes.items[next].piece != node->piece)
        next = code_is_call(insn) || insn->flags & INSN_PADDING
                   ? CODE_NONE
                   : code_graph_find(graph, insn->vaddr + insn->size);
    if (next != CODE_NONE &&
        (insn->flow == FLOW_NEXT || insn->flow == FLOW_BRANCH || code_is_call(insn)))
        code_graph_link(graph, from, next, EDGE_NEXT);
    if (insn->flow == FLOW_CALL) {
        const struct code_piece *piece = code_graph_piece(graph, insn->target);

        if (piece && insn->target != piece->range.vaddr)
            return REFUSAL(DIAG_UNDECODABLE,
                           "calls into its own middle, as an inlined retpoline does");
    }
    return code_jumps_directly(insn) ? link_target(graph, from) : note_own_address(graph, insn);
}

static const struct refusal *link_nodes(struct code_graph *graph)
{
    const struct refusal *refusal = NULL;

    graph->edges.count = 0;
    vec_reserve(&graph->edges, graph->nodes.count + graph->nodes.count / 4);
    vec_each (node, &graph->nodes) {
        node->first_in = node->first_out = CODE_NONE;
        node->has_table = false;
    }
    for (uint32_t i = 0; !refusal && i < graph->nodes.count; i++)
        refusal = link_node(graph, i);
    return refusal;
}

static bool is_boundary(const struct code_view *view, uint64_t vaddr)
{
    struct code_range range;
    struct code_insn insn;
    uint64_t at;

    if (!view->extent(view->context, vaddr, &range) || vaddr - range.vaddr > NEIGHBOURHOOD * 16)
        return false;
    for (at = range.vaddr; at < vaddr && code_decode_at(view, at, &insn);)
        at += insn.size;
    return at == vaddr;
}

/* mempcpy ends in a jump to the second instruction of memmove. */
static void find_side_entries(struct code_graph *graph)
{
    const struct code_view *view = graph->view;
    uint64_t start = graph->pieces[0].range.vaddr;
    uint64_t from = start > NEIGHBOURHOOD ? start - NEIGHBOURHOOD : 0;
    const uint8_t *bytes = NULL;
    size_t size = 0;

    for (; from < start; from += 16) {
        bytes = view->bytes(view->context, from, &size);
        if (bytes && size > start - from)
            break;
    }
    for (uint64_t at = from; at < start; at += graph->machine->alignment) {
        struct code_insn insn;
        uint32_t target;

        if (view->arch == ARCH_X86_64 && (bytes[at - from] | 2) != 0xeb)
            continue;
        if (!code_decode(view, at, bytes + (at - from), start - at, &insn) ||
            insn.flow != FLOW_JUMP)
            continue;
        target = code_graph_find(graph, insn.target);
        if (target != CODE_NONE && target != 0 && !code_graph_piece(graph, at) &&
            is_boundary(view, at))
            graph->nodes.items[target].open = true;
    }
}

const struct refusal *code_graph_build(struct code_graph *graph, const struct code_view *view,
                                       uint64_t vaddr)
{
    struct code_range range;
    const struct refusal *refusal;
    uint32_t scanned = 0;

    *graph = (struct code_graph){.view = view, .machine = code_machine_of(view)};
    if (!view->extent(view->context, vaddr, &range) || !code_range_holds(range, vaddr))
        return REFUSAL(DIAG_NO_SIZE, "has no size, in its symbol or in the unwind tables");
    refusal = code_graph_add_piece(
        graph, (struct code_range){vaddr, range.vaddr + range.size - vaddr}, true);

    while (!refusal && scanned < graph->nodes.count) {
        for (; !refusal && scanned < graph->nodes.count; scanned++) {
            const struct code_insn *insn = &graph->nodes.items[scanned].insn;

            if (code_jumps_directly(insn))
                refusal = code_graph_add_part(graph, insn->target);
        }
        if (!refusal)
            refusal = link_nodes(graph);
        if (!refusal)
            refusal = code_graph_read_tables(graph);
    }
    if (!refusal)
        find_side_entries(graph);
    return refusal;
}
