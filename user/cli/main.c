#include "base/near.h"
#include "base/truncation.h"
#include "cli/command.h"
#include "cli/help.h"
#include "cli/message.h"
#include "tui/term/terminal.h"

#include <locale.h>
#include <malloc.h>
#include <signal.h>
#include <string.h>

static bool is_one_of(const char *word, const char *name, const char *letter)
{
    return strcmp(word + (strncmp(word, "--", 2) == 0 ? 2 : 0), name) == 0 ||
           strcmp(word, letter) == 0;
}

static int refuse_command(const char *word)
{
    struct near near = {.wanted = word};

    for (size_t i = 0; commands[i]; i++)
        near_offer(&near, commands[i]->name);
    if (near.best)
        return message_usage(&program_command, "unknown command '%s'; did you mean '%s'?", word,
                             near.best);
    if (*word && !word[strspn(word, "0123456789")])
        return message_usage(&program_command, "unknown command '%s'; for a process, write -p %s",
                             word, word);
    return message_usage(
        &program_command,
        "'%s' is neither a command nor a recording; to start a program, write: scopetop -- %s",
        word, word);
}

int main(int argc, char **argv)
{
    sigset_t signals;

    /* The character set alone: numbers are for scripts too, and never take a decimal comma. */
    setlocale(LC_CTYPE, "");
    /* Left to itself, glibc raises both to the largest block ever freed, such as the kernel's BTF
     * or a packed section, and then keeps tens of megabytes that nothing uses. */
    mallopt(M_MMAP_THRESHOLD, 1 << 20);
    mallopt(M_TRIM_THRESHOLD, 2 << 20);
    /* A file size limit is then a write error like any other. Blocked rather than ignored, which a
     * command that we start would inherit. */
    sigemptyset(&signals);
    sigaddset(&signals, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    truncation_survive();

    if (argc < 2 && terminal_is_usable())
        return top_command.run(1, (char *[]){(char *)top_command.name, NULL});
    if (argc < 2)
        return message_usage(
            &program_command,
            "nothing to trace; try 'scopetop -p PID', 'scopetop -p NAME' or 'scopetop -- COMMAND'");
    if (is_one_of(argv[1], "version", "-V"))
        return puts("scopetop " SCOPETOP_VERSION) < 0 || fflush(stdout) != 0 ? EXIT_FAILED
                                                                             : EXIT_OK;
    if (is_one_of(argv[1], "help", "-h")) {
        const struct command *topic = argc > 2 ? command_find(argv[2]) : &program_command;

        return topic ? help_print(topic) : refuse_command(argv[2]);
    }

    const struct command *command = command_find(argv[1]);
    if (command)
        return command->run(argc - 1, argv + 1);
    if (argv[1][0] != '-' && access(argv[1], F_OK) != 0)
        return refuse_command(argv[1]);
    argv[0] = (char *)top_command.name;
    return top_command.run(argc, argv);
}
