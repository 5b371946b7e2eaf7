#include "cli/selector_options.h"

#include "plan/selector.h"

static int parse_selector(const struct option_spec *spec, void *field, const char *text,
                          struct error *err)
{
    return selection_add(field, spec->type->variant, text, err);
}

static int parse_argument(const struct option_spec *spec, void *field, const char *text,
                          struct error *err)
{
    return selection_add_arg(field, text, spec->type->variant, err);
}

static int parse_condition(const struct option_spec *spec, void *field, const char *text,
                           struct error *err)
{
    (void)spec;
    return selection_add_filter(field, text, err);
}

static int parse_pattern(const struct option_spec *spec, void *field, const char *text,
                         struct error *err)
{
    return selection_add_pattern(field, spec->type->variant, text, err);
}

static int parse_no_params(const struct option_spec *spec, void *field, const char *text,
                           struct error *err)
{
    (void)spec;
    (void)text;
    (void)err;
    ((struct selection *)field)->only_asked_values = true;
    return 0;
}

/* A selection's errors name their options, since a preset and the live view show them too. */
#define SELECTOR_TYPE(function, kind)                                                              \
    {                                                                                              \
        .parse = (function), .variant = (kind), .names_option = true                               \
    }

static const struct option_type no_params_type = {.parse = parse_no_params},
                                where_type = SELECTOR_TYPE(parse_condition, 0),
                                except_type = SELECTOR_TYPE(parse_pattern, PATTERN_EXCEPT),
                                end_at_type = SELECTOR_TYPE(parse_pattern, PATTERN_END_AT),
                                markers_type = SELECTOR_TYPE(parse_selector, SELECT_MARKERS),
                                functions_type = SELECTOR_TYPE(parse_selector, SELECT_FUNCTIONS),
                                usdt_type = SELECTOR_TYPE(parse_selector, SELECT_USDT),
                                span_type = SELECTOR_TYPE(parse_selector, SELECT_SPAN),
                                enable_type = SELECTOR_TYPE(parse_selector, SELECT_ENABLE),
                                by_type = SELECTOR_TYPE(parse_argument, true),
                                arg_type = SELECTOR_TYPE(parse_argument, false);

const struct option_spec selector_options[] = {
    {"marker", 'm', "CATEGORY:NAME",
     "Markers that match the glob. Beside -f, -u or --span, markers are on only if this is given. "
     "Repeatable.",
     .type = &markers_type},
    {"function", 'f', "[FILE:]PATTERN",
     "Functions that match the glob, by plain, demangled or mangled name. FILE is a path, or the "
     "start of a mapped file's name. Repeatable.",
     .type = &functions_type},
    {"except", 0, "PATTERN", "Leave the functions that match out of the preceding -f. Repeatable.",
     .type = &except_type},
    {"end-at", 0, "GLOB",
     "End a call of the preceding -f where it jumps to a function whose symbol matches, and put no "
     "probes in that one. Repeatable.",
     .type = &end_at_type},
    {"usdt", 'u', "PROVIDER:PATTERN",
     "USDT probes, paired by name: the glob matches the x of x__start and x__done. Repeatable.",
     .type = &usdt_type},
    {"span", 0, "NAME=POINT..POINT",
     "An explicit pair. A POINT is provider:probe, function or function%return; join several ends "
     "with |. A key, as in POINT[arg0] or POINT[retval], pairs by value across threads. "
     "Repeatable.",
     .type = &span_type},
    {"by", 0, "EXPR",
     "Split the preceding -m, -f, -u or --span into a row for each value of a parameter, a field "
     "such as str(c->cmd->name), retval, argN or a marker's key.",
     .type = &by_type},
    {"arg", 0, "EXPR", "Like --by, but only show the value beside the slowest calls. Repeatable.",
     .type = &arg_type},
    {"where", 0, "'EXPR OP VALUE'",
     "Keep only those calls of the preceding selector for which this holds, as in 'retval >= 400'. "
     "OP is ==, !=, <, <=, >, >=, or ~ for a glob. Repeatable: all must hold.",
     .type = &where_type},
    {"no-params", 0, NULL,
     "Read only the values that --by, --arg and --where name. Otherwise a function with debug "
     "information shows its parameters and result beside its slowest calls.",
     .type = &no_params_type},
    {"enable", 0, "PROVIDER:PROBE", "Raise that probe's semaphore and record nothing. Repeatable.",
     .type = &enable_type},
    {0},
};
