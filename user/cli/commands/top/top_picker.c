/* Lets the user choose the target from a list. */
#include "cli/commands/top/top_run.h"

#include "base/clock.h"
#include "linux/process_table.h"
#include "tui/picker.h"

#include <math.h>
#include <pwd.h>
#include <signal.h>

#define FIRST_FIGURES_NS (200 * NS_PER_MS)

struct survey {
    struct process_table table;
    uint64_t read_ns;
};

static char *user_name(struct map *names, uid_t user)
{
    char *name = map_get(names, user, 0);

    if (!name) {
        const struct passwd *account = getpwuid(user);

        name = account ? text_clean(account->pw_name) : mem_printf("%u", user);
        map_put(names, user, 0, name);
    }
    return mem_strdup(name);
}

static struct picker_rows take_survey(struct survey *survey)
{
    AUTO(process_table_free) struct process_table before = survey->table;
    AUTO(map_free_values) struct map names = {0};
    struct picker_rows rows = {0};
    uint64_t elapsed_ns = clock_now_ns() - survey->read_ns;

    *survey = (struct survey){.read_ns = survey->read_ns + elapsed_ns};
    process_table_read(&survey->table);
    vec_each (entry, &survey->table.entries) {
        const struct process_entry *old = process_table_find(&before, entry->pid);
        double cpu = old && old->cpu_ns <= entry->cpu_ns
                         ? (double)(entry->cpu_ns - old->cpu_ns) / (double)elapsed_ns
                         : -1;

        vec_push(&rows, (struct picker_row){(uint32_t)entry->pid, round(1000 * cpu) / 1000,
                                            user_name(&names, entry->user), text_clean(entry->name),
                                            text_clean(entry->command)});
    }
    return rows;
}

pid_t top_pick_process(struct top_run *run)
{
    AUTO(picker_free) struct process_picker picker = {0};
    struct nonblocking_writer *writer = terminal_writer(run->terminal);
    struct survey survey = {0};
    uint64_t due_ns = 0;
    bool choosing = true;

    terminal_enter(run->terminal);
    top_fit(run);
    while (choosing && loop_goes_on(&run->loop) && !writer->failure) {
        picker.height = run->screen.height;
        if (clock_now_ns() >= due_ns) {
            picker_set_rows(&picker, take_survey(&survey));
            due_ns = clock_now_ns() + (due_ns ? NS_PER_S : FIRST_FIGURES_NS);
        }
        if (!nonblocking_is_busy(writer)) {
            screen_resize(&run->screen, run->screen.width, run->screen.height);
            picker_draw(&picker, &run->screen);
            terminal_show(run->terminal, &run->screen);
        }

        struct pollfd fds[] = {{terminal_input_fd(run->terminal), POLLIN, 0},
                               {nonblocking_is_busy(writer) ? writer->fd : -1, POLLOUT, 0}};
        top_take_signal(run, loop_turn(&run->loop, fds, ARRAY_LEN(fds), due_ns).signal);
        nonblocking_flush(writer, 0);
        choosing = !(fds[0].revents & ~POLLIN);
        for (int key; choosing && terminal_read_key(run->terminal, &run->screen, &key);) {
            if (key == PRESS_CONTROL('z'))
                top_take_signal(run, SIGTSTP);
            else
                choosing = picker_press(&picker, key);
        }
    }
    terminal_leave(run->terminal);
    process_table_free(&survey.table);
    return (pid_t)picker.chosen;
}
