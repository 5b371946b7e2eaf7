/* Reading a probed instruction's registers, operands and condition. */
#pragma once

#include "bpf/state.bpf.h"

#ifdef __TARGET_ARCH_x86
enum {
    WORD_FP = X86_RBP,
    WORD_SP = X86_RSP,
    WORD_G = X86_R14,
    WORD_IP = 16,
    WORD_FLAGS = 18
};
enum {
    MARKER_TAG = X86_RDX,
    MARKER_KEY = X86_RCX,
    MARKER_ADDRESS = X86_RAX
};
#define REGISTER_WORDS 21
#define THREAD_POINTER(task) BPF_CORE_READ(task, thread.fsbase)
#else
enum {
    WORD_FP = ARM64_FP,
    WORD_SP = ARM64_SP,
    WORD_G = 28,
    WORD_IP = 32,
    WORD_FLAGS = 33
};
enum {
    MARKER_TAG = 2,
    MARKER_KEY = 3,
    MARKER_ADDRESS = 4
};
#define REGISTER_WORDS 34
#define THREAD_POINTER(task) BPF_CORE_READ(task, thread.uw.tp_value)
#endif

/* struct pt_regs, whose layout is ABI. Volatile keeps each load at a constant offset. */
struct registers {
    volatile __u64 words[REGISTER_WORDS];
};

static __always_inline bool flags_satisfy(__u64 flags, __u32 code)
{
#ifdef __TARGET_ARCH_x86
    __u32 c = flags & 1, p = flags >> 2 & 1, z = flags >> 6 & 1, s = flags >> 7 & 1;
    __u32 o = flags >> 11 & 1;
    __u32 tests =
        o | c << 1 | z << 2 | (c | z) << 3 | s << 4 | p << 5 | (s ^ o) << 6 | (z | (s ^ o)) << 7;
#else
    __u32 n = flags >> 31 & 1, z = flags >> 30 & 1, c = flags >> 29 & 1, v = flags >> 28 & 1;
    __u32 tests = z | c << 1 | n << 2 | v << 3 | (c & ~z) << 4 | (1 ^ n ^ v) << 5 |
                  (1 ^ (z | (n ^ v))) << 6 | 1 << 7;
#endif
    /* On both, an odd code is the opposite of the even one before it. */
    return (tests >> (code >> 1 & 7) ^ code) & 1;
}

/* `registers` is the address of the saved registers, as a number. */
static __always_inline __u64 read_register(__u64 registers, __u32 index)
{
    __u64 value = 0;

    if (index == REGISTER_TLS)
        return THREAD_POINTER((struct task_struct *)bpf_get_current_task());
    if (index == REGISTER_SITE)
        index = WORD_IP;
    if (index < REGISTER_WORDS)
        bpf_probe_read_kernel(&value, sizeof value, (__u64 *)registers + index);
    return value;
}

/* The operand's value, or where it is in memory. */
__noinline int operand_locate(__u64 registers, const struct operand *operand, __u64 *out)
{
    if (operand && out)
        *out = read_register(registers, operand->base) +
               read_register(registers, operand->index) * operand->scale + operand->offset;
    return 0;
}

/* Only a sleepable program can read a page that the target has not touched yet. */
static __always_inline bool read_user(void *to, __u32 size, __u64 from, const bool sleepable)
{
    if (!bpf_probe_read_user(to, size, (void *)from))
        return true;
    return sleepable && !bpf_copy_from_user(to, size, (void *)from);
}

/* The bytes as they are; user space shifts, cuts and extends them. */
static __always_inline bool operand_read(__u64 registers, const struct operand *operand,
                                         __u64 *value, const bool sleepable)
{
    operand_locate(registers, operand, value);
    if (!operand->in_memory)
        return true;
    __u64 address = *value;
    *value = 0;
    return read_user(value, ((operand->size - 1) & 7) + 1, address, sleepable);
}

/* As operand_read(), for one of a site's arguments, which may lie behind pointers. For
 * OPERAND_CHARACTERS the value is their address. */
static __always_inline bool argument_read(__u64 registers, const struct probe_spec *spec,
                                          __u32 index, __u64 *value, const bool sleepable)
{
    const struct operand *operand = &spec->args[index];
    const struct operand_path *path = &spec->paths[index];
    __u32 size = ((operand->size - 1) & 7) + 1;

    if (!path->hop_count)
        return operand_read(registers, operand, value, sleepable);
    operand_locate(registers, operand, value);
    if (operand->in_memory && !read_user(value, sizeof *value, *value, sleepable))
        return false;
    for (__u32 i = 1; i <= PROBE_MAX_HOPS; i++) {
        __u64 hop = path->first_hop + i - 1;

        barrier_var(hop);
        if (!*value || hop >= PROBE_MAX_HOPS)
            return false;
        __u64 address = *value + spec->hops[hop];
        if (i == *(volatile const __u8 *)&path->hop_count) {
            bool in_place = operand->format == OPERAND_CHARACTERS;

            *value = in_place ? address : 0;
            return in_place || read_user(value, size, address, sleepable);
        }
        if (!read_user(value, sizeof *value, address, sleepable))
            return false;
    }
    return false;
}

static __always_inline __u64 as_number(const void *pointer)
{
    __u64 number;

    bpf_probe_read_kernel(&number, sizeof number, &pointer);
    return number;
}

static __always_inline bool condition_holds(struct registers *registers,
                                            const struct condition *condition, const bool sleepable)
{
    __u64 value = 0;

    if (condition->kind == CONDITION_ALWAYS)
        return true;
    if (condition->kind == CONDITION_FLAGS)
        return flags_satisfy(registers->words[WORD_FLAGS], condition->code);
    operand_read(as_number(registers), &condition->value, &value, sleepable);
    if (condition->kind != CONDITION_OUTSIDE)
        return !(value & condition->mask) == (condition->kind == CONDITION_ZERO);

    __s64 distance = (__s64)(value - registers->words[WORD_IP]);
    return !(distance >= condition->ranges[0].start && distance < condition->ranges[0].end) &&
           !(distance >= condition->ranges[1].start && distance < condition->ranges[1].end);
}
