/* A function as a caller: what it calls, and where those calls come back to. */
#include "binary/code_graph.h"

#define MAX_STUB 6 /* instructions */

/* In a fragment that never leads back to its function, the jumps into it cannot be seen. */
static bool build_caller(struct code_graph *graph, const struct code_image *image, uint64_t vaddr)
{
    struct code_range range;

    if (!image->extent(image->context, vaddr, &range) ||
        code_graph_build(graph, image, range.vaddr))
        return false;
    if (code_is_fragment(image, range.vaddr)) {
        if (graph->piece_count < 2)
            return false;
        range = graph->pieces[1].range;
        code_graph_free(graph);
        if (code_graph_build(graph, image, range.vaddr))
            return false;
    }
    return !code_graph_analyse(graph);
}

bool code_plan_return(const struct code_image *image, uint64_t return_vaddr, struct code_site *site)
{
    AUTO(code_graph_free) struct code_graph graph = {0};
    /* A callee's frame is its caller's stack pointer, once it has returned. */
    struct code_stack stack = {.copy_register = REGISTER_NONE};
    bool found = false;
    uint32_t first;

    if (!build_caller(&graph, image, return_vaddr - 1))
        return false;
    first = code_graph_find(&graph, return_vaddr);
    if (first == CODE_NONE || first == 0 || !code_is_call(&graph.nodes.items[first - 1].insn))
        return false;

    for (uint32_t i = first; i <= first + CODE_MAX_SKIPPED && i < graph.nodes.count; i++) {
        const struct code_insn *insn = &graph.nodes.items[i].insn;
        bool emulated = insn->handling == HANDLING_EMULATED;

        if (code_graph_only_source(&graph, i) != i - 1)
            break;
        if (insn->handling != HANDLING_UNSAFE && (emulated || !found) &&
            code_stack_site(graph.machine, &stack, insn, ROLE_RETURNED, site)) {
            found = true;
            if (emulated)
                break;
        }
        if (insn->flow != FLOW_NEXT || insn->flags & INSN_SLOW)
            break;
        code_stack_step(graph.machine, insn, &stack);
    }
    return found;
}

/* x86-64: `jmp *slot(%rip)`. arm64: `adrp x16, page; ldr x17, [x16, #offset]`. */
static uint64_t stub_slot(const struct code_image *image, uint64_t vaddr)
{
    struct code_insn insn;
    uint64_t page = 0;

    for (unsigned i = 0; i < MAX_STUB && code_decode_at(image, vaddr, &insn); i++) {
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

static bool describe_call(const struct code_image *image, const struct code_insn *insn,
                          struct code_call *call)
{
    *call = (struct code_call){
        .vaddr = insn->vaddr,
        .target = {.base = REGISTER_NONE, .index = REGISTER_NONE},
    };
    if (insn->flow == FLOW_CALL || code_jumps_directly(insn)) {
        if (image->is_plt(image->context, insn->target))
            call->slot_vaddr = stub_slot(image, insn->target);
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

void code_find_calls(const struct code_image *image, uint64_t vaddr, struct code_calls *out)
{
    AUTO(code_graph_free) struct code_graph graph = {0};

    if (code_graph_build(&graph, image, vaddr) || code_graph_analyse(&graph))
        return;
    vec_each (node, &graph.nodes) {
        bool tail_call =
            node->exit == EXIT_DIRECT || node->exit == EXIT_INDIRECT || node->exit == EXIT_MAYBE;
        struct code_call call;

        if (node->stack.is_code && (code_is_call(&node->insn) || tail_call) &&
            describe_call(image, &node->insn, &call))
            vec_push(&out->calls, call);
    }
}
