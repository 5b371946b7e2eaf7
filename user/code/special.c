#include "code/special.h"

#include "base/mem.h"

uint32_t special_function(const char *symbol)
{
    static const struct {
        const char *name; /* or its start, before a star */
        uint32_t flags;
    } functions[] = {
        {"_start", SPECIAL_NEVER_CALLED | SPECIAL_THREAD_ROOT},
        {"__start_context", SPECIAL_NEVER_CALLED},
        {"__restore_rt", SPECIAL_TRAMPOLINE},
        {"__restore", SPECIAL_TRAMPOLINE},
        {"_dl_runtime_*", SPECIAL_THUNK},
        {"_dl_tlsdesc_*", SPECIAL_THUNK},
        {"__x86_indirect_*", SPECIAL_THUNK},
        {"__x86_return_thunk*", SPECIAL_THUNK},
        {"__llvm_retpoline_*", SPECIAL_THUNK},
        {"__morestack*", SPECIAL_THUNK},
        {"vfork", SPECIAL_RETURNS_TWICE},
        {"_vfork", SPECIAL_RETURNS_TWICE},
        {"__vfork", SPECIAL_RETURNS_TWICE},
        {"__libc_vfork", SPECIAL_RETURNS_TWICE},
        {"clone", SPECIAL_RETURNS_TWICE | SPECIAL_THREAD_ROOT},
        {"__clone", SPECIAL_RETURNS_TWICE | SPECIAL_THREAD_ROOT},
        {"clone3", SPECIAL_RETURNS_TWICE | SPECIAL_THREAD_ROOT},
        {"__clone3", SPECIAL_RETURNS_TWICE | SPECIAL_THREAD_ROOT},
        {"swapcontext", SPECIAL_SWITCHES_STACK},
        {"__swapcontext", SPECIAL_SWITCHES_STACK},
        {"setcontext", SPECIAL_SWITCHES_STACK},
        {"__setcontext", SPECIAL_SWITCHES_STACK},
        {"main", SPECIAL_THREAD_ROOT},
        {"__libc_start*", SPECIAL_THREAD_ROOT},
        {"start_thread", SPECIAL_THREAD_ROOT},
        {"runtime.main", SPECIAL_THREAD_ROOT},
        {"runtime.goexit", SPECIAL_THREAD_ROOT},
    };

    for (size_t i = 0; i < ARRAY_LEN(functions); i++) {
        const char *name = functions[i].name, *at = symbol;

        while (*name && *name == *at) {
            name++;
            at++;
        }
        if (*name == '*' || *name == *at)
            return functions[i].flags;
    }
    return 0;
}

const struct refusal *special_refusal(uint32_t flags)
{
    if (flags & SPECIAL_NEVER_CALLED)
        return REFUSAL(DIAG_NOT_A_FUNCTION,
                       "it is where a process or thread starts, and is not called");
    if (flags & SPECIAL_TRAMPOLINE)
        return REFUSAL(DIAG_NOT_A_FUNCTION,
                       "it is a signal trampoline, which unwinders know by its bytes");
    if (flags & SPECIAL_THUNK)
        return REFUSAL(DIAG_NOT_A_FUNCTION,
                       "it is a thunk that does not follow the calling convention");
    if (flags & SPECIAL_RETURNS_TWICE)
        return REFUSAL(DIAG_SWITCHES_STACK, "it returns twice, once in the child");
    return flags & SPECIAL_SWITCHES_STACK
               ? REFUSAL(DIAG_SWITCHES_STACK, "it returns on another stack")
               : NULL;
}
