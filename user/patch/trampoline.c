#include "patch/trampoline.h"

#include "bpf/markers.h"
#include "bpf/patches.h"
#include "patch/layout.h"

#include <string.h>

#define RED_ZONE_WORDS 16

struct assembler {
    struct trampoline *out;
    uint64_t at;
    uint8_t depth;
    bool reaches;
};

static void emit(struct assembler *to, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        vec_push(&to->out->code, ((const uint8_t *)bytes)[i]);
        vec_push(&to->out->depths, to->depth);
    }
}

#define EMIT(to, ...)                                                                              \
    emit(to, (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

static void emit_reference(struct assembler *to, uint64_t target)
{
    uint8_t field[4];

    to->reaches &= relocate_refer(field, to->at + to->out->code.count + sizeof field, target);
    emit(to, field, sizeof field);
}

/* How instructions name a register of bpf/probe.h, or -1. */
static int number_of(uint8_t reg)
{
    static const uint8_t registers[] = {X86_RAX, X86_RCX, X86_RDX, X86_RBX, X86_RSP, X86_RBP,
                                        X86_RSI, X86_RDI, X86_R8,  X86_R9,  X86_R10, X86_R11,
                                        X86_R12, X86_R13, X86_R14, X86_R15};
    const uint8_t *found = memchr(registers, reg, sizeof registers);

    return found ? (int)(found - registers) : -1;
}

static void push(struct assembler *to, uint8_t reg)
{
    int number = number_of(reg);

    if (number >= 8)
        EMIT(to, 0x41);
    EMIT(to, 0x50 | (number & 7));
    to->depth++;
}

static void pop(struct assembler *to, uint8_t reg)
{
    EMIT(to, 0x58 | number_of(reg));
    to->depth--;
}

/* lea DISTANCE(%rsp or %rbp), %REGISTER, which leaves the flags alone. */
static void load_address(struct assembler *to, uint8_t reg, uint8_t base, int32_t distance)
{
    bool near = distance == (int8_t)distance;

    EMIT(to, 0x48, 0x8d, (near ? 0x40 : 0x80) | (number_of(reg) & 7) << 3 | (number_of(base) & 7));
    if (base == X86_RSP)
        EMIT(to, 0x24);
    emit(to, &distance, near ? 1 : sizeof distance);
}

static void deepen(struct assembler *to, int words)
{
    if (words)
        load_address(to, X86_RSP, X86_RSP, -8 * words);
    to->depth = (uint8_t)(to->depth + words);
}

/* Returns what land() takes. */
static size_t skip_if(struct assembler *to, uint8_t opcode)
{
    EMIT(to, opcode, 0);
    return to->out->code.count;
}

static void land(struct assembler *to, size_t from)
{
    to->out->code.items[from - 1] = (uint8_t)(to->out->code.count - from);
}

/* rcx has been saved on top of the stack. */
static void emit_record(struct assembler *to, const struct trampoline_site *site, uint64_t area)
{
    const struct probe_spec *spec = site->spec;
    uint64_t tag = site->id | (SCOPETOP_HEAD_WORDS_ + spec->operand_count) << 4 | PATCH_OP;
    uint8_t saved_depth = to->depth;

    EMIT(to, 0x0f, 0xb7, 0x0d); /* movzwl gate(%rip), %ecx */
    emit_reference(to, area + AREA_GATE);
    size_t closed = skip_if(to, 0xe3); /* jrcxz */
    size_t missed = spec->condition.kind == CONDITION_FLAGS
                        ? skip_if(to, 0x70 | ((spec->condition.code ^ 1) & 0xf))
                        : 0;

    push(to, X86_RSI);
    for (size_t i = spec->operand_count; i-- > 0;) {
        if (spec->args[i].base != X86_RCX) {
            push(to, spec->args[i].base);
            continue;
        }
        EMIT(to, 0xff, 0x74, 0x24, 8 * (to->depth - saved_depth));
        to->depth++;
    }
    load_address(to, X86_RSI, spec->frame_register,
                 spec->frame_offset + (spec->frame_register == X86_RSP ? 8 * to->depth : 0));
    EMIT(to, 0x48, 0xb9); /* movabs $tag, %rcx */
    emit(to, &tag, sizeof tag);
    EMIT(to, 0xe8);
    emit_reference(to, area + AREA_RUNTIME);
    deepen(to, -spec->operand_count);
    pop(to, X86_RSI);
    land(to, closed);
    if (missed)
        land(to, missed);
}

bool trampoline_takes(const struct probe_spec *spec)
{
    for (size_t i = 0; i < spec->operand_count; i++)
        if (!operand_is_register(spec, i) || number_of(spec->args[i].base) < 0 ||
            spec->args[i].base == X86_RSP)
            return false;
    return spec->kind == PROBE_PLAIN && !(spec->flags & ~PROBE_KEYED) &&
           spec->condition.kind <= CONDITION_FLAGS &&
           (spec->frame_register == X86_RSP || spec->frame_register == X86_RBP);
}

bool trampoline_build(const struct trampoline_request *request, struct trampoline *out)
{
    struct assembler to = {out, request->at, request->patch.form == PATCH_CALL, true};
    uint8_t moved[MAX_RELOCATED_BYTES];
    size_t effect_at = 0;

    *out = (struct trampoline){0};
    deepen(&to, RED_ZONE_WORDS);
    push(&to, X86_RCX);
    for (size_t i = 0; i < request->site_count; i++)
        emit_record(&to, &request->sites[i], request->area);
    pop(&to, X86_RCX);
    deepen(&to, -RED_ZONE_WORDS);

    size_t size = relocate(request->instruction, request->patch.size, request->address,
                           request->at + out->code.count, moved, &effect_at);
    if (!size)
        return false;
    emit(&to, moved, effect_at);
    to.depth = DEPTH_PAST;
    emit(&to, moved + effect_at, size - effect_at);
    /* Nothing after a return or an indirect jump is then run, even by speculation. */
    EMIT(&to, 0xcc);
    return to.reaches;
}

void trampoline_free(struct trampoline *trampoline)
{
    vec_free(&trampoline->code);
    vec_free(&trampoline->depths);
}

uint8_t patch_size(struct code_patch patch)
{
    return patch.form == PATCH_HOP    ? SHORT_JUMP_BYTES
           : patch.form == PATCH_CALL ? patch.size
                                      : JUMP_BYTES;
}

bool patch_encode(struct code_patch patch, uint64_t address, uint64_t trampoline,
                  struct patch_bytes *out)
{
    uint8_t size = patch_size(patch);

    *out = (struct patch_bytes){.size = size};
    if (size < SHORT_JUMP_BYTES || size > PATCH_MAX_BYTES)
        return false;
    if (patch.form == PATCH_HOP) {
        out->site[0] = 0xeb;
        out->site[1] = (uint8_t)(patch.hop_distance - SHORT_JUMP_BYTES);
        out->hop[0] = 0xe9;
        return relocate_refer(out->hop + 1, address + (uint64_t)patch.hop_distance + JUMP_BYTES,
                              trampoline);
    }
    if (size < JUMP_BYTES)
        return false;
    /* The prefix with which linkers fill up a call of six bytes. */
    out->site[0] = 0x67;
    out->site[size - JUMP_BYTES] = patch.form == PATCH_CALL ? 0xe8 : 0xe9;
    return relocate_refer(out->site + size - 4, address + size, trampoline);
}
