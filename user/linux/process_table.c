#include "linux/process_table.h"

#include "linux/proc.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#define MOST_COMMAND 1024
#define DELETED " (deleted)"

char *process_program(pid_t pid)
{
    AUTO_FREE char *link = mem_printf("/proc/%d/exe", pid);
    char path[PATH_MAX] = "";
    ssize_t size = readlink(link, path, sizeof path - 1), mark = (ssize_t)strlen(DELETED);

    if (size > mark && strcmp(path + size - mark, DELETED) == 0)
        path[size - mark] = '\0';
    return mem_strdup(path);
}

static char *read_command(pid_t pid)
{
    AUTO_FREE char *path = mem_printf("/proc/%d/cmdline", pid);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    char words[MOST_COMMAND] = "";
    ssize_t size = fd < 0 ? 0 : read(fd, words, sizeof words - 1);

    while (size > 0 && (!words[size - 1] || words[size - 1] == ' '))
        words[--size] = '\0';
    for (ssize_t i = 0; i < size; i++)
        if (!words[i])
            words[i] = ' ';
    return mem_strdup(words);
}

static int compare_entries(const void *left, const void *right)
{
    const struct process_entry *a = left, *b = right;

    return COMPARE(a->pid, b->pid);
}

void process_table_read(struct process_table *table)
{
    struct pids pids = {0};

    process_table_free(table);
    proc_list(&pids);
    vec_each (pid, &pids) {
        AUTO_FREE char *status = proc_read(*pid, "status");

        /* What has no memory is the kernel's or has ended, unless other threads of it run on. */
        if (!status || *pid == getpid() ||
            (!proc_status_field(status, "VmSize") && proc_status_number(status, "Threads") <= 1))
            continue;
        vec_push(&table->entries, (struct process_entry){
                                      *pid, (pid_t)proc_status_number(status, "PPid"),
                                      (uid_t)proc_status_number(status, "Uid"), proc_cpu_ns(*pid),
                                      proc_name(*pid), process_program(*pid), read_command(*pid)});
    }
    vec_free(&pids);
    vec_sort(&table->entries, compare_entries);
}

void process_table_free(struct process_table *table)
{
    vec_each (entry, &table->entries) {
        free(entry->name);
        free(entry->program);
        free(entry->command);
    }
    vec_free(&table->entries);
}

const struct process_entry *process_table_find(const struct process_table *table, pid_t pid)
{
    if (!table->entries.count)
        return NULL;
    return bsearch(&(struct process_entry){.pid = pid}, table->entries.items, table->entries.count,
                   sizeof *table->entries.items, compare_entries);
}
