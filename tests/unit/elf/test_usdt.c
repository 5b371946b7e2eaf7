#include "elf/notes/operand.h"
#include "elf/notes/usdt.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define NONE REGISTER_NONE
#define SITE 0x1000
#define SYMBOL 0x5018
#define TLS_SIZE 0x6000

static bool find_symbol(void *context, const char *name, uint64_t *value)
{
    (void)context;
    *value = SYMBOL;
    return strcmp(name, "sym") == 0 || strcmp(name, "local.0") == 0;
}

static int parse(enum arch arch, const char *text, size_t index, struct operand *operand,
                 struct error *err)
{
    struct operand_context context = {arch, SITE, TLS_SIZE, NULL, find_symbol};

    return operand_parse(text, index, &context, operand, err);
}

struct form {
    const char *text;
    struct operand is; /* offset, base, index, scale, in memory, shift, size, format */
};

static void check_forms(enum arch arch, const struct form *forms, size_t count)
{
    for (const struct form *form = forms; form < forms + count; form++) {
        /* Between two that cannot be read, which must not matter. */
        AUTO_FREE char *text = mem_printf("8@[odd, one] %s -4@%%xmm0", form->text);
        struct operand operand;
        struct error err;

        assert_int_equal(operand_count(text), 3);
        if (parse(arch, text, 1, &operand, &err) < 0)
            fail_msg("%s", err.text);
        if (memcmp(&operand, &form->is, sizeof operand) != 0)
            fail_msg("%s is read wrongly", form->text);
    }
}

static void x86_forms(void **state)
{
    static const struct form forms[] = {
        {"8@%rax", {0, X86_RAX, NONE, 1, 0, 0, 8, OPERAND_UNSIGNED, 0}},
        {"-4@%r13d", {0, X86_R13, NONE, 1, 0, 0, 4, OPERAND_SIGNED, 0}},
        {"1@%ah", {0, X86_RAX, NONE, 1, 0, 8, 1, OPERAND_UNSIGNED, 0}},
        {"8@rdi", {0, X86_RDI, NONE, 1, 0, 0, 8, OPERAND_UNSIGNED, 0}},
        {"8f@%rax", {0, X86_RAX, NONE, 1, 0, 0, 8, OPERAND_FLOAT, 0}},
        {"-4@$-7", {-7, NONE, NONE, 1, 0, 0, 4, OPERAND_SIGNED, 0}},
        {"8@$sym", {SYMBOL, NONE, NONE, 1, 0, 0, 8, OPERAND_UNSIGNED, 0}},
        {"-2@-60(%rbp)", {-60, X86_RBP, NONE, 1, 1, 0, 2, OPERAND_SIGNED, 0}},
        {"8@(%rsp)", {0, X86_RSP, NONE, 1, 1, 0, 8, OPERAND_UNSIGNED, 0}},
        {"8@sym(%rip)", {SYMBOL - SITE, REGISTER_SITE, NONE, 1, 1, 0, 8, OPERAND_UNSIGNED, 0}},
        {"4@40+sym(%rip)", {SYMBOL - SITE + 40, REGISTER_SITE, NONE, 1, 1, 0, 4, 0, 0}},
        {"4@local.0-8(%rip)", {SYMBOL - SITE - 8, REGISTER_SITE, NONE, 1, 1, 0, 4, 0, 0}},
        {"8@(%rdi,%rsi,8)", {0, X86_RDI, X86_RSI, 8, 1, 0, 8, OPERAND_UNSIGNED, 0}},
        {"8@0x10(%rdi, %rsi)", {16, X86_RDI, X86_RSI, 1, 1, 0, 8, OPERAND_UNSIGNED, 0}},
        {"8@sym(,%rdi,8)", {SYMBOL, NONE, X86_RDI, 8, 1, 0, 8, OPERAND_UNSIGNED, 0}},
        {"4@%fs:sym@tpoff", {SYMBOL - TLS_SIZE, REGISTER_TLS, NONE, 1, 1, 0, 4, 0, 0}},
        {"4@%fs:4+sym@TPOFF(,%rax,4)",
         {SYMBOL - TLS_SIZE + 4, REGISTER_TLS, X86_RAX, 4, 1, 0, 4, 0, 0}},
        {"8@%fs:(%rax)", {0, REGISTER_TLS, X86_RAX, 1, 1, 0, 8, OPERAND_UNSIGNED, 0}},
    };

    (void)state;
    check_forms(ARCH_X86_64, forms, ARRAY_LEN(forms));
}

static void arm64_forms(void **state)
{
    static const struct form forms[] = {
        {"8@x19", {0, 19, NONE, 1, 0, 0, 8, OPERAND_UNSIGNED, 0}},
        {"-4@w1", {0, 1, NONE, 1, 0, 0, 4, OPERAND_SIGNED, 0}},
        {"8@xzr", {0, NONE, NONE, 1, 0, 0, 8, OPERAND_UNSIGNED, 0}},
        {"-4@-5", {-5, NONE, NONE, 1, 0, 0, 4, OPERAND_SIGNED, 0}},
        {"8@[sp, 16]", {16, ARM64_SP, NONE, 1, 1, 0, 8, OPERAND_UNSIGNED, 0}},
        {"8@[x29, #-8]", {-8, ARM64_FP, NONE, 1, 1, 0, 8, OPERAND_UNSIGNED, 0}},
        {"1@[x0]", {0, 0, NONE, 1, 1, 0, 1, OPERAND_UNSIGNED, 0}},
        {"8@[x1, x2, lsl 3]", {0, 1, 2, 8, 1, 0, 8, OPERAND_UNSIGNED, 0}},
        {"8@[x0, #:lo12:sym+8]", {0x20, 0, NONE, 1, 1, 0, 8, OPERAND_UNSIGNED, 0}},
    };

    (void)state;
    check_forms(ARCH_ARM64, forms, ARRAY_LEN(forms));
}

static void unreadable_operands_say_why(void **state)
{
    static const char *const cases[][2] = {
        {"8f@%xmm0", "floating-point"}, {"8@gone(%rip)", "stripped"},     {"16@%rax", "its size"},
        {"4@(%eax)", "half a"},         {"8@16(%rip)", "this form"},      {"8@(%rax", "this form"},
        {"8@%rip", "this form"},        {"8@(,%rax,3)", "this form"},     {"8@", "this form"},
        {"", "no arguments"},           {"8@sym@GOT(%rip)", "this form"},
    };
    struct operand operand;
    struct error err;

    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        assert_true(parse(ARCH_X86_64, cases[i][0], 0, &operand, &err) < 0);
        if (!strstr(err.text, cases[i][1]))
            fail_msg("%s gives: %s", cases[i][0], err.text);
    }
    assert_true(parse(ARCH_X86_64, "%rax %rbx", 2, &operand, &err) < 0);
    assert_string_equal(err.text, "it has no arg2; its last is arg1");
}

struct section {
    uint8_t bytes[2048];
    size_t size;
};

static void add_note(struct section *section, const char *name, uint64_t vaddr)
{
    uint32_t header[] = {8, (uint32_t)(24 + 2 + strlen(name) + 1 + 1), 3};
    uint64_t addresses[] = {vaddr, 0x9000, 0xa000};
    char *at = (char *)section->bytes + section->size;

    at = mempcpy(mempcpy(mempcpy(at, header, sizeof header), "stapsdt", 8), addresses, 24);
    memcpy(mempcpy(at, "p", 2), name, strlen(name) + 1);
    section->size += 20 + (header[1] + 3) / 4 * 4;
}

static void notes_are_moved_merged_and_never_overread(void **state)
{
    struct section section = {0};

    (void)state;
    add_note(&section, "b", 0x100);
    add_note(&section, "b", 0x100);
    add_note(&section, "dropped", 0);
    add_note(&section, "a", 0x200);
    for (size_t size = 1; size <= section.size; size++) {
        AUTO_FREE uint8_t *cut = mem_copy(section.bytes, size);
        struct usdt_notes notes = {0};

        usdt_parse_notes(cut, size, 0x9010, &notes);
        assert_in_range(notes.all.count, size == section.size ? 2 : 0, 2);
        vec_each (note, &notes.all) {
            assert_int_equal(note->vaddr, note->name[0] == 'a' ? 0x210 : 0x110);
            assert_int_equal(note->semaphore_vaddr, 0xa010);
        }
        vec_free(&notes.all);
    }
}

static void probes_pair_by_their_endings(void **state)
{
    /* In order of name. < begins, > ends, and a capital N nests. */
    static const char *const cases[][2] = {
        {"call__entry", "<call N"},
        {"call__return", ">call N"},
        {"gc_begin", "<gc"},
        {"gc_end", ">gc"},
        {"lock__enter", "<lock"},
        {"lock__entered", ">lock"},
        {"lock__exit", ""},
        {"m__wait", "<m"},
        {"m__waited", ">m"},
        {"q__done", ">q"},
        {"q__plan__start", ""},
        {"q__start", "<q"},
        {"start", ""},
        {"t__start", "<t"},
        {"t__stop", ">t"},
        {"tx__abort", ">tx"},
        {"tx__commit", ">tx"},
        {"tx__start", "<tx"},
    };
    struct section section = {0};
    struct usdt_notes notes = {0};

    (void)state;
    for (size_t i = ARRAY_LEN(cases); i-- > 0;)
        add_note(&section, cases[i][0], 0x100 + i);
    usdt_parse_notes(section.bytes, section.size, 0, &notes);
    assert_int_equal(notes.all.count, ARRAY_LEN(cases));
    for (size_t i = 0; i < notes.all.count; i++) {
        struct usdt_role role = usdt_role_of(&notes, &notes.all.items[i]);
        AUTO_FREE char *text =
            mem_printf("%c%.*s%s", role.begins ? '<' : '>', (int)role.stem_length,
                       notes.all.items[i].name, role.nests ? " N" : "");

        assert_string_equal(role.begins || role.ends ? text : "", cases[i][1]);
    }
    vec_free(&notes.all);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(x86_forms),
        cmocka_unit_test(arm64_forms),
        cmocka_unit_test(unreadable_operands_say_why),
        cmocka_unit_test(notes_are_moved_merged_and_never_overread),
        cmocka_unit_test(probes_pair_by_their_endings),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
