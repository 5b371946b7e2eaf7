#include "patch/runtime.h"

#include "bpf/markers.h"
#include "bpf/patches.h"
#include "bpf/probe.h"
#include "patch/layout.h"

#ifdef __x86_64__

#define TEXT_(value) #value
#define TEXT(value) TEXT_(value)

_Static_assert(offsetof(struct area_header, pool) == 24, "the routine reads it");
_Static_assert(sizeof(struct area_header) <= AREA_RUNTIME - AREA_HEADER, "it precedes the routine");
_Static_assert(offsetof(struct scopetop_buffer_, words) == 48, "the routine knows its fields");
_Static_assert(SCOPETOP_HEAD_WORDS_ + PROBE_MAX_OPERANDS < 16,
               "a length fits in the tag's low byte");

/* It follows scopetop_append_() of usdt/scopetop.h, and is data here. */
extern const uint8_t runtime_start[], runtime_flush[], runtime_event[], runtime_end[];
/* clang-format off */
__asm__(
    ".pushsection .rodata\n"
    ".globl runtime_start, runtime_flush, runtime_event, runtime_end\n"
    ".set .Lstate, 0; .set .Lbirth, 8; .set .Lpool, 16; .set .Lflushed, 24; .set .Llease, 32\n"
    ".set .Lbusy, 40; .set .Lwords, 48\n"
    ".set .Lslots, " TEXT(SCOPETOP_BUFFERS_) "\n"
    ".set .Lprobes, " TEXT(SCOPETOP_PROBES_) "\n"
    ".set .Lroom, " TEXT(SCOPETOP_BUFFER_WORDS_) "\n"
    ".set .Lpool_at, " TEXT(AREA_HEADER) " + 24 - " TEXT(AREA_RUNTIME) "\n"
    ".balign 64\n"
    "runtime_start:\n"
    ".Lstart:\n"
    "   mov %rax, -8(%rsp)\n"
    "   lahf\n"
    "   seto %al\n"
    "   mov %rax, -16(%rsp)\n"
    "   mov %rdx, -24(%rsp)\n"
    "   mov %rdi, -32(%rsp)\n"
    /* Unlike a load through fs, this cannot fault before a thread has its pointer. */
    "   rdfsbase %rax\n"
    "   test %rax, %rax\n"
    "   jz .Ltrap\n"
    "   movabs $0x9e3779b97f4a7c15, %rdi\n"
    "   imul %rax, %rdi\n"
    "   shr $32, %rdi\n"
    "   imul $.Lslots - .Lprobes + 1, %rdi, %rdi\n"
    "   shr $32, %rdi\n"
    "   mov .Lstart + .Lpool_at(%rip), %rdx\n"
    "   cmp %rax, (%rdx,%rdi,8)\n"
    "   jne .Lsearch\n"
    ".Lfound:\n"
    "   imul $.Lwords + 8 * .Lroom, %rdi, %rdi\n"
    "   lea 8 * .Lslots(%rdx,%rdi), %rdi\n"
    "   cmpq $0, .Lbusy(%rdi)\n"
    "   jne .Ltrap\n"
    "   movq $1, .Lbusy(%rdi)\n"
    "   rdtsc\n"
    "   shl $32, %rdx\n"
    "   or %rdx, %rax\n"
    "   mov %rax, %rdx\n"
    "   sub .Lflushed(%rdi), %rdx\n"
    "   cmp .Llease(%rdi), %rdx\n"
    "   jae .Lflush\n"
    "   movzwl .Lstate(%rdi), %edx\n"
    "   cmp $.Lroom - 16, %edx\n"
    "   ja .Lflush\n"
    ".Lstore:\n"
    "   mov %rax, .Lwords(%rdi,%rdx,8)\n"
    "   mov %rcx, .Lwords + 8(%rdi,%rdx,8)\n"
    "   mov %rsi, .Lwords + 16(%rdi,%rdx,8)\n"
    "   movabs $(1 << 32) + 3, %rax\n"
    "   cmp $3 << 4 | " TEXT(PATCH_OP) ", %cl\n"
    "   jne .Lvalues\n"
    ".Lcommit:\n"
    "   add %rax, .Lstate(%rdi)\n"
    "   movq $0, .Lbusy(%rdi)\n"
    ".Lreturn:\n"
    "   mov -32(%rsp), %rdi\n"
    "   mov -24(%rsp), %rdx\n"
    "   mov -16(%rsp), %rax\n"
    "   add $0x7f, %al\n"
    "   sahf\n"
    "   mov -8(%rsp), %rax\n"
    "   ret\n"

    ".Lvalues:\n"
    "   mov %rcx, -40(%rsp)\n"
    "   mov %r8, -48(%rsp)\n"
    "   lea .Lwords(%rdi,%rdx,8), %rdx\n"
    "   movzbl %cl, %ecx\n"
    "   shr $4, %ecx\n"
    "   lea -3(%rax,%rcx), %rax\n"
    "1: mov -24(%rsp,%rcx,8), %r8\n"
    "   mov %r8, -8(%rdx,%rcx,8)\n"
    "   dec %ecx\n"
    "   cmp $3, %ecx\n"
    "   ja 1b\n"
    "   mov -40(%rsp), %rcx\n"
    "   mov -48(%rsp), %r8\n"
    "   jmp .Lcommit\n"

    ".Lsearch:\n"
    "   mov %rcx, -40(%rsp)\n"
    "   mov %r8, -48(%rsp)\n"
    "   mov %rax, %r8\n"
    "   mov $.Lprobes, %ecx\n"
    "1: mov (%rdx,%rdi,8), %rax\n"
    "   test %rax, %rax\n"
    "   jnz 2f\n"
    "   lock cmpxchg %r8, (%rdx,%rdi,8)\n"
    "   je 3f\n"
    "2: cmp %rax, %r8\n"
    "   je 3f\n"
    "   inc %edi\n"
    "   dec %ecx\n"
    "   jnz 1b\n"
    "3: test %ecx, %ecx\n"
    "   mov -40(%rsp), %rcx\n"
    "   mov -48(%rsp), %r8\n"
    "   jnz .Lfound\n"

    /* No buffer, or a signal has come in the middle of this routine. BPF reads only the words from
     * the fourth on at the record's address. */
    ".Ltrap:\n"
    "   mov %rcx, %rdx\n"
    "   mov %rsi, %rcx\n"
    "   lea 8 - 24(%rsp), %rax\n"
    "runtime_event:\n"
    "   nop\n"
    "   mov %rdx, %rcx\n"
    "   jmp .Lreturn\n"

    ".Lflush:\n"
    "   cmpq $0, .Lbirth(%rdi)\n"
    "   jne 1f\n"
    "   mov .Lstart + .Lpool_at(%rip), %rdx\n"
    "   mov %rdx, .Lpool(%rdi)\n"
    "   movq $1 << 22, .Llease(%rdi)\n"
    "   mov %rax, .Lbirth(%rdi)\n"
    "1: mov %rax, .Lflushed(%rdi)\n"
    "   mov %rax, %rdx\n"
    "   mov %rdi, %rax\n"
    "runtime_flush:\n"
    "   nop\n"
    "   mov .Lstate(%rdi), %eax\n"
    "   or $0xffff, %eax\n"
    "   inc %eax\n"
    "   mov %eax, .Lstate(%rdi)\n"
    "   mov %rdx, %rax\n"
    "   test $" TEXT(PATCH_ENDS) ", %ecx\n"
    "   jnz 2f\n"
    "   rdtsc\n"
    "   shl $32, %rdx\n"
    "   or %rdx, %rax\n"
    "2: xor %edx, %edx\n"
    "   jmp .Lstore\n"
    "runtime_end:\n"
    ".popsection\n");
/* clang-format on */

static uint32_t offset_of(const uint8_t *label)
{
    return (uint32_t)((uintptr_t)label - (uintptr_t)runtime_start);
}

struct runtime runtime_get(void)
{
    return (struct runtime){runtime_start, offset_of(runtime_end), offset_of(runtime_flush),
                            offset_of(runtime_event)};
}

#else

struct runtime runtime_get(void)
{
    return (struct runtime){0};
}

#endif
