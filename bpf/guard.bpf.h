/* What would turn a probe into a crash: a debugger, strict seccomp, and code that is copied. */
#pragma once

#include "bpf/operands.bpf.h"

#ifdef __TARGET_ARCH_x86
enum {
    WORD_SYSCALL = 15,
    SYSCALL_MMAP = 9,
    SYSCALL_MPROTECT = 10,
    SYSCALL_MUNMAP = 11,
    SYSCALL_MREMAP = 25,
};
#define ARGUMENT_WORDS X86_RDI, X86_RSI, X86_RDX, X86_R10, X86_R8
#else
enum {
    WORD_SYSCALL = 35,
    SYSCALL_MUNMAP = 215,
    SYSCALL_MREMAP = 216,
    SYSCALL_MMAP = 222,
    SYSCALL_MPROTECT = 226,
};
#define ARGUMENT_WORDS 0, 1, 2, 3, 4
#endif

enum {
    SIGSTOP = 19,
    BUSY = 16, /* the errno */
    SECCOMP_MODE_STRICT = 1,
    PROT_EXEC = 4,
    VM_EXEC = 4,
    MAP_FIXED = 0x10,
    MAP_ANONYMOUS = 0x20,
    MREMAP_FIXED = 2,
};

/* Probed code that a thread has mapped over, and may yet fill with a copy. */
struct replaced_code {
    __u64 start, end, base;
    __u32 file;
};

HASH(watched, BPF_MAP_TYPE_HASH, __u32, __u8, MAX_PROCESSES);
HASH(probed_inodes, BPF_MAP_TYPE_HASH, __u64, __u32, MAX_FILES);
TASK_STORAGE(replacements, struct replaced_code);

/* A debugger stops a thread before it sets a breakpoint, so a switch gives notice of it. */
static __always_inline void watch_for_hazards(struct task_struct *task)
{
    if (!task->ptrace && !(settings.batch && bpf_core_field_exists(task->seccomp.mode) &&
                           task->seccomp.mode == SECCOMP_MODE_STRICT))
        return;
    __u32 pid = process_id(task);
    __u8 yes = true;

    if (bpf_map_lookup_elem(&targets, &pid) && !bpf_map_lookup_elem(&watched, &pid) &&
        !bpf_map_update_elem(&watched, &pid, &yes, BPF_NOEXIST))
        notify(NOTICE_HAZARD, pid, 0);
}

static long note_inode(struct task_struct *task __attribute__((unused)),
                       struct vm_area_struct *area, __u64 *inode)
{
    *inode = (__u64)BPF_CORE_READ(area, vm_file, f_inode);
    return 0;
}

/* The inode that the kernel ties probes to, for what the caller has mapped at `address`. */
static __always_inline long find_inode(__u64 address)
{
    __u64 inode = 0;
    long result = bpf_find_vma(bpf_get_current_task_btf(), address, note_inode, &inode, 0);

    switches.found_inode = inode;
    return result;
}

static long note_probed_code(struct task_struct *task __attribute__((unused)),
                             struct vm_area_struct *area, struct replaced_code *code)
{
    __u64 inode = (__u64)BPF_CORE_READ(area, vm_file, f_inode);
    const __u32 *file = bpf_map_lookup_elem(&probed_inodes, &inode);

    /* A probe makes a private copy of its page. */
    if (file && BPF_CORE_READ(area, vm_flags) & VM_EXEC && BPF_CORE_READ(area, anon_vma)) {
        code->file = *file;
        code->base =
            BPF_CORE_READ(area, vm_start) - BPF_CORE_READ(area, vm_pgoff) * settings.page_bytes;
    }
    return 0;
}

static __always_inline bool holds_probes(struct task_struct *task, struct replaced_code *code)
{
    bool busy = bpf_find_vma(task, code->start, note_probed_code, code, 0) == -BUSY;

    if (!code->file)
        busy |= bpf_find_vma(task, code->end - 1, note_probed_code, code, 0) == -BUSY;
    if (code->file || !busy)
        return code->file;

    /* The mappings are locked, perhaps to take out our own probes. The program's are known. */
    __u64 start = BPF_CORE_READ(task, mm, start_code);
    __u64 inode = (__u64)BPF_CORE_READ(task, mm, exe_file, f_inode);
    const __u32 *file = bpf_map_lookup_elem(&probed_inodes, &inode);

    if (file && code->start < BPF_CORE_READ(task, mm, end_code) && code->end > start) {
        code->file = *file;
        code->base = start + BASE_IS_CODE;
    }
    return code->file;
}

/* The copy has the traps but not the probes, so its first trap would kill the process. It stops on
 * its way out of the system call, until user space has put the instructions back. */
static __always_inline void stop_for_repair(struct task_struct *task,
                                            const struct replaced_code *code)
{
    struct notice *notice = bpf_ringbuf_reserve(&notices, sizeof *notice, 0);

    if (!notice)
        return;
    *notice = (struct notice){NOTICE_CODE_MOVED, process_id(task), code->file,
                              id_in_our_namespace(task), code->base};
    if (notice->pid && !bpf_send_signal(SIGSTOP))
        bpf_ringbuf_submit(notice, BPF_RB_FORCE_WAKEUP);
    else
        bpf_ringbuf_discard(notice, 0);
}

/* To get its code onto huge pages, a program moves a copy over it; or maps fresh memory over it,
 * copies it back and makes that executable; or maps a file that holds a copy. */
static __always_inline void before_remapping(void)
{
    struct task_struct *task = bpf_get_current_task_btf();
    const __u64 *registers = (void *)as_number((void *)bpf_task_pt_regs(task));
    const __u32 words[] = {ARGUMENT_WORDS};
    __u64 args[5];
    __s32 call;

    bpf_probe_read_kernel(&call, sizeof call, registers + WORD_SYSCALL);
    if (call != SYSCALL_MMAP && call != SYSCALL_MPROTECT && call != SYSCALL_MUNMAP &&
        call != SYSCALL_MREMAP)
        return;
#pragma unroll
    for (int i = 0; i < 5; i++)
        bpf_probe_read_kernel(&args[i], sizeof args[i], registers + words[i]);

    struct replaced_code code = {args[0], args[0] + args[1], 0, 0};
    if (call == SYSCALL_MREMAP) {
        code = (struct replaced_code){args[4], args[4] + args[2], 0, 0};
        if (args[3] & MREMAP_FIXED && holds_probes(task, &code))
            stop_for_repair(task, &code);
        return;
    }
    bool maps = call == SYSCALL_MMAP && args[3] & MAP_FIXED;
    /* A library is unmapped for good by dlclose. */
    bool unmaps_program = call == SYSCALL_MUNMAP &&
                          code.start < BPF_CORE_READ(task, mm, end_code) &&
                          code.end > BPF_CORE_READ(task, mm, start_code);
    __u64 flags =
        (maps || unmaps_program) && holds_probes(task, &code) ? BPF_LOCAL_STORAGE_GET_F_CREATE : 0;
    struct replaced_code *replaced = bpf_task_storage_get(&replacements, task, NULL, flags);

    if (!replaced)
        return;
    if (code.file) {
        *replaced = code;
    } else if (call == SYSCALL_MUNMAP && !unmaps_program && code.start <= replaced->start &&
               code.end + settings.page_bytes > replaced->end) {
        /* The dynamic linker had put a library's data there, and the library is going. */
        bpf_task_storage_delete(&replacements, task);
        return;
    }
    if ((call == SYSCALL_MPROTECT || (maps && !(args[3] & MAP_ANONYMOUS))) && args[2] & PROT_EXEC &&
        code.start < replaced->end && replaced->start < code.end) {
        stop_for_repair(task, replaced);
        bpf_task_storage_delete(&replacements, task);
    }
}
