#include "linux/bpf/programs.h"

#include "base/clock.h"
#include "linux/bpf/links.h"
#include "linux/bpf/skeleton.h"
#include "linux/features.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#define FIRST_PID_NAMESPACE 0xeffffffcU

#define FIND_INODE_TRIES 1000

/* 0 if there is no such tracepoint. */
static int tracepoint_arguments(const struct btf *btf, const char *name)
{
    AUTO_FREE char *type_name = mem_printf("btf_trace_%s", name);
    int id = btf ? btf__find_by_name_kind(btf, type_name, BTF_KIND_TYPEDEF) : 0;

    if (id <= 0)
        return 0;
    const struct btf_type *pointer = btf__type_by_id(btf, btf__type_by_id(btf, id)->type);
    return btf_vlen(btf__type_by_id(btf, pointer->type)) - 1;
}

/* Where a tracepoint will not do, kprobes stand in. */
static void choose_hooks(struct tracer_bpf *skeleton, bool batch)
{
    struct btf *btf = btf__load_vmlinux_btf();
    /* Newer kernels fire it while the task's memory is still there. The change came with its second
     * argument, and after sched_prepare_exec. */
    bool early = tracepoint_arguments(btf, "sched_process_exit") > 1;
    /* Older kernels spell out a cgroup's path for it, at every page fault on the machine. But a
     * kprobe is a perf event, and the guard matters more than its cost. */
    bool at_lock = tracepoint_arguments(btf, "mmap_lock_start_locking") == 2 ||
                   !feature_available(FEATURE_PERF_EVENTS);
    bool finds_vma = feature_available(FEATURE_FIND_VMA);

    bpf_program__set_autoload(skeleton->progs.after_switch,
                              tracepoint_arguments(btf, "sched_exit_tp") > 0);
    btf__free(btf);
    bpf_program__set_autoload(skeleton->progs.before_exec, batch && early);
    bpf_program__set_autoload(skeleton->progs.before_memory_goes, batch && !early);
    bpf_program__set_autoload(skeleton->progs.on_mmap_lock, finds_vma && at_lock);
    bpf_program__set_autoload(skeleton->progs.on_mapping_call, finds_vma && !at_lock);
    bpf_program__set_autoload(skeleton->progs.identify, finds_vma);
}

static bool describe_counters(const struct counters *counters, struct settings *settings)
{
    static const uint8_t kinds[] = {
        [COUNTER_MISSING] = READ_NOTHING,
        [COUNTER_PERF] = READ_PERF,
        [COUNTER_FAULTS] = READ_FAULTS,
        [COUNTER_MINOR_FAULTS] = READ_MINOR_FAULTS,
        [COUNTER_MAJOR_FAULTS] = READ_MAJOR_FAULTS,
        [COUNTER_SWITCHES] = READ_SWITCHES,
    };
    bool uses_perf = false;

    settings->counter_count = counters ? counters_count(counters) : 0;
    for (uint32_t i = 0; i < settings->counter_count; i++) {
        settings->counter_kinds[i] = kinds[counters_source(counters, i)];
        uses_perf |= settings->counter_kinds[i] == READ_PERF;
    }
    return uses_perf;
}

static int fill_counters(struct tracer_bpf *skeleton, const struct counters *counters)
{
    for (uint32_t i = 0; counters && i < counters_count(counters); i++) {
        for (int cpu = 0; cpu < libbpf_num_possible_cpus(); cpu++) {
            uint32_t key = (uint32_t)cpu * MAX_COUNTERS + i;
            int fd =
                counters_source(counters, i) == COUNTER_PERF ? counters_fd(counters, i, cpu) : -1;

            if (fd >= 0 && bpf_map_update_elem(bpf_map__fd(skeleton->maps.counters), &key, &fd, 0))
                return -errno;
        }
    }
    return 0;
}

static bool keep_link(struct programs *programs, struct bpf_link *link)
{
    if (link)
        vec_push(&programs->links, link);
    return link;
}

static int attach_tracepoints(struct programs *programs, struct error *err)
{
    struct bpf_program *program, *before_memory_goes = programs->skeleton->progs.before_memory_goes;

    bpf_object__for_each_program(program, programs->skeleton->obj)
    {
        if (bpf_program__autoload(program) && bpf_program__type(program) == BPF_PROG_TYPE_TRACING &&
            !keep_link(programs, bpf_program__attach(program)))
            return error_set(err, -errno, "cannot attach to %s: %s; see scopetop doctor",
                             bpf_program__section_name(program), strerror(errno));
        if (bpf_program__autoload(program) && program == programs->skeleton->progs.list_links)
            programs->link_lister = *vec_last(&programs->links);
    }
    programs->drains_at_exit =
        !bpf_program__autoload(before_memory_goes) ||
        (keep_link(programs,
                   bpf_program__attach_kprobe(before_memory_goes, 0, "exit_mm_release")) &&
         keep_link(programs, bpf_program__attach_kprobe(before_memory_goes, 0, "exec_mm_release")));

    static const char *const calls[] = {"mmap", "mprotect", "munmap", "mremap"};
    program = programs->skeleton->progs.on_mapping_call;
    for (size_t i = 0; bpf_program__autoload(program) && i < ARRAY_LEN(calls); i++)
        keep_link(programs, bpf_program__attach_ksyscall(program, calls[i], NULL));
    return 0;
}

static struct bpf_program *perf_program(const struct tracer_bpf *skeleton, bool sleepable)
{
    return sleepable ? skeleton->progs.hit_perf_sleepable : skeleton->progs.hit_perf;
}

int programs_load(struct programs *programs, const struct program_options *options,
                  struct error *err)
{
    struct settings settings = options->settings;
    struct stat namespace;

    if (!getenv("SCOPETOP_DEBUG"))
        libbpf_set_print(NULL);
    struct tracer_bpf *skeleton = programs->skeleton = tracer_bpf__open();
    if (!skeleton)
        return error_set(err, -errno, "cannot open the BPF programs: %s", strerror(errno));

    bool uses_perf = describe_counters(options->counters, &settings);
    if (!stat("/proc/self/ns/pid", &namespace) && namespace.st_ino != FIRST_PID_NAMESPACE)
        settings.pid_namespace = (uint32_t) namespace.st_ino;
    settings.page_bytes = (uint32_t)getpagesize();
    skeleton->rodata->settings = settings;

    struct bpf_program *multi[] = {skeleton->progs.hit_multi, skeleton->progs.hit_multi_sleepable};
    bool sleepable = !uses_perf && feature_available(FEATURE_SLEEPABLE);
    bool has_multi = feature_available(FEATURE_UPROBE_MULTI);

    bpf_program__set_autoload(multi[!sleepable], false);
    bpf_program__set_autoload(perf_program(skeleton, !sleepable), false);
    bpf_program__set_autoload(multi[sleepable], has_multi);
    bpf_program__set_autoload(perf_program(skeleton, sleepable), !has_multi);
    bpf_program__set_autoload(skeleton->progs.list_links, has_multi);
    bpf_program__set_expected_attach_type(multi[sleepable], LINK_ATTACH_UPROBE_MULTI);
    choose_hooks(skeleton, settings.batch);

    sampler_leave_out(skeleton);

    struct bpf_map *rings[MAX_RINGS] = {
        skeleton->maps.ring0, skeleton->maps.ring1, skeleton->maps.ring2, skeleton->maps.ring3,
        skeleton->maps.ring4, skeleton->maps.ring5, skeleton->maps.ring6, skeleton->maps.ring7};
    for (uint32_t i = 0; i < settings.ring_count; i++)
        bpf_map__set_max_entries(rings[i], (uint32_t)options->ring_bytes);
    /* Megabytes that a few processes do not need. Entries are added only where a thread forks. */
    bpf_map__set_map_flags(skeleton->maps.targets, BPF_F_NO_PREALLOC);
    bpf_map__set_max_entries(skeleton->maps.counters,
                             (uint32_t)libbpf_num_possible_cpus() * MAX_COUNTERS);
    if (!settings.batch)
        bpf_map__set_max_entries(skeleton->maps.retired, 1);

    int result = tracer_bpf__load(skeleton);
    if (result == -ENOMEM)
        return error_set(err, result, "no memory for the BPF maps; try a smaller --buffer");
    if (result)
        return error_set(err, result,
                         "the kernel refused the BPF programs: %s; see scopetop doctor, or set "
                         "SCOPETOP_DEBUG=1 for the verifier's log",
                         strerror(-result));
    if ((result = fill_counters(skeleton, options->counters)))
        return error_set(err, result, "cannot hand the counters to BPF: %s", strerror(-result));

    programs->switches = &skeleton->bss->switches;
    programs->site_hits = skeleton->bss->site_hits;
    programs->multi_fd = has_multi ? bpf_program__fd(multi[sleepable]) : -1;
    programs->sleepable = sleepable;
    programs->notices_fd = bpf_map__fd(skeleton->maps.notices);
    programs->notices_bytes = bpf_map__max_entries(skeleton->maps.notices);
    for (uint32_t i = 0; i < MAX_RINGS; i++)
        programs->ring_fds[i] = bpf_map__fd(rings[i]);
    return attach_tracepoints(programs, err);
}

int programs_load_sampler(struct programs *programs, enum stack_mode mode, struct error *err)
{
    struct btf *btf = btf__load_vmlinux_btf();
    bool has_resume_tracepoint = tracepoint_arguments(btf, "sched_exit_tp");

    btf__free(btf);
    return sampler_load(&programs->sampler, programs->skeleton, mode, has_resume_tracepoint, err);
}

int programs_perf_fd(struct programs *programs)
{
    if (programs->multi_fd >= 0 && !programs->later_skeleton) {
        struct tracer_bpf *skeleton = skeleton_open_beside(programs->skeleton);

        if (!skeleton)
            return -errno;
        bpf_program__set_autoload(perf_program(skeleton, programs->sleepable), true);
        int result = skeleton_load_beside(skeleton, programs->skeleton, NULL);
        if (result) {
            tracer_bpf__destroy(skeleton);
            return result;
        }
        programs->later_skeleton = skeleton;
    }
    return bpf_program__fd(
        perf_program(programs->later_skeleton ?: programs->skeleton, programs->sleepable));
}

static void stop_timer(struct programs *programs)
{
    vec_each (fd, &programs->timer_fds)
        close(*fd);
    vec_free(&programs->timer_fds);
}

void programs_free(struct programs *programs)
{
    stop_timer(programs);
    sampler_free(&programs->sampler);
    vec_each (link, &programs->links)
        bpf_link__destroy(*link);
    vec_free(&programs->links);
    tracer_bpf__destroy(programs->later_skeleton);
    tracer_bpf__destroy(programs->skeleton);
    programs->skeleton = programs->later_skeleton = NULL;
}

/* cpu-clock even where there is a PMU: cycles would take a counter from -e, and its interrupt is an
 * NMI, where a thread's state cannot be allocated. */
int programs_set_timer(struct programs *programs, uint32_t hz, struct error *err)
{
    struct perf_event_attr attr = {.size = sizeof attr,
                                   .type = PERF_TYPE_SOFTWARE,
                                   .config = PERF_COUNT_SW_CPU_CLOCK,
                                   .sample_period = hz ? NS_PER_S / hz : 0,
                                   .exclude_idle = 1};
    int program_fd =
        programs->sampler.timer_program_fd ?: bpf_program__fd(programs->skeleton->progs.on_timer);

    stop_timer(programs);
    for (int cpu = 0; hz && cpu < libbpf_num_possible_cpus(); cpu++) {
        int fd = perf_open(&attr, -1, cpu);

        if (fd == -ENODEV)
            continue; /* offline */
        if (fd >= 0)
            vec_push(&programs->timer_fds, fd);
        if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_BPF, program_fd))
            return error_set(err, -errno, "cannot start a timer on CPU %d: %s; see scopetop doctor",
                             cpu, strerror(errno));
    }
    return 0;
}

int programs_set_spec(struct programs *programs, uint32_t index, const struct probe_spec *spec)
{
    struct probe_spec own = *spec;

    own.flags |= PROBE_IN_REGISTERS;
    for (uint32_t i = 0; i < spec->operand_count; i++)
        if (!operand_is_register(spec, i) || spec->args[i].base >= PROBE_LOW_REGISTERS)
            own.flags &= ~PROBE_IN_REGISTERS;
    return bpf_map_update_elem(bpf_map__fd(programs->skeleton->maps.specs), &index, &own, BPF_ANY);
}

static int targets_fd(const struct programs *programs)
{
    return bpf_map__fd(programs->skeleton->maps.targets);
}

int programs_add_target(struct programs *programs, pid_t pid)
{
    int result = bpf_map_update_elem(targets_fd(programs), &pid, &(struct target){0}, BPF_NOEXIST);

    return result == -EEXIST ? 0 : result;
}

void programs_set_anchor(struct programs *programs, pid_t pid, pid_t tid)
{
    struct target target;

    if (bpf_map_lookup_elem(targets_fd(programs), &pid, &target) ||
        target.anchor_tid == (uint32_t)tid)
        return;
    target.anchor_tid = (uint32_t)tid;
    bpf_map_update_elem(targets_fd(programs), &pid, &target, BPF_EXIST);
}

void programs_remove_target(struct programs *programs, pid_t pid)
{
    if (!bpf_map_delete_elem(targets_fd(programs), &pid))
        programs->switches->target_epoch++;
}

bool programs_has_target(struct programs *programs, pid_t pid)
{
    return !bpf_map_lookup_elem(targets_fd(programs), &pid, &(struct target){0});
}

void programs_unwatch(struct programs *programs, pid_t pid)
{
    bpf_map_delete_elem(bpf_map__fd(programs->skeleton->maps.watched), &pid);
}

uint64_t programs_find_inode(struct programs *programs, const void *address)
{
    int program_fd = bpf_program__fd(programs->skeleton->progs.identify);
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &address, .ctx_size_in = sizeof address);

    /* It cannot wait for the lock on our mappings, which another thread may hold. */
    for (int i = 0; i < FIND_INODE_TRIES && !bpf_prog_test_run_opts(program_fd, &run); i++) {
        if ((int)run.retval != -EBUSY)
            return programs->switches->found_inode;
        usleep(1000);
    }
    return 0;
}

void programs_guard_file(struct programs *programs, uint64_t inode, uint32_t index)
{
    int map_fd = bpf_map__fd(programs->skeleton->maps.probed_inodes);

    if (inode && index)
        bpf_map_update_elem(map_fd, &inode, &index, BPF_ANY);
    else
        bpf_map_delete_elem(map_fd, &inode);
}

/* A walk starts over when its key is deleted under it, so keys may repeat, and it needs a bound. */
static void list_keys(int map_fd, struct pids *keys)
{
    pid_t key;

    for (const pid_t *previous = NULL;
         keys->count < 4 * MAX_PROCESSES && !bpf_map_get_next_key(map_fd, previous, &key);
         previous = vec_last(keys))
        vec_push(keys, key);
}

void programs_list_targets(struct programs *programs, struct pids *pids)
{
    list_keys(targets_fd(programs), pids);
}

void programs_take_gaps(struct programs *programs, bool all, struct thread_gaps *gaps)
{
    int map_fd = bpf_map__fd(programs->skeleton->maps.gaps);
    struct pids tids = {0};

    list_keys(map_fd, &tids);
    vec_each (tid, &tids) {
        struct thread_gap taken = {.tid = (uint32_t)*tid};

        if (!bpf_map_lookup_elem(map_fd, tid, &taken.gap) && (all || taken.gap.ended) &&
            !bpf_map_delete_elem(map_fd, tid))
            vec_push(gaps, taken);
    }
    vec_free(&tids);
}
