#include "code/insn.h"

bool code_decode(const struct code_view *view, uint64_t vaddr, const uint8_t *bytes, size_t size,
                 struct code_insn *insn)
{
    const struct code_machine *machine = code_machine_of(view);

    *insn = (struct code_insn){
        .vaddr = vaddr,
        .value = {.base = REGISTER_NONE, .index = REGISTER_NONE, .scale = 1, .size = 8},
        .assigned = REGISTER_NONE,
        .store_base = REGISTER_NONE,
    };
    if (vaddr % machine->alignment || !machine->decode(view, bytes, size, insn))
        return false;
    if (code_is_call(insn)) {
        insn->flags |= INSN_SLOW;
        insn->writes = machine->call_clobbers;
        if (view->shadow_stack)
            insn->handling = HANDLING_UNSAFE;
    }
    return true;
}

bool code_decode_at(const struct code_view *view, uint64_t vaddr, struct code_insn *insn)
{
    size_t size = 0;
    const uint8_t *bytes = view->bytes(view->context, vaddr, &size);

    return bytes && code_decode(view, vaddr, bytes, size, insn);
}

bool code_offsets_register(const struct code_insn *insn, uint8_t reg)
{
    const struct operand *value = &insn->value;

    /* Bounded, so that a sum over a few dozen instructions fits a site's frame offset. */
    return insn->assigned == reg && !value->in_memory && value->base != REGISTER_NONE &&
           value->index == REGISTER_NONE && value->size == 8 && value->offset > -(1 << 26) &&
           value->offset < (1 << 26);
}

struct operand code_target_operand(const struct code_insn *insn)
{
    struct operand operand = insn->value;

    if (insn->flags & INSN_RELATIVE) {
        operand.base = REGISTER_SITE;
        operand.offset = (int64_t)((uint64_t)operand.offset - insn->vaddr);
    }
    operand.format = OPERAND_POINTER;
    return operand;
}

struct code_site code_site_on(const struct code_insn *insn, enum role role, uint8_t frame_register,
                              int32_t frame_offset)
{
    return (struct code_site){
        .vaddr = insn->vaddr,
        .role = role,
        .cost = insn->handling == HANDLING_EMULATED ? COST_EMULATED : COST_STEPPED,
        .frame_register = frame_register,
        .frame_offset = frame_offset,
    };
}

struct condition code_branch_condition(const struct code_insn *insn, bool taken)
{
    if (insn->flow != FLOW_BRANCH)
        return (struct condition){.kind = CONDITION_ALWAYS};
    /* On both architectures the lowest bit of a condition code negates it. */
    if (insn->test_kind == CONDITION_FLAGS)
        return (struct condition){.kind = CONDITION_FLAGS, .code = insn->test_code ^ !taken};
    return (struct condition){
        .kind = (insn->test_kind == CONDITION_ZERO) == taken ? CONDITION_ZERO : CONDITION_NONZERO,
        .value = {.base = insn->test_register, .index = REGISTER_NONE, .scale = 1, .size = 8},
        .mask = insn->test_mask,
    };
}
