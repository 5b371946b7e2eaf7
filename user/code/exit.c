#include "code/exit.h"

#include <string.h>

/* A probed branch costs a trap whichever way it goes. A step costs as much as 16 traps in a virtual
 * machine and 3 on bare metal, so only a few such branches may lie on one path in its place. */
#define MAX_BRANCHES_ON_PATH 6
#define MAX_BRANCHES_BESIDE_STEP 2
#define MAX_SITES_FOR_EXIT 64

struct exit_frame {
    uint8_t reg;
    int32_t offset;
    bool has_result; /* the exit is a return, and the result's register is as it will be there */
    struct code_result result;
};

struct choice {
    uint32_t node, exit;
    struct code_site site;
};

struct exit_search {
    struct code_graph *graph;
    const struct code_exit_request *request;
    uint32_t exit; /* the one being covered */
    bool thrifty;  /* stay as near to it as can be */
    VEC(struct choice) choices;
};

static bool choose(struct exit_search *search, uint32_t index, struct exit_frame frame,
                   struct condition condition)
{
    const struct code_graph *graph = search->graph;
    const struct code_node *node = &graph->nodes.items[index];
    bool own = graph->pieces[node->piece].own && !search->request->tail_callee;
    struct choice choice = {
        .node = index,
        .exit = search->exit,
        .site =
            code_site_on(&node->insn, own ? ROLE_LEAVE : ROLE_RETURNED, frame.reg, frame.offset),
    };

    if (node->insn.handling == HANDLING_UNSAFE ||
        (frame.reg != graph->machine->stack_pointer && frame.reg != graph->machine->frame_pointer))
        return false;
    choice.site.condition = condition;
    choice.site.sees_result = frame.has_result;
    choice.site.result = frame.result;
    vec_push(&search->choices, choice);
    return true;
}

/* Turns the frame after an instruction into the frame before it. */
static bool step_back(const struct code_insn *insn, struct exit_frame *frame)
{
    if (!(insn->writes & code_register_bit(frame->reg)))
        return true;
    if (!code_offsets_register(insn, frame->reg))
        return false;
    frame->reg = insn->value.base;
    frame->offset += (int32_t)insn->value.offset;
    return true;
}

/* The same for the result, through constants, copies and loads from the frame. arm64 has its exits
 * at the return. */
static struct code_result result_before(const struct code_graph *graph,
                                        const struct code_node *node, struct code_result after)
{
    const struct code_insn *insn = &node->insn;
    const struct operand *value = &insn->value;
    int64_t offset = (int64_t)((uint64_t)after.offset + (uint64_t)value->offset);
    bool writes = insn->writes & code_register_bit(after.base);
    const struct code_result unknown = {0};

    if (after.in_memory)
        return writes || insn->store_base != REGISTER_NONE ? unknown : after;
    if (!writes)
        return after;
    if (insn->flags & INSN_CLEARS)
        return (struct code_result){after.offset, REGISTER_NONE, after.size, false};
    if (graph->view->arch != ARCH_X86_64 || insn->assigned != after.base ||
        value->index != REGISTER_NONE || insn->flags & INSN_RELATIVE || offset != (int32_t)offset)
        return unknown;
    bool in_frame = value->base == graph->machine->stack_pointer ||
                    (value->base == graph->machine->frame_pointer && node->stack.fp_known);
    /* A byte may be %ah, and a negative constant may have been for half of the register. */
    if (value->in_memory ? !in_frame || after.offset : value->size < 4)
        return unknown;
    uint8_t size = value->base == REGISTER_NONE && value->offset < 0 ? 4 : value->size;
    return (struct code_result){(int32_t)offset, value->base, size < after.size ? size : after.size,
                                value->in_memory};
}

static bool cover_at(struct exit_search *search, uint32_t index, struct exit_frame frame,
                     unsigned skipped);

static bool cover_edge(struct exit_search *search, const struct code_edge *edge,
                       struct exit_frame frame, unsigned skipped)
{
    const struct code_node *from = &search->graph->nodes.items[edge->from];
    const struct code_insn *insn = &from->insn;
    bool sets_result = insn->writes & search->graph->machine->results;

    frame.has_result &= !sets_result;
    frame.result = result_before(search->graph, from, frame.result);
    /* A store may fill in what the result points at. */
    if (!from->stack.is_code || edge->kind == EDGE_TABLE || insn->flags & INSN_SLOW ||
        (search->request->exact && (sets_result || insn->store_base != REGISTER_NONE)) ||
        !step_back(insn, &frame))
        return false;
    if (insn->flow != FLOW_BRANCH)
        return cover_at(search, edge->from, frame, skipped);
    code_graph_find_loops(search->graph);
    return !from->in_loop &&
           choose(search, edge->from, frame, code_branch_condition(insn, edge->kind == EDGE_TAKEN));
}

/* Covers every way into a node. Only a branch has two ways out, and the search stops at branches,
 * so the nodes that it passes form a tree and no path meets two of its sites. */
static bool cover_before(struct exit_search *search, uint32_t index, struct exit_frame frame,
                         unsigned skipped)
{
    const struct code_node *node = &search->graph->nodes.items[index];
    size_t start = search->choices.count;

    if (index == 0 || index == search->request->entry || node->open ||
        node->first_in == CODE_NONE || skipped == CODE_MAX_SKIPPED)
        return false;
    code_each_in (edge, search->graph, index) {
        if (!cover_edge(search, edge, frame, skipped + 1) ||
            search->choices.count - start > MAX_SITES_FOR_EXIT) {
            search->choices.count = start;
            return false;
        }
    }
    return true;
}

static bool beats_a_step(const struct exit_search *search, size_t start)
{
    size_t stepped = 0, branches = 0;

    for (size_t i = start; i < search->choices.count; i++) {
        stepped += search->choices.items[i].site.cost == COST_STEPPED;
        branches += search->choices.items[i].site.condition.kind != CONDITION_ALWAYS;
    }
    return !stepped ||
           (stepped < search->choices.count - start && branches <= MAX_BRANCHES_BESIDE_STEP);
}

static bool cover_at(struct exit_search *search, uint32_t index, struct exit_frame frame,
                     unsigned skipped)
{
    const struct code_insn *insn = &search->graph->nodes.items[index].insn;
    const struct condition always = {.kind = CONDITION_ALWAYS};
    /* A store may be the commit of a restartable sequence, which must run at its own address. */
    bool steppable = insn->handling == HANDLING_STEPPED && insn->store_base == REGISTER_NONE;
    size_t start = search->choices.count;

    /* An entry that is stepped anyway pays for an exit on the same instruction. */
    if ((insn->handling == HANDLING_EMULATED || index == search->request->entry ||
         (steppable && search->thrifty)) &&
        choose(search, index, frame, always))
        return true;
    if (cover_before(search, index, frame, skipped)) {
        if (!steppable || beats_a_step(search, start))
            return true;
        search->choices.count = start;
    }
    return steppable && choose(search, index, frame, always);
}

static bool leaves_if_outside(const struct code_graph *graph, const struct code_insn *jump,
                              struct condition *condition)
{
    *condition = (struct condition){.kind = CONDITION_OUTSIDE, .value = code_target_operand(jump)};
    if (graph->piece_count > ARRAY_LEN(condition->ranges))
        return false;
    for (uint32_t i = 0; i < graph->piece_count; i++) {
        int64_t start = (int64_t)(graph->pieces[i].range.vaddr - jump->vaddr);

        if (start < INT32_MIN || start > INT32_MAX - (int64_t)graph->pieces[i].range.size)
            return false;
        /* A jump to the very start is a new call. */
        condition->ranges[i].start = (int32_t)start + (i == 0);
        condition->ranges[i].end = (int32_t)(start + (int64_t)graph->pieces[i].range.size);
    }
    return true;
}

static bool cover_exit(struct exit_search *search, uint32_t index)
{
    const struct code_graph *graph = search->graph;
    const struct code_node *node = &graph->nodes.items[index];
    bool returns = node->exit == EXIT_RETURN;
    struct exit_frame frame = {
        graph->machine->stack_pointer,
        graph->machine->return_address_size,
        returns,
        {.base = (uint8_t)__builtin_ctz(graph->machine->results), .size = returns ? 8 : 0}};
    struct condition condition = code_branch_condition(&node->insn, true);

    search->exit = index;
    if (node->exit == EXIT_MAYBE)
        return leaves_if_outside(graph, &node->insn, &condition) &&
               choose(search, index, frame, condition);
    if (node->insn.flow == FLOW_BRANCH)
        return choose(search, index, frame, condition);
    return cover_at(search, index, frame, 0);
}

/* The most branch sites that one path can pass without leaving. */
static uint32_t most_branches_on_a_path(const struct exit_search *search)
{
    const struct code_graph *graph = search->graph;
    AUTO_FREE uint32_t *most = mem_alloc(graph->nodes.count, sizeof *most);
    AUTO_FREE bool *probed = mem_alloc(graph->nodes.count, sizeof *probed);
    uint32_t result = 0;

    code_graph_find_loops(search->graph);
    vec_each (choice, &search->choices)
        probed[choice->node] |=
            choice->node != choice->exit && choice->site.condition.kind != CONDITION_ALWAYS;
    vec_each (node, &graph->order) {
        uint32_t *own = &most[graph->nodes.items[*node].component];

        code_each_out (edge, graph, *node) {
            uint32_t onward = most[graph->nodes.items[edge->to].component] + probed[*node];

            *own = onward > *own ? onward : *own;
        }
        result = *own > result ? *own : result;
    }
    return result;
}

/* The exit that has the most branch sites. The choices of one exit lie together. */
static uint32_t most_branched_exit(const struct exit_search *search, uint32_t *total)
{
    uint32_t best = CODE_NONE, most = 0, count = 0, exit = CODE_NONE;

    *total = 0;
    vec_each (choice, &search->choices) {
        if (choice->node == choice->exit || choice->site.condition.kind == CONDITION_ALWAYS)
            continue;
        count = choice->exit == exit ? count + 1 : 1;
        exit = choice->exit;
        ++*total;
        if (count > most) {
            most = count;
            best = exit;
        }
    }
    return best;
}

static void limit_branches(struct exit_search *search)
{
    search->thrifty = true;
    for (unsigned round = 0; round < MAX_SITES_FOR_EXIT; round++) {
        uint32_t total, exit = most_branched_exit(search, &total);
        size_t kept = 0, old_count = search->choices.count;

        if (total <= MAX_BRANCHES_ON_PATH ||
            most_branches_on_a_path(search) <= MAX_BRANCHES_ON_PATH || !cover_exit(search, exit))
            return;
        for (size_t i = 0; i < search->choices.count; i++) {
            if (i >= old_count || search->choices.items[i].exit != exit)
                search->choices.items[kept++] = search->choices.items[i];
        }
        search->choices.count = kept;
    }
}

static int by_node(const void *a, const void *b)
{
    const struct choice *first = a, *second = b;

    return first->node != second->node ? COMPARE(first->node, second->node)
                                       : COMPARE(first->exit, second->exit);
}

static void emit(struct exit_search *search, struct code_plan *plan)
{
    vec_sort(&search->choices, by_node);
    for (size_t i = 0; i < search->choices.count; i++) {
        struct choice *choice = &search->choices.items[i];

        /* A branch that leaves whichever way it goes. */
        if (i + 1 < search->choices.count && choice[1].node == choice->node &&
            choice[1].site.frame_register == choice->site.frame_register &&
            choice[1].site.frame_offset == choice->site.frame_offset) {
            choice->site.condition = (struct condition){.kind = CONDITION_ALWAYS};
            choice->site.sees_result &= choice[1].site.sees_result;
            if (memcmp(&choice->site.result, &choice[1].site.result, sizeof(struct code_result)) !=
                0)
                choice->site.result.size = 0;
            i++;
        }
        vec_push(&plan->sites, choice->site);
    }
}

const struct refusal *code_plan_exits(struct code_graph *graph,
                                      const struct code_exit_request *request,
                                      struct code_plan *plan)
{
    struct exit_search search = {.graph = graph, .request = request};
    const struct refusal *refusal = NULL;

    for (uint32_t i = 0; !refusal && i < graph->nodes.count; i++) {
        if (graph->nodes.items[i].exit != EXIT_NONE && !cover_exit(&search, i))
            refusal =
                REFUSAL(DIAG_NO_SAFE_SITE, "leaves by an instruction that cannot be probed safely");
    }
    if (!refusal) {
        limit_branches(&search);
        emit(&search, plan);
    }
    vec_free(&search.choices);
    return refusal;
}
