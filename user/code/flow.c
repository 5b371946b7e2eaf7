/* Walks a function's graph with the state of its stack, to tell tail calls from switches, code from
 * data, and ordinary functions from those that play with their stack. */
#include "code/graph.h"

#define MAX_FRAME (1 << 30)
#define MAX_EXCLUSIVE_SEQUENCE 256

enum pass {
    PASS_ENTRY = 1,
    PASS_CASES, /* code that only an unrecognised indirect jump can reach */
    PASS_REST,  /* landing pads, dead code and data */
};

enum depth {
    DEPTH_ZERO,
    DEPTH_DEEP,
    DEPTH_UNSURE,
};

struct flow_walk {
    struct code_graph *graph;
    enum pass pass;
    VEC(uint32_t) nodes;
    VEC(uint32_t) tables, returns; /* edges that wait until all certain ones are done */
    VEC(uint32_t) blind_jumps;     /* may land in the function, and we do not know where */
};

static struct code_stack code_stack_at_entry(const struct code_machine *machine)
{
    return (struct code_stack){
        .sp_offset = machine->return_address_size,
        .copy_register = REGISTER_NONE,
        .is_code = true,
    };
}

static bool frame_from(const struct code_machine *machine, const struct code_stack *stack,
                       uint8_t reg, int64_t *offset)
{
    if (reg == machine->stack_pointer) {
        *offset = stack->sp_offset;
        return stack->kind == STACK_KNOWN;
    }
    if (reg == machine->frame_pointer) {
        *offset = stack->fp_offset;
        return stack->fp_known;
    }
    *offset = stack->copy_offset;
    return reg == stack->copy_register;
}

void code_stack_step(const struct code_machine *machine, const struct code_insn *insn,
                     struct code_stack *stack)
{
    uint8_t reg = insn->assigned, sp = machine->stack_pointer;
    int64_t offset = 0;
    bool known = reg != REGISTER_NONE && code_offsets_register(insn, reg) &&
                 frame_from(machine, stack, insn->value.base, &offset);

    offset = known ? offset - insn->value.offset : 0;
    known = known && offset > -MAX_FRAME && offset < MAX_FRAME;
    if (code_is_call(insn))
        stack->after_call = true;
    if (insn->writes & code_register_bit(machine->frame_pointer))
        stack->fp_known = false;
    if (insn->writes & code_register_bit(stack->copy_register))
        stack->copy_register = REGISTER_NONE;
    /* Code that has realigned its stack may well load the old pointer back. */
    if (insn->writes & code_register_bit(sp) && stack->kind == STACK_KNOWN)
        stack->kind = reg == sp && (insn->value.in_memory || insn->value.base != sp)
                          ? STACK_FOREIGN
                          : STACK_DYNAMIC;
    if (!known)
        return;
    if (reg == sp) {
        stack->kind = STACK_KNOWN;
        stack->sp_offset = (int32_t)offset;
    } else if (reg == machine->frame_pointer) {
        stack->fp_known = true;
        stack->fp_offset = (int32_t)offset;
    } else {
        stack->copy_register = reg;
        stack->copy_offset = (int32_t)offset;
    }
}

bool code_stack_site(const struct code_machine *machine, const struct code_stack *stack,
                     const struct code_insn *insn, enum role role, struct code_site *site)
{
    if (stack->kind == STACK_KNOWN)
        *site = code_site_on(insn, role, machine->stack_pointer, stack->sp_offset);
    else if (stack->fp_known)
        *site = code_site_on(insn, role, machine->frame_pointer, stack->fp_offset);
    return stack->kind == STACK_KNOWN || stack->fp_known;
}

/* Keeps what is true of both. Returns whether `stack` changed. */
static bool merge(struct code_stack *stack, const struct code_stack *other)
{
    struct code_stack old = *stack;

    if (other->kind > stack->kind)
        stack->kind = other->kind;
    if (stack->kind == STACK_KNOWN && stack->sp_offset != other->sp_offset)
        stack->kind = STACK_DYNAMIC;
    stack->fp_known &= other->fp_known && stack->fp_offset == other->fp_offset;
    if (stack->copy_register != other->copy_register || stack->copy_offset != other->copy_offset)
        stack->copy_register = REGISTER_NONE;
    stack->is_code |= other->is_code;
    return stack->kind != old.kind || stack->fp_known != old.fp_known ||
           stack->copy_register != old.copy_register || stack->is_code != old.is_code;
}

static void arrive(struct flow_walk *walk, uint32_t index, const struct code_stack *stack)
{
    struct code_node *node = &walk->graph->nodes.items[index];

    if (!node->pass) {
        node->pass = walk->pass;
        node->stack = *stack;
    } else if (index == 0 || node->pass != walk->pass || !merge(&node->stack, stack)) {
        return;
    }
    vec_push(&walk->nodes, index);
}

/* The first instruction after a call, and after any filler. */
static uint32_t landing_of(const struct code_graph *graph, uint32_t node, bool *is_join)
{
    for (;;) {
        uint32_t next = code_graph_next(graph, node);

        *is_join = code_graph_only_source(graph, node) == CODE_NONE;
        if (*is_join || next == CODE_NONE || !(graph->nodes.items[node].insn.flags & INSN_PADDING))
            return node;
        node = next;
    }
}

/* Data is unlikely to spell a call to the very start of a function. */
static bool calls_known_code(const struct code_view *view, const struct code_insn *insn)
{
    struct code_range range;

    if (insn->flow == FLOW_CALL_INDIRECT)
        return true;
    return insn->flow == FLOW_CALL &&
           (view->is_plt(view->context, insn->target) ||
            (view->extent(view->context, insn->target, &range) && range.vaddr == insn->target));
}

static struct code_stack stack_after(const struct code_graph *graph, uint32_t index)
{
    const struct code_node *node = &graph->nodes.items[index];
    struct code_stack stack = node->stack;

    code_stack_step(graph->machine, &node->insn, &stack);
    if (!stack.is_code && calls_known_code(graph->view, &node->insn))
        stack.is_code = true;
    return stack;
}

static void leave(struct flow_walk *walk, uint32_t index)
{
    const struct code_graph *graph = walk->graph;
    struct code_stack stack = stack_after(graph, index);
    bool is_join = false;

    code_each_out (edge, graph, index) {
        if (code_is_call(&graph->nodes.items[index].insn))
            landing_of(graph, edge->to, &is_join);
        if (edge->kind == EDGE_TABLE)
            vec_push(&walk->tables, edge - graph->edges.items);
        else if (is_join)
            vec_push(&walk->returns, edge - graph->edges.items);
        else
            arrive(walk, edge->to, &stack);
    }
}

static bool frames_differ(const struct code_view *view, uint64_t a, uint64_t b)
{
    uint8_t a_reg = 0, b_reg = 0;
    int64_t a_offset = 0, b_offset = 0;

    return view->frame(view->context, a, &a_reg, &a_offset) &&
           view->frame(view->context, b, &b_reg, &b_offset) &&
           (a_reg != b_reg || a_offset != b_offset);
}

/* A call that never returns is followed by some other block, whose stack may differ. So the way
 * from a call into a join is taken last, and changes nothing that is already known. */
static void take_doubtful(struct flow_walk *walk, uint32_t edge_index)
{
    struct code_graph *graph = walk->graph;
    const struct code_edge *edge = &graph->edges.items[edge_index];
    struct code_stack stack = stack_after(graph, edge->from);
    bool is_join = false;
    uint32_t landing = edge->kind == EDGE_TABLE ? edge->to : landing_of(graph, edge->to, &is_join);
    struct code_node *nodes = graph->nodes.items;

    if (!nodes[landing].pass || (stack.is_code && !nodes[landing].stack.is_code)) {
        arrive(walk, edge->to, &stack);
        return;
    }
    if (edge->kind == EDGE_NEXT && stack.kind == STACK_KNOWN &&
        nodes[landing].stack.kind == STACK_KNOWN &&
        stack.sp_offset != nodes[landing].stack.sp_offset &&
        frames_differ(graph->view, nodes[edge->from].insn.vaddr, nodes[landing].insn.vaddr)) {
        for (uint32_t i = edge->from; i != landing; i++)
            code_graph_unlink(graph, nodes[i].first_out);
        return;
    }
    for (uint32_t i = edge->to; i != landing; i = code_graph_next(graph, i)) {
        nodes[i].pass = walk->pass;
        nodes[i].stack = stack;
    }
}

static void walk_from(struct flow_walk *walk, uint32_t node, const struct code_stack *stack)
{
    size_t tables = 0, returns = 0;

    arrive(walk, node, stack);
    for (;;) {
        if (walk->nodes.count)
            leave(walk, walk->nodes.items[--walk->nodes.count]);
        else if (tables < walk->tables.count)
            take_doubtful(walk, walk->tables.items[tables++]);
        else if (returns < walk->returns.count)
            take_doubtful(walk, walk->returns.items[returns++]);
        else
            break;
    }
    walk->tables.count = walk->returns.count = 0;
}

static void drop_filler(struct code_graph *graph)
{
    for (uint32_t i = 1; i < graph->nodes.count; i++) {
        struct code_node *node = &graph->nodes.items[i];

        if (node->insn.flags & INSN_PADDING && node->first_in == CODE_NONE && !node->open &&
            node->first_out != CODE_NONE)
            code_graph_unlink(graph, node->first_out);
    }
}

static bool is_filler(const struct code_node *node)
{
    return node->insn.flags & INSN_PADDING && node->first_in == CODE_NONE &&
           node->first_out == CODE_NONE;
}

static void walk_unreached(struct flow_walk *walk, enum pass pass, const struct code_stack *stack)
{
    struct code_graph *graph = walk->graph;

    walk->pass = pass;
    /* First the blocks that nothing leads to, then any cycles. */
    for (unsigned round = 0; round < 2; round++) {
        for (uint32_t i = 0; i < graph->nodes.count; i++) {
            struct code_node *node = &graph->nodes.items[i];

            if (node->pass || is_filler(node) || (round == 0 && node->first_in != CODE_NONE))
                continue;
            node->open = true;
            walk_from(walk, i, stack);
        }
    }
}

/* Our own count and the unwind tables check each other. Tables for arm64 often leave out the
 * epilogue, so there they cannot prove that a frame is still in place. */
static enum depth depth_at(const struct code_graph *graph, const struct code_node *node)
{
    const struct code_view *view = graph->view;
    const struct code_machine *machine = graph->machine;
    uint8_t reg = 0;
    int64_t offset = 0;
    bool listed = view->frame(view->context, node->insn.vaddr, &reg, &offset);
    bool listed_zero =
        listed && reg == machine->stack_pointer && offset == machine->return_address_size;

    if (node->stack.kind == STACK_KNOWN && node->stack.sp_offset == machine->return_address_size)
        return listed && !listed_zero && node->stack.after_call && view->arch == ARCH_X86_64
                   ? DEPTH_UNSURE
                   : DEPTH_ZERO;
    if (listed_zero)
        return DEPTH_UNSURE;
    if (node->stack.kind == STACK_KNOWN || node->stack.fp_known)
        return DEPTH_DEEP;
    return listed && view->arch == ARCH_X86_64 ? DEPTH_DEEP : DEPTH_UNSURE;
}

static bool is_blind_jump(const struct code_node *node)
{
    return node->insn.flow == FLOW_JUMP_INDIRECT && !node->has_table;
}

static enum code_exit indirect_exit(const struct code_graph *graph, const struct code_node *node,
                                    bool has_stray_code)
{
    enum depth depth = depth_at(graph, node);

    if (node->insn.flags & INSN_RELATIVE && depth != DEPTH_DEEP)
        return EXIT_INDIRECT;
    if (node->insn.flags & INSN_SWITCH || depth == DEPTH_DEEP)
        return EXIT_NONE;
    if (depth == DEPTH_UNSURE || node->indexed || graph->takes_labels || has_stray_code)
        return EXIT_MAYBE;
    return EXIT_INDIRECT;
}

static bool follows_call(const struct code_graph *graph, uint32_t node)
{
    while (node && graph->nodes.items[node].insn.flags & INSN_PADDING)
        node--;
    return code_is_call(&graph->nodes.items[node].insn);
}

static enum code_exit direct_exit(struct code_graph *graph, uint32_t index)
{
    struct code_node *node = &graph->nodes.items[index];
    const struct code_insn *insn = &node->insn;
    struct code_insn there;

    if (insn->flow == FLOW_RETURN)
        return EXIT_RETURN;
    if (code_jumps_directly(insn) && !code_graph_piece(graph, insn->target)) {
        node->deep = depth_at(graph, node) == DEPTH_DEEP;
        /* A path that the compiler knows to be impossible jumps to the function's end. */
        if (code_graph_ends_at(graph, insn->target) &&
            (node->deep || !code_decode_at(graph->view, insn->target, &there) ||
             there.flags & INSN_PADDING))
            return EXIT_NONE;
        return EXIT_DIRECT;
    }
    if ((insn->flow == FLOW_NEXT || insn->flow == FLOW_BRANCH) && node->pass == PASS_ENTRY &&
        code_graph_next(graph, index) == CODE_NONE && !follows_call(graph, index) &&
        !(insn->flags & INSN_PADDING && insn->flags & INSN_SLOW && insn->size == 1) &&
        depth_at(graph, node) == DEPTH_ZERO)
        return EXIT_FALLS;
    return EXIT_NONE;
}

/* Code that nothing seems to reach, and that does more than a landing pad's first steps. */
static bool has_stray_code(const struct code_graph *graph)
{
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        const struct code_node *node = &graph->nodes.items[i];

        if (!node->pass || node->stack.is_code || code_is_call(&node->insn))
            continue;
        if (node->insn.flow == FLOW_RETURN || is_blind_jump(node) ||
            (code_jumps_directly(&node->insn) && !code_graph_piece(graph, node->insn.target)))
            return true;
        code_each_out (edge, graph, i) {
            const struct code_node *to = &graph->nodes.items[edge->to];

            if (to->pass == PASS_ENTRY && to->stack.kind == STACK_KNOWN &&
                to->stack.sp_offset == graph->machine->return_address_size)
                return true;
        }
    }
    return false;
}

static void classify_indirect(struct flow_walk *walk, bool stray)
{
    struct code_graph *graph = walk->graph;

    walk->blind_jumps.count = 0;
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        struct code_node *node = &graph->nodes.items[i];

        if (!is_blind_jump(node) || !node->pass)
            continue;
        node->exit = indirect_exit(graph, node, stray);
        if (node->exit != EXIT_INDIRECT && node->stack.is_code)
            vec_push(&walk->blind_jumps, i);
    }
}

/* A jump lands only where the stack is as deep as at the jump. */
static void open_landings(struct code_graph *graph, const struct code_node *jump)
{
    int32_t zero = graph->machine->return_address_size;

    vec_each (node, &graph->nodes) {
        if (node->stack.kind != STACK_KNOWN)
            node->open = true;
        else if (jump->stack.kind == STACK_KNOWN)
            node->open |= node->stack.sp_offset == jump->stack.sp_offset;
        else
            node->open |= node->stack.sp_offset != zero || jump->exit == EXIT_MAYBE;
    }
}

static void walk_all(struct flow_walk *walk)
{
    struct code_graph *graph = walk->graph;
    struct code_stack stack = code_stack_at_entry(graph->machine);
    const struct code_node *last = NULL;
    bool stray;

    walk->pass = PASS_ENTRY;
    walk_from(walk, 0, &stack);
    stack = (struct code_stack){
        .kind = STACK_DYNAMIC, .copy_register = REGISTER_NONE, .after_call = true};
    walk_unreached(walk, PASS_REST, &stack);
    stray = has_stray_code(graph);
    classify_indirect(walk, stray);
    if (!walk->blind_jumps.count)
        return;

    stack = graph->nodes.items[walk->blind_jumps.items[0]].stack;
    stack.after_call = true;
    vec_each (jump, &walk->blind_jumps)
        merge(&stack, &graph->nodes.items[*jump].stack);
    vec_each (node, &graph->nodes)
        node->pass = node->pass == PASS_REST ? 0 : node->pass;
    walk_unreached(walk, PASS_CASES, &stack);
    classify_indirect(walk, true);
    for (size_t i = 0, rounds = 0; i < walk->blind_jumps.count; i++) {
        struct code_node jump = graph->nodes.items[walk->blind_jumps.items[i]];

        if (last && last->exit == jump.exit && last->stack.kind == jump.stack.kind &&
            last->stack.sp_offset == jump.stack.sp_offset)
            continue;
        last = &graph->nodes.items[walk->blind_jumps.items[i]];
        if (++rounds == 16) { /* enough: assume the worst */
            jump.stack.kind = STACK_DYNAMIC;
            jump.exit = EXIT_MAYBE;
            i = walk->blind_jumps.count;
        }
        open_landings(graph, &jump);
    }
}

/* A trap between an exclusive load and its store makes the store fail, every time. */
static void protect_exclusive(struct flow_walk *walk, uint32_t store)
{
    struct code_graph *graph = walk->graph;

    walk->nodes.count = 0;
    vec_push(&walk->nodes, store);
    for (size_t i = 0; i < walk->nodes.count && i < MAX_EXCLUSIVE_SEQUENCE; i++) {
        code_each_in (edge, graph, walk->nodes.items[i]) {
            struct code_insn *insn = &graph->nodes.items[edge->from].insn;

            if (insn->flags & (INSN_LOAD_EXCLUSIVE | INSN_STORE_EXCLUSIVE))
                continue;
            insn->handling = HANDLING_UNSAFE;
            insn->flags |= INSN_SLOW;
            vec_push(&walk->nodes, edge->from);
        }
    }
}

static const struct refusal *check_stack(const struct code_graph *graph,
                                         const struct code_node *node)
{
    const struct code_stack *stack = &node->stack;
    int32_t zero = graph->machine->return_address_size;
    bool certain = stack->kind == STACK_KNOWN && !stack->after_call;

    if (!stack->is_code)
        return NULL;
    if (stack->kind == STACK_FOREIGN &&
        (node->exit == EXIT_RETURN ||
         (!stack->fp_known && (node->exit != EXIT_NONE || is_blind_jump(node)))))
        return REFUSAL(DIAG_SWITCHES_STACK,
                       "switches to another stack, as longjmp and swapcontext do");
    if (certain && stack->sp_offset < zero)
        return REFUSAL(DIAG_SWITCHES_STACK,
                       "takes its return address off the stack, as vfork does");
    if (certain && node->exit == EXIT_RETURN && stack->sp_offset != zero)
        return REFUSAL(DIAG_SWITCHES_STACK, "returns to an address of its own choosing");
    return NULL;
}

const struct refusal *code_graph_analyse(struct code_graph *graph)
{
    struct flow_walk walk = {.graph = graph};
    const struct refusal *refusal = NULL;

    drop_filler(graph);
    walk_all(&walk);
    for (uint32_t i = 0; !refusal && i < graph->nodes.count; i++) {
        struct code_node *node = &graph->nodes.items[i];

        if (node->pass && node->insn.flow != FLOW_JUMP_INDIRECT)
            node->exit = direct_exit(graph, i);
        if (node->insn.flags & INSN_STORE_EXCLUSIVE)
            protect_exclusive(&walk, i);
        refusal = check_stack(graph, node);
    }
    vec_free(&walk.nodes);
    vec_free(&walk.tables);
    vec_free(&walk.returns);
    vec_free(&walk.blind_jumps);
    return refusal;
}
