/* The flow of one function, an instruction a node.
 *
 * A function is its own range of bytes and the pieces that it jumps into without calling them, such
 * as its .cold part. Each piece is decoded from its first byte to its last, so that code which no
 * branch reaches (landing pads, cases of a switch) is in the graph too. */
#pragma once

#include "code/insn.h"

#define CODE_NONE UINT32_MAX
#define CODE_MAX_PIECES 16
#define CODE_MAX_INSTRUCTIONS (1 << 20)
/* How many instructions may lie between a function's true edge and the site that stands for it. */
#define CODE_MAX_SKIPPED 24

struct code_piece {
    struct code_range range;
    uint32_t first, count; /* its nodes */
    bool own;              /* no other function runs it */
};

enum code_edge_kind {
    EDGE_NEXT,
    EDGE_TAKEN,
    EDGE_TABLE, /* may be surplus: a table's end is not always known */
};

struct code_edge {
    uint32_t from, to;
    uint32_t next_out, next_in;
    enum code_edge_kind kind;
};

enum code_stack_kind {
    STACK_KNOWN,
    STACK_DYNAMIC, /* realigned, or grown by an amount not known */
    STACK_FOREIGN, /* loaded from elsewhere */
};

/* Where the frame is before an instruction runs: each register plus its offset. */
struct code_stack {
    int32_t sp_offset, fp_offset, copy_offset;
    uint8_t kind;          /* of the stack pointer */
    uint8_t copy_register; /* one more register that points into the frame, or REGISTER_NONE */
    bool fp_known;
    bool after_call; /* so perhaps wrong: the call may be one that never returns */
    bool is_code;    /* there is a reason to think that these bytes run */
};

enum code_exit {
    EXIT_NONE,
    EXIT_RETURN,
    EXIT_DIRECT,   /* a jump or branch to `insn.target`, outside the function */
    EXIT_INDIRECT, /* a tail call through a pointer */
    EXIT_MAYBE,    /* that, or a jump within the function: only its target tells */
    EXIT_FALLS,    /* runs on into whatever follows */
};

struct code_node {
    struct code_insn insn;
    struct code_stack stack;
    uint32_t first_out, first_in;
    uint32_t component; /* strongly connected; an edge never leads to a higher one */
    uint8_t piece, exit;
    uint8_t pass;   /* which walk first reached it; 0 for none */
    bool open;      /* may be reached by an edge that the graph lacks */
    bool in_loop;   /* on a cycle */
    bool has_table; /* an indirect jump whose targets are all edges */
    bool indexed;   /* an indirect jump whose target comes out of an array */
    bool deep;      /* a direct exit taken with a frame still on the stack */
};

/* Node 0 is the entry. */
struct code_graph {
    const struct code_view *view;
    const struct code_machine *machine;
    struct code_piece pieces[CODE_MAX_PIECES];
    uint32_t piece_count;
    VEC(struct code_node) nodes;
    VEC(struct code_edge) edges;
    VEC(uint32_t) order; /* the nodes, by component */
    bool takes_labels;   /* computes the address of one of its own instructions */
};

/* Each of these returns NULL, or why the function cannot be probed. */

/* Decodes and links the function that starts at `vaddr`. Free the graph either way. */
const struct refusal *code_graph_build(struct code_graph *graph, const struct code_view *view,
                                       uint64_t vaddr);
/* Adds the edges of jump tables. May add a piece, which leaves the edges out of date. */
const struct refusal *code_graph_read_tables(struct code_graph *graph);
/* Fills in stacks, exits and open nodes. */
const struct refusal *code_graph_analyse(struct code_graph *graph);
/* Decodes `range` into nodes that have no edges yet. */
const struct refusal *code_graph_add_piece(struct code_graph *graph, struct code_range range,
                                           bool own);
/* Adds the piece that holds `vaddr`, if that is no function's start. */
const struct refusal *code_graph_add_part(struct code_graph *graph, uint64_t vaddr);

void code_graph_free(struct code_graph *graph);

/* The node that starts at `vaddr`, or CODE_NONE. */
uint32_t code_graph_find(const struct code_graph *graph, uint64_t vaddr);
const struct code_piece *code_graph_piece(const struct code_graph *graph, uint64_t vaddr);
bool code_graph_ends_at(const struct code_graph *graph, uint64_t vaddr);

void code_graph_unlink(struct code_graph *graph, uint32_t edge);
/* The only node that leads to `node`, or CODE_NONE. */
uint32_t code_graph_only_source(const struct code_graph *graph, uint32_t node);
/* Fills in `order`, and each node's `component` and `in_loop`, once: the edges must be final. */
void code_graph_find_loops(struct code_graph *graph);

/* Whether `vaddr` starts a part that was split off some function, by its name or its frame. */
bool code_is_fragment(const struct code_view *view, uint64_t vaddr);

/* What one instruction makes of the frame. */
void code_stack_step(const struct code_machine *machine, const struct code_insn *insn,
                     struct code_stack *stack);
/* A site on `insn` with that frame. False if the frame is not known. */
bool code_stack_site(const struct code_machine *machine, const struct code_stack *stack,
                     const struct code_insn *insn, enum role role, struct code_site *site);

/* NOLINTBEGIN(bugprone-macro-parentheses): `edge` is declared */
#define code_each_edge(edge, graph, first, link)                                                   \
    for (const struct code_edge *edge = code_graph_edge(graph, first); edge;                       \
         edge = code_graph_edge(graph, edge->link))
/* NOLINTEND(bugprone-macro-parentheses) */
#define code_each_in(edge, graph, node)                                                            \
    code_each_edge(edge, graph, (graph)->nodes.items[node].first_in, next_in)
#define code_each_out(edge, graph, node)                                                           \
    code_each_edge(edge, graph, (graph)->nodes.items[node].first_out, next_out)

static inline const struct code_edge *code_graph_edge(const struct code_graph *graph, uint32_t edge)
{
    return edge == CODE_NONE ? NULL : &graph->edges.items[edge];
}

static inline void code_graph_link(struct code_graph *graph, uint32_t from, uint32_t to,
                                   enum code_edge_kind kind)
{
    struct code_node *nodes = graph->nodes.items;

    vec_push(&graph->edges,
             (struct code_edge){from, to, nodes[from].first_out, nodes[to].first_in, kind});
    nodes[from].first_out = nodes[to].first_in = graph->edges.count - 1;
}

/* The node that `node` runs on into, or CODE_NONE. */
static inline uint32_t code_graph_next(const struct code_graph *graph, uint32_t node)
{
    code_each_out (edge, graph, node) {
        if (edge->kind == EDGE_NEXT)
            return edge->to;
    }
    return CODE_NONE;
}
