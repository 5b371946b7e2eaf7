#include "output/diff/diff_rule.h"

#include "base/units.h"

#include <errno.h>
#include <fnmatch.h>
#include <math.h>
#include <string.h>

#define EXAMPLES "'p99>10%', 'max>20ms in GLOB', 'new' or 'vanished'"

static char *trim(char *text)
{
    size_t length = strlen(text += strspn(text, " "));

    while (length && text[length - 1] == ' ')
        text[--length] = '\0';
    return text;
}

static int parse_amount(char *text, struct diff_rule *rule, struct error *err)
{
    char sign = *text == '+' || *text == '-' ? *text++ : '\0', *unit;
    uint64_t ns;

    rule->amount = strtod(text = trim(text), &unit);
    if (unit == text || !isfinite(rule->amount) || signbit(rule->amount))
        return error_set(err, -EINVAL, "'%s' needs an amount, as in %s", rule->text, EXAMPLES);
    unit = trim(unit);
    rule->kind = strcmp(unit, "%") == 0 ? RULE_SHARE : sign ? RULE_DELTA : RULE_LIMIT;
    rule->is_duration = *unit && rule->kind != RULE_SHARE;
    if (rule->kind == RULE_SHARE)
        rule->amount /= 100;
    if (rule->is_duration) {
        if (units_parse(QUANTITY_DURATION, text, &ns, err) < 0)
            return error_set(err, -EINVAL,
                             "in '%s', '%s' is not a percentage, a duration or a plain number",
                             rule->text, text);
        rule->amount = (double)ns;
    }
    if (sign && (sign == '-') != rule->below)
        return error_set(
            err, -EINVAL,
            "'%s' would fail when nothing changed; write '>' for a rise and '<' for a fall",
            rule->text);
    if (rule->below && rule->kind != RULE_LIMIT)
        rule->amount = -rule->amount;
    return 0;
}

static int check_unit(const struct diff_rule *rule, const struct column *column, struct error *err)
{
    if (rule->is_duration && column->unit != UNIT_NS)
        return error_set(err, -EINVAL,
                         "in '%s', %s is not a time; give a percentage or a plain number",
                         rule->text, column->name);
    if (!rule->is_duration && column->unit == UNIT_NS && rule->kind != RULE_SHARE &&
        rule->amount != 0)
        return error_set(err, -EINVAL,
                         "'%s' needs a unit: %% for a change, or a time such as ms for a limit",
                         rule->text);
    return 0;
}

int diff_rule_parse(const char *text, struct diff_rule *rule, struct error *err)
{
    const char *in = strcasestr(text, " in ");
    AUTO_FREE char *head = mem_printf("%.*s", (int)(in ? (size_t)(in - text) : strlen(text)), text);
    char *sign = strpbrk(head, "<>");
    struct column column;

    *rule = (struct diff_rule){.text = text, .pattern = in ? in + 4 + strspn(in + 4, " ") : NULL};
    if (!sign) {
        rule->kind = strcasecmp(trim(head), "new") == 0 ? RULE_NEW : RULE_VANISHED;
        if (rule->kind == RULE_NEW || strcasecmp(trim(head), "vanished") == 0)
            return 0;
        return error_set(
            err, -EINVAL,
            "'%s' is not a rule; write one such as %s, in quotes, since the shell acts on > and <",
            text, EXAMPLES);
    }
    if (strpbrk(sign + 1, "<>"))
        return error_set(err, -EINVAL,
                         "'%s' holds more than one comparison; give each its own --fail", text);
    rule->below = *sign == '<';
    rule->or_equal = sign[1] == '=';
    *sign = '\0';
    snprintf(rule->column, sizeof rule->column, "%s", trim(head));
    if (!rule->column[0])
        return error_set(err, -EINVAL, "'%s' names no figure, as %s do", text, EXAMPLES);

    int status = parse_amount(trim(sign + 1 + rule->or_equal), rule, err);
    if (status < 0 || !column_find(NULL, rule->column, &column))
        return status;
    return check_unit(rule, &column, err);
}

static bool is_named(const char *pattern, const char *name)
{
    return strcmp(pattern, name) == 0 || fnmatch(pattern, name, 0) == 0;
}

static bool covers(const struct diff_rule *rule, const struct diff_scope *scope)
{
    const struct row *row = scope->rows[scope->rows[DIFF_AFTER] ? DIFF_AFTER : DIFF_BEFORE];

    if (!rule->pattern || is_named(rule->pattern, row->name) ||
        is_named(rule->pattern, scope->title))
        return true;
    AUTO_FREE char *full = row->category ? mem_printf("%s:%s", row->category, row->name) : NULL;
    return full && is_named(rule->pattern, full);
}

static bool is_past(const struct diff_rule *rule, double value)
{
    if (value == rule->amount)
        return rule->or_equal;
    return rule->below ? value < rule->amount : value > rule->amount;
}

/* The rule's own amount says what is too small to matter. */
static double least_share(const struct diff_rule *rule, const struct diff *diff,
                          const struct diff_scope *scope, const struct diff_column *column)
{
    if (rule->kind == RULE_SHARE)
        return fabs(rule->amount);
    double before = diff_change(diff, scope, column, INFINITY).figures[DIFF_BEFORE].value;
    return before > 0 ? fabs(rule->amount) / before : 0;
}

/* A reader who sees the figure double and the gate pass should be told why. */
static void explain_pass(const struct diff_rule *rule, struct diff *diff,
                         const struct diff_scope *scope, const struct diff_column *column,
                         const struct change *change)
{
    if (change->share < 1 && change->share > -0.5)
        return;
    AUTO_FREE char *moved = diff_describe(column, change);
    warning_list_add(&diff->warnings, DIAG_PASSED_AS_NOISE,
                     "'%s' passes though %s %s, since chance explains that; %s", rule->text,
                     scope->title, moved,
                     column->sides[DIFF_AFTER].id == COLUMN_MAX
                         ? "to fail on one slow call, give a limit such as 'max>20ms'"
                         : "more calls would make the test sharper");
}

/* False if the scope has no figure to judge. */
static bool judge(const struct diff_rule *rule, struct diff *diff, const struct diff_scope *scope,
                  const struct diff_column *column)
{
    struct change change = diff_change(diff, scope, column, least_share(rule, diff, scope, column));
    struct figure before = change.figures[DIFF_BEFORE], after = change.figures[DIFF_AFTER];
    const struct column *own = &column->sides[DIFF_AFTER];
    char *reason = NULL;

    if (rule->kind == RULE_LIMIT ? after.certainty == FIGURE_UNKNOWN
                                 : change.verdict == VERDICT_UNKNOWN)
        return false;
    if (rule->kind == RULE_LIMIT) {
        if (is_past(rule, after.value))
            reason = mem_printf("%s is %s", own->name, column_format(own->unit, after, false).text);
    } else if (is_past(rule,
                       rule->kind == RULE_SHARE ? change.share : after.value - before.value)) {
        if (change.verdict == VERDICT_NOISE)
            explain_pass(rule, diff, scope, column, &change);
        else
            reason = diff_describe(column, &change);
    }
    if (reason)
        vec_push(&diff->failures, (struct diff_failure){rule->text, scope, reason});
    return true;
}

static int find_column(const struct diff_rule *rule, const struct diff *diff,
                       const struct diff_column **out, struct error *err)
{
    AUTO_FREE char *names = mem_strdup("");

    vec_each (column, &diff->columns) {
        const struct column *own = &column->sides[DIFF_AFTER];

        if (strcasecmp(own->name, rule->column) == 0 || strcasecmp(own->field, rule->column) == 0) {
            *out = column;
            return check_unit(rule, own, err);
        }
        char *longer = mem_printf("%s%s%s", names, names[0] ? ", " : "", own->name);
        free(names);
        names = longer;
    }
    return error_set(err, -EINVAL, "these recordings have no figure '%s'; they have %s",
                     rule->column, names);
}

int diff_rule_apply(const struct diff_rule *rule, struct diff *diff, struct error *err)
{
    bool of_presence = rule->kind == RULE_NEW || rule->kind == RULE_VANISHED;
    const struct diff_column *column = NULL;
    size_t covered = 0, judged = 0;
    int status = of_presence ? 0 : find_column(rule, diff, &column, err);

    if (status < 0)
        return status;
    vec_each (scope, &diff->scopes) {
        if (!covers(rule, scope))
            continue;
        covered++;
        if (column)
            judged += judge(rule, diff, scope, column);
        else if (!scope->rows[rule->kind == RULE_NEW ? DIFF_BEFORE : DIFF_AFTER])
            vec_push(&diff->failures,
                     (struct diff_failure){
                         rule->text, scope,
                         mem_strdup(rule->kind == RULE_NEW ? "is new" : "has vanished")});
    }
    /* That no scope of some name has appeared is just what 'new in NAME' hopes for. */
    if (judged || rule->kind == RULE_NEW || (of_presence && covered))
        return 0;
    if (!covered && rule->pattern)
        return error_set(err, -ENODATA,
                         "'%s' cannot be checked: no scope that was hit matches '%s'; see their "
                         "names with --all",
                         rule->text, rule->pattern);
    return error_set(err, -ENODATA,
                     "'%s' cannot be checked: no scope has that figure in %s; record both runs "
                     "with the same options",
                     rule->text,
                     rule->kind == RULE_LIMIT ? diff->files[DIFF_AFTER] : "both recordings");
}
