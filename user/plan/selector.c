#include "plan/selector.h"

#include "bpf/probe.h"
#include "stream/scope.h"

#include <errno.h>
#include <string.h>

#define SPAN_FORM "write NAME=POINT..POINT, as in 'request=parse..reply%%return'"

const char *selector_option(enum selector_kind kind)
{
    static const char *const options[] = {[SELECT_MARKERS] = "-m",
                                          [SELECT_FUNCTIONS] = "-f",
                                          [SELECT_USDT] = "-u",
                                          [SELECT_SPAN] = "--span",
                                          [SELECT_ENABLE] = "--enable"};

    return options[kind];
}

static const char *end_of(const char *text)
{
    return text + strlen(text);
}

/* The first `separator` outside brackets, where names have colons and dots of their own. */
static const char *find_outside(const char *text, const char *separator)
{
    size_t depth = 0;

    for (const char *at = text; *at; at++) {
        if (!depth && strncmp(at, separator, strlen(separator)) == 0)
            return at;
        if (strchr("([{", *at))
            depth++;
        else if (depth && strchr(")]}", *at))
            depth--;
    }
    return NULL;
}

/* The colon of FILE:PATTERN, or NULL. Those of a::b, and of Go's type:.eq.T, are the name's. */
static const char *find_colon(const char *text)
{
    const char *found = NULL;

    if (strncmp(text, "type:.", 6) == 0)
        return NULL;
    for (const char *at = text; (at = find_outside(at, ":")); at += strspn(at, ":"))
        if (at[1] != ':')
            found = at;
    return found;
}

/* Sets `*prefix` only if there is a colon. */
static void split_at(const char *text, const char *colon, char **prefix, char **name)
{
    if (colon)
        *prefix = expression_trim(text, colon);
    *name = expression_trim(colon ? colon + 1 : text, end_of(text));
}

/* ---- Arguments ---- */

/* Why the selector cannot supply `value`, or NULL. */
static const char *value_misfit(const struct selector *selector, const struct selector_value *value)
{
    bool returns = selector->kind == SELECT_FUNCTIONS || selector->points.count;

    if (selector->kind == SELECT_USDT && (value->source != ARG_NUMBERED || *value->steps))
        return "the arguments of a USDT probe have no names or fields; use arg0 to arg15";
    vec_each (point, &selector->points) {
        if (!point->ends && point->at_return && value->source != ARG_RETVAL)
            return "arguments are gone when a function returns; use retval";
        returns &= point->ends || point->at_return;
    }
    if (value->source == ARG_RETVAL && !returns)
        return "a span's values are read where it begins, before there is a result; use -f, or "
               "begin at FUNCTION%return";
    return NULL;
}

static const char *arg_misfit(const struct selector *selector, const struct selector_arg *arg)
{
    const char *misfit = value_misfit(selector, &arg->value);

    if (misfit || !arg->length.name)
        return misfit;
    if ((arg->value.source == ARG_RETVAL) != (arg->length.source == ARG_RETVAL))
        return "text and its length are read at one moment, so only both can come from retval";
    return value_misfit(selector, &arg->length);
}

static size_t operands_used(const struct selector *selector)
{
    size_t count = selector->points.count && selector->points.items[0].key.text;

    vec_each (arg, &selector->args)
        count += arg->length.name ? 2 : 1;
    return count;
}

static struct selector *find_qualified(struct selection *selection, const char *option,
                                       const char *text, struct error *err)
{
    if (!selection->selectors.count || vec_last(&selection->selectors)->kind == SELECT_ENABLE)
        error_set(err, -EINVAL,
                  "%s applies to the -m, -f, -u or --span before it; put one there, such "
                  "as -m '*' for all markers",
                  option);
    else if (strlen(text) > SELECTOR_MAX_TEXT || !text[strspn(text, " \t")])
        error_set(err, -EINVAL,
                  "%s needs a value: a parameter's name, retval, argN or a marker's key", option);
    else
        return vec_last(&selection->selectors);
    return NULL;
}

/* Returns the argument's index. An expression that is given twice is read once. */
static int add_expression(struct selector *selector, const char *option, const char *expression,
                          struct error *err)
{
    struct selector_arg arg;

    if (selector->kind == SELECT_MARKERS)
        expression_parse_key(expression, &arg);
    else if (!expression_parse(expression, &arg))
        return error_set(err, -EINVAL,
                         "%s '%.200s' is not understood after %s; use a parameter's name, retval "
                         "or arg0 to arg%d, with any .field, ->field or [N], or one of these "
                         "inside str(), sql(), int(), uint(), long(), ulong() or hex()",
                         option, expression, selector_option(selector->kind),
                         SELECTOR_MAX_ARG_INDEX);
    vec_each (known, &selector->args) {
        if (strcmp(known->text, arg.text) == 0) {
            expression_free(&arg);
            return (int)(known - selector->args.items);
        }
    }

    const char *misfit = arg_misfit(selector, &arg);
    vec_push(&selector->args, arg);
    if (!misfit && operands_used(selector) <= PROBE_MAX_OPERANDS)
        return (int)selector->args.count - 1;
    expression_free(&selector->args.items[--selector->args.count]);
    if (misfit)
        return error_set(err, -EINVAL, "%s '%.200s': %s", option, expression, misfit);
    return error_set(err, -E2BIG, "%s '%.200s': a probe reads at most %d values; drop one", option,
                     expression, PROBE_MAX_OPERANDS);
}

int selection_add_arg(struct selection *selection, const char *expression, bool group,
                      struct error *err)
{
    const char *option = group ? "--by" : "--arg";
    struct selector *selector = find_qualified(selection, option, expression, err);

    if (!selector)
        return -EINVAL;
    if (group && selector->group_arg)
        return error_set(err, -EINVAL, "%s '%.200s' already has a --by; use --arg for more values",
                         selector_option(selector->kind), selector->text);
    int index = add_expression(selector, option, expression, err);
    selector->has_arg_option |= !group;
    if (group && index >= 0)
        selector->group_arg = (uint32_t)index + 1;
    return index < 0 ? index : 0;
}

static void free_filter(struct selector_filter *filter)
{
    free(filter->text);
    free(filter->value);
}

int selection_add_filter(struct selection *selection, const char *condition, struct error *err)
{
    struct selector_filter filter;
    AUTO_FREE char *expression = NULL;
    struct selector *selector = find_qualified(selection, "--where", condition, err);

    if (!selector)
        return -EINVAL;
    if (selector->filters.count == SCOPE_MAX_FILTERS)
        return error_set(err, -E2BIG, "%s '%.200s' can have at most %d of --where",
                         selector_option(selector->kind), selector->text, SCOPE_MAX_FILTERS);
    const char *fault = expression_parse_filter(condition, &filter, &expression);
    int index = fault ? error_set(err, -EINVAL, "--where '%.200s': %s", condition, fault)
                      : add_expression(selector, "--where", expression, err);
    if (index < 0) {
        free_filter(&filter);
        return index;
    }
    filter.arg = (uint32_t)index;
    vec_push(&selector->filters, filter);
    return 0;
}

int selection_add_pattern(struct selection *selection, enum pattern_use use, const char *pattern,
                          struct error *err)
{
    struct selector *selector = selection->selectors.count ? vec_last(&selection->selectors) : NULL;
    const char *option = use == PATTERN_EXCEPT ? "--except" : "--end-at";

    if (!selector || selector->kind != SELECT_FUNCTIONS)
        return error_set(err, -EINVAL, "%s applies to the -f before it; put one there", option);
    if (strlen(pattern) > SELECTOR_MAX_TEXT || !pattern[strspn(pattern, " \t")])
        return error_set(err, -EINVAL, "%s needs the name of a function, or a glob", option);

    char *trimmed = expression_trim(pattern, end_of(pattern));
    if (use == PATTERN_EXCEPT)
        vec_push(&selector->exceptions, trimmed);
    else
        vec_push(&selector->ends_at, trimmed);
    return 0;
}

/* ---- Spans ---- */

static bool cut_suffix(char *text, const char *suffix)
{
    size_t length = strlen(text), wanted = strlen(suffix);
    bool found = length >= wanted && strcasecmp(text + length - wanted, suffix) == 0;

    if (found)
        text[length - wanted] = '\0';
    return found;
}

/* Returns what is wrong with it, or NULL. */
static const char *parse_point(struct span_point *point)
{
    AUTO_FREE char *text = mem_strdup(point->text);
    char *bracket = strrchr(text, '[');

    if (bracket && end_of(text)[-1] == ']') {
        AUTO_FREE char *inside = expression_trim(bracket + 1, end_of(text) - 1);

        /* Any other name in brackets is a glob's set, or the arguments of a Go generic. */
        if (expression_parse(inside, &point->key) && point->key.value.source == ARG_NAMED)
            expression_free(&point->key);
        if (point->key.text)
            *bracket = '\0';
        else if (strncasecmp(inside, "arg", 3) == 0 || strncasecmp(inside, "ret", 3) == 0)
            return "a key is [arg0] to [arg15], or [retval]";
    }
    AUTO_FREE char *name = expression_trim(text, end_of(text));
    bool keyed = point->key.text;
    point->at_return =
        cut_suffix(name, "%return") || (keyed && point->key.value.source == ARG_RETVAL);
    split_at(name, find_colon(name), &point->prefix, &point->name);

    if (!*point->name || (point->prefix && !*point->prefix))
        return "a point is PROVIDER:PROBE, FUNCTION or FUNCTION%return";
    if (strchr(point->name, '%') && !strstr(point->name, "operator%") &&
        !strstr(point->name, "%2e"))
        return "only %return may follow a function";
    if (keyed && point->at_return && point->key.value.source != ARG_RETVAL)
        return "arguments are gone when a function returns; use [retval]";
    if (point->key.format == OPERAND_STRING || point->key.format == OPERAND_SIZED_STRING)
        return "a key is a number or a pointer, not text";
    return NULL;
}

static const char *find_bar(const char *text)
{
    const char *at = text;

    while ((at = find_outside(at, "|")) && at - text >= 8 && strncmp(at - 8, "operator", 8) == 0)
        at += at[1] == '|' ? 2 : 1;
    return at;
}

static int parse_points(struct selector *selector, const char *text, bool ends, struct error *err)
{
    for (const char *bar; text; text = bar ? bar + 1 : NULL) {
        if (selector->points.count == SELECTOR_MAX_POINTS)
            return error_set(err, -E2BIG, "--span '%.200s' has more than %d points; use a glob",
                             selector->text, SELECTOR_MAX_POINTS);
        bar = find_bar(text);
        vec_push(&selector->points,
                 (struct span_point){.text = expression_trim(text, bar ? bar : end_of(text)),
                                     .ends = ends});
        struct span_point *point = vec_last(&selector->points);
        const char *fault = parse_point(point);
        if (!fault && !point->key.text != !selector->points.items[0].key.text)
            fault = "give every point a key, or none";
        if (fault)
            return error_set(err, -EINVAL, "--span '%.200s': at '%.200s': %s", selector->text,
                             point->text, fault);
    }
    return 0;
}

static int parse_span(struct selector *selector, struct error *err)
{
    const char *text = selector->text, *equals = strchr(text, '=');
    const char *dots = equals ? find_outside(equals, "..") : NULL;

    /* In a path such as ../lib/a.so:f the dots separate nothing. */
    while (dots && dots[2] == '/')
        dots = find_outside(dots + 2, "..");
    if (!dots)
        return error_set(err, -EINVAL, "--span '%.200s' is not understood; " SPAN_FORM, text);
    selector->pattern = expression_trim(text, equals);
    if (!*selector->pattern)
        return error_set(err, -EINVAL, "--span '%.200s' has no name; " SPAN_FORM, text);

    AUTO_FREE char *begins = expression_trim(equals + 1, dots);
    int status = parse_points(selector, begins, false, err);
    return status ? status : parse_points(selector, dots + 2, true, err);
}

/* ---- Selectors ---- */

static int parse_selector(struct selector *selector, struct error *err)
{
    const char *text = selector->text, *option = selector_option(selector->kind);

    switch (selector->kind) {
    case SELECT_SPAN:
        return parse_span(selector, err);
    case SELECT_FUNCTIONS:
        split_at(text, find_colon(text), &selector->file, &selector->pattern);
        if (!*selector->pattern || (selector->file && !*selector->file))
            return error_set(err, -EINVAL,
                             "-f '%.200s' lacks a name; write PATTERN or FILE:PATTERN, as in "
                             "'libc:malloc'",
                             text);
        return 0;
    case SELECT_MARKERS:
        split_at(text, strchr(text, ':'), &selector->provider, &selector->pattern);
        if (!*selector->pattern)
            return error_set(err, -EINVAL,
                             "-m '%.200s' lacks a name; write CATEGORY:NAME, as in 'db:*'", text);
        return 0;
    default:
        split_at(text, strchr(text, ':'), &selector->provider, &selector->pattern);
        if (!selector->provider || !*selector->provider || !*selector->pattern)
            return error_set(err, -EINVAL,
                             "%s '%.200s' needs PROVIDER:NAME, as in 'postgresql:query'; "
                             "`scopetop list` shows what there is",
                             option, text);
        return 0;
    }
}

static void free_selector(struct selector *selector)
{
    vec_each (point, &selector->points) {
        free(point->text);
        free(point->prefix);
        free(point->name);
        expression_free(&point->key);
    }
    vec_each (arg, &selector->args)
        expression_free(arg);
    vec_each (filter, &selector->filters)
        free_filter(filter);
    vec_each (pattern, &selector->exceptions)
        free(*pattern);
    vec_free(&selector->filters);
    vec_free(&selector->exceptions);
    vec_each (pattern, &selector->ends_at)
        free(*pattern);
    vec_free(&selector->ends_at);
    vec_free(&selector->points);
    vec_free(&selector->args);
    free(selector->text);
    free(selector->file);
    free(selector->provider);
    free(selector->pattern);
}

int selection_add(struct selection *selection, enum selector_kind kind, const char *text,
                  struct error *err)
{
    if (strlen(text) > SELECTOR_MAX_TEXT)
        return error_set(err, -E2BIG, "the value of %s is longer than %d bytes; use a glob",
                         selector_option(kind), SELECTOR_MAX_TEXT);

    struct selector selector = {.kind = kind, .text = mem_strdup(text)};
    int status = parse_selector(&selector, err);
    vec_each (other, &selection->selectors)
        if (!status && selector.points.count && selector.pattern && other->points.count &&
            strcmp(other->pattern, selector.pattern) == 0)
            status = error_set(err, -EINVAL,
                               "two spans are named '%.200s'; rename one, or join their points "
                               "with |",
                               selector.pattern);
    if (status)
        free_selector(&selector);
    else
        vec_push(&selection->selectors, selector);
    return status;
}

bool selection_has_markers(const struct selection *selection)
{
    bool others = false;

    vec_each (selector, &selection->selectors) {
        if (selector->kind == SELECT_MARKERS)
            return true;
        others |= selector->kind != SELECT_ENABLE;
    }
    return !others;
}

void selection_free(struct selection *selection)
{
    vec_each (selector, &selection->selectors)
        free_selector(selector);
    vec_free(&selection->selectors);
}
