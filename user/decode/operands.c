/* The words that a probe has read, as the arguments of an event. */
#include "decode/decode_state.h"

static struct arg number_of(const struct operand *operand, uint64_t word)
{
    unsigned bits = operand->bits ? operand->bits : 8u * operand->size;
    unsigned unused = bits && bits < 64 ? 64 - bits : 0;
    uint64_t top = word >> operand->shift << unused;
    struct arg arg = {.type = ARG_UNSIGNED, .u = top >> unused};

    if (operand->format == OPERAND_SIGNED) {
        arg = (struct arg){.type = ARG_SIGNED, .i = (int64_t)top >> unused};
    } else if (operand->format == OPERAND_POINTER) {
        arg.type = ARG_POINTER;
    } else if (operand->format == OPERAND_FLOAT) {
        union {
            uint32_t bits;
            float value;
        } single = {(uint32_t)arg.u};

        arg.type = ARG_DOUBLE;
        if (operand->size == sizeof single)
            arg.d = single.value;
    }
    return arg;
}

uint32_t operands_read(const struct probe_spec *spec, uint32_t unread, const uint64_t *words,
                       size_t count, struct arg *args)
{
    uint32_t found = 0;
    size_t at = 0;

    for (uint32_t i = 0; i < spec->operand_count; i++) {
        const struct operand *operand = &spec->args[i];
        struct arg arg = {.type = ARG_MISSING};

        if (!(unread >> i & 1) && at < count) {
            uint64_t word = words[at++];

            if (operand->format < OPERAND_STRING) {
                arg = number_of(operand, word);
            } else if (word && word <= (count - at) * sizeof *words) {
                arg = (struct arg){.type = ARG_STRING, .text = (const char *)&words[at]};
                at += (word + 7) / sizeof *words;
            }
        }
        if (!i || spec->args[i - 1].format != OPERAND_SIZED_STRING)
            args[found++] = arg;
    }
    return found;
}
