#include "linux/proc.h"

#include "base/clock.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/kcmp.h>
#include <string.h>
#include <sys/syscall.h>

static char *read_text(const char *path)
{
    FILE *file = fopen(path, "re");
    char *text = NULL;
    size_t size = 0;

    if (!file)
        return NULL;
    if (getdelim(&text, &size, '\0', file) < 0) {
        free(text);
        text = ferror(file) ? NULL : mem_strdup("");
    }
    int cause = errno;
    fclose(file);
    errno = cause;
    return text;
}

int proc_check_mount(struct error *err)
{
    char id[16] = "";

    if (readlink("/proc/self", id, sizeof id - 1) > 0 && strtol(id, NULL, 10) == getpid())
        return 0;
    return error_set(err, -ENOENT,
                     "/proc is missing or belongs to another pid namespace; mount this one's, as "
                     "unshare --mount-proc does");
}

char *proc_read(pid_t pid, const char *file)
{
    char path[96];

    snprintf(path, sizeof path, "/proc/%d/%s", pid, file);
    return read_text(path);
}

struct machine_time proc_machine_time(void)
{
    enum {
        USER,
        NICE,
        SYSTEM,
        STEAL = 7,
        FIELDS
    };
    AUTO_FREE char *text = read_text("/proc/stat");
    char *at = text && *text ? text + strlen("cpu") : NULL;
    uint64_t ns[FIELDS] = {0};

    for (int i = 0; at && i < FIELDS; i++)
        ns[i] = strtoull(at, &at, 10) * (NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK));
    return (struct machine_time){ns[USER] + ns[NICE] + ns[SYSTEM], ns[STEAL]};
}

const char *proc_status_field(const char *status, const char *field)
{
    AUTO_FREE char *label = mem_printf("\n%s:", field);
    const char *at = status ? strstr(status, label) : NULL;

    return at ? at + strlen(label) : NULL;
}

long proc_status_number(const char *status, const char *field)
{
    const char *value = proc_status_field(status, field);

    return value ? strtol(value, NULL, 10) : -1;
}

long proc_status(pid_t pid, const char *field)
{
    AUTO_FREE char *status = proc_read(pid, "status");

    return proc_status_number(status, field);
}

char *proc_name(pid_t pid)
{
    char *name = proc_read(pid, "comm");

    if (!name)
        return mem_strdup("");
    if (*name)
        name[strlen(name) - 1] = '\0';
    return name;
}

bool proc_exists(pid_t pid)
{
    return proc_status(pid, "Tgid") > 0;
}

bool proc_is_alive(pid_t pid)
{
    AUTO_FREE char *text = proc_read(pid, "status");

    return text && (!strstr(text, "\nState:\tZ") || !strstr(text, "\nThreads:\t1\n"));
}

/* glibc turns it on if asked to, and only just before the constructors run. */
static bool asks_for_shadow_stack(pid_t tid)
{
    static const char name[] = "GLIBC_TUNABLES=";
    AUTO_FREE char *path = mem_printf("/proc/%d/environ", tid);
    AUTO_FCLOSE FILE *file = fopen(path, "re");
    AUTO_FREE char *variable = NULL;

    for (size_t size = 0; file && getdelim(&variable, &size, '\0', file) > 0;)
        if (!strncmp(variable, name, strlen(name)) && strstr(variable, "SHSTK"))
            return true;
    return false;
}

bool proc_share_memory(pid_t tid, pid_t other)
{
    return syscall(SYS_kcmp, tid, other, KCMP_VM, 0, 0) == 0;
}

bool proc_has_shadow_stack(pid_t tid)
{
    AUTO_FREE char *text = proc_read(tid, "status");

    return text && (strstr(text, "\nx86_Thread_features:\tshstk") || asks_for_shadow_stack(tid));
}

uint64_t proc_cpu_ns(pid_t pid)
{
    clockid_t clock;

    return clock_getcpuclockid(pid, &clock) ? 0 : clock_read_ns(clock);
}

bool proc_is_stopped(pid_t tid)
{
    AUTO_FREE char *text = proc_read(tid, "status");

    return !text || strcasestr(text, "\nState:\tT") || strstr(text, "\nState:\tZ");
}

int proc_open_memory(pid_t tid)
{
    AUTO_FREE char *path = mem_printf("/proc/%d/mem", tid);

    return open(path, O_RDONLY | O_CLOEXEC);
}

bool proc_peek(pid_t tid, uint64_t address, void *bytes, size_t size)
{
    AUTO_CLOSE int fd = proc_open_memory(tid);

    return fd >= 0 && pread(fd, bytes, size, (off_t)address) == (ssize_t)size;
}

static void list_numbered(const char *path, struct pids *pids)
{
    DIR *directory = opendir(path);

    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (isdigit((unsigned char)entry->d_name[0]))
            vec_push(pids, (pid_t)strtol(entry->d_name, NULL, 10));
    closedir(directory);
}

void proc_list(struct pids *pids)
{
    list_numbered("/proc", pids);
}

void proc_list_threads(pid_t pid, struct pids *tids)
{
    AUTO_FREE char *path = mem_printf("/proc/%d/task", pid);

    list_numbered(path, tids);
}

void proc_list_cgroup(const char *directory, struct pids *pids)
{
    AUTO_FREE char *path = mem_printf("%s/cgroup.procs", directory);
    AUTO_FREE char *text = read_text(path);
    DIR *children = opendir(directory);

    for (char *at = text; at && isdigit((unsigned char)*at); at += *at != '\0') {
        pid_t pid = (pid_t)strtol(at, &at, 10);

        /* One that our pid namespace cannot see is listed as 0. */
        if (pid)
            vec_push(pids, pid);
    }
    if (!children)
        return;
    for (const struct dirent *entry; (entry = readdir(children));) {
        if (entry->d_type != DT_DIR || !strcmp(entry->d_name, ".") || !strcmp(entry->d_name, ".."))
            continue;
        AUTO_FREE char *child = mem_printf("%s/%s", directory, entry->d_name);
        proc_list_cgroup(child, pids);
    }
    closedir(children);
}

int64_t proc_clock_offset_ns(void)
{
    AUTO_FREE char *text = read_text("/proc/self/timens_offsets");
    char *at = text ? strstr(text, "monotonic") : NULL;

    if (!at)
        return 0;
    int64_t seconds = strtoll(at + strlen("monotonic"), &at, 10);
    return seconds * (int64_t)NS_PER_S + strtoll(at, NULL, 10);
}
