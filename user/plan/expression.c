#include "plan/expression.h"

#include "base/mem.h"
#include "elf/dwarf/access.h"
#include "stream/filter.h"

#include <ctype.h>
#include <string.h>

char *expression_trim(const char *start, const char *end)
{
    while (start < end && isspace((unsigned char)*start))
        start++;
    while (end > start && isspace((unsigned char)end[-1]))
        end--;
    return mem_printf("%.*s", (int)(end - start), start);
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

        if (strncasecmp(text, casts[i].name, length) == 0 && strchr(text, '\0')[-1] == ')') {
            arg->cast = true;
            arg->format = casts[i].format;
            arg->size = casts[i].size;
            arg->sql = strcmp(casts[i].name, "sql(") == 0;
            return expression_trim(text + length, strchr(text, '\0') - 1);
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

static bool is_name_byte(unsigned char byte)
{
    return isalnum(byte) || byte == '_' || byte == '$' || byte >= 0x80;
}

/* *p is p[0]. */
static bool parse_value(const char *text, struct selector_value *value)
{
    bool starred = *text == '*';
    const char *name = text + starred, *rest = name;
    struct access_step step;

    while (is_name_byte((unsigned char)*rest))
        rest++;
    value->name = mem_printf("%.*s", (int)(rest - name), name);
    value->steps = mem_printf("%s%s", rest, starred ? "[0]" : "");
    long index = arg_number(value->name);
    value->index = index < 0 ? 0 : (uint8_t)index;
    value->source = index >= 0                               ? ARG_NUMBERED
                    : strcasecmp(value->name, "retval") == 0 ? ARG_RETVAL
                                                             : ARG_NAMED;
    while (rest && *rest)
        rest = access_next_step(rest, &step);
    return rest && *value->name && !isdigit((unsigned char)*name) &&
           index <= SELECTOR_MAX_ARG_INDEX;
}

static bool has_words_apart(const char *text)
{
    for (const char *at = text; *at; at++)
        if (is_name_byte((unsigned char)*at) && isspace((unsigned char)at[1]) &&
            is_name_byte((unsigned char)at[1 + strspn(at + 1, " \t")]))
            return true;
    return false;
}

bool expression_parse(const char *text, struct selector_arg *arg)
{
    *arg = (struct selector_arg){.text = copy_without_blanks(text)};
    AUTO_FREE char *inside = parse_cast(arg->text, arg);
    char *comma = inside ? strchr(inside, ',') : NULL;
    bool good = !has_words_apart(text);

    if (comma) {
        *comma = '\0';
        good &= arg->format == OPERAND_STRING && parse_value(comma + 1, &arg->length);
        arg->format = OPERAND_SIZED_STRING;
    }
    good = good && parse_value(inside ? inside : arg->text, &arg->value);
    if (!good)
        expression_free(arg);
    return good;
}

void expression_parse_key(const char *text, struct selector_arg *arg)
{
    *arg = (struct selector_arg){.text = expression_trim(text, strchr(text, '\0'))};
    char *key = parse_cast(arg->text, arg);

    arg->value = (struct selector_value){
        .source = ARG_NAMED, .name = key ? key : mem_strdup(arg->text), .steps = mem_strdup("")};
    long index = arg_number(arg->value.name);
    if (index >= 0 && index <= SELECTOR_MAX_ARG_INDEX) {
        arg->value.source = ARG_NUMBERED;
        arg->value.index = (uint8_t)index;
    }
}

static bool value_needs_types(const struct selector_value *value)
{
    return value->name && (value->source == ARG_NAMED || *value->steps);
}

bool expression_needs_types(const struct selector_arg *arg)
{
    return value_needs_types(&arg->value) || value_needs_types(&arg->length);
}

void expression_free(struct selector_arg *arg)
{
    free(arg->text);
    free(arg->value.name);
    free(arg->value.steps);
    free(arg->length.name);
    free(arg->length.steps);
    *arg = (struct selector_arg){0};
}

/* ---- Conditions ---- */

/* Returns where the first operator starts, or NULL. */
static const char *find_operator(const char *text, enum comparison *comparison, size_t *length)
{
    static const struct {
        const char *text;
        enum comparison comparison;
    } operators[] = {
        {"==", COMPARE_EQUAL},    {"!=", COMPARE_UNEQUAL}, {"<=", COMPARE_AT_MOST},
        {">=", COMPARE_AT_LEAST}, {"=", COMPARE_EQUAL},    {"<", COMPARE_LESS},
        {">", COMPARE_GREATER},   {"~", COMPARE_GLOB},
    };

    for (const char *at = text; *at; at += strncmp(at, "->", 2) == 0 ? 2 : 1) {
        for (size_t i = 0; i < ARRAY_LEN(operators); i++) {
            *length = strlen(operators[i].text);
            *comparison = operators[i].comparison;
            if (strncmp(at, operators[i].text, *length) == 0)
                return at;
        }
    }
    return NULL;
}

/* In place. Leaves one double quote in front, and returns what followed the closing one or NULL. */
static const char *unquote(char *value)
{
    char quote = *value, *to = value;

    *to++ = '"';
    for (const char *from = value + 1; *from; from++) {
        if (*from == quote) {
            *to = '\0';
            return from + 1;
        }
        from += from[0] == '\\' && (from[1] == quote || from[1] == '\\');
        *to++ = *from;
    }
    return NULL;
}

const char *expression_parse_filter(const char *text, struct selector_filter *filter,
                                    char **expression)
{
    static const char several[] = "give each condition its own --where; all of them must hold";
    const char *end = strchr(text, '\0');
    size_t length;

    *filter = (struct selector_filter){.text = expression_trim(text, end)};
    const char *at = find_operator(text, &filter->comparison, &length);
    if (at) {
        *expression = expression_trim(text, at);
        filter->value = expression_trim(at + length, end);
    }
    if (!at || !**expression || !*filter->value || strchr("=<>~", *filter->value))
        return "write EXPR OP VALUE, as in 'retval >= 400', where OP is ==, !=, <, <=, >, >= or "
               "~ for a glob";
    if (*filter->value == '"' || *filter->value == '\'') {
        const char *rest = unquote(filter->value);

        return !rest ? "its text lacks the closing quote" : *rest ? several : NULL;
    }
    if (strstr(filter->value, "&&") || strstr(filter->value, "||") ||
        strcasestr(filter->value, " and ") || strcasestr(filter->value, " or "))
        return several;
    if (filter_compile(&(struct scope_filter){.value = filter->value}).is_null &&
        filter->comparison != COMPARE_EQUAL && filter->comparison != COMPARE_UNEQUAL)
        return "null can only be compared with == or !=";
    return NULL;
}
