#include "linux/maps.h"
#include "symbolize/kernel.h"
#include "symbolize/native.h"
#include "symbolize/symbol_list.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>

#include <cmocka.h>

static size_t add(struct symbol_list *list, enum symbol_format format, const char *text)
{
    return symbol_list_add(list, format, text, strlen(text));
}

static void perf_maps_as_runtimes_write_them(void **state)
{
    AUTO(symbol_list_free) struct symbol_list list = {0};
    const char *whole = "0x00007f0000001000 0x0000000000000020 void a.B.run(int, long)\n"
                        "2000 10 JS:*fib /app/x.js:1:13\r\n"
                        "nonsense\n3000 0 empty\n4000 10\n5000 fffffffff huge\n\n";
    AUTO_FREE char *text = mem_printf("%s6000 10 unfinis", whole);

    (void)state;
    assert_int_equal(add(&list, SYMBOLS_PERF_MAP, text), strlen(whole));
    assert_int_equal(list.symbols.count, 2);
    assert_string_equal(symbol_list_find(&list, 0x7f000000101f), "void a.B.run(int, long)");
    assert_string_equal(symbol_list_find(&list, 0x2000), "JS:*fib /app/x.js:1:13");
    assert_null(symbol_list_find(&list, 0x2010));
    assert_null(symbol_list_find(&list, 0x1fff));
}

static void the_latest_line_that_holds_an_address_names_it(void **state)
{
    AUTO(symbol_list_free) struct symbol_list list = {0};
    int owners[4096 + 64] = {0};
    unsigned short seed[3] = {7};

    (void)state;
    for (int line = 1; line <= 300; line++) {
        unsigned start = 1 + ((uint64_t)nrand48(seed) % 4095),
                 size = 1 + ((uint64_t)nrand48(seed) % 63);
        AUTO_FREE char *text = mem_printf("%x %x %d\n", start, size, line);

        add(&list, SYMBOLS_PERF_MAP, text);
        for (unsigned i = 0; i < size; i++)
            owners[start + i] = line;
        for (size_t at = 0; line % 25 == 0 && at < ARRAY_LEN(owners); at++)
            assert_int_equal(strtol(symbol_list_find(&list, at) ?: "0", NULL, 10), owners[at]);
    }
}

static void a_huge_list_is_cut_off(void **state)
{
    AUTO(symbol_list_free) struct symbol_list list = {0};
    AUTO_FREE char *line = mem_printf("1000 10 %01000d\n", 0);

    (void)state;
    while (!list.full)
        add(&list, SYMBOLS_PERF_MAP, line);
    assert_true(list.text.count <= SYMBOL_LIST_MAX_TEXT);
    assert_int_equal(strlen(symbol_list_find(&list, 0x1000)), SYMBOL_LIST_MAX_NAME);
}

static void kernel_symbols_reach_to_the_next(void **state)
{
    AUTO(symbol_list_free) struct symbol_list list = {0};

    (void)state;
    add(&list, SYMBOLS_KERNEL, "0000000000000000 T hidden\n");
    assert_int_equal(list.symbols.count, 0);
    add(&list, SYMBOLS_KERNEL,
        "ffffffff81000000 T first\nffffffff81000100 t second.isra.0\nffffffff81000200 D data\n"
        "ffffffffc0000000 t in_module\t[ext4]\n");
    assert_string_equal(symbol_list_find(&list, 0xffffffff810000ff), "first");
    assert_string_equal(symbol_list_find(&list, 0xffffffff81000200), "second");
    assert_string_equal(symbol_list_find(&list, 0xffffffffc0000010), "in_module");
    assert_null(symbol_list_find(&list, 0xffffffffa0000000));
}

/* The frames that are shown, innermost first, and what is concluded. */
static void expect_path(const char *stack, bool traced, const char *expected)
{
    AUTO_FREE char *copy = mem_strdup(stack);
    char *names[32], found[512] = "";
    uint32_t traits[32];
    size_t depth = 0, length = 0;

    for (char *rest = copy; (names[depth] = strsep(&rest, " ")); depth++)
        traits[depth] = kernel_traits(names[depth]);
    struct kernel_path path = kernel_path_of(traits, depth, traced);
    for (size_t i = path.first; i < path.end; i++)
        length += (size_t)snprintf(found + length, sizeof found - length, "%s ", names[i]);
    snprintf(found + length, sizeof found - length, "(%s%s%s)", path.page_fault ? "fault" : "",
             path.probe ? "probe" : "", path.interrupt ?: "");
    assert_string_equal(found, expected);
}

static void kernel_stacks_are_trimmed_and_explained(void **state)
{
    (void)state;
    expect_path("bpf_prog_1 bpf_trace_run1 __schedule schedule futex_wait __x64_sys_futex "
                "do_syscall_64 entry_SYSCALL_64_after_hwframe",
                true, "futex_wait ()");
    expect_path("finish_task_switch __schedule schedule handle_userfault do_mem_abort el0_da "
                "el0t_64_sync_handler el0t_64_sync",
                true, "handle_userfault do_mem_abort (fault)");
    expect_path("bpf_trace_run1 try_to_wake_up hrtimer_wakeup hrtimer_interrupt "
                "asm_sysvec_apic_timer_interrupt vfs_read do_syscall_64",
                true, "hrtimer_wakeup hrtimer_interrupt (timer interrupt)");
    expect_path("try_to_wake_up net_rx_action do_softirq tcp_sendmsg do_syscall_64", true,
                "net_rx_action do_softirq tcp_sendmsg ()");
    expect_path("try_to_wake_up net_rx_action asm_common_interrupt default_idle", true,
                "net_rx_action (network interrupt)");
    expect_path("finish_task_switch __schedule pipe_read do_syscall_64", false,
                "finish_task_switch __schedule pipe_read ()");
    expect_path("uprobe_notify_resume asm_exc_int3", false, "uprobe_notify_resume (probe)");
    expect_path("bpf_trace_run1 __schedule pipe_read", false,
                "bpf_trace_run1 __schedule pipe_read (probe)");
    expect_path("uprobe_mmap do_syscall_64", false, "uprobe_mmap ()");
}

static void system_calls_have_names(void **state)
{
    (void)state;
    assert_string_equal(kernel_system_call_name(SYS_futex), "futex");
    assert_string_equal(kernel_system_call_name(SYS_read), "read");
    assert_null(kernel_system_call_name(-1));
    assert_null(kernel_system_call_name(100000));
}

__attribute__((noinline)) static uint64_t return_address(void)
{
    return (uintptr_t)__builtin_return_address(0);
}

static inline __attribute__((always_inline)) uint64_t inner(uint32_t *line)
{
    return *line = __LINE__, return_address();
}

static void an_inlined_function_is_a_frame_with_its_line(void **state)
{
    AUTO(maps_free) struct maps maps = {0};
    struct frame_info frames[NATIVE_MAX_FRAMES];
    struct binary *binary;
    struct error err;
    uint32_t inner_line;
    uint64_t vaddr, address = inner(&inner_line) - 1, outer_line = __LINE__;

    (void)state;
    assert_int_equal(maps_read(getpid(), &maps, &err), 0);
    const struct mapping *mapping = maps_find_address(&maps, address);
    assert_int_equal(binary_open(maps_open_file(&maps, mapping, &err), "test", "", &binary, &err),
                     0);
    assert_true(binary_vaddr_of(binary, address - mapping->start + mapping->file_offset, &vaddr));

    struct native_names *names = native_names_new(binary);
    assert_int_equal(native_names_at(names, vaddr, frames), 2);
    assert_string_equal(frames[0].function, __func__);
    assert_int_equal(frames[0].line, outer_line);
    assert_string_equal(frames[1].function, "inner");
    assert_int_equal(frames[1].line, inner_line);
    assert_non_null(strstr(frames[1].file, "test_symbolize.c"));
    assert_true(frames[1].inlined && !frames[0].inlined);
    native_names_free(names);
    binary_free(binary);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(perf_maps_as_runtimes_write_them),
        cmocka_unit_test(the_latest_line_that_holds_an_address_names_it),
        cmocka_unit_test(a_huge_list_is_cut_off),
        cmocka_unit_test(kernel_symbols_reach_to_the_next),
        cmocka_unit_test(kernel_stacks_are_trimmed_and_explained),
        cmocka_unit_test(system_calls_have_names),
        cmocka_unit_test(an_inlined_function_is_a_frame_with_its_line),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
