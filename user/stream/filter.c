#include "stream/filter.h"

#include "base/vec.h"

#include <ctype.h>
#include <fnmatch.h>
#include <math.h>
#include <string.h>

static bool is_word(const char *text, const char *word)
{
    return strcasecmp(text, word) == 0;
}

struct filter filter_compile(const struct scope_filter *source)
{
    const char *value = source->value ? source->value : "";
    struct filter filter = {.arg = source->arg, .comparison = source->comparison, .text = value};
    char *end;

    if (*value == '"') {
        filter.text++;
    } else if (is_word(value, "null") || is_word(value, "nullptr") || is_word(value, "nil")) {
        filter.is_null = true;
    } else if (is_word(value, "true") || is_word(value, "false")) {
        filter.is_number = true;
        filter.number = is_word(value, "true");
    } else if (isdigit((unsigned char)value[strspn(value, "+-.")])) {
        filter.number = strtold(value, &end);
        filter.is_number = !*end;
    }
    return filter;
}

static bool order_holds(enum comparison comparison, int order)
{
    switch (comparison) {
    case COMPARE_EQUAL:
        return order == 0;
    case COMPARE_UNEQUAL:
        return order != 0;
    case COMPARE_LESS:
        return order < 0;
    case COMPARE_AT_MOST:
        return order <= 0;
    case COMPARE_GREATER:
        return order > 0;
    case COMPARE_AT_LEAST:
        return order >= 0;
    default:
        return false;
    }
}

/* 0.1 as typed is neither the double nor the float that a program has for it. */
static int order_of_double(double value, long double number)
{
    if (value == (double)(float)value && (float)value == (float)number && number != roundl(number))
        return 0;
    return COMPARE(value, (double)number);
}

bool filter_holds(const struct filter *filter, const struct arg *arg)
{
    bool missing = arg->type == ARG_MISSING || (arg->type == ARG_STRING && !arg->text);

    if (filter->is_null)
        return order_holds(filter->comparison, !missing && (arg->type != ARG_POINTER || arg->u));
    if (missing)
        return false;
    if (arg->type == ARG_STRING)
        return filter->comparison == COMPARE_GLOB
                   ? fnmatch(filter->text, arg->text, 0) == 0
                   : order_holds(filter->comparison, strcmp(arg->text, filter->text));
    if (!filter->is_number)
        return false;
    if (arg->type == ARG_DOUBLE)
        return !isnan(arg->d) &&
               order_holds(filter->comparison, order_of_double(arg->d, filter->number));
    long double value = arg->type == ARG_SIGNED ? (long double)arg->i : (long double)arg->u;
    return order_holds(filter->comparison, COMPARE(value, filter->number));
}

uint32_t scope_join_args(const struct scope_info *info, const struct arg *args, uint32_t arg_count,
                         const struct arg *results, uint32_t result_count, struct arg *all)
{
    uint32_t first_result = info->arg_count - info->result_count;
    uint32_t count = arg_count < SCOPE_MAX_ARGS ? arg_count : SCOPE_MAX_ARGS;

    for (uint32_t i = 0; i < count; i++)
        all[i] = args[i];
    if (count != first_result || (!result_count && !(info->flags & SCOPE_NEEDS_RESULT)))
        return count;
    for (uint32_t i = 0; i < info->result_count; i++)
        all[count++] = i < result_count ? results[i] : (struct arg){.type = ARG_MISSING};
    return count;
}
