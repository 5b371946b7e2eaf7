/* Writes a manual page, a completion script or the option reference, from the commands' tables:
 *
 *     generate man [COMMAND] | bash | zsh | markdown
 */
#include "cli/help.h"

#include <string.h>

struct specs {
    const struct option_spec **items;
    size_t count, capacity;
};

static struct specs list_options(const struct command *command)
{
    struct specs specs = {0};

    for (const struct option_group *group = command->groups; group && group->options; group++) {
        for (const struct option_spec *spec = group->options; spec->name; spec++)
            vec_push(&specs, spec);
    }
    return specs;
}

static int length_before(const char *text, const char *mark)
{
    const char *at = strstr(text, mark);

    return (int)(at ? (size_t)(at - text) : strlen(text));
}

/* `pairs` is a character and what replaces it, again and again, and then NULL. */
static void put_escaped(const char *text, const char *const *pairs)
{
    for (; *text; text++) {
        const char *const *pair = pairs;

        while (*pair && **pair != *text)
            pair += 2;
        if (*pair)
            fputs(pair[1], stdout);
        else
            putchar(*text);
    }
}

static void put_roff(const char *before, const char *text, const char *after)
{
    static const char *const pairs[] = {"\\",    "\\e", "-",       "\\-", "'",
                                        "\\(aq", "\n",  "\n.PP\n", NULL};

    printf("%s\\&", before);
    put_escaped(text, pairs);
    fputs(after, stdout);
}

static void write_man_options(const struct command *command)
{
    for (const struct option_group *group = command->groups; group && group->options; group++) {
        if (group == command->groups)
            puts(".SH OPTIONS");
        if (group->title)
            put_roff(".SS ", group->title, "\n");
        for (const struct option_spec *spec = group->options; spec->name; spec++) {
            AUTO_FREE char *help = help_describe_option(spec);

            puts(".TP");
            if (spec->letter)
                printf("\\fB\\-%c\\fR, ", spec->letter);
            put_roff("\\fB\\-\\-", spec->name, "\\fR");
            if (spec->value)
                put_roff(" \\fI", spec->value, "\\fR");
            put_roff("\n", help, "\n");
        }
    }
}

static void write_man(const struct command *command)
{
    const char *name = command->name ? command->name : "", *dash = command->name ? "\\-" : "";

    printf(".TH scopetop%s%s 1 \"\" \"scopetop " SCOPETOP_VERSION
           "\"\n.nh\n.ad l\n.SH NAME\nscopetop%s%s ",
           dash, name, dash, name);
    put_roff("\\- ", command->summary, "\n.SH SYNOPSIS\n");
    for (size_t i = 0; command->usage && command->usage[i]; i++) {
        printf(".B scopetop %s\n", name);
        put_roff("", command->usage[i], "\n.br\n");
    }
    put_roff(".SH DESCRIPTION\n", command->description, "\n");
    if (!command->name) {
        puts(".SH COMMANDS");
        for (const struct command *const *each = commands, *other; (other = *each); each++) {
            printf(".TP\n.BR scopetop\\-%s (1)\n", other->name);
            put_roff("", other->summary, "\n");
        }
    }
    write_man_options(command);
    puts(".SH EXIT STATUS\n0 for success, 1 for failure and 2 for wrong usage. When a command was "
         "started and tracing worked, its status, or 128 plus the signal that killed it.\n.SH "
         "EXAMPLES");
    for (const struct example *example = command->examples; example && example->line; example++) {
        put_roff(".TP\n\\fB", example->line, "\\fR\n");
        put_roff("", example->meaning, "\n");
    }
    printf(".SH SEE ALSO\n%sThe manual in share/doc/scopetop.\n",
           command->name ? ".BR scopetop (1).\n" : "");
}

static void put_choices(const char *const *choices)
{
    for (size_t i = 0; choices[i]; i++)
        printf("%s%s", i ? " " : "", choices[i]);
}

/* The part of packaging/completion.bash that knows the options. */
static void write_bash(void)
{
    static const char *const kinds[] = {[COMPLETE_NOTHING] = "nothing",
                                        [COMPLETE_FILE] = "file",
                                        [COMPLETE_DIRECTORY] = "directory",
                                        [COMPLETE_PID] = "pid"};

    fputs("\n_scopetop_table() {\n    commands='help", stdout);
    for (const struct command *const *each = commands, *command; (command = *each); each++)
        printf(" %s", command->name);
    puts("'\n    case $1 in");
    for (const struct command *const *each = commands, *command; (command = *each); each++) {
        struct specs specs = list_options(command);

        printf("    %s)\n        options='--help", command->name);
        vec_each (spec, &specs)
            printf(" --%s", (*spec)->name);
        puts("'\n        case $2 in");
        vec_each (item, &specs) {
            const struct option_spec *spec = *item;

            if (!spec->value)
                continue;
            printf("        --%s", spec->name);
            if (spec->letter)
                printf(" | -%c", spec->letter);
            printf(") kind=%s", spec->choices ? "choice choices='" : kinds[spec->type->completion]);
            if (spec->choices)
                put_choices(spec->choices);
            printf("%s ;;\n", spec->choices ? "'" : "");
        }
        puts("        esac\n        ;;");
        vec_free(&specs);
    }
    puts("    esac\n}");
}

static void put_zsh(const char *text)
{
    static const char *const pairs[] = {"'", "'\\''", "[",  "\\[",  "]", "\\]",
                                        ":", "\\:",   "\\", "\\\\", NULL};

    put_escaped(text, pairs);
}

static void write_zsh_option(const struct option_spec *spec)
{
    static const char *const actions[] = {[COMPLETE_NOTHING] = " ",
                                          [COMPLETE_FILE] = "_files",
                                          [COMPLETE_DIRECTORY] = "_directories",
                                          [COMPLETE_PID] = "_pids"};
    AUTO_FREE char *sentence = mem_printf("%.*s", length_before(spec->help, ". "), spec->help);

    if (spec->letter)
        printf(" \\\n        '*'{-%c%s,--%s%s}'[", spec->letter, spec->value ? "+" : "", spec->name,
               spec->value ? "=" : "");
    else
        printf(" \\\n        '*--%s%s[", spec->name, spec->value ? "=" : "");
    put_zsh(sentence);
    putchar(']');
    if (spec->value) {
        putchar(':');
        put_zsh(spec->value);
        printf(":%s", spec->choices ? "(" : actions[spec->type->completion]);
    }
    if (spec->choices) {
        put_choices(spec->choices);
        putchar(')');
    }
    putchar('\'');
}

static void write_zsh(void)
{
    puts("#compdef scopetop\n\nlocal command=top dashes=$words[(i)--]\nlocal -a subcommands=(");
    for (const struct command *const *each = commands, *command; (command = *each); each++) {
        printf("    '%s:", command->name);
        put_zsh(command->summary);
        puts("'");
    }
    puts(")\n\n"
         "if ((dashes < CURRENT)); then\n    shift $dashes words\n    ((CURRENT -= dashes))\n    "
         "_normal\n    return\n"
         "elif [[ $words[2] != -* ]] && { ((CURRENT == 2)) || [[ $words[2] == help ]] }; then\n"
         "    _describe command subcommands\n    return\n"
         "elif [[ $words[2] != -* ]]; then\n    command=$words[2]\n    shift words\n    "
         "((CURRENT--))\nfi\n\n"
         "case $command in");
    for (const struct command *const *each = commands, *command; (command = *each); each++) {
        struct specs specs = list_options(command);

        printf("%s)\n    _arguments '*:file:_files' '--help[Show help]'", command->name);
        vec_each (spec, &specs)
            write_zsh_option(*spec);
        puts("\n    ;;");
        vec_free(&specs);
    }
    puts("esac");
}

static void write_markdown_options(const struct option_spec *spec)
{
    static const char *const in_code[] = {"|", "\\|", NULL}, *const in_text[] = {
                                                                 "|", "\\|", "*", "\\*",
                                                                 "_", "\\_", NULL};

    for (; spec->name; spec++) {
        AUTO_FREE char *help = help_describe_option(spec);

        fputs("| ", stdout);
        if (spec->letter)
            printf("`-%c`, ", spec->letter);
        printf("`--%s%s", spec->name, spec->value ? " " : "");
        put_escaped(spec->value ? spec->value : "", in_code);
        fputs("` | ", stdout);
        put_escaped(help, in_text);
        puts(" |");
    }
}

/* The first command to use these options, if several do. */
static const struct command *find_sharer(const struct option_spec *options)
{
    const struct command *first = NULL;

    for (const struct command *const *each = commands, *command; (command = *each); each++) {
        for (const struct option_group *group = command->groups; group && group->options; group++) {
            if (group->options == options && first)
                return first;
            if (group->options == options)
                first = command;
        }
    }
    return NULL;
}

static void write_markdown_command(const struct command *command)
{
    static const char *const paragraphs[] = {"\n", "\n\n", NULL};
    bool shares = false, owns = false;

    printf("\n## %s\n\n", command->name);
    for (size_t i = 0; command->usage && command->usage[i]; i++)
        printf("    scopetop %s %s\n", command->name, command->usage[i]);
    putchar('\n');
    put_escaped(command->description, paragraphs);
    for (const struct option_group *group = command->groups; group && group->options; group++) {
        if (group->title && find_sharer(group->options)) {
            printf("%s%.*s",
                   shares ? ", " : "\n\nIt takes these [shared options](#shared-options): ",
                   length_before(group->title, " ("), group->title);
            shares = true;
        }
    }
    puts(shares ? "." : "");
    for (const struct option_group *group = command->groups; group && group->options; group++) {
        if (!find_sharer(group->options)) {
            fputs(owns ? "" : "\n| Option | Meaning |\n|---|---|\n", stdout);
            write_markdown_options(group->options);
            owns = true;
        }
    }
    for (const struct example *example = command->examples; example && example->line; example++)
        printf("\n    # %s\n    %s\n", example->meaning, example->line);
}

static void write_markdown(void)
{
    puts("\n## Shared options");
    for (const struct command *const *each = commands, *command; (command = *each); each++) {
        for (const struct option_group *group = command->groups; group && group->options; group++) {
            if (find_sharer(group->options) == command) {
                if (group->title)
                    printf("\n### %s\n\n| Option | Meaning |\n|---|---|\n", group->title);
                write_markdown_options(group->options);
            }
        }
    }
    for (const struct command *const *each = commands, *command; (command = *each); each++)
        write_markdown_command(command);
}

int main(int argc, char **argv)
{
    const char *kind = argc > 1 ? argv[1] : "";
    const struct command *command = argc > 2 ? command_find(argv[2]) : &program_command;

    if (strcmp(kind, "man") == 0 && command) {
        write_man(command);
    } else if (strcmp(kind, "bash") == 0) {
        write_bash();
    } else if (strcmp(kind, "zsh") == 0) {
        write_zsh();
    } else if (strcmp(kind, "markdown") == 0) {
        write_markdown();
    } else {
        fputs("usage: generate man [COMMAND] | bash | zsh | markdown\n", stderr);
        return EXIT_USAGE;
    }
    return fflush(stdout) != 0 || ferror(stdout) ? EXIT_FAILED : EXIT_OK;
}
