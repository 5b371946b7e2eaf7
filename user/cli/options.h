/* The option parser. A command keeps its settings in one struct, and its tables say where in that
 * struct each option goes:
 *
 *     struct settings { struct trace_request trace; int format; const char *output; bool all; };
 *     static const char *const formats[] = {"table", "json", NULL};
 *     static const struct option_spec own[] = {
 *         {"all", 'a', NULL, "Show everything.", OPTION(option_flag, struct settings, all)},
 *         OPTION_FORMAT(struct settings, format, formats),
 *         OPTION_OUTPUT(struct settings, output),
 *         {0},
 *     };
 *     static const struct option_group groups[] = {
 *         TRACE_GROUPS(struct settings, trace), {"Output", own, 0}, {0},
 *     };
 *
 *     struct settings settings = {0};
 *     AUTO(options_free) struct arguments arguments = {0};
 *     int status = options_parse(&my_command, argc, argv, &settings, &arguments);
 *     if (status != OPTIONS_PARSED)
 *         return status;
 */
#pragma once

#include "base/units.h"
#include "base/vec.h"
#include "cli/command.h"
#include "linux/proc.h"

#include <stddef.h>

struct option_spec;

enum completion {
    COMPLETE_NOTHING,
    COMPLETE_FILE,
    COMPLETE_DIRECTORY,
    COMPLETE_PID,
};

struct option_type {
    /* `text` is NULL for an option without a value. It lasts as long as the program, unless the
     * type has `continues`. The parser puts the option's name before an error, unless the type
     * has `names_option`. */
    int (*parse)(const struct option_spec *spec, void *field, const char *text, struct error *err);
    /* May be NULL. Whether the next word belongs to the value too, as in `-d 10 s`. */
    bool (*continues)(const struct option_spec *spec, const char *word);
    int variant; /* for types that share their functions */
    enum completion completion;
    bool names_option; /* its errors say which option they are about */
};

struct option_spec {
    const char *name;  /* without the dashes */
    char letter;       /* or 0 */
    const char *value; /* its name in help, such as "FILE"; NULL if it takes none */
    const char *help;  /* sentences */
    const struct option_type *type;
    size_t offset;              /* of the field, in the group's struct */
    const char *const *choices; /* of option_choice; ends with NULL */
};

struct option_group {
    const char *title; /* NULL continues the group before */
    const struct option_spec *options;
    size_t offset; /* of the group's struct, in the command's */
};

/* The types, with the field that each fills. */
extern const struct option_type option_flag, /* bool */
    option_text,                             /* const char * */
    option_path,                             /* const char * */
    option_directory,                        /* const char * */
    option_texts,                            /* struct words; repeatable */
    option_choice,                           /* int or enum: the index; in any case */
    option_duration,                         /* uint64_t ns, above 0; needs its unit */
    option_seconds,                          /* uint64_t ns, above 0; a bare number is seconds */
    option_size,                             /* uint64_t bytes, above 0 */
    option_rate,                             /* uint64_t Hz, above 0 */
    option_count,                            /* uint64_t, above 0 */
    option_percent,                          /* double: a share above 0 */
    option_processes;                        /* struct process_choice; repeatable */

/* The owner calls vec_free() on this. */
struct words {
    const char **items;
    size_t count, capacity;
};

struct process_choice {
    struct pids ids;
    VEC(char *) names;
};

void process_choice_free(struct process_choice *choice);

#define OPTION(kind, settings, field) .type = &(kind), .offset = offsetof(settings, field)
#define OPTION_CHOICE(settings, field, list)                                                       \
    OPTION(option_choice, settings, field), .choices = (list)
#define OPTION_FORMAT(settings, field, list)                                                       \
    {                                                                                              \
        "format", 0, "FORMAT", "The form of the result; the first is the default.",                \
            OPTION_CHOICE(settings, field, list)                                                   \
    }
#define OPTION_OUTPUT(settings, field)                                                             \
    {                                                                                              \
        "output", 'o', "FILE", "Write the result there, not to standard output.",                  \
            OPTION(option_path, settings, field)                                                   \
    }

struct arguments {
    struct words operands; /* the words that are not options, those after `--` too */
    char **after_dashes;   /* those after `--`, ending with NULL; NULL if there was no `--` */
    char **argv;           /* all, from the command's name */
};

#define OPTIONS_PARSED (-1)

/* Returns OPTIONS_PARSED, or the exit status once it has printed help or a usage error. */
int options_parse(const struct command *command, int argc, char **argv, void *settings,
                  struct arguments *arguments);
void options_free(struct arguments *arguments);

/* The choices as "a, b or c". The caller frees it. */
char *options_join_choices(const char *const *choices);
