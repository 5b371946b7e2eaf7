/* The value types that options.h declares. */
#include "cli/options.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

#define PID_SEPARATORS ", \t\n"
#define PID_LIMIT (1 << 22) /* the kernel's PID_MAX_LIMIT */

static int parse_flag(const struct option_spec *spec, void *field, const char *text,
                      struct error *err)
{
    (void)spec, (void)text, (void)err;
    *(bool *)field = true;
    return 0;
}

static int parse_text(const struct option_spec *spec, void *field, const char *text,
                      struct error *err)
{
    if (!*text)
        return error_set(err, -EINVAL, "the %s is empty", spec->value);
    *(const char **)field = text;
    return 0;
}

static int parse_texts(const struct option_spec *spec, void *field, const char *text,
                       struct error *err)
{
    struct words *words = field;

    vec_push(words, text);
    return parse_text(spec, vec_last(words), text, err);
}

char *options_join_choices(const char *const *choices)
{
    char *list = mem_strdup(choices[0]);

    for (size_t i = 1; choices[i]; i++) {
        AUTO_FREE char *before = list;

        list = mem_printf("%s%s%s", before, choices[i + 1] ? ", " : " or ", choices[i]);
    }
    return list;
}

static int parse_choice(const struct option_spec *spec, void *field, const char *text,
                        struct error *err)
{
    for (int i = 0; spec->choices[i]; i++) {
        if (strcasecmp(spec->choices[i], text) == 0) {
            *(int *)field = i;
            return 0;
        }
    }
    AUTO_FREE char *list = options_join_choices(spec->choices);
    return error_set(err, -EINVAL, "'%s' is not known here; choose %s", text, list);
}

static int parse_quantity(const struct option_spec *spec, void *field, const char *text,
                          struct error *err)
{
    int code = units_parse(spec->type->variant, text, field, err);

    if (code == 0 && *(uint64_t *)field == 0)
        return error_set(err, -EINVAL, "'%s' is nothing; give more than 0, or leave the option out",
                         text);
    return code;
}

static bool is_unit(const struct option_spec *spec, const char *word)
{
    return units_is_unit(spec->type->variant, word);
}

static int parse_percent(const struct option_spec *spec, void *field, const char *text,
                         struct error *err)
{
    int code = units_parse_percent(text, field, err);

    (void)spec;
    if (code == 0 && *(double *)field <= 0)
        return error_set(err, -EINVAL,
                         "'%s' is nothing; give more than 0%%, or leave the option out", text);
    return code;
}

static bool is_percent_sign(const struct option_spec *spec, const char *word)
{
    (void)spec;
    return strcmp(word, "%") == 0;
}

/* `-p $(pidof nginx)` brings several words, and `-p "$(pgrep nginx)"` several lines. */
static bool is_pid_list(const struct option_spec *spec, const char *word)
{
    (void)spec;
    return *word && !word[strspn(word, "0123456789" PID_SEPARATORS)];
}

static int add_pid(struct pids *pids, const char *word, struct error *err)
{
    unsigned long pid = strtoul(word, NULL, 10);

    if (pid == 0 || pid > PID_LIMIT)
        return error_set(err, -EINVAL, "%s is not a process id; ps lists them", word);
    vec_each (other, pids)
        if (*other == (pid_t)pid)
            return 0;
    vec_push(pids, (pid_t)pid);
    return 0;
}

static int parse_processes(const struct option_spec *spec, void *field, const char *text,
                           struct error *err)
{
    struct process_choice *choice = field;
    const char *at = text + strspn(text, PID_SEPARATORS);
    int code = 0;

    if (!*at || *at == '-')
        return error_set(err, -EINVAL,
                         "'%s' is not a process id; if $(pidof ...) was to give one, "
                         "that program is not running",
                         text);
    /* A name may hold spaces, so only a comma ends it. */
    while (*at && code == 0) {
        AUTO_FREE char *word = mem_printf("%.*s", (int)strcspn(at, PID_SEPARATORS), at);

        if (is_pid_list(spec, word)) {
            code = add_pid(&choice->ids, word, err);
            at += strlen(word);
        } else {
            vec_push(&choice->names, mem_printf("%.*s", (int)strcspn(at, ","), at));
            at += strcspn(at, ",");
        }
        at += strspn(at, PID_SEPARATORS);
    }
    return code;
}

void process_choice_free(struct process_choice *choice)
{
    vec_each (name, &choice->names)
        free(*name);
    vec_free(&choice->names);
    vec_free(&choice->ids);
}

const struct option_type option_flag = {.parse = parse_flag};
const struct option_type option_text = {.parse = parse_text};
const struct option_type option_path = {.parse = parse_text, .completion = COMPLETE_FILE};
const struct option_type option_directory = {.parse = parse_text, .completion = COMPLETE_DIRECTORY};
const struct option_type option_texts = {.parse = parse_texts};
const struct option_type option_choice = {.parse = parse_choice};
const struct option_type option_duration = {parse_quantity, is_unit, .variant = QUANTITY_DURATION};
const struct option_type option_seconds = {parse_quantity, is_unit, .variant = QUANTITY_SECONDS};
const struct option_type option_size = {parse_quantity, is_unit, .variant = QUANTITY_SIZE};
const struct option_type option_rate = {parse_quantity, is_unit, .variant = QUANTITY_RATE};
const struct option_type option_count = {parse_quantity, is_unit, .variant = QUANTITY_COUNT};
const struct option_type option_percent = {.parse = parse_percent, .continues = is_percent_sign};
const struct option_type option_processes = {parse_processes, is_pid_list,
                                             .completion = COMPLETE_PID};
