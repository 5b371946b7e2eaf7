/* Each line is one option: its first byte says which, and the rest is its value. */
#include "base/near.h"
#include "bpf/probe.h"
#include "elf/demangle.h"
#include "fuzz.h"
#include "plan/selector.h"

/* The same text also stands for a symbol, and for a name to suggest. */
static void try_as_name(const char *text)
{
    AUTO_FREE char *stem = mem_printf("%.*s", (int)name_stem_length(text), text);
    struct near near = {.wanted = text};

    name_clone_flags(text);
    name_drop_templates(stem);
    near_offer_qualified(&near, stem);
    near_offer_qualified(&near, "app::Worker::run");
    free(near_question(&near));
    REQUIRE(name_matches(text, text));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(selection_free) struct selection selection = {0};
    AUTO_FREE char *text = fuzz_text(data, size);

    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        unsigned option = (unsigned char)line[0] % (SELECT_ENABLE + 3);
        const char *value = line + (line[0] ? 1 : 0);
        struct error err = {{0}};
        int status = option <= SELECT_ENABLE
                         ? selection_add(&selection, option, value, &err)
                         : selection_add_arg(&selection, value, option % 2, &err);

        REQUIRE((status < 0) == (err.text[0] != 0));
        try_as_name(value);
    }
    vec_each (selector, &selection.selectors) {
        REQUIRE(*selector->pattern && selector->group_arg <= selector->args.count);
        REQUIRE(selector->args.count <= PROBE_MAX_OPERANDS);
        REQUIRE(selector->points.count <= SELECTOR_MAX_POINTS);
        REQUIRE((selector->kind == SELECT_SPAN) == (selector->points.count >= 2));
    }
    return 0;
}
