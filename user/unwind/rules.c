#include "unwind/rules.h"

#include "base/map.h"
#include "elf/golang.h"
#include "elf/unwind_table.h"
#include "unwind/numbers.h"

#include <dwarf.h>
#include <string.h>

#define MAX_RULES 65536
#define MAX_OPERATIONS 32
/* The code at a file's entry point often has no table; it is no longer than this. */
#define ENTRY_BYTES 96

struct unwind_rules {
    struct binary *binary;
    struct map known;
};

struct unwind_rules *unwind_rules_new(struct binary *binary)
{
    struct unwind_rules *rules = mem_alloc(1, sizeof *rules);

    binary_load_functions(binary);
    rules->binary = binary;
    return rules;
}

static void forget_rules(struct unwind_rules *rules)
{
    map_each (entry, &rules->known) {
        struct unwind_rule *rule = entry->value;

        free(rule->frame.operations);
        for (size_t i = 0; i < rule->saved_count; i++)
            free(rule->saved[i].expression.operations);
    }
    map_free_values(&rules->known);
}

void unwind_rules_free(struct unwind_rules *rules)
{
    if (!rules)
        return;
    forget_rules(rules);
    free(rules);
}

static struct unwind_rule *new_rule(const struct unwind_rule *head,
                                    const struct saved_register *saved)
{
    struct unwind_rule *rule = mem_alloc(1, sizeof *rule + head->saved_count * sizeof *saved);

    *rule = *head;
    for (size_t i = 0; i < head->saved_count; i++)
        rule->saved[i] = saved[i];
    return rule;
}

static struct unwind_rule *plain_rule(enum unwind_rule_kind kind)
{
    return new_rule(&(struct unwind_rule){.kind = kind}, NULL);
}

static struct expression copy_expression(const Dwarf_Op *operations, size_t count)
{
    return (struct expression){mem_copy(operations, count * sizeof *operations), count};
}

/* A register that the table calls undefined keeps its value: libdw says that of %rbx too. */
static bool find_saved(Dwarf_Frame *frame, int number, struct saved_register *saved)
{
    Dwarf_Op room[3], *operations;
    size_t count;

    if (dwarf_frame_register(frame, number, room, &operations, &count) || !count ||
        count > MAX_OPERATIONS)
        return false;
    *saved = (struct saved_register){.number = (uint8_t)number};
    if (count == 2 && operations[0].atom == DW_OP_call_frame_cfa &&
        operations[1].atom == DW_OP_plus_uconst)
        saved->offset = (int64_t)operations[1].number;
    else
        saved->expression = copy_expression(operations, count);
    return true;
}

static bool is_undefined(Dwarf_Frame *frame, int number)
{
    Dwarf_Op room[3], *operations;
    size_t count;

    return !dwarf_frame_register(frame, number, room, &operations, &count) && !count && operations;
}

static struct unwind_rule *rule_from_cfi(Dwarf_CFI *cfi, enum arch arch, uint64_t vaddr)
{
    AUTO_FREE Dwarf_Frame *frame = NULL;
    struct unwind_rule head = {.kind = RULE_STEP};
    struct saved_register saved[UNWIND_REGISTERS];
    Dwarf_Op *operations;
    size_t count;

    if (!cfi || dwarf_cfi_addrframe(cfi, vaddr, &frame))
        return NULL;
    int return_register = dwarf_frame_info(frame, NULL, NULL, &head.interrupts);
    if (return_register < 0 || return_register >= UNWIND_REGISTERS)
        return NULL;
    if (is_undefined(frame, return_register))
        return plain_rule(RULE_ROOT);
    if (dwarf_frame_cfa(frame, &operations, &count) || !count || count > MAX_OPERATIONS)
        return NULL;
    head.return_register = (uint8_t)return_register;
    if (count == 1 && operations->atom == DW_OP_bregx && operations->number < UNWIND_REGISTERS) {
        head.frame_register = (uint8_t)operations->number;
        head.frame_offset = (int64_t)operations->number2;
    } else {
        head.frame = copy_expression(operations, count);
    }
    bool x86 = arch == ARCH_X86_64;
    for (int number = 0; number <= (x86 ? DWARF_X86_PC : DWARF_ARM64_LR); number++)
        if (!x86 || number != DWARF_X86_SP)
            head.saved_count += find_saved(frame, number, &saved[head.saved_count]);
    return new_rule(&head, saved);
}

static enum unwind_rule_kind go_kind(const char *name)
{
    /* The scheduler's own stack starts afresh at mcall and morestack. */
    static const char *const roots[] = {"runtime.goexit", "runtime.mstart", "runtime.rt0_go",
                                        "runtime.mcall", "runtime.morestack"};
    /* The last three change stacks to call the vDSO. */
    static const char *const switches[] = {"runtime.systemstack", "runtime.asmcgocall",
                                           "runtime.gogo",        "runtime.nanotime1",
                                           "runtime.walltime",    "time.now"};

    for (size_t i = 0; i < ARRAY_LEN(roots); i++)
        if (!strcmp(name, roots[i]))
            return RULE_ROOT;
    for (size_t i = 0; i < ARRAY_LEN(switches); i++)
        if (!strcmp(name, switches[i]))
            return RULE_OTHER_STACK;
    return RULE_STEP;
}

static struct unwind_rule *rule_from_go(const struct binary *binary, uint64_t vaddr)
{
    struct go_function function;
    int32_t depth;

    if (!go_function_find(binary_go_table(binary), vaddr, &function) ||
        !go_stack_depth(binary_go_table(binary), &function, vaddr, &depth))
        return NULL;
    struct unwind_rule head = {.kind = go_kind(function.name),
                               .interrupts = !strcmp(function.name, "runtime.asyncPreempt")};
    if (binary_arch(binary) == ARCH_X86_64) {
        head.frame_register = DWARF_X86_SP;
        head.frame_offset = (int64_t)depth + 8;
        head.return_register = DWARF_X86_PC;
        head.saved_count = 1;
        return new_rule(&head, &(struct saved_register){.number = DWARF_X86_PC, .offset = -8});
    }
    head.frame_register = DWARF_ARM64_SP;
    head.frame_offset = depth;
    head.return_register = DWARF_ARM64_LR;
    head.saved_count = depth > 0;
    return new_rule(&head, &(struct saved_register){.number = DWARF_ARM64_LR, .offset = -depth});
}

/* The call of rt_sigreturn. Only glibc on x86-64 describes it in a table. */
static bool returns_from_signal(const struct binary *binary, uint64_t vaddr)
{
    static const uint8_t x86[] = {0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05};
    static const uint8_t arm64[] = {0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4};
    size_t size;
    const uint8_t *code = binary_bytes(binary, vaddr, &size);

    if (binary_arch(binary) == ARCH_X86_64)
        return size >= sizeof x86 && !memcmp(code, x86, sizeof x86);
    return size >= sizeof arm64 && !memcmp(code, arm64, sizeof arm64);
}

static bool starts_a_thread(const struct binary *binary, uint64_t vaddr)
{
    const struct binary_function *function = binary_function_at(binary, vaddr);

    return (binary_entry_vaddr(binary) && vaddr - binary_entry_vaddr(binary) < ENTRY_BYTES) ||
           (function && !strcmp(function->symbol, "__clone"));
}

/* Of code that has put nothing on the stack. */
static struct unwind_rule *leaf_rule(enum arch arch)
{
    if (arch == ARCH_ARM64)
        return new_rule(&(struct unwind_rule){.kind = RULE_STEP,
                                              .frame_register = DWARF_ARM64_SP,
                                              .return_register = DWARF_ARM64_LR},
                        NULL);
    return new_rule(&(struct unwind_rule){.kind = RULE_STEP,
                                          .frame_register = DWARF_X86_SP,
                                          .frame_offset = 8,
                                          .return_register = DWARF_X86_PC,
                                          .saved_count = 1},
                    &(struct saved_register){.number = DWARF_X86_PC, .offset = -8});
}

/* glibc's table for clone ends before the system call, since it would be wrong in the child. */
static struct unwind_rule *rule_before_system_call(struct binary *binary, uint64_t vaddr)
{
    size_t size;
    const uint8_t *code = binary_bytes(binary, vaddr - 2, &size);

    if (binary_arch(binary) != ARCH_X86_64 || size < 2 || code[0] != 0x0f || code[1] != 0x05)
        return NULL;
    return rule_from_cfi(unwind_table_eh_frame(binary), ARCH_X86_64, vaddr - 3);
}

/* makecontext() has a fiber return to the first instruction of a function of the C library. */
static bool ends_a_fiber(struct binary *binary, uint64_t vaddr)
{
    const struct unwind_range *range = unwind_table_range(binary, vaddr);

    return range && range->vaddr == vaddr && !strncmp(binary_name(binary), "libc.", 5);
}

static struct unwind_rule *planted_rule(enum unwind_rule_kind kind)
{
    return new_rule(&(struct unwind_rule){.kind = kind, .planted = true}, NULL);
}

static struct unwind_rule *find_rule(struct binary *binary, uint64_t vaddr, bool returned_to)
{
    const struct unwind_range *range = unwind_table_range(binary, vaddr);

    /* Reading every function's code would bring the whole file into our memory. */
    if ((!range || range->signal_frame) && returns_from_signal(binary, vaddr + returned_to))
        return planted_rule(RULE_SIGNAL);
    struct unwind_rule *rule =
        rule_from_go(binary, vaddr)
            ?: rule_from_cfi(unwind_table_eh_frame(binary), binary_arch(binary), vaddr);
    if (rule || (rule = rule_before_system_call(binary, vaddr)))
        return rule;
    if (returned_to && ends_a_fiber(binary, vaddr + 1))
        return planted_rule(RULE_ROOT);
    if (binary_is_plt(binary, vaddr))
        return leaf_rule(binary_arch(binary));
    if (starts_a_thread(binary, vaddr))
        return plain_rule(RULE_ROOT);
    if (!binary_go_table(binary)->count)
        rule = rule_from_cfi(unwind_table_debug_frame(binary), binary_arch(binary), vaddr);
    return rule ?: plain_rule(RULE_NONE);
}

const struct unwind_rule *unwind_rules_find(struct unwind_rules *rules, uint64_t vaddr,
                                            bool returned_to)
{
    struct unwind_rule *rule = map_get(&rules->known, vaddr, returned_to);

    if (rule)
        return rule;
    if (rules->known.count == MAX_RULES)
        forget_rules(rules);
    rule = find_rule(rules->binary, vaddr, returned_to);
    map_put(&rules->known, vaddr, returned_to, rule);
    return rule;
}
