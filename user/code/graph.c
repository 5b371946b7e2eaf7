#include "code/graph.h"

#include "base/macros.h"

#include <string.h>

#define USUAL_INSN_BYTES 3

const struct code_piece *code_graph_piece(const struct code_graph *graph, uint64_t vaddr)
{
    for (uint32_t i = 0; i < graph->piece_count; i++) {
        if (code_range_holds(graph->pieces[i].range, vaddr))
            return &graph->pieces[i];
    }
    return NULL;
}

bool code_graph_ends_at(const struct code_graph *graph, uint64_t vaddr)
{
    return !code_graph_piece(graph, vaddr) && code_graph_piece(graph, vaddr - 1);
}

uint32_t code_graph_find(const struct code_graph *graph, uint64_t vaddr)
{
    const struct code_piece *piece = code_graph_piece(graph, vaddr);
    uint32_t low = piece ? piece->first : 0, high = piece ? low + piece->count : 0;

    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        uint64_t found = graph->nodes.items[middle].insn.vaddr;

        if (found == vaddr)
            return middle;
        if (found < vaddr)
            low = middle + 1;
        else
            high = middle;
    }
    return CODE_NONE;
}

void code_graph_unlink(struct code_graph *graph, uint32_t edge)
{
    struct code_edge *edges = graph->edges.items;
    uint32_t *out = &graph->nodes.items[edges[edge].from].first_out;
    uint32_t *in = &graph->nodes.items[edges[edge].to].first_in;

    while (*out != edge)
        out = &edges[*out].next_out;
    *out = edges[edge].next_out;
    while (*in != edge)
        in = &edges[*in].next_in;
    *in = edges[edge].next_in;
}

uint32_t code_graph_only_source(const struct code_graph *graph, uint32_t node)
{
    const struct code_edge *edge = code_graph_edge(graph, graph->nodes.items[node].first_in);

    if (node == 0 || graph->nodes.items[node].open || !edge || edge->next_in != CODE_NONE)
        return CODE_NONE;
    return edge->from;
}

/* arm64 keeps constants after the code that loads them. Every word is a boundary there, so they
 * can be stepped over. */
static void blank_literals(struct code_graph *graph, const struct code_piece *piece)
{
    struct code_node *nodes = graph->nodes.items;

    for (uint32_t i = piece->first; i < piece->first + piece->count; i++) {
        struct code_insn *load = &nodes[i].insn;
        uint64_t literal = (uint64_t)load->value.offset;

        if (!(load->flags & INSN_RELATIVE) || !load->value.in_memory || literal <= load->vaddr)
            continue;
        for (uint64_t at = literal; at < literal + load->value.size; at += 4) {
            uint32_t word = code_graph_find(graph, at);

            if (word != CODE_NONE) {
                code_decode(graph->view, at, (const uint8_t[4]){0}, 4, &nodes[word].insn);
                load->flags &= ~INSN_RELATIVE;
            }
        }
    }
}

const struct refusal *code_graph_add_piece(struct code_graph *graph, struct code_range range,
                                           bool own)
{
    const struct code_view *view = graph->view;
    struct code_piece piece = {.range = range, .first = graph->nodes.count, .own = own};
    size_t size = 0;
    const uint8_t *bytes = view->bytes(view->context, range.vaddr, &size);

    if (!bytes || !range.size || range.size > size || range.vaddr + range.size < range.vaddr)
        return REFUSAL(DIAG_UNDECODABLE, "its code is not in the file");
    if (graph->piece_count == CODE_MAX_PIECES)
        return REFUSAL(DIAG_UNDECODABLE, "is scattered over more than 16 pieces of code");
    for (uint64_t at = 0; at < range.size; piece.count++) {
        if (graph->nodes.count == CODE_MAX_INSTRUCTIONS)
            return REFUSAL(DIAG_UNDECODABLE, "has more than a million instructions");
        if (graph->nodes.count == graph->nodes.capacity)
            vec_reserve(&graph->nodes,
                        graph->nodes.count + min_u64((range.size - at) / USUAL_INSN_BYTES + 4,
                                                     CODE_MAX_INSTRUCTIONS));

        struct code_node *node = &graph->nodes.items[graph->nodes.count];
        node->piece = graph->piece_count;
        if (!code_decode(view, range.vaddr + at, bytes + at, range.size - at, &node->insn))
            return REFUSAL(DIAG_UNDECODABLE, "has bytes that are no known instruction");
        graph->nodes.count++;
        at += node->insn.size;
    }
    graph->pieces[graph->piece_count++] = piece;
    if (view->arch == ARCH_ARM64)
        blank_literals(graph, &piece);
    return NULL;
}

static bool is_named_cold(const struct code_view *view, uint64_t vaddr)
{
    const char *name = view->symbol(view->context, vaddr);
    size_t length = name ? strlen(name) : 0;
    const char *cold = name ? strstr(name, ".cold.") : NULL;

    return (length > 5 && strcmp(name + length - 5, ".cold") == 0) ||
           (cold && cold[6] >= '0' && cold[6] <= '9');
}

static bool starts_with_a_frame(const struct code_view *view, uint64_t vaddr)
{
    const struct code_machine *machine = code_machine_of(view);
    uint8_t reg = 0;
    int64_t offset = 0;

    return view->frame(view->context, vaddr, &reg, &offset) &&
           (reg != machine->stack_pointer || offset != machine->return_address_size);
}

bool code_is_fragment(const struct code_view *view, uint64_t vaddr)
{
    return is_named_cold(view, vaddr) || starts_with_a_frame(view, vaddr);
}

static bool jumps_back(const struct code_graph *graph, struct code_range range)
{
    struct code_insn insn;

    for (uint64_t at = range.vaddr; code_range_holds(range, at); at += insn.size) {
        if (at - range.vaddr > CODE_MAX_INSTRUCTIONS || !code_decode_at(graph->view, at, &insn))
            return false;
        if (code_jumps_directly(&insn) && insn.target != graph->pieces[0].range.vaddr &&
            code_range_holds(graph->pieces[0].range, insn.target))
            return true;
    }
    return false;
}

/* To work round a processor's erratum, the arm64 linker moves an instruction to a veneer, which
 * has no symbol and no unwind entry, and jumps back. */
static bool is_veneer(const struct code_graph *graph, uint64_t vaddr)
{
    struct code_insn moved, back;

    return graph->view->arch == ARCH_ARM64 && code_decode_at(graph->view, vaddr, &moved) &&
           code_decode_at(graph->view, vaddr + 4, &back) && moved.flow == FLOW_NEXT &&
           back.flow == FLOW_JUMP && code_graph_piece(graph, back.target - 4);
}

const struct refusal *code_graph_add_part(struct code_graph *graph, uint64_t vaddr)
{
    const struct code_view *view = graph->view;
    struct code_range range;
    uint64_t end;

    if (code_graph_piece(graph, vaddr) || view->is_plt(view->context, vaddr))
        return NULL;
    if (!view->extent(view->context, vaddr, &range) || !code_range_holds(range, vaddr))
        return is_veneer(graph, vaddr)
                   ? code_graph_add_piece(graph, (struct code_range){vaddr, 8}, true)
                   : NULL;
    /* A stripped .cold part with no frame looks like a function, unless it comes back. If it does
     * not, following it as a tail call finds the same exits. */
    if (range.vaddr == vaddr && !code_is_fragment(view, vaddr) &&
        (view->symbol(view->context, vaddr) || !jumps_back(graph, range)))
        return NULL;

    end = range.vaddr + range.size;
    for (uint32_t i = 0; i < graph->piece_count; i++) {
        struct code_range known = graph->pieces[i].range;

        if (known.vaddr > vaddr && known.vaddr < end)
            end = known.vaddr;
        if (known.vaddr < vaddr && known.vaddr + known.size > range.vaddr)
            range.vaddr = known.vaddr + known.size;
    }
    range.size = end - range.vaddr;
    return code_graph_add_piece(graph, range, is_named_cold(view, range.vaddr));
}

void code_graph_free(struct code_graph *graph)
{
    vec_free(&graph->nodes);
    vec_free(&graph->edges);
    vec_free(&graph->order);
}

/* Tarjan's algorithm, with its recursion in an array: a function may be a million nodes deep. */
struct loop_search {
    struct loop_visit {
        uint32_t index, lowest, edge, parent;
    } * visits;
    VEC(uint32_t) unassigned;
    uint32_t visited, components;
};

static void begin_visit(const struct code_graph *graph, struct loop_search *search, uint32_t node,
                        uint32_t parent)
{
    uint32_t index = ++search->visited;

    search->visits[node] =
        (struct loop_visit){index, index, graph->nodes.items[node].first_out, parent};
    vec_push(&search->unassigned, node);
}

static void close_component(struct code_graph *graph, struct loop_search *search, uint32_t root)
{
    bool cyclic = *vec_last(&search->unassigned) != root;
    uint32_t member;

    do {
        member = search->unassigned.items[--search->unassigned.count];
        graph->nodes.items[member].component = search->components;
        graph->nodes.items[member].in_loop |= cyclic;
        vec_push(&graph->order, member);
    } while (member != root);
    search->components++;
}

static void search_loops(struct code_graph *graph, struct loop_search *search, uint32_t node)
{
    begin_visit(graph, search, node, CODE_NONE);
    while (node != CODE_NONE) {
        struct loop_visit *visit = &search->visits[node];
        const struct code_edge *edge = code_graph_edge(graph, visit->edge);

        if (!edge) {
            if (visit->lowest == visit->index)
                close_component(graph, search, node);
            node = visit->parent;
        } else if (!search->visits[edge->to].index) {
            begin_visit(graph, search, edge->to, node);
            node = edge->to;
        } else {
            if (graph->nodes.items[edge->to].component == CODE_NONE &&
                search->visits[edge->to].lowest < visit->lowest)
                visit->lowest = search->visits[edge->to].lowest;
            graph->nodes.items[node].in_loop |= edge->to == node;
            visit->edge = edge->next_out;
        }
    }
}

void code_graph_find_loops(struct code_graph *graph)
{
    if (graph->order.count)
        return;
    struct loop_search search = {.visits = mem_alloc(graph->nodes.count, sizeof *search.visits)};

    vec_reserve(&graph->order, graph->nodes.count);
    vec_reserve(&search.unassigned, graph->nodes.count);
    vec_each (node, &graph->nodes) {
        node->component = CODE_NONE;
        node->in_loop = false;
    }
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        if (!search.visits[i].index)
            search_loops(graph, &search, i);
    }
    free(search.visits);
    vec_free(&search.unassigned);
}
