/* Plans this very program, which holds a little of everything, and damaged copies of it. */
#include "plan/explain/catalog.h"
#include "usdt/scopetop.h"

#include <elf.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>

#include <cmocka.h>

#define PROBE(name, semaphore, operands)                                                           \
    __asm__ volatile("990: nop\n"                                                                  \
                     ".pushsection .note.stapsdt,\"\",\"note\"\n"                                  \
                     ".balign 4\n.4byte 8, 992f-991f, 3\n.asciz \"stapsdt\"\n"                     \
                     "991: .8byte 990b, 0, " semaphore "\n"                                        \
                     ".asciz \"unit\", \"" name "\", \"" operands "\"\n"                           \
                     "992: .balign 4\n.popsection" ::)
#ifdef __x86_64__
#define OPERANDS "8@%%rax -4@%%ebx 8f@%%xmm0"
#else
#define OPERANDS "8@x0 -4@w1 8f@d0"
#endif

unsigned short subject_semaphore __attribute__((section(".probes"), used));
long subject(long rows);

__attribute__((noinline)) long subject(long rows)
{
    SCOPETOP_SCOPE("unit", "block", "rows", rows, "sql", "text");
    SCOPETOP_VALUE("other", "depth", rows);
    PROBE("job__start", "0", OPERANDS);
    PROBE("job__done", "0", "");
    PROBE("chatter", "subject_semaphore", "");
    return rows + 1;
}

struct trial {
    struct binary *binary;
    struct selection selection;
    struct plan_options options;
    struct plan plan;
    struct error err;
};

static void trial_free(struct trial *trial)
{
    plan_free(&trial->plan);
    selection_free(&trial->selection);
    binary_free(trial->binary);
}

/* Plans one more selector, with --by if `by`, and all before it. */
static int plan(struct trial *trial, enum selector_kind kind, const char *text, const char *by)
{
    struct plan_matches matches = {0};
    struct error *err = &trial->err;

    if (!trial->binary)
        assert_int_equal(
            binary_open(open("/proc/self/exe", O_RDONLY), "/unit", "", &trial->binary, err), 0);
    assert_int_equal(selection_add(&trial->selection, kind, text, err), 0);
    assert_int_equal(by ? selection_add_arg(&trial->selection, by, true, err) : 0, 0);
    plan_free(&trial->plan);
    int status =
        plan_file(trial->binary, &trial->selection, &trial->options, &trial->plan, &matches, err);
    if (!status)
        status = plan_check_matches(&trial->selection, &matches, &trial->binary, 1, err);
    vec_free(&matches.found);
    return status;
}

static void markers_share_the_sites_of_their_mode(void **state)
{
    (void)state;
    for (int batch = 0; batch < 2; batch++) {
        AUTO(trial_free) struct trial trial = {.options.batch_markers = batch};
        size_t flushes = 0;

        assert_int_equal(plan(&trial, SELECT_MARKERS, "unit:*", "sql(sql)"), 0);
        assert_int_equal(trial.plan.scopes.count, 1);
        const struct scope_info *info = trial.plan.scopes.items->info;
        assert_string_equal(info->name, "block");
        assert_true(info->arg_count == 2 && info->group_arg == 2 && info->flags == SCOPE_GROUP_SQL);
        assert_true(trial.plan.scopes.items->marker_id && trial.plan.sites.count);
        vec_each (site, &trial.plan.sites) {
            assert_true(site->scope == PLAN_NO_SCOPE && site->semaphore_offset);
            flushes += site->spec.kind == PROBE_FLUSH;
        }
        assert_int_equal(flushes > 0, batch);
    }
}

static void a_function_is_planned_once_and_by_wins(void **state)
{
    AUTO(trial_free) struct trial trial = {0};

    (void)state;
    assert_int_equal(plan(&trial, SELECT_FUNCTIONS, "subjec?", NULL), 0);
    assert_int_equal(plan(&trial, SELECT_FUNCTIONS, "unit:subject", "arg9"), 0);
    assert_int_equal(trial.plan.scopes.count, 1);
    assert_int_equal(trial.plan.scopes.items->info->group_arg, 1);
    assert_string_equal(basename(trial.plan.scopes.items->info->source_file), "test_plan.c");
    const struct plan_site *entry = trial.plan.sites.items;
    assert_true(entry->role == ROLE_ENTER && entry->spec.args[0].in_memory);
}

static void fast_returns_need_two_sites(void **state)
{
    AUTO(trial_free) struct trial trial = {.options.fast_returns = true};

    (void)state;
    assert_int_equal(plan(&trial, SELECT_FUNCTIONS, "subject", NULL), 0);
    assert_int_equal(trial.plan.sites.count, 2);
    vec_each (site, &trial.plan.sites) {
        assert_int_equal(site->vaddr, trial.plan.scopes.items->vaddr);
        assert_int_equal(site->flags, site->role == ROLE_LEAVE ? PLAN_RETURN_PROBE : 0);
    }
}

static void enable_adds_a_site_only_for_a_semaphore_not_yet_raised(void **state)
{
    AUTO(trial_free) struct trial trial = {0};

    (void)state;
    assert_int_equal(plan(&trial, SELECT_USDT, "unit:job", "str(arg0)"), 0);
    assert_int_equal(plan(&trial, SELECT_ENABLE, "unit:chatter", NULL), 0);
    assert_true(trial.plan.scopes.count == 1 && trial.plan.sites.count == 3);
    assert_true(vec_last(&trial.plan.sites)->role == ROLE_NONE);
    assert_true(vec_last(&trial.plan.sites)->semaphore_offset);
    assert_int_equal(plan(&trial, SELECT_USDT, "unit:chatter", NULL), 0);
    assert_true(trial.plan.scopes.count == 2 && trial.plan.sites.count == 3);
    assert_true(vec_last(&trial.plan.sites)->role == ROLE_INSTANT);
}

static void failures_name_the_remedy(void **state)
{
    static const struct {
        enum selector_kind kind;
        const char *text, *by, *words;
    } cases[] = {
        {SELECT_FUNCTIONS, "subjcet", NULL, "did you mean 'subject'"},
        {SELECT_FUNCTIONS, "unti:subject", NULL, "no file 'unti'; did you mean 'unit'"},
        {SELECT_FUNCTIONS, "_start", NULL, "is not called"},
        {SELECT_FUNCTIONS, "scopetop_hit_", NULL, "inlined into all its callers"},
        {SELECT_MARKERS, "unit:blok", NULL, "did you mean 'unit:block'"},
        {SELECT_MARKERS, "unit:block", "row", "the key 'row'; did you mean 'rows'"},
        {SELECT_USDT, "unit:jbo", NULL, "did you mean 'unit:job'"},
        {SELECT_USDT, "unit:job", "arg3", "its last is arg2"},
        {SELECT_USDT, "unit:job", "str(arg1)", "not a pointer to text"},
        {SELECT_USDT, "unit:j*", "arg2", "cannot be read"},
        {SELECT_SPAN, "s=subject..unit:job__don", NULL, "did you mean 'unit:job__done'"},
        {SELECT_SPAN, "s=subject[arg0]..unit:job__done[arg0]", NULL, "no arguments"},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO(trial_free) struct trial trial = {0};

        assert_true(plan(&trial, cases[i].kind, cases[i].text, cases[i].by) < 0);
        if (!strstr(trial.err.text, cases[i].words))
            fail_msg("%s gives: %s", cases[i].text, trial.err.text);
    }
}

static void count_entry(void *context, const struct catalog_entry *entry)
{
    *(size_t *)context += strlen(entry->info->name) > 0;
}

/* A place in the headers, or in a section that the planner reads. */
static size_t pick_offset(const uint8_t *image, size_t size, unsigned *seed)
{
    const Elf64_Ehdr *header = (const void *)image;
    const Elf64_Shdr *section =
        (const Elf64_Shdr *)(image + header->e_shoff) + rand_r(seed) % header->e_shnum;

    if (rand_r(seed) % 40 == 0)
        return rand_r(seed) % (sizeof *header + header->e_phnum * sizeof(Elf64_Phdr));
    if (rand_r(seed) % 10 == 0 || !section->sh_size || section->sh_type == SHT_NOBITS)
        return (size_t)((const uint8_t *)section - image) + rand_r(seed) % sizeof *section;
    return (section->sh_offset + rand_r(seed) % section->sh_size) % size;
}

static void damage_gives_an_error_or_a_list(void **state)
{
    AUTO_CLOSE int own = open("/proc/self/exe", O_RDONLY), copy = memfd_create("damaged", 0);
    size_t size = (size_t)lseek(own, 0, SEEK_END), refused = 0, entries = 0;
    const uint8_t *image = mmap(NULL, size, PROT_READ, MAP_PRIVATE, own, 0);
    unsigned seed = 1;

    (void)state;
    for (int round = 0; round < 100; round++) {
        struct binary *binary;
        struct error err;

        assert_int_equal(pwrite(copy, image, size, 0), size);
        for (int i = 0; i < 40; i++)
            assert_int_equal(pwrite(copy, &(uint8_t){(uint8_t)rand_r(&seed)}, 1,
                                    (off_t)pick_offset(image, size, &seed)),
                             1);
        if (round % 10 == 0)
            assert_int_equal(ftruncate(copy, rand_r(&seed) % size >> round / 5), 0);
        if (binary_open(dup(copy), "/damaged", "", &binary, &err) < 0) {
            assert_non_null(strstr(err.text, "/damaged"));
            refused++;
            continue;
        }
        catalog_visit(binary, "*b*",
                      (struct catalog_visitor){.context = &entries, .visit = count_entry});
        binary_return_hazard(binary);
        binary_free(binary);
    }
    assert_in_range(refused, 10, 90);
    assert_true(entries > 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(markers_share_the_sites_of_their_mode),
        cmocka_unit_test(a_function_is_planned_once_and_by_wins),
        cmocka_unit_test(fast_returns_need_two_sites),
        cmocka_unit_test(enable_adds_a_site_only_for_a_semaphore_not_yet_raised),
        cmocka_unit_test(failures_name_the_remedy),
        cmocka_unit_test(damage_gives_an_error_or_a_list),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
