#include "unwind/expression.h"

#include <dwarf.h>
#include <string.h>

#define MAX_OPERANDS 16

struct operands {
    uint64_t values[MAX_OPERANDS];
    size_t count;
    bool failed;
};

bool unwind_read(const struct unwind_memory *memory, uint64_t address, uint64_t *word)
{
    uint64_t offset = address - memory->address;

    if (offset >= memory->size || memory->size - offset < sizeof *word)
        return false;
    memcpy(word, memory->bytes + offset, sizeof *word);
    return true;
}

static void push(struct operands *operands, uint64_t value)
{
    if (operands->count == MAX_OPERANDS)
        operands->failed = true;
    else
        operands->values[operands->count++] = value;
}

static uint64_t pop(struct operands *operands)
{
    operands->failed |= !operands->count;
    return operands->count ? operands->values[--operands->count] : 0;
}

static void push_register(struct operands *operands, const struct expression_state *state,
                          uint64_t number, uint64_t offset)
{
    if (number < UNWIND_REGISTERS)
        push(operands, state->registers->values[number] + offset);
    else
        operands->failed = true;
}

static uint64_t combine(struct operands *operands, uint8_t atom)
{
    uint64_t right = pop(operands), left = pop(operands);

    switch (atom) {
    case DW_OP_plus:
        return left + right;
    case DW_OP_minus:
        return left - right;
    case DW_OP_mul:
        return left * right;
    case DW_OP_and:
        return left & right;
    case DW_OP_or:
        return left | right;
    case DW_OP_shl:
        return right < 64 ? left << right : 0;
    case DW_OP_shr:
        return right < 64 ? left >> right : 0;
    case DW_OP_ge:
        return (int64_t)left >= (int64_t)right;
    case DW_OP_lt:
        return (int64_t)left < (int64_t)right;
    default:
        operands->failed = true;
        return 0;
    }
}

static void operate(struct operands *operands, const Dwarf_Op *operation,
                    const struct expression_state *state, bool *is_value)
{
    uint8_t atom = operation->atom;
    uint64_t word = 0;

    if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31) {
        push(operands, atom - DW_OP_lit0);
    } else if (atom >= DW_OP_const1u && atom <= DW_OP_consts) {
        push(operands, operation->number);
    } else if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31) {
        push_register(operands, state, atom - DW_OP_breg0, operation->number);
    } else if (atom == DW_OP_bregx) {
        push_register(operands, state, operation->number, operation->number2);
    } else if (atom == DW_OP_regx) {
        push_register(operands, state, operation->number, 0);
        *is_value = true;
    } else if (atom == DW_OP_call_frame_cfa) {
        push(operands, state->frame_address);
    } else if (atom == DW_OP_plus_uconst) {
        push(operands, pop(operands) + operation->number);
    } else if (atom == DW_OP_deref) {
        operands->failed |= !unwind_read(state->memory, pop(operands), &word);
        push(operands, word);
    } else if (atom == DW_OP_drop) {
        pop(operands);
    } else if (atom == DW_OP_stack_value) {
        *is_value = true;
    } else {
        push(operands, combine(operands, atom));
    }
}

bool expression_evaluate(const struct expression *expression, const struct expression_state *state,
                         uint64_t *result, bool *is_value)
{
    struct operands operands = {0};

    *is_value = false;
    for (size_t i = 0; i < expression->count && !operands.failed; i++)
        operate(&operands, &expression->operations[i], state, is_value);
    *result = pop(&operands);
    return !operands.failed;
}
