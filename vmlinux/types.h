/* The few kernel types that the BPF programs read. Only names and sizes matter: libbpf relocates
 * every offset against the running kernel's BTF. */
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
    int counter;
} atomic_t;

struct ns_common {
    unsigned int inum;
};

struct pid_namespace {
    struct ns_common ns;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct signal_struct {
    atomic_t live;
};

struct thread_struct {
#ifdef __TARGET_ARCH_x86
    unsigned long fsbase;
#else
    struct {
        unsigned long tp_value;
    } uw;
#endif
};

struct mm_struct {
    unsigned long start_stack;
    unsigned long start_code;
    unsigned long end_code;
    struct file *exe_file;
};

struct inode {
    unsigned long i_ino;
};

struct dentry {
    struct inode *d_inode;
};

struct path {
    struct dentry *dentry;
};

struct file {
    struct inode *f_inode;
};

struct vm_area_struct {
    unsigned long vm_start;
    unsigned long vm_flags;
    unsigned long vm_pgoff;
    struct anon_vma *anon_vma;
    struct file *vm_file;
};

struct seccomp {
    int mode;
};

struct uprobe_task {
    unsigned long vaddr, xol_vaddr;
    struct uprobe *active_uprobe;
};

struct task_struct {
    struct uprobe_task *utask;
    unsigned int __state;
    unsigned int flags;
    unsigned int ptrace;
    struct seccomp seccomp;
    struct mm_struct *mm;
    int pid;
    int tgid;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    unsigned long nvcsw;
    unsigned long nivcsw;
    unsigned long min_flt;
    unsigned long maj_flt;
    char comm[16];
    struct signal_struct *signal;
    unsigned long sas_ss_sp;
    unsigned long sas_ss_size;
    struct thread_struct thread;
};

struct bpf_iter_meta {
    struct seq_file *seq;
};

struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
};

struct bpf_prog_aux {
    __u32 id;
};

struct bpf_prog {
    struct bpf_prog_aux *aux;
};

struct bpf_link {
    __u32 id;
    enum bpf_link_type type;
    struct bpf_prog *prog;
};

struct bpf_uprobe_multi_link {
    struct path path;
    struct bpf_link link;
};

struct bpf_iter__bpf_link {
    struct bpf_iter_meta *meta;
    struct bpf_link *link;
};

#pragma clang attribute pop

#define LINK_TYPE_UPROBE_MULTI 12
#define PF_EXITING 0x4
#define CLONE_VM 0x100
#define CLONE_VFORK 0x4000
#define CLONE_SETTLS 0x80000
