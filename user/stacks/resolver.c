#include "stacks/resolver.h"

#include "base/clock.h"
#include "bpf/probe.h"
#include "symbolize/native.h"
#include "unwind/expression.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#define TALLIED_WAIT_GAP_NS 10000000
#define PERF_MAP_PERIOD_NS (50 * NS_PER_MS)
#define SLOT_BYTES 128
#define TRAMPOLINE_WORDS 4
#define MAX_USER_DEPTH (STACK_MAX_DEPTH - CAPTURE_KERNEL_FRAMES - 2)

enum {
    X86_ORIGINAL_RAX = 15,
    X86_IP = 16,
    X86_CALL_URETPROBE = 335,
    X86_CALL_UPROBE = 336,
    ARM64_ORIGINAL_X0 = 34,
    ARM64_CALL_NUMBER = 35,
};

static const enum arch host = ARCH_HOST;

/* One capture on its way. */
struct job {
    struct resolver *resolver;
    const struct capture *capture;
    struct space *space;
    struct unwind_frame frames[RESOLVER_MAX_FRAMES];
    size_t count;
    bool complete, in_probe;
};

void resolver_free(struct resolver *resolver)
{
    spaces_free(&resolver->spaces);
    kernel_frames_free(&resolver->kernel);
    ids_free(&resolver->ids);
}

int64_t capture_system_call(const struct capture *capture)
{
    int32_t number =
        (int32_t)capture->registers[host == ARCH_X86_64 ? X86_ORIGINAL_RAX : ARM64_CALL_NUMBER];

    return number < 0 || (capture->flags & CAPTURE_OUTSIDER) ? -1 : number;
}

uint64_t capture_argument(const struct capture *capture, size_t nth)
{
    static const uint8_t x86[] = {X86_RDI, X86_RSI, X86_RDX}, arm64[] = {ARM64_ORIGINAL_X0, 1, 2};

    return capture->registers[(host == ARCH_X86_64 ? x86 : arm64)[nth]];
}

static bool find_code(void *context, uint64_t address, struct unwind_code *code)
{
    struct job *job = context;
    const struct region *region = space_find(job->space, address);
    struct error err;

    code->owner = (void *)region;
    if (!region || !region->module)
        return region;
    struct mapping mapping = *module_identity(region->module);
    mapping.start = region->start;
    mapping.end = region->end;
    /* A JIT may keep its code in a file that is no program. */
    int result = module_open(region->module, &mapping, job->space->pids, &err);
    if (result < 0 && result != -ENOEXEC && strncmp(mapping.path, "/memfd:", 7) != 0)
        timed_queue_warn(job->resolver->ids.queue, DIAG_FILE_UNREADABLE,
                         "stacks have no names in one file: %s", err.text);
    module_locate(region->module, address - region->start + region->file_offset, code);
    job->in_probe |= code->is_detour && job->capture && address == job->capture->registers[X86_IP];
    return true;
}

void resolver_read_ahead(struct resolver *resolver, pid_t pid)
{
    AUTO_FREE char *link = mem_printf("/proc/%d/exe", pid);
    struct stat program;

    kernel_frames_load(&resolver->kernel);
    if (stat(link, &program))
        return;
    struct job job = {.resolver = resolver, .space = spaces_get(&resolver->spaces, pid)};
    vec_each (region, &job.space->regions) {
        const struct mapping *file = region->module ? module_identity(region->module) : NULL;
        struct unwind_code code = {0};

        if (file && (file->inode == program.st_ino || strstr(file->path, "/libc.")))
            find_code(&job, region->start, &code);
        if (code.rules)
            module_place(region->module, code.vaddr, &resolver->ids);
    }
    /* Its changes are not being followed yet. The files stay. */
    spaces_apply(&resolver->spaces, &(struct space_event){.type = SPACE_LOST});
}

static bool try_unwinding(struct job *job, const struct unwind_input *input)
{
    job->count = unwind(input, job->frames, job->resolver->innermost_only ? 1 : RESOLVER_MAX_FRAMES,
                        &job->complete);
    return job->complete;
}

/* The kernel's trampoline is called from the probe's site, and pushes a few registers. */
static void unwind_from_trampoline(struct job *job, struct unwind_input input)
{
    uint64_t *sp = unwind_stack_pointer(input.arch, &input.registers);

    for (int word = 0; word < TRAMPOLINE_WORDS; word++) {
        bool read = unwind_read(&input.stack, *sp, &input.registers.pc);

        *sp += sizeof *sp;
        if (read && try_unwinding(job, &input))
            return;
    }
    job->count = 0;
}

static void unwind_user(struct job *job, struct unwind_memory stack)
{
    const struct capture *capture = job->capture;
    struct unwind_input input = {
        .arch = host,
        .registers = unwind_registers_of(host, (const uint64_t *)capture->registers),
        .stack = stack,
        .find = find_code,
        .context = job,
        .chain = (const uint64_t *)capture->chain,
        .chain_length = CAPTURE_CHAIN};
    uint64_t *pc = &input.registers.pc;

    /* A thread that the kernel has started for the process runs nothing else. */
    job->complete = !*pc;
    if (!*pc)
        return;
    job->space = spaces_get(&job->resolver->spaces, (pid_t)capture->pid);
    job->space->pids[WITNESS_THREAD] = (pid_t)capture->tid;
    if (capture->slot_address && *pc - capture->slot_address < SLOT_BYTES)
        *pc += capture->probed_address - capture->slot_address;

    const struct region *region = space_find(job->space, *pc);
    if (region && region->kind == REGION_PROBES) {
        job->in_probe = true;
        unwind_from_trampoline(job, input);
    } else if (!try_unwinding(job, &input) && job->in_probe && host == ARCH_X86_64) {
        /* A breakpoint has been passed, but the instruction that it stands for has not been run. */
        --*pc;
        if (!try_unwinding(job, &input)) {
            ++*pc;
            try_unwinding(job, &input);
        }
    }
}

static const char *jit_name(struct job *job, uint64_t address)
{
    struct space *space = job->space;
    struct perf_map *map = &space->perf_map;
    struct timed_queue *queue = job->resolver->ids.queue;

    /* Names come before their code runs, so a reading that is later than the stack has them. */
    if (job->capture->time_ns >= space->perf_map_read_ns) {
        space->perf_map_read_ns = job->capture->time_ns + PERF_MAP_PERIOD_NS;
        perf_map_update(map, space->pids);
        if (!map->found)
            timed_queue_warn(
                queue, DIAG_NO_PERF_MAP,
                "the target runs generated code, shown as [jit], but has no "
                "/tmp/perf-PID.map to name it. Start java with -XX:+PreserveFramePointer "
                "and run `jcmd PID Compiler.perfmap`; start node with --perf-basic-prof, "
                "or Python 3.12 with -X perf");
        if (map->symbols.full)
            timed_queue_warn(
                queue, DIAG_PERF_MAP_TOO_LARGE,
                "only the start of /tmp/perf-%d.map was read, so later code is shown as "
                "[jit]; have the target write a shorter one",
                map->own_pid);
    }
    return symbol_list_find(&map->symbols, address);
}

static void add_id(struct resolved *out, uint32_t id)
{
    if (id)
        out->frames[out->depth++] = id;
    else
        out->complete = false;
}

static void add_named(struct job *job, struct resolved *out, struct frame_info frame)
{
    add_id(out, ids_frame(&job->resolver->ids, &frame));
}

static void add_unplaced(struct job *job, const struct unwind_frame *frame, struct resolved *out)
{
    const struct region *region = frame->code.owner;
    const char *path = region && region->module ? module_identity(region->module)->path : NULL;
    bool generated =
        region && (!path || !strncmp(path, "/memfd:", 7) || !strcmp(path, "/dev/zero"));

    if (generated) {
        add_named(job, out,
                  (struct frame_info){.function = jit_name(job, frame->address) ?: "[jit]",
                                      .kind = FRAME_JIT});
        return;
    }
    AUTO_FREE char *name = mem_printf("[%s]", path ? basename(path) : "unknown");
    add_named(job, out, (struct frame_info){.function = name, .module = path});
}

/* A wait for a lock or a disk counts as one sample, but no more often than a running thread's. */
static bool is_worth_timing(struct resolver *resolver, const struct capture *capture,
                            const char *wait)
{
    static const char *const waits[] = {"futex",   "fsync",    "fdatasync", "flock",
                                        "pread64", "pwrite64", "page-fault"};

    if (capture->type != CAPTURE_WAIT)
        return capture->type == CAPTURE_RUNNING;
    for (size_t i = 0; i < ARRAY_LEN(waits) && capture->blocked_ns; i++) {
        if (strcmp(wait, waits[i]) == 0 &&
            capture->time_ns >= resolver->tallied_wait_ns + TALLIED_WAIT_GAP_NS) {
            resolver->tallied_wait_ns = capture->time_ns;
            return true;
        }
    }
    return false;
}

static void name_user(struct job *job, struct resolved *out)
{
    struct function_tally *tally =
        is_worth_timing(job->resolver, job->capture, out->wait.text) ? job->resolver->tally : NULL;

    if (tally)
        function_tally_begin_sample(tally);
    for (size_t i = job->count; i--;) {
        const struct unwind_frame *frame = &job->frames[i];
        const struct region *region = frame->code.owner;

        if (out->depth + NATIVE_MAX_FRAMES > MAX_USER_DEPTH) {
            out->depth -= MAX_USER_DEPTH / 2;
            memmove(out->frames, out->frames + MAX_USER_DEPTH / 2, out->depth * sizeof(uint32_t));
            out->complete = false;
        }
        if (!frame->code.rules) {
            add_unplaced(job, frame, out);
            continue;
        }
        const struct place *place =
            module_place(region->module, frame->code.vaddr, &job->resolver->ids);
        for (size_t j = 0; j < place->count; j++)
            add_id(out, place->frames[j]);
        if (tally && place->function_vaddr)
            function_tally_add(tally, module_identity(region->module), place->function_vaddr);
        job->in_probe |= place->is_probe;
        if (place->is_probe)
            break;
    }
}

static struct short_text name_wait(int64_t call, const struct kernel_path *path)
{
    const char *other = path->stopped ? "stopped" : path->page_fault ? "page-fault" : "";
    const char *name = call >= 0 ? kernel_system_call_name(call) : other;
    struct short_text wait;

    if (name)
        snprintf(wait.text, sizeof wait.text, "%s", name);
    else
        snprintf(wait.text, sizeof wait.text, "syscall-%" PRId64, call);
    return wait;
}

static void name_kernel(struct job *job, const struct kernel_path *path, int64_t call,
                        struct resolved *out)
{
    char entry[sizeof out->wait.text + sizeof "sys_"];

    snprintf(entry, sizeof entry, "%s%s", call >= 0 ? "sys_" : "", out->wait.text);
    if (*entry)
        add_named(job, out, (struct frame_info){.function = entry, .kind = FRAME_KERNEL});
    for (size_t i = path->end; i > path->first; i--)
        add_id(out, kernel_frames_id(&job->resolver->kernel, job->capture->kernel[i - 1],
                                     &job->resolver->ids));
}

void resolver_run(struct resolver *resolver, const struct capture *capture,
                  struct unwind_memory stack, struct resolved *out)
{
    struct kernel_path path = kernel_frames_path(&resolver->kernel, capture);
    bool bystander = capture->type == CAPTURE_WAKER && path.interrupt;
    int64_t call =
        bystander || path.stopped || !capture->kernel_depth ? -1 : capture_system_call(capture);
    struct job job;

    job.resolver = resolver;
    job.capture = capture;
    job.count = 0;
    job.complete = bystander;
    job.in_probe =
        !bystander &&
        (path.probe || capture->slot_address || (capture->flags & CAPTURE_IN_PROBE) ||
         (host == ARCH_X86_64 && (call == X86_CALL_UPROBE || call == X86_CALL_URETPROBE)));
    if (!bystander && !(capture->flags & CAPTURE_OUTSIDER))
        unwind_user(&job, stack);

    out->depth = 0;
    out->complete = job.complete;
    out->interrupt = path.interrupt;
    out->wait = name_wait(call, &path);
    name_user(&job, out);
    if (job.in_probe) {
        out->wait = (struct short_text){0};
        add_named(&job, out, (struct frame_info){.function = "[probes]", .probe_cost = true});
    }
    out->user_depth = out->depth;
    if (!job.in_probe && !resolver->innermost_only)
        name_kernel(&job, &path, call, out);
}

uint32_t resolver_stack(struct resolver *resolver, const struct resolved *resolved,
                        bool with_kernel)
{
    struct stack_info stack = {
        resolved->frames, with_kernel ? resolved->depth : resolved->user_depth, resolved->complete};

    return stack.depth ? ids_stack(&resolver->ids, &stack) : 0;
}
