#include "linux/features.h"

#include "base/mem.h"
#include "linux/bpf/links.h"
#include "linux/proc.h"
#include "linux/remote/store_trial.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <mntent.h>
#include <sched.h>
#include <string.h>
#include <strings.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#define WITHOUT "SCOPETOP_WITHOUT"
#define UPROBE_TYPE_PATH "/sys/bus/event_source/devices/uprobe/type"

/* What it takes to load the programs and trace a small one. */
#define LEAST_DESCRIPTORS 120
#define DESCRIPTORS_A_CPU 3

/* Debian 12's headers predate uprobe_multi. */
#define ATTACH_UPROBE_MULTI 48

struct multi_link_attr {
    uint32_t prog_fd, target_fd, attach_type, flags;
    uint64_t path, offsets, ref_ctr_offsets, cookies;
    uint32_t count, multi_flags, pid, unused;
};

static bool list_has(const char *list, const char *separators, const char *word)
{
    while (list && *list) {
        size_t length = strcspn(list, separators);

        if (length == strlen(word) && strncasecmp(list, word, length) == 0)
            return true;
        list += length + strspn(list + length, separators);
    }
    return false;
}

/* The first line that starts with `prefix`, or NULL. */
static char *find_line(const char *path, const char *prefix)
{
    AUTO_FCLOSE FILE *file = fopen(path, "re");
    char *line = NULL;
    size_t size = 0;

    while (file && getline(&line, &size, file) > 0)
        if (strncmp(line, prefix, strlen(prefix)) == 0)
            return line;
    free(line);
    return NULL;
}

/* A uprobe program that calls `helper`, unless that is 0. A read gets a word of the stack to fill;
 * any other helper gets the context. */
static int load_program(int helper, uint32_t flags, int attach_type)
{
    const struct bpf_insn nothing = {.code = BPF_JMP | BPF_JA};
    const struct bpf_insn code[] = {
        {.code = BPF_ALU64 | BPF_MOV | BPF_X, .dst_reg = BPF_REG_4, .src_reg = BPF_REG_10},
        {.code = BPF_ALU64 | BPF_ADD, .dst_reg = BPF_REG_4, .imm = -8},
        {.code = BPF_ALU64 | BPF_MOV | BPF_X,
         .dst_reg = BPF_REG_1,
         .src_reg = helper == BPF_FUNC_probe_read_kernel ? BPF_REG_4 : BPF_REG_1},
        {.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_2, .imm = 8},
        {.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_3},
        helper ? (struct bpf_insn){.code = BPF_JMP | BPF_CALL, .imm = helper} : nothing,
        {.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0},
        {.code = BPF_JMP | BPF_EXIT},
    };
    LIBBPF_OPTS(bpf_prog_load_opts, options, .prog_flags = flags,
                .expected_attach_type = attach_type);

    return bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "Dual MIT/GPL", code, ARRAY_LEN(code),
                         &options);
}

static bool loads(int helper, uint32_t flags)
{
    AUTO_CLOSE int program = load_program(helper, flags, 0);

    return program >= 0;
}

/* 0 or an errno. The event is for the calling thread. */
static int try_perf_event(struct perf_event_attr attr)
{
    attr.size = sizeof attr;
    attr.disabled = 1;

    AUTO_CLOSE int fd = perf_open(&attr, 0, -1);
    return fd < 0 ? -fd : 0;
}

/* The errno. A directory cannot be probed, so this never attaches anything. */
static int link_to_directory(int program, pid_t pid)
{
    const uint64_t offset = 0;
    struct multi_link_attr attr = {
        .prog_fd = program,
        .attach_type = ATTACH_UPROBE_MULTI,
        .path = (uintptr_t) "/",
        .offsets = (uintptr_t)&offset,
        .count = 1,
        .pid = pid,
    };
    AUTO_CLOSE int link = (int)syscall(SYS_bpf, BPF_LINK_CREATE, &attr, sizeof attr);

    return link < 0 ? errno : 0;
}

static bool probe_bpf(void)
{
    return loads(0, 0);
}

static bool probe_btf(void)
{
    return access("/sys/kernel/btf/vmlinux", F_OK) == 0;
}

static bool probe_uprobes(void)
{
    return access(UPROBE_TYPE_PATH, F_OK) == 0;
}

static bool probe_cookies(void)
{
    return loads(BPF_FUNC_get_attach_cookie, 0);
}

static bool probe_kernel_read(void)
{
    return loads(BPF_FUNC_probe_read_kernel, 0);
}

static bool probe_find_vma(void)
{
    return libbpf_probe_bpf_helper(BPF_PROG_TYPE_RAW_TRACEPOINT, BPF_FUNC_find_vma, NULL) > 0;
}

static bool probe_uprobe_multi(void)
{
    AUTO_CLOSE int program = load_program(0, 0, ATTACH_UPROBE_MULTI);

    /* The first versions filtered by thread. The fix also refuses a negative pid, and does so
     * before it looks at the path. */
    return program >= 0 && link_to_directory(program, 0) == EBADF &&
           link_to_directory(program, -1) == EINVAL;
}

static bool probe_uprobe_perf(void)
{
    AUTO_FREE char *type = find_line(UPROBE_TYPE_PATH, "");

    /* Privilege is checked before the path, which is no regular file. */
    return type && try_perf_event((struct perf_event_attr){.type = strtoul(type, NULL, 10),
                                                           .config1 = (uintptr_t) "/"}) == EINVAL;
}

static bool probe_perf_events(void)
{
    struct perf_event_attr attr = {.size = sizeof attr,
                                   .type = PERF_TYPE_SOFTWARE,
                                   .config = PERF_COUNT_SW_DUMMY,
                                   .disabled = 1};
    AUTO_CLOSE int fd = perf_open(&attr, -1, sched_getcpu());

    return fd >= 0;
}

static bool probe_sleepable(void)
{
    return loads(0, BPF_F_SLEEPABLE);
}

static bool probe_tsc(void)
{
    AUTO_FREE char *source =
        find_line("/sys/devices/system/clocksource/clocksource0/current_clocksource", "");

    if (list_has(source, "\n", "tsc") || list_has(source, "\n", "arch_sys_counter"))
        return true;
    if (!list_has(source, "\n", "kvm-clock"))
        return false;

    AUTO_FREE char *flags = find_line("/proc/cpuinfo", "flags");
    return list_has(flags, " \n", "constant_tsc") && list_has(flags, " \n", "nonstop_tsc");
}

static bool probe_nothing(void)
{
    return true;
}

static bool probe_pmu(void)
{
    return try_perf_event((struct perf_event_attr){.type = PERF_TYPE_HARDWARE,
                                                   .config = PERF_COUNT_HW_CPU_CYCLES,
                                                   .exclude_kernel = 1,
                                                   .exclude_guest = 1}) == 0;
}

static bool probe_cgroup2(void)
{
    AUTO_FCLOSE FILE *mounts = fopen("/proc/self/mounts", "re");
    struct mntent entry;
    char text[4096];

    while (mounts && getmntent_r(mounts, &entry, text, sizeof text))
        if (strcmp(entry.mnt_type, "cgroup2") == 0)
            return true;
    return false;
}

static const struct {
    bool (*probe)(void);
    struct feature_info info;
} features[FEATURE_COUNT] = {
    [FEATURE_BPF] = {probe_bpf,
                     {"bpf", "loading tracing programs",
                      "run as root or with CAP_BPF and CAP_PERFMON, on a kernel with "
                      "CONFIG_BPF_EVENTS",
                      .required = true}},
    [FEATURE_BTF] = {probe_btf,
                     {"btf", "BTF, the description of the kernel's types",
                      "use a kernel built with CONFIG_DEBUG_INFO_BTF=y, and mount /sys so that "
                      "/sys/kernel/btf/vmlinux shows",
                      .required = true}},
    [FEATURE_UPROBES] = {probe_uprobes,
                         {"uprobes", "probes in user space",
                          "use a kernel built with CONFIG_UPROBE_EVENTS=y", .required = true}},
    [FEATURE_COOKIES] = {probe_cookies,
                         {"cookies", "BPF attach cookies",
                          "the kernel is too old; upgrade to Linux 5.15 or later", .required = true,
                          .privileged = true}},
    [FEATURE_KERNEL_READ] = {probe_kernel_read,
                             {"kernel_read", "reading task state from BPF",
                              "boot with lockdown=integrity rather than lockdown=confidentiality",
                              .required = true, .privileged = true}},
    [FEATURE_UPROBE_MULTI] = {probe_uprobe_multi,
                              {"uprobe_multi", "many probes on one link",
                               "detaching takes about 0.1 s for each probe; Linux 6.10 or later "
                               "removes them all at once",
                               .privileged = true}},
    [FEATURE_UPROBE_PERF] = {probe_uprobe_perf,
                             {"uprobe_perf", "probes as perf events",
                              "needed only without uprobe_multi; run as root or with CAP_SYS_ADMIN",
                              .privileged = true}},
    [FEATURE_PERF_EVENTS] = {probe_perf_events,
                             {"perf_events", "stacks, batched markers, seeing new code at once",
                              "add CAP_SYS_ADMIN where kernel.perf_event_paranoid is above 2, as "
                              "on Debian and Ubuntu, and let any seccomp filter allow "
                              "perf_event_open",
                              .privileged = true}},
    [FEATURE_SLEEPABLE] = {probe_sleepable,
                           {"sleepable", "reading text that is not paged in",
                            "such an argument is reported as missing; Linux 6.0 or later reads it",
                            .privileged = true}},
    [FEATURE_FIND_VMA] = {probe_find_vma,
                          {"find_vma", "guarding programs that move their code",
                           "trace one that copies its code to huge pages only once it has started; "
                           "Linux 5.17 or later guards it",
                           .privileged = true}},
    [FEATURE_TSC] = {probe_tsc,
                     {"tsc", "batched markers, timed by the cycle counter",
                      "every marker traps, which costs more; the kernel's clock source must be "
                      "tsc, arch_sys_counter, or kvm-clock with an invariant TSC",
                      .required = false}},
    [FEATURE_CODE_WRITES] = {store_trial_verdict,
                             {"code_writes", "--patch",
                              "functions keep their uprobes; the kernel must let /proc/PID/mem "
                              "write to code, which proc_mem.force_override may forbid, and must "
                              "copy eight bytes in one store",
                              .required = false}},
    [FEATURE_TIERS] = {probe_nothing,
                       {"tiers", "cheaper exit probes for hot functions", "unset " WITHOUT,
                        .required = false}},
    [FEATURE_CALIBRATION] = {probe_nothing,
                             {"calibration", "the measured cost of a probe", "unset " WITHOUT,
                              .required = false}},
    [FEATURE_PMU] = {probe_pmu,
                     {"pmu", "hardware counters",
                      "times and software counters still work; in a virtual machine, enable the "
                      "virtual PMU or use a bare-metal host",
                      .privileged = true}},
    [FEATURE_CGROUP2] = {probe_cgroup2,
                         {"cgroup2", "--cgroup", "mount the cgroup2 file system, or use -p",
                          .required = false}},
};

const struct feature_info *feature_info(enum feature feature)
{
    return &features[feature].info;
}

bool feature_forced_off(enum feature feature)
{
    return list_has(getenv(WITHOUT), ", ", features[feature].info.name);
}

bool feature_available(enum feature feature)
{
    return !feature_forced_off(feature) && features[feature].probe();
}

bool features_has_capability(int capability)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {{0}};

    return syscall(SYS_capget, &header, sets) == 0 &&
           (sets[capability / 32].effective >> (capability % 32) & 1);
}

static int check_without(struct error *err)
{
    AUTO_FREE char *list = mem_strdup(getenv(WITHOUT));

    for (char *rest = list, *word; (word = strsep(&rest, ", "));) {
        bool known = !*word;

        for (size_t i = 0; i < FEATURE_COUNT; i++)
            known |= strcasecmp(word, features[i].info.name) == 0;
        if (!known)
            return error_set(err, -EINVAL,
                             WITHOUT " names no feature '%.64s'; 'scopetop doctor' lists them",
                             word);
    }
    return 0;
}

static int explain_refusal(struct error *err)
{
    bool admin = features_has_capability(CAP_SYS_ADMIN);
    bool bpf = admin || features_has_capability(CAP_BPF);
    bool perfmon = admin || features_has_capability(CAP_PERFMON);

    if (!bpf || !perfmon)
        return error_set(err, -EPERM,
                         "no permission to trace: missing %s%s%s; run as root (with sudo), or "
                         "grant the capabilities that 'scopetop doctor' lists",
                         bpf ? "" : "CAP_BPF", bpf || perfmon ? "" : " and ",
                         perfmon ? "" : "CAP_PERFMON");

    AUTO_CLOSE int program = load_program(0, 0, 0);
    if (program != -EPERM && program != -EACCES)
        return 0;
    return error_set(err, -EPERM,
                     "no permission to trace: the kernel refuses BPF in spite of CAP_BPF and "
                     "CAP_PERFMON, as it does in a user namespace or under seccomp; run as root on "
                     "the host, or in a privileged container");
}

struct rlimit features_raise_descriptor_limit(void)
{
    struct rlimit given = {0};

    getrlimit(RLIMIT_NOFILE, &given);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){given.rlim_max, given.rlim_max});
    return given;
}

static int check_descriptors(struct error *err)
{
    unsigned long least = LEAST_DESCRIPTORS + DESCRIPTORS_A_CPU * sysconf(_SC_NPROCESSORS_CONF);
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) || limit.rlim_cur >= least)
        return 0;
    return error_set(err, -EMFILE,
                     "only %lu files may be open, and tracing needs at least %lu; raise the limit "
                     "with ulimit -n, or LimitNOFILE in a systemd unit",
                     (unsigned long)limit.rlim_cur, least);
}

int features_require(struct error *err)
{
    int status = check_without(err) ?: check_descriptors(err) ?: proc_check_mount(err);
    struct utsname system = {0};

    if (status == 0 && !probe_bpf())
        status = explain_refusal(err);
    if (status < 0)
        return status;

    uname(&system);
    for (enum feature feature = 0; feature < FEATURE_COUNT; feature++) {
        const struct feature_info *info = feature_info(feature);

        if (info->required && !feature_available(feature))
            return error_set(err, -EOPNOTSUPP, "Linux %s does not offer %s%s: %s", system.release,
                             info->gives, feature_forced_off(feature) ? " (" WITHOUT ")" : "",
                             info->remedy);
    }
    if (feature_available(FEATURE_UPROBE_MULTI) || feature_available(FEATURE_UPROBE_PERF))
        return 0;
    return error_set(err, -EPERM,
                     "no permission to trace: on a kernel without uprobe_multi, probes need %s",
                     features_has_capability(CAP_SYS_ADMIN)
                         ? "perf_event_open, which is refused; let any seccomp filter allow it"
                         : "CAP_SYS_ADMIN; run as root (with sudo)");
}
