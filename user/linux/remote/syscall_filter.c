#include "linux/remote/syscall_filter.h"

#include "base/mem.h"

#include <errno.h>
#include <stdint.h>
#include <string.h>
#include <sys/ptrace.h>

static bool jump_is_taken(uint16_t code, uint32_t value, uint32_t operand)
{
    switch (BPF_OP(code)) {
    case BPF_JEQ:
        return value == operand;
    case BPF_JGT:
        return value > operand;
    case BPF_JGE:
        return value >= operand;
    default:
        return value & operand;
    }
}

/* The instructions that libseccomp and filters written by hand are made of. */
bool syscall_filter_allows(const struct sock_filter *program, size_t count,
                           const struct seccomp_data *call)
{
    uint32_t value = 0;

    for (size_t at = 0; at < count; at++) {
        const struct sock_filter *insn = &program[at];

        switch (insn->code) {
        case BPF_LD | BPF_W | BPF_ABS:
            if (insn->k > sizeof *call - sizeof value)
                return false;
            memcpy(&value, (const char *)call + insn->k, sizeof value);
            break;
        case BPF_ALU | BPF_AND | BPF_K:
            value &= insn->k;
            break;
        case BPF_JMP | BPF_JA:
            at += insn->k;
            break;
        case BPF_JMP | BPF_JEQ | BPF_K:
        case BPF_JMP | BPF_JGT | BPF_K:
        case BPF_JMP | BPF_JGE | BPF_K:
        case BPF_JMP | BPF_JSET | BPF_K:
            at += jump_is_taken(insn->code, value, insn->k) ? insn->jt : insn->jf;
            break;
        case BPF_RET | BPF_K:
            return (insn->k & SECCOMP_RET_ACTION_FULL) == SECCOMP_RET_ALLOW ||
                   (insn->k & SECCOMP_RET_ACTION_FULL) == SECCOMP_RET_LOG;
        default:
            return false;
        }
    }
    return false;
}

bool syscall_filters_allow(pid_t tid, const struct seccomp_data *call)
{
    AUTO_FREE struct sock_filter *program = mem_alloc(BPF_MAXINSNS, sizeof *program);

    for (unsigned long index = 0;; index++) {
        long count = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, index, program);

        if (count < 0)
            return errno == ENOENT && index;
        if (!syscall_filter_allows(program, (size_t)count, call))
            return false;
    }
}
