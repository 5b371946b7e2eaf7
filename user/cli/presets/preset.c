#include "cli/presets/preset.h"

#include "base/near.h"
#include "cli/selector_options.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

#define BLANKS " \t\r"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static const char *const own_keys[] = {"description", "symbol", "library"};

static char *trim(char *text)
{
    size_t length = strlen(text);

    while (length && strchr(BLANKS, text[length - 1]))
        text[--length] = '\0';
    return text + strspn(text, BLANKS);
}

/* Someone who copies a value from a command line brings its quotes along. */
static char *unquote(char *value)
{
    size_t length = strlen(value);

    if (length < 2 || !strchr("'\"", *value) || strchr(value + 1, *value) != value + length - 1)
        return value;
    value[length - 1] = '\0';
    return value + 1;
}

static int refuse_key(const char *key, struct error *err)
{
    struct near near = {.wanted = key};

    for (size_t i = 0; i < ARRAY_LEN(own_keys); i++)
        near_offer(&near, own_keys[i]);
    for (const struct option_spec *spec = selector_options; spec->name; spec++)
        near_offer(&near, spec->name);
    if (near.best)
        return error_set(err, -EINVAL, "unknown key '%.60s'; did you mean '%s'?", key, near.best);
    return error_set(err, -EINVAL,
                     "unknown key '%.60s'; write description, symbol, library, or a selector's "
                     "long option such as function, usdt or by",
                     key);
}

static int set_once(char **field, const char *key, const char *value, struct error *err)
{
    if (*field)
        return error_set(err, -EINVAL, "%s is given twice; keep one", key);
    *field = mem_strdup(value);
    return 0;
}

static int take(struct preset *preset, const char *key, const char *value, struct error *err)
{
    if (strcasecmp(key, "description") == 0)
        return set_once(&preset->description, key, value, err);
    if (strcasecmp(key, "library") == 0)
        return set_once(&preset->library, key, value, err);
    if (strcasecmp(key, "symbol") == 0) {
        vec_push(&preset->symbols, mem_strdup(value));
        return 0;
    }
    for (const struct option_spec *spec = selector_options; spec->name; spec++) {
        if (strcasecmp(key, spec->name) == 0) {
            vec_push(&preset->values, mem_strdup(value));
            return spec->type->parse(spec, &preset->selection, *vec_last(&preset->values), err);
        }
    }
    return refuse_key(key, err);
}

static int parse_line(char *line, struct preset *preset, struct error *err)
{
    char *equals = strchr(line, '=');

    if (!*line || *line == '#')
        return 0;
    if (!equals)
        return error_set(err, -EINVAL, "'%.60s' is not 'key = value'; a comment starts with #",
                         line);
    *equals = '\0';

    char *comment = strstr(equals + 1, " #");
    if (comment)
        *comment = '\0';
    const char *key = trim(line), *value = unquote(trim(equals + 1));
    if (!*value)
        return error_set(err, -EINVAL, "%.60s has no value; write one after the =", key);
    return take(preset, key, value, err);
}

int preset_parse(const char *text, size_t size, const char *path, struct preset *preset,
                 struct error *err)
{
    const char *end = text + size;
    unsigned number = 1;

    if (size >= strlen(BYTE_ORDER_MARK) && !memcmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
        text += strlen(BYTE_ORDER_MARK);
    for (; text < end; number++) {
        const char *newline = memchr(text, '\n', (size_t)(end - text));
        size_t length = (size_t)((newline ? newline : end) - text);
        AUTO_FREE char *line = mem_printf("%.*s", (int)length, text);

        if (strlen(line) < length || strchr(trim(line), '\r'))
            return error_set(err, -EINVAL,
                             "%s:%u: this is not a line of text; save the file as UTF-8, with LF "
                             "or CRLF",
                             path, number);
        if (parse_line(trim(line), preset, err) < 0)
            return error_set(err, -EINVAL, "%s:%u: %s", path, number, err->text);
        text += length + (newline != NULL);
    }
    if (!preset->selection.selectors.count)
        return error_set(err, -EINVAL,
                         "%s:%u: the preset selects nothing; add a line such as 'function = main'",
                         path, number - (number > 1));
    return 0;
}

void preset_free(struct preset *preset)
{
    free(preset->name);
    free(preset->description);
    free(preset->library);
    vec_each (symbol, &preset->symbols)
        free(*symbol);
    vec_free(&preset->symbols);
    selection_free(&preset->selection);
    vec_each (value, &preset->values)
        free(*value);
    vec_free(&preset->values);
    *preset = (struct preset){0};
}
