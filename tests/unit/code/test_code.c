/* Plans for small functions, written out as machine code. */
#include "tests/unit/code/hex_file.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

/* "leave@1c sp+8", then "!" if it is stepped and "?" with its condition. */
static void describe(FILE *out, const struct code_site *site)
{
    static const char *const roles[] = {[ROLE_ENTER] = "enter",
                                        [ROLE_LEAVE] = "leave",
                                        [ROLE_RETURNED] = "returned",
                                        [ROLE_REENTER] = "reenter",
                                        [ROLE_CALLING] = "calling"};
    const struct condition *condition = &site->condition;
    bool sp = site->frame_register == X86_RSP || site->frame_register == ARM64_SP;

    fprintf(out, "%s@%x %s%+d%s", roles[site->role], (unsigned)(site->vaddr - BASE),
            sp ? "sp" : "fp", site->frame_offset, site->cost == COST_STEPPED ? "!" : "");
    if (condition->kind == CONDITION_FLAGS)
        fprintf(out, "?cc%u", condition->code);
    else if (condition->kind == CONDITION_OUTSIDE)
        fprintf(out, "?outside%+d%+d", condition->ranges[0].start, condition->ranges[0].end);
    else if (condition->kind != CONDITION_ALWAYS)
        fprintf(out, "?r%u&%llx%s0", condition->value.base, condition->mask,
                condition->kind == CONDITION_ZERO ? "==" : "!=");
}

/* `expected` is the plan, or "refused: " and a part of the reason. */
static void expect_plan(struct file *file, const char *expected)
{
    struct code_view image = hex_file_load(file);
    struct code_plan plan;
    const struct refusal *refusal = code_plan_function(&image, &file->request, &plan);
    char text[512] = "";
    FILE *out = fmemopen(text, sizeof text, "w");

    vec_each (site, &plan.sites) {
        fputs(site == plan.sites.items ? "" : ", ", out);
        describe(out, site);
    }
    vec_each (callee, &plan.tail_callees)
        fprintf(out, "; follows %x", (unsigned)(*callee - BASE));
    if (plan.note)
        fprintf(out, "; %s", plan.note);
    if (refusal)
        fprintf(out, "refused: %s",
                strstr(refusal->text, expected + 9) ? expected + 9 : refusal->text);
    fclose(out);
    code_plan_free(&plan);
    assert_string_equal(text, expected);
}

static void expect_return(struct file *file, unsigned offset, const char *expected)
{
    struct code_view image = hex_file_load(file);
    struct code_site site;
    char text[64] = "";
    FILE *out = fmemopen(text, sizeof text, "w");

    if (code_plan_return(&image, BASE + offset, &site))
        describe(out, &site);
    fclose(out);
    assert_string_equal(text, expected);
}

/* The callee is the second piece. */
static void expect_approach(struct file *file, unsigned offset, const char *expected)
{
    struct code_view image = hex_file_load(file);
    struct code_plan plan = {0};
    char text[128] = "";
    FILE *out = fmemopen(text, sizeof text, "w");

    if (!code_plan_approach(&image, BASE + offset, (struct code_callee){BASE + STRIDE, NULL},
                            &plan))
        fputs("refused", out);
    else
        vec_each (site, &plan.sites) {
            fputs(site == plan.sites.items ? "" : ", ", out);
            describe(out, site);
        }
    fclose(out);
    code_plan_free(&plan);
    assert_string_equal(text, expected);
}

#define X86(...) (&(struct file){.arch = ARCH_X86_64, .code = __VA_ARGS__})
#define ARM(...) (&(struct file){.arch = ARCH_ARM64, .code = __VA_ARGS__})
#define ENDBR "f3 0f 1e fa "
#define CALL_RAX "ff d0 "

static void entry_slides(void **state)
{
    (void)state;
    /* mov %rdi,%rax; push %rbx; call *%rax; pop %rbx; ret */
    expect_plan(X86({ENDBR "48 89 f8 53 " CALL_RAX "5b c3"}), "enter@7 sp+8, leave@b sp+8!");
    expect_plan(X86({ENDBR "48 89 f8 53 " CALL_RAX "5b c3"}, .request.exact_entry = true),
                "enter@0 sp+8!, leave@b sp+8!");
    /* mov %rsi,%rdi first, while %rdi is wanted */
    expect_plan(X86({"48 89 f7 53 " CALL_RAX "5b c3"}, .request.keep_registers = 1 << X86_RDI),
                "enter@0 sp+8!, leave@7 sp+8!");
    /* not past mov %eax,(%rdi), nor div %esi */
    expect_plan(X86({"89 07 53 " CALL_RAX "5b c3"}), "enter@0 sp+8!, leave@6 sp+8!");
    expect_plan(X86({"f7 f6 53 " CALL_RAX "5b c3"}), "enter@0 sp+8!, leave@6 sp+8!");
    /* nor into a loop: xor %eax,%eax; 1: dec %edi; jne 1b; ret */
    expect_plan(X86({"31 c0 ff cf 75 fc c3"}), "enter@0 sp+8!, leave@6 sp+8!");
    /* sub $8,%rsp; call; add $8,%rsp; ret */
    expect_plan(X86({"48 83 ec 08 e8 f7 00 00 00 48 83 c4 08 c3", "c3"}),
                "enter@4 sp+16, leave@d sp+8!");
    expect_plan(X86({"48 83 ec 08 e8 f7 00 00 00 48 83 c4 08 c3", "c3"}, .shadow_stack = true),
                "enter@0 sp+8!, leave@d sp+8!");
    /* One step serves both ends of lea 1(%rdi),%eax; ret */
    expect_plan(X86({"8d 47 01 c3"}), "enter@3 sp+8!, leave@3 sp+8!");
}

static void unsafe_instructions_get_no_site(void **state)
{
    static const char *const unsafe[] = {"f0 ff 07",
                                         "0f 05",
                                         "c5 f9 eb c0",
                                         "62 f1 7d 48 eb c0",
                                         "0f 1f 44 00 00",
                                         "66 90",
                                         "49 90",
                                         "3e ff e0",
                                         "2e 74 00",
                                         "66 66 48 e8 00 00 00 00",
                                         "64 48 8b 04 25 28 00 00 00",
                                         "f3 a4",
                                         "9c",
                                         "cc",
                                         "cd 80",
                                         "0f a2",
                                         "8e d0",
                                         "e2 00",
                                         "c7 f8 00 00 00 00",
                                         "0f 0b",
                                         "f4"};

    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(unsafe); i++) {
        struct file *file = X86({unsafe[i]});
        struct code_view image = hex_file_load(file);
        struct code_insn insn;

        assert_true(code_decode_at(&image, BASE, &insn));
        assert_int_equal(insn.size, file->sizes[0]);
        if (insn.handling != HANDLING_UNSAFE)
            fail_msg("%s would be probed", unsafe[i]);
    }
    expect_plan(X86({"f0 ff 07 c3"}), "refused: starts with an instruction");
    /* vpor; idiv %esi; ret */
    expect_plan(X86({"c5 f9 eb c0 f7 fe c3"}), "enter@4 sp+8!, leave@6 sp+8!");
}

static void exits_move_to_branches(void **state)
{
    (void)state;
    /* push %rbx; call; test %eax,%eax; je 1f; inc %eax; 1: pop %rbx; ret */
    expect_plan(X86({"53 " CALL_RAX "85 c0 74 02 ff c0 5b c3"}), "enter@0 sp+8, leave@5 sp+16");
    expect_plan(X86({"53 " CALL_RAX "85 c0 74 02 ff c0 5b c3"}, .request.exact_exits = true),
                "enter@0 sp+8, leave@a sp+8!");
    /* push %rbx; test %edi,%edi; je 1f; call; inc %eax; 1: pop %rbx; ret */
    expect_plan(X86({"53 85 ff 74 04 " CALL_RAX "ff c0 5b c3"}),
                "enter@0 sp+8, leave@3 sp+16?cc4, leave@7 sp+16!");
    /* The same without the inc: nothing lies on the call's path alone. */
    expect_plan(X86({"53 85 ff 74 02 " CALL_RAX "5b c3"}), "enter@0 sp+8, leave@8 sp+8!");
    /* push %rbp; mov %rsp,%rbp; sub %rdi,%rsp; call; nop; leave; ret */
    expect_plan(X86({"55 48 89 e5 48 29 fc " CALL_RAX "90 c9 c3"}), "enter@0 sp+8, leave@9 fp+16");
    /* A landing pad runs on into the epilogue: push; call; jmp 1f; call; 1: pop; ret */
    expect_plan(X86({"53 " CALL_RAX "eb 02 " CALL_RAX "5b c3"}), "enter@0 sp+8, leave@8 sp+8!");
    /* push; call, which never returns */
    expect_plan(X86({"53 " CALL_RAX}), "enter@0 sp+8");
}

static void too_many_branches_cost_more_than_a_step(void **state)
{
    (void)state;
    /* push; 7 times (call; je 1f); ud2; 1: pop; ret */
    expect_plan(X86({"53 ff d0 74 1a ff d0 74 16 ff d0 74 12 ff d0 74 0e ff d0 74 0a ff d0 74 06 "
                     "ff d0 74 02 0f 0b 5b c3"}),
                "enter@0 sp+8, leave@20 sp+8!");
}

static void tail_calls(void **state)
{
    (void)state;
    expect_plan(X86({"e9 fb 00 00 00", "53 " CALL_RAX "5b c3"}),
                "enter@0 sp+8, returned@104 sp+8!; follows 100");
    expect_plan(X86({"e9 fb 05 00 00"}),
                "enter@0 sp+8, leave@0 sp+8; ends at a tail call through the PLT");
    /* The callee does not decode. */
    expect_plan(X86({"0f 84 fa 00 00 00 f7 f6 c3", "06"}),
                "enter@0 sp+8, leave@0 sp+8?cc4, leave@8 sp+8!; ends at a tail call that could "
                "not be followed");
    /* Each jumps to the other. */
    expect_plan(X86({"0f 84 fa 00 00 00 c3", "e9 fb fe ff ff"}, .names = {"f", "g"}),
                "enter@0 sp+8, leave@0 sp+8?cc5; follows 100; follows 0");
    /* push; call; pop; jmp *%rax */
    expect_plan(X86({"53 " CALL_RAX "5b ff e0"}),
                "enter@0 sp+8, leave@4 sp+8!; ends at an indirect tail call");
    /* jmp *(%rsi,%rdi,8) */
    expect_plan(X86({"ff 24 fe"}),
                "enter@0 sp+8!, leave@0 sp+8!?outside+1+3; ends at an indirect tail call");
}

static void retpolines_are_the_jumps_that_they_stand_for(void **state)
{
    (void)state;
    expect_plan(X86({"e9 fb 00 00 00", "e8 07 00 00 00 f3 90 0f ae e8 eb f9 48 89 04 24 c3"}),
                "enter@0 sp+8, leave@0 sp+8; ends at an indirect tail call");
    expect_plan(X86({"e9 fb 00 00 00", "e8 07 00 00 00 f3 90 0f ae e8 eb f9 48 8d 64 24 08 c3"}),
                "enter@0 sp+8, leave@0 sp+8");
    expect_plan(X86({"e8 07 00 00 00 f3 90 0f ae e8 eb f9 48 89 04 24 c3"}),
                "refused: its own middle");
}

static void cold_parts(void **state)
{
    /* push; je cold; 1: pop; ret.  cold: call; jmp 1b */
    static const char hot[] = "53 0f 84 f9 00 00 00 5b c3", cold[] = CALL_RAX "e9 00 ff ff ff";

    (void)state;
    expect_plan(X86({hot, cold}, .names = {"f", "f.cold"}),
                "enter@0 sp+8, leave@1 sp+16?cc5, leave@102 sp+16");
    expect_plan(X86({hot, cold}), "enter@0 sp+8, leave@1 sp+16?cc5, returned@102 sp+16");
    expect_plan(X86({cold}, .names = {"f.cold"}), "refused: part of another function");
}

static bool can_end_at_jumps(struct file *file)
{
    struct code_view image = hex_file_load(file);
    AUTO(code_plan_free) struct code_plan plan = {0};

    return code_plan_tail_jumps(&image, &file->request, &plan);
}

static void jumps_do_not_replace_the_exits_in_a_nameless_cold_part(void **state)
{
    /* jne g; push; je cold; 1: pop; ret.  cold: call; jmp 1b.  g: ret */
    static const char hot[] = "0f 85 fa 01 00 00 53 0f 84 f3 00 00 00 5b c3",
                      cold[] = CALL_RAX "e9 06 ff ff ff";

    (void)state;
    assert_true(can_end_at_jumps(X86({hot, cold, "c3"}, .names = {"f", "f.cold", "g"})));
    assert_false(can_end_at_jumps(X86({hot, cold, "c3"}, .names = {"f", NULL, "g"})));
}

static void switches(void **state)
{
    /* cmp $1,%edi; ja 2f; lea table(%rip),%rdx; movslq (%rdx,%rdi,4),%rax; add %rdx,%rax;
     * jmp *%rax; 1: ret; 2: ret.  The table leads to 1 and 2, so `ja` is not the only way to 2. */
    static const char code[] =
        "83 ff 01 77 11 48 8d 15 f4 06 00 00 48 63 04 ba 48 01 d0 ff e0 c3 c3";

    (void)state;
    expect_plan(X86({code, [DATA] = "fffff915 fffff916"}),
                "enter@3 sp+8, leave@15 sp+8!, leave@16 sp+8!");
    expect_plan(X86({code, [DATA] = "fffff915 fffff915"}),
                "enter@3 sp+8, leave@3 sp+8?cc7, leave@15 sp+8!");
    /* With a frame it is no tail call, and may land anywhere: push; je 1f; jmp *%rax; 1: pop; ret
     */
    expect_plan(X86({"53 74 02 ff e0 5b c3"}), "enter@0 sp+8, leave@6 sp+8!");
}

static void jumps_to_the_entry(void **state)
{
    /* cmp 16(%r14),%rsp; jbe 1f; call; ret; 1: call morestack; jmp entry */
    static const char go[] = "49 3b 66 10 76 03 " CALL_RAX "c3 e8 f2 00 00 00 eb f0";

    (void)state;
    expect_plan(X86({"ff cf 75 fc c3"}), "enter@2 sp+8, reenter@2 sp+8?cc5, leave@4 sp+8!; starts "
                                         "with a loop, so every round of it is probed");
    expect_plan(X86({go, "c3"}, .request.go = true), "enter@4 sp+8?cc7, leave@8 sp+8!");
}

static void odd_functions_are_refused(void **state)
{
    (void)state;
    expect_plan(X86({"5f 0f 05 57 c3"}), "refused: as vfork does");
    expect_plan(X86({"53 48 89 27 48 89 f4 5b c3"}), "refused: another stack");
    expect_plan(X86({"57 c3"}), "refused: its own choosing");
    expect_plan(X86({"c3 06"}), "refused: no known instruction");
    expect_plan(X86({"c3 c3"}), "refused: may be data");
    expect_plan(X86({"8b 05 01 00 00 00 c3 c3"}), "refused: data among");
    expect_plan(X86({"eb 01 b0 c3 c3"}), "refused: middle of an instruction");
    expect_plan(X86({"31 c0"}), "refused: runs on past");
    expect_plan(X86({"53 e9 fa 05 00 00"}), "refused: still on the stack");
}

static void sites_in_callers(void **state)
{
    (void)state;
    /* push; 1: call; add $16,%rsp; sub $16,%rsp; jne 1b; pop; ret */
    expect_return(X86({"53 " CALL_RAX "48 83 c4 10 48 83 ec 10 75 f4 5b c3"}), 3,
                  "returned@b sp+0");
    /* push; call; pop; jmp */
    expect_return(X86({"53 " CALL_RAX "5b e9 f7 05 00 00"}), 3, "returned@4 sp-8");
    /* push; je 1f; call; inc %eax; 1: nop; pop; ret */
    expect_return(X86({"53 74 04 " CALL_RAX "ff c0 90 5b c3"}), 5, "returned@5 sp+0!");
    expect_return(X86({"53 74 02 " CALL_RAX "90 5b c3"}), 5, "");
    expect_return(X86({"53 " CALL_RAX "90 5b c3"}), 4, "");
    expect_return(X86({"53 " CALL_RAX}), 3, "");
    expect_return(X86({CALL_RAX "90 0f 0b"}, .names = {"f.cold"}), 2, "");
}

static void calls_that_may_lead_elsewhere_are_announced(void **state)
{
    (void)state;
    /* push; call the callee, or another function; nop; pop; ret */
    expect_approach(X86({"53 e8 fa 00 00 00 90 5b c3", "c3", "c3"}), 6, "");
    expect_approach(X86({"53 e8 fa 01 00 00 90 5b c3", "c3", "c3"}), 6, "calling@1 sp+0");
    /* push; jne 1f; call *%rbx; 1: call *%rax */
    expect_approach(X86({"53 75 02 ff d3 " CALL_RAX "90 5b c3"}), 7, "calling@1 sp+0");
    /* push; 1: call *%rax; jne 1b */
    expect_approach(X86({"53 " CALL_RAX "75 fc 5b c3"}), 3, "calling@3 sp+0, calling@0 sp-8");
    /* push; 1: dec %edi; jne 1b; call *%rax */
    expect_approach(X86({"53 ff cf 75 fc " CALL_RAX "90 5b c3"}), 7, "refused");
    /* sub $8,%rsp; call *%rax */
    expect_approach(X86({"48 83 ec 08 " CALL_RAX "90 5b c3"}), 6, "refused");
    /* push; call another function; call *%rax */
    expect_approach(X86({"53 e8 fa 01 00 00 " CALL_RAX "90 5b c3", "c3", "c3"}), 8,
                    "calling@1 sp+0");
    expect_approach(
        X86({"53 e8 fa 01 00 00 " CALL_RAX "90 5b c3", "c3", "c3"}, .names = {[2] = "_setjmp"}), 8,
        "refused");
}

static void arm64_functions(void **state)
{
    (void)state;
    /* paciasp; stp x29,x30,[sp,#-32]!; mov x29,sp; blr x0; ldp x29,x30,[sp],#32; autiasp; ret */
    expect_plan(ARM({"d503233f a9be7bfd 910003fd d63f0000 a8c27bfd d50323bf d65f03c0"}),
                "enter@c sp+32, leave@18 sp+0");
    /* The same with retaa, which the kernel refuses. */
    expect_plan(ARM({"d503233f a9be7bfd 910003fd d63f0000 a8c27bfd d65f0bff"}),
                "enter@c sp+32, leave@10 sp+32!");
    /* cbz w1,plt; tbnz x2,#33,plt; ret */
    expect_plan(ARM({"34003001 b7082fe2 d65f03c0"}),
                "enter@0 sp+0, leave@0 sp+0?r1&ffffffff==0, leave@4 sp+0?r2&200000000!=0, "
                "leave@8 sp+0; ends at a tail call through the PLT");
    /* ldr x0,1f; ret; 1: a constant that spells two more */
    expect_plan(ARM({"58000040 d65f03c0 d65f03c0 d65f03c0"}), "enter@4 sp+0, leave@4 sp+0");
    /* b veneer; ret.  veneer: ldr x0,[x0]; b back */
    expect_plan(ARM({"140001c0 d65f03c0", [DATA] = "f9400000 17fffe40"}),
                "enter@0 sp+0, leave@4 sp+0");
    /* adr x3,.; ldaxr w2,[x0]; cbnz w2,plt; stlxr w2,w1,[x0]; ret */
    expect_plan(ARM({"10000003 885ffc02 35002fc2 8802fc01 d65f03c0"}),
                "refused: cannot be probed safely");
    /* cmp w0,#1; b.hi 2f; adr x1,table; ldrb w0,[x1,w0,uxtw]; adr x1,1f; add x0,x1,w0,sxtb #2;
     * br x0; 1: ret; 2: ret */
    expect_plan(ARM({("7100041f 540000e8 100037c1 38604820 10000061 8b208820 d61f0000 d65f03c0 "
                      "d65f03c0"),
                     [DATA] = "00 01"}),
                "enter@4 sp+0, leave@1c sp+0, leave@20 sp+0");
}

static void calls_are_found(void **state)
{
    /* push; call 0x100; call plt; call *8(%rbx); notrack call *%rax; pop; ret */
    struct file *x86 = X86({"53 e8 fa 00 00 00 e8 f5 05 00 00 ff 53 08 3e ff d0 5b c3",
                            "c3", [PLT] = (ENDBR "ff 25 f6 00 00 00")});
    /* b plt.  plt: adrp x16,.; ldr x17,[x16,#0x700]; br x17 */
    struct file *arm = ARM({"14000180", [PLT] = "90000010 f9438211 d61f0220"});
    struct code_view x86_image = hex_file_load(x86), arm_image = hex_file_load(arm);
    struct code_calls found = {0};

    (void)state;
    code_find_calls(&x86_image, BASE, &found);
    code_find_calls(&arm_image, BASE, &found);
    assert_int_equal(found.calls.count, 4);
    assert_int_equal(found.calls.items[0].target_vaddr, BASE + STRIDE);
    assert_int_equal(found.calls.items[1].slot_vaddr, BASE + DATA * STRIDE);
    assert_int_equal(found.calls.items[2].target.base, X86_RBX);
    assert_int_equal(found.calls.items[2].target.offset, 8);
    assert_int_equal(found.calls.items[3].slot_vaddr, BASE + DATA * STRIDE);
    vec_free(&found.calls);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(entry_slides),
        cmocka_unit_test(unsafe_instructions_get_no_site),
        cmocka_unit_test(exits_move_to_branches),
        cmocka_unit_test(too_many_branches_cost_more_than_a_step),
        cmocka_unit_test(tail_calls),
        cmocka_unit_test(retpolines_are_the_jumps_that_they_stand_for),
        cmocka_unit_test(cold_parts),
        cmocka_unit_test(jumps_do_not_replace_the_exits_in_a_nameless_cold_part),
        cmocka_unit_test(switches),
        cmocka_unit_test(jumps_to_the_entry),
        cmocka_unit_test(odd_functions_are_refused),
        cmocka_unit_test(sites_in_callers),
        cmocka_unit_test(calls_that_may_lead_elsewhere_are_announced),
        cmocka_unit_test(arm64_functions),
        cmocka_unit_test(calls_are_found),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
