#include "plan/selector.h"

#include "bpf/probe.h"
#include "stream/scope.h"

#include <ctype.h>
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

static char *copy_trimmed(const char *start, const char *end)
{
    while (start < end && isspace((unsigned char)*start))
        start++;
    while (end > start && isspace((unsigned char)end[-1]))
        end--;
    return mem_printf("%.*s", (int)(end - start), start);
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
        *prefix = copy_trimmed(text, colon);
    *name = copy_trimmed(colon ? colon + 1 : text, end_of(text));
}

/* ---- Arguments ---- */

static void free_arg(struct selector_arg *arg)
{
    free(arg->text);
    free(arg->key);
    *arg = (struct selector_arg){0};
}

/* The N of argN, or -1. */
static long arg_number(const char *text)
{
    if (strncasecmp(text, "arg", 3) != 0 || !text[3] || text[3 + strspn(text + 3, "0123456789")])
        return -1;
    return strtol(text + 3, NULL, 10);
}

/* Reads NAME(...) and returns what is inside, or NULL if NAME is none of ours. */
static char *parse_cast(const char *text, struct selector_arg *arg)
{
    static const struct {
        const char *name;
        uint8_t format, size;
    } casts[] = {
        {"str(", OPERAND_STRING, 8},  {"sql(", OPERAND_STRING, 8},
        {"int(", OPERAND_SIGNED, 4},  {"uint(", OPERAND_UNSIGNED, 4},
        {"long(", OPERAND_SIGNED, 8}, {"ulong(", OPERAND_UNSIGNED, 8},
        {"hex(", OPERAND_POINTER, 8},
    };

    for (size_t i = 0; i < ARRAY_LEN(casts); i++) {
        size_t length = strlen(casts[i].name);

        if (strncasecmp(text, casts[i].name, length) == 0 && end_of(text)[-1] == ')') {
            arg->cast = true;
            arg->format = casts[i].format;
            arg->size = casts[i].size;
            arg->sql = strcmp(casts[i].name, "sql(") == 0;
            return copy_trimmed(text + length, end_of(text) - 1);
        }
    }
    return NULL;
}

static char *copy_without_blanks(const char *text)
{
    char *copy = mem_strdup(text), *to = copy;

    for (; *text; text++)
        if (!isspace((unsigned char)*text))
            *to++ = *text;
    *to = '\0';
    return copy;
}

/* Anything but a marker's key. Returns false, with `arg` empty, if the text is something else. */
static bool parse_operand_arg(const char *text, struct selector_arg *arg)
{
    *arg = (struct selector_arg){.text = copy_without_blanks(text)};
    AUTO_FREE char *inside = parse_cast(arg->text, arg);
    char *comma = inside ? strchr(inside, ',') : NULL;
    long length_index = 0;

    if (comma) {
        *comma = '\0';
        length_index = arg->format == OPERAND_STRING ? arg_number(comma + 1) : -1;
        arg->format = OPERAND_SIZED_STRING;
    }
    const char *word = inside ? inside : arg->text;
    arg->source = strcasecmp(word, "retval") == 0 ? ARG_RETVAL : ARG_NUMBERED;
    long index = arg->source == ARG_RETVAL ? 0 : arg_number(word);
    if (index < 0 || index > SELECTOR_MAX_ARG_INDEX || length_index < 0 ||
        length_index > SELECTOR_MAX_ARG_INDEX) {
        free_arg(arg);
        return false;
    }
    arg->index = (uint8_t)index;
    arg->length_index = (uint8_t)length_index;
    return true;
}

/* A marker's key may be spelt like a number, so the planner tries it as a key first. */
static void parse_marker_arg(const char *text, struct selector_arg *arg)
{
    *arg = (struct selector_arg){.text = copy_trimmed(text, end_of(text)), .source = ARG_KEY};
    arg->key = parse_cast(arg->text, arg);
    if (!arg->key)
        arg->key = mem_strdup(arg->text);

    long index = arg_number(arg->key);
    if (index >= 0 && index <= SELECTOR_MAX_ARG_INDEX) {
        arg->source = ARG_NUMBERED;
        arg->index = (uint8_t)index;
    }
}

/* Why the selector's begin points cannot supply `arg`, or NULL. */
static const char *arg_misfit(const struct selector *selector, const struct selector_arg *arg)
{
    vec_each (point, &selector->points)
        if (!point->ends && point->at_return && arg->source != ARG_RETVAL)
            return "arguments are gone when a function returns; use retval";
    bool returns = selector->points.count;
    vec_each (point, &selector->points)
        returns &= point->ends || point->at_return;
    if (arg->source == ARG_RETVAL && !returns)
        return "values are read where a scope begins, before there is a result; use argN, or a "
               "--span that begins at FUNCTION%return";
    return NULL;
}

static size_t operands_used(const struct selector *selector)
{
    size_t count = selector->points.count && selector->points.items[0].key.text;

    vec_each (arg, &selector->args)
        count += arg->format == OPERAND_SIZED_STRING ? 2 : 1;
    return count;
}

int selection_add_arg(struct selection *selection, const char *expression, bool group,
                      struct error *err)
{
    const char *option = group ? "--by" : "--arg";
    struct selector *selector = selection->selectors.count ? vec_last(&selection->selectors) : NULL;
    struct selector_arg arg;

    if (!selector || selector->kind == SELECT_ENABLE)
        return error_set(err, -EINVAL,
                         "%s applies to the -m, -f, -u or --span before it; put one there, such "
                         "as -m '*' for all markers",
                         option);
    if (group && selector->group_arg)
        return error_set(err, -EINVAL, "%s '%.200s' already has a --by; use --arg for more values",
                         selector_option(selector->kind), selector->text);
    if (strlen(expression) > SELECTOR_MAX_TEXT || !expression[strspn(expression, " \t")])
        return error_set(err, -EINVAL, "%s needs a value: argN, str(argN) or a marker's key",
                         option);
    if (selector->kind == SELECT_MARKERS)
        parse_marker_arg(expression, &arg);
    else if (!parse_operand_arg(expression, &arg))
        return error_set(err, -EINVAL,
                         "%s '%.200s' is not understood after %s; use arg0 to arg%d, or one inside "
                         "str(), sql(), int(), uint(), long(), ulong() or hex()",
                         option, expression, selector_option(selector->kind),
                         SELECTOR_MAX_ARG_INDEX);

    const char *misfit = arg_misfit(selector, &arg);
    vec_push(&selector->args, arg);
    if (misfit || operands_used(selector) > PROBE_MAX_OPERANDS) {
        free_arg(&selector->args.items[--selector->args.count]);
        if (misfit)
            return error_set(err, -EINVAL, "%s '%.200s': %s", option, expression, misfit);
        return error_set(err, -E2BIG, "%s '%.200s': a probe reads at most %d values; drop one",
                         option, expression, PROBE_MAX_OPERANDS);
    }
    if (group)
        selector->group_arg = (uint32_t)selector->args.count;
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
        AUTO_FREE char *inside = copy_trimmed(bracket + 1, end_of(text) - 1);

        if (parse_operand_arg(inside, &point->key))
            *bracket = '\0';
        else if (strncasecmp(inside, "arg", 3) == 0 || strncasecmp(inside, "ret", 3) == 0)
            return "a key is [arg0] to [arg15], or [retval]";
    }
    AUTO_FREE char *name = copy_trimmed(text, end_of(text));
    bool keyed = point->key.text;
    point->at_return = cut_suffix(name, "%return") || (keyed && point->key.source == ARG_RETVAL);
    split_at(name, find_colon(name), &point->prefix, &point->name);

    if (!*point->name || (point->prefix && !*point->prefix))
        return "a point is PROVIDER:PROBE, FUNCTION or FUNCTION%return";
    if (strchr(point->name, '%') && !strstr(point->name, "operator%"))
        return "only %return may follow a function";
    if (keyed && point->at_return && point->key.source != ARG_RETVAL)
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
                 (struct span_point){.text = copy_trimmed(text, bar ? bar : end_of(text)),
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
    selector->pattern = copy_trimmed(text, equals);
    if (!*selector->pattern)
        return error_set(err, -EINVAL, "--span '%.200s' has no name; " SPAN_FORM, text);

    AUTO_FREE char *begins = copy_trimmed(equals + 1, dots);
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
        free_arg(&point->key);
    }
    vec_each (arg, &selector->args)
        free_arg(arg);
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
