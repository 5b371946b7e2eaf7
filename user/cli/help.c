#include "cli/help.h"

#include "cli/files/outfile.h"
#include "cli/message.h"

#include <string.h>

#define WIDTH 80
#define HELP_COLUMN 27

/* The cursor is at `column`, and each further line starts at `indent`. */
static void print_wrapped(FILE *out, const char *text, int column, int indent)
{
    for (; *text; text += strspn(text, " ")) {
        int length = (int)strcspn(text, " \n");

        if (!length) {
            fputs(*text == '\n' ? "\n\n" : "", out);
            text += strspn(text, "\n");
            column = 0;
            continue;
        }
        if (column > indent && column + 1 + length > WIDTH) {
            fputc('\n', out);
            column = 0;
        }
        int gap = column < indent ? indent - column : column > 0;
        column += fprintf(out, "%*s%.*s", gap, "", length, text);
        text += length;
    }
    fputc('\n', out);
}

char *help_describe_option(const struct option_spec *spec)
{
    if (!spec->choices)
        return mem_strdup(spec->help);
    AUTO_FREE char *choices = options_join_choices(spec->choices);
    return mem_printf("%s One of %s.", spec->help, choices);
}

static void print_option(FILE *out, const struct option_spec *spec)
{
    AUTO_FREE char *help = help_describe_option(spec);
    int column = spec->letter ? fprintf(out, "  -%c, ", spec->letter) : fprintf(out, "%6s", "");

    column += fprintf(out, "--%s%s%s", spec->name, spec->value ? " " : "",
                      spec->value ? spec->value : "");
    if (column > HELP_COLUMN - 2) {
        fputc('\n', out);
        column = 0;
    }
    print_wrapped(out, help, column, HELP_COLUMN);
}

static void print_help(FILE *out, const struct command *command)
{
    AUTO_FREE char *name =
        command->name ? mem_printf("scopetop %s", command->name) : mem_strdup("scopetop");

    fprintf(out, "%s: %s\n\n", name, command->summary);
    for (size_t i = 0; command->usage && command->usage[i]; i++)
        fprintf(out, "%-6s %s %s\n", i ? "" : "Usage:", name, command->usage[i]);
    if (command->description) {
        fputc('\n', out);
        print_wrapped(out, command->description, 0, 0);
    }
    if (command->subcommands) {
        fputs("\nCommands:\n", out);
        for (const struct command *const *sub = command->subcommands; *sub; sub++)
            print_wrapped(out, (*sub)->summary, fprintf(out, "  %s", (*sub)->name), 11);
    }
    for (const struct option_group *group = command->groups; group && group->options; group++) {
        if (group->title)
            fprintf(out, "\n%s:\n", group->title);
        for (const struct option_spec *spec = group->options; spec->name; spec++)
            print_option(out, spec);
    }
    if (command->examples)
        fputs("\nExamples:\n", out);
    for (const struct example *example = command->examples; example && example->line; example++) {
        fprintf(out, "  %s\n", example->line);
        print_wrapped(out, example->meaning, 0, 6);
    }
    if (!command->name)
        fputs("\n'scopetop COMMAND --help' lists a command's options.\n", out);
}

int help_print(const struct command *command)
{
    struct outfile out = {.file = stdout};
    struct error err;

    print_help(out.file, command);
    return outfile_close(&out, &err) < 0 ? message_error("%s", err.text) : EXIT_OK;
}
