/* Counters on made-up machines: a sysfs in a temporary folder and a stand-in for perf. */
#include "base/mem.h"
#include "linux/counters/event.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <linux/perf_event.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>

#include <cmocka.h>

#define CPUS 6
#define PMU "bus/event_source/devices/"

struct machine {
    char sysfs[64];
    int (*refuse)(const struct perf_event_attr *attr, int cpu);
    struct perf_event_attr opened[CPUS]; /* the last on each */
    struct counters *counters;
    struct error err;
};

static void put(const struct machine *machine, const char *name, const char *text)
{
    AUTO_FREE char *path = mem_printf("%s/%s", machine->sysfs, name);

    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }

    AUTO_FCLOSE FILE *file = fopen(path, "w");
    assert_non_null(file);
    fprintf(file, "%s\n", text);
}

static int set_up(void **state)
{
    struct machine *machine =
        mem_copy(&(struct machine){.sysfs = "/tmp/scopetop-sysfs-XXXXXX"}, sizeof *machine);

    assert_non_null(mkdtemp(machine->sysfs));
    put(machine, "devices/system/cpu/online", "0-1,3-5");
    put(machine, PMU "software/type", "1");
    put(machine, PMU "uncore_imc/type", "17");
    put(machine, PMU "uncore_imc/cpumask", "0");
    *state = machine;
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static int tear_down(void **state)
{
    AUTO_FREE struct machine *machine = *state;

    counters_free(machine->counters);
    unsetenv("LIBPFM_FORCE_PMU");
    return nftw(machine->sysfs, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static struct machine *plain_machine(void **state)
{
    put(*state, PMU "cpu/type", "4");
    put(*state, PMU "cpu/format/event", "config:0-7,32-35");
    put(*state, PMU "cpu/format/umask", "config:8-15");
    put(*state, PMU "cpu/format/edge", "config:18");
    put(*state, PMU "cpu/format/ldlat", "config1:0-15");
    put(*state, PMU "cpu/events/mem-loads", "event=0xcd,umask=0x1,ldlat=3");
    return *state;
}

static struct machine *hybrid_machine(void **state)
{
    put(*state, PMU "cpu_core/type", "4");
    put(*state, PMU "cpu_core/cpus", "0-3");
    put(*state, PMU "cpu_atom/type", "10");
    put(*state, PMU "cpu_atom/cpus", "4-5");
    put(*state, PMU "cpu_atom/format/event", "config:0-7");
    return *state;
}

static int mock_open(void *context, const struct perf_event_attr *attr, int cpu)
{
    struct machine *machine = context;
    int refusal = machine->refuse ? machine->refuse(attr, cpu) : 0;

    assert_int_not_equal(cpu, 2);
    if (refusal)
        return -refusal;
    machine->opened[cpu] = *attr;
    return open("/dev/null", O_RDONLY | O_CLOEXEC);
}

static int try_list(struct machine *machine, const char *list)
{
    const struct counter_host host = {machine->sysfs, mock_open, machine};

    counters_free(machine->counters);
    machine->counters = NULL;
    memset(machine->opened, 0, sizeof machine->opened);
    return counters_open_on(&host, list, &machine->counters, &machine->err);
}

static const struct counters *open_list(struct machine *machine, const char *list)
{
    if (try_list(machine, list) < 0)
        fail_msg("%s: %s", list, machine->err.text);
    return machine->counters;
}

static void assert_has(const char *text, const char *part)
{
    if (!text || !strstr(text, part))
        fail_msg("'%s' is not in '%s'", part, text ? text : "(nothing)");
}

static void names_encode_as_perf_does(void **state)
{
    static const struct {
        const char *name;
        uint64_t type, config, config1;
        bool user, kernel;
    } cases[] = {
        {"cycles", 0, 0, 0, true, false},
        {"INSTRUCTIONS:k", 0, 1, 0, false, true},
        {"branch-misses:uk", 0, 5, 0, true, true},
        {"branches:u:k", 0, 4, 0, true, true},
        {"l1-dcache-load-misses", 3, 0x10000, 0, true, false},
        {"LLC-stores:u", 3, 0x102, 0, true, false},
        {"dTLB-prefetch-misses", 3, 0x10203, 0, true, false},
        {"r01c2", 4, 0x1c2, 0, true, false},
        {"r0x1C2:k", 4, 0x1c2, 0, false, true},
        {"cpu/event=0x1c0,umask=2,edge/k", 4, 0x1000402c0, 0, false, true},
        {"cpu/mem-loads,ldlat=30/", 4, 0x1cd, 30, true, false},
        {"mem-loads", 4, 0x1cd, 3, true, false},
        {"page-faults:u", 1, 2, 0, true, false},
        {"migrations", 1, 4, 0, true, true},
    };
    struct machine *machine = plain_machine(state);

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        const struct counters *counters = open_list(machine, cases[i].name);
        const struct perf_event_attr *attr = &machine->opened[5];

        assert_int_equal(counters_count(counters), 1);
        assert_string_equal(counters_info(counters, 0).name, cases[i].name);
        assert_int_equal(counters_source(counters, 0), COUNTER_PERF);
        assert_int_equal(attr->type, cases[i].type);
        assert_int_equal(attr->config, cases[i].config);
        assert_int_equal(attr->config1, cases[i].config1);
        assert_int_equal(attr->exclude_user, !cases[i].user);
        assert_int_equal(attr->exclude_kernel, !cases[i].kernel);
        assert_int_equal(attr->read_format,
                         PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING);
        assert_null(counters_warning(counters));
    }
}

static void task_counters_open_nothing(void **state)
{
    const struct counters *counters =
        open_list(*state, " page-faults, minor-faults major-faults,,cs,CS,");
    const enum counter_source sources[] = {COUNTER_FAULTS, COUNTER_MINOR_FAULTS,
                                           COUNTER_MAJOR_FAULTS, COUNTER_SWITCHES};

    assert_int_equal(counters_count(counters), ARRAY_LEN(sources));
    for (uint32_t i = 0; i < ARRAY_LEN(sources); i++) {
        assert_int_equal(counters_source(counters, i), sources[i]);
        assert_int_equal(counters_fd(counters, i, 0), -1);
    }
    assert_null(counters_warning(counters));
}

static void default_is_eight_on_online_cpus(void **state)
{
    const struct counters *counters = open_list(plain_machine(state), "cycles,default");

    assert_int_equal(counters_count(counters), 8);
    for (uint32_t i = 0; i < 8; i++)
        for (int cpu = -1; cpu <= CPUS; cpu++)
            assert_int_equal(counters_fd(counters, i, cpu) >= 0,
                             cpu >= 0 && cpu < CPUS && cpu != 2);
    assert_string_equal(counters_info(open_list(*state, "default:k"), 7).name, "LLC-load-misses:k");
}

static void mistakes_are_explained(void **state)
{
    static const char *const cases[][2] = {
        {"cylces", "did you mean 'cycles'?"},
        {"branch_misses:u", "did you mean 'branch-misses'?"},
        {"defualt", "did you mean 'default'?"},
        {"zzzzzzzz", "unknown event 'zzzzzzzz'; 'scopetop doctor'"},
        {"r12345678901234567", "unknown event"},
        {"cycles:pp", "the modifiers are"},
        {"cycles:", "the modifiers are"},
        {"{cycles,instructions}", "braces"},
        {" , ", "no event is named"},
        {"cpu/event=1", "PMU/TERMS/"},
        {"cpu/umask=256/", "fits in config:8-15"},
        {"cpu/umask=x/", "takes a number"},
        {"cpu/nothing=1/", "'nothing' is in neither"},
        {"default,r1,r2,r3,r4,r5", "'r5' is past the limit of 12"},
    };
    struct machine *machine = plain_machine(state);
    AUTO_FREE char *long_name = mem_printf("%0300d", 0);

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        assert_int_equal(try_list(machine, cases[i][0]), -EINVAL);
        assert_has(machine->err.text, cases[i][1]);
    }
    assert_int_equal(try_list(machine, long_name), -EINVAL);
    assert_has(machine->err.text, "longer than 255");
}

static int refuse_cache(const struct perf_event_attr *attr, int cpu)
{
    (void)cpu;
    return attr->type == PERF_TYPE_HW_CACHE ? ENOENT : 0;
}

static void a_missing_event_leaves_the_rest(void **state)
{
    struct machine *machine = plain_machine(state);

    machine->refuse = refuse_cache;

    const struct counters *counters = open_list(machine, "LLC-loads,cycles,LLC-load-misses");
    assert_int_equal(counters_source(counters, 0), COUNTER_MISSING);
    assert_non_null(counters_info(counters, 0).missing);
    assert_int_equal(counters_source(counters, 1), COUNTER_PERF);
    assert_null(counters_info(counters, 1).missing);
    assert_string_equal(counters_warning(counters),
                        "cannot count LLC-loads, LLC-load-misses: this CPU has no such event");
}

static int refuse_hardware(const struct perf_event_attr *attr, int cpu)
{
    (void)cpu;
    return attr->type == PERF_TYPE_SOFTWARE ? 0 : ENOENT;
}

static void no_pmu_is_one_line(void **state)
{
    struct machine *machine = *state;

    machine->refuse = refuse_hardware;

    const struct counters *counters = open_list(machine, "cycles,cpu-clock,cpu/event=1/,r1");
    assert_int_equal(counters_source(counters, 1), COUNTER_PERF);
    assert_string_equal(counters_warning(counters),
                        "cannot count cycles, cpu/event=1/, r1: this machine has no hardware PMU, "
                        "as is usual in a virtual machine");
}

static void hybrid_cores_use_their_own_pmu(void **state)
{
    struct machine *machine = hybrid_machine(state);

    assert_null(counters_warning(open_list(machine, "instructions")));
    assert_int_equal(machine->opened[3].config, UINT64_C(4) << 32 | 1);
    assert_int_equal(machine->opened[4].config, UINT64_C(10) << 32 | 1);

    assert_null(counters_warning(open_list(machine, "rc0")));
    assert_int_equal(machine->opened[3].type, 4);
    assert_int_equal(machine->opened[4].type, 10);

    const struct counters *counters = open_list(machine, "cpu_atom/event=0xc0/");
    assert_int_equal(counters_fd(counters, 0, 3), -1);
    assert_true(counters_fd(counters, 0, 4) >= 0);
    assert_null(counters_info(counters, 0).missing);
    assert_has(counters_warning(counters), "only some CPUs");
}

static int refuse_extended_type(const struct perf_event_attr *attr, int cpu)
{
    (void)cpu;
    return attr->config >> 32 ? ENOENT : 0;
}

static void hybrid_without_extended_types(void **state)
{
    struct machine *machine = hybrid_machine(state);

    machine->refuse = refuse_extended_type;
    assert_null(counters_warning(open_list(machine, "instructions")));
    assert_int_equal(machine->opened[4].config, 1);
}

static int run_out(const struct perf_event_attr *attr, int cpu)
{
    return attr->config == 1 && cpu == 4 ? EMFILE : 0;
}

static int open_descriptors(void)
{
    int count = 0;

    for (int fd = 0; fd < 256; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

static void a_failure_closes_everything(void **state)
{
    struct machine *machine = plain_machine(state);
    int before = open_descriptors();

    machine->refuse = run_out;
    assert_int_equal(try_list(machine, "cycles,instructions"), -EMFILE);
    assert_has(machine->err.text, "ulimit -n");
    assert_int_equal(open_descriptors(), before);
}

static void vendor_names(void **state)
{
#ifdef __x86_64__
    struct machine *machine = plain_machine(state);

    setenv("LIBPFM_FORCE_PMU", "skl", 1);
    open_list(machine, "mem_load_retired.l1_miss:k");
    assert_int_equal(machine->opened[0].type, PERF_TYPE_RAW);
    assert_int_equal(machine->opened[0].config & 0xffff, 0x08d1);
    assert_true(machine->opened[0].exclude_user && !machine->opened[0].exclude_kernel);

    assert_int_equal(try_list(machine, "MEM_LOAD_RETIERD:L1_MISS"), -EINVAL);
    assert_has(machine->err.text, "did you mean 'MEM_LOAD_RETIRED'?");
    assert_int_equal(try_list(machine, "MEM_LOAD_RETIRED:L9_MISS"), -EINVAL);
    assert_has(machine->err.text, "UNIT_MASK");

    /* The Pentium 4's. */
    assert_has(counters_warning(open_list(machine, "global_power_events:RUNNING")),
               "no such event");
#else
    (void)state;
    print_message("libpfm knows Intel's events only on x86\n");
    skip();
#endif
}

static void any_text_is_taken_or_refused(void **state)
{
    static const char *const pieces[] = {"cpu",   "/",       ",", ":", "u",    "k",  "=", "r",
                                         "event", "default", " ", ".", "0x1f", "cs", "::"};
    struct machine *machine = plain_machine(state);
    unsigned seed = 1;

    for (int round = 0; round < 300; round++) {
        char list[64] = "";

        for (int i = rand_r(&seed) % 7, used = 0; i > 0; i--)
            used += sprintf(list + used, "%s", pieces[rand_r(&seed) % ARRAY_LEN(pieces)]);

        int status = try_list(machine, list);
        assert_true(status == 0 ? counters_count(machine->counters) > 0 : status == -EINVAL);
    }
}

static void cpu_lists(void **state)
{
    struct cpu_list list = cpu_list_parse("0,62-65,8191");

    (void)state;
    assert_int_equal(list.end, 8192);
    for (int cpu = 0; cpu < 9000; cpu++)
        assert_int_equal(cpu_list_has(&list, cpu),
                         cpu == 0 || (cpu >= 62 && cpu <= 65) || cpu == 8191);
    assert_int_equal(cpu_list_parse("").end, 0);
    assert_int_equal(cpu_list_parse("1,2-99999999999999999999").end, 2);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(names_encode_as_perf_does),       TEST(task_counters_open_nothing),
        TEST(default_is_eight_on_online_cpus), TEST(mistakes_are_explained),
        TEST(a_missing_event_leaves_the_rest), TEST(no_pmu_is_one_line),
        TEST(hybrid_cores_use_their_own_pmu),  TEST(hybrid_without_extended_types),
        TEST(a_failure_closes_everything),     TEST(vendor_names),
        TEST(any_text_is_taken_or_refused),    cmocka_unit_test(cpu_lists),
    };

    return cmocka_run_group_tests_name("counters", tests, NULL, NULL);
}
