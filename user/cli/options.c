#include "cli/options.h"

#include "base/near.h"
#include "cli/help.h"
#include "cli/message.h"

#include <getopt.h>
#include <string.h>

/* getopt_long() answers with a letter, or with this plus the option's index. */
#define FIRST_INDEX 256
#define OPERAND 1

struct bound_option {
    const struct option_spec *spec;
    void *field;
};

struct parser {
    const struct command *command;
    VEC(struct bound_option) options;
    VEC(struct option) longs;
    VEC(char) letters;
};

static void parser_free(struct parser *parser)
{
    vec_free(&parser->options);
    vec_free(&parser->longs);
    vec_free(&parser->letters);
}

static void bind_options(struct parser *parser, char *settings)
{
    /* Words come in order, a missing value is told apart, and -h is everywhere. */
    for (const char *letter = "-:h"; *letter; letter++)
        vec_push(&parser->letters, *letter);
    for (const struct option_group *group = parser->command->groups; group && group->options;
         group++) {
        for (const struct option_spec *spec = group->options; spec->name; spec++) {
            vec_push(&parser->longs, (struct option){spec->name, spec->value != NULL, NULL,
                                                     FIRST_INDEX + (int)parser->options.count});
            vec_push(&parser->options,
                     (struct bound_option){spec, settings + group->offset + spec->offset});
            if (spec->letter)
                vec_push(&parser->letters, spec->letter);
            if (spec->letter && spec->value)
                vec_push(&parser->letters, ':');
        }
    }
    vec_push(&parser->longs, (struct option){"help", no_argument, NULL, 'h'});
    vec_push(&parser->longs, (struct option){0});
    vec_push(&parser->letters, '\0');
}

/* An abbreviation finds nothing: a script that used one would break when an option is added. */
static const struct bound_option *find_option(const struct parser *parser, int code,
                                              const char *typed)
{
    vec_each (option, &parser->options) {
        if (typed[1] == '-' ? strcmp(option->spec->name, typed + 2) == 0
                            : code && option->spec->letter == code)
            return option;
    }
    return NULL;
}

static int refuse_unknown(const struct parser *parser, const char *typed)
{
    struct near near = {.wanted = typed + strspn(typed, "-")};

    vec_each (option, &parser->options)
        near_offer(&near, option->spec->name);
    vec_each (option, &parser->options) {
        if (!near.best && strlen(near.wanted) > 2 &&
            strncmp(option->spec->name, near.wanted, strlen(near.wanted)) == 0)
            near.best = option->spec->name;
    }
    if (strlen(near.wanted) < 2)
        near.best = NULL;
    if (near.best)
        return message_usage(parser->command, "unknown option '%s'; did you mean '--%s'?", typed,
                             near.best);
    return message_usage(parser->command, "unknown option '%s'", typed);
}

static int take_option(const struct parser *parser, const struct bound_option *option,
                       const char *typed, char **argv)
{
    const struct option_spec *spec = option->spec;
    const char *text = spec->value ? optarg : NULL;
    AUTO_FREE char *joined = NULL;
    struct error err;

    while (text && spec->type->continues && argv[optind] &&
           spec->type->continues(spec, argv[optind])) {
        char *longer = mem_printf("%s %s", text, argv[optind++]);

        free(joined);
        text = joined = longer;
    }
    if (spec->type->parse(spec, option->field, text, &err) >= 0)
        return OPTIONS_PARSED;
    if (spec->type->names_option)
        return message_usage(parser->command, "%s", err.text);
    return message_usage(parser->command, "%s: %s", typed, err.text);
}

/* `code` is getopt_long()'s answer for `word`. */
static int take_word(const struct parser *parser, int code, const char *word, char **argv)
{
    int letter = code == '?' || code == ':' ? optopt : code;
    AUTO_FREE char *typed = word[1] == '-' ? mem_printf("%.*s", (int)strcspn(word, "="), word)
                                           : mem_printf("-%c", letter);
    const struct bound_option *option = find_option(parser, letter, typed);

    /* -tree is a slip for --tree, not four letters. */
    if (word[1] != '-' && word[2]) {
        AUTO_FREE char *doubled = mem_printf("-%s", word);

        if (find_option(parser, 0, doubled))
            return refuse_unknown(parser, word);
    }
    if (!option)
        return refuse_unknown(parser, typed);
    if (code == '?')
        return message_usage(parser->command, "%s takes no value", typed);
    if (code == ':' || (option->spec->value && strcmp(optarg, "--") == 0))
        return message_usage(parser->command, "%s needs a value: %s %s", typed, typed,
                             option->spec->value);
    return take_option(parser, option, typed, argv);
}

int options_parse(const struct command *command, int argc, char **argv, void *settings,
                  struct arguments *arguments)
{
    AUTO(parser_free) struct parser parser = {.command = command};
    int status = OPTIONS_PARSED;

    *arguments = (struct arguments){.argv = argv};
    bind_options(&parser, settings);
    optind = 0; /* starts afresh */
    while (status == OPTIONS_PARSED) {
        const char *word = argv[optind ? optind : 1];
        int code = getopt_long(argc, argv, parser.letters.items, parser.longs.items, NULL);

        if (code == -1) {
            arguments->after_dashes = word ? argv + optind : NULL;
            for (int i = optind; i < argc; i++)
                vec_push(&arguments->operands, argv[i]);
            break;
        }
        if (code == 'h')
            status = help_print(command);
        else if (code == OPERAND)
            vec_push(&arguments->operands, optarg);
        else
            status = take_word(&parser, code, word, argv);
    }
    return status;
}

void options_free(struct arguments *arguments)
{
    vec_free(&arguments->operands);
}
