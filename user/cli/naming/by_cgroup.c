#include "cli/naming/by_cgroup.h"

#include "base/near.h"
#include "base/vec.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <mntent.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <string.h>
#include <sys/wait.h>

#define HEX "0123456789abcdef"
#define ID_LENGTH 64
#define SHORTEST_ID 4 /* "db" is a name */
#define ENGINE_PATIENCE_MS 5000
#define MOST_LISTED 5

struct cgroup_search {
    const char *name;
    bool (*fits)(const char *folder, const char *name);
    VEC(char *) found;
    VEC(char *) others; /* the names of the folders that did not fit */
};

static void search_free(struct cgroup_search *search)
{
    vec_each (path, &search->found)
        free(*path);
    vec_each (name, &search->others)
        free(*name);
    vec_free(&search->found);
    vec_free(&search->others);
}

/* What is below a match is part of it. */
static void search_below(struct cgroup_search *search, const char *path)
{
    DIR *folder = opendir(path);

    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        if (entry->d_type != DT_DIR || entry->d_name[0] == '.')
            continue;
        AUTO_FREE char *child = mem_printf("%s/%s", path, entry->d_name);
        if (search->fits(entry->d_name, search->name)) {
            vec_push(&search->found, mem_strdup(child));
        } else {
            vec_push(&search->others, mem_strdup(entry->d_name));
            search_below(search, child);
        }
    }
    if (folder)
        closedir(folder);
}

static int take_the_one(const struct cgroup_search *search, char **path, struct error *err)
{
    if (search->found.count == 1) {
        *path = mem_strdup(search->found.items[0]);
        return 0;
    }
    error_set(err, 0, "'%s' fits %zu cgroups:", search->name, search->found.count);
    for (size_t i = 0; i < search->found.count && i < MOST_LISTED; i++)
        error_set(err, 0, "%s%s %.170s", err->text, i ? "," : "", search->found.items[i]);
    return error_set(err, -ENOTUNIQ, "%s; give one of them to --cgroup", err->text);
}

int by_cgroup_root(char **path, struct error *err)
{
    AUTO_FCLOSE FILE *mounts = fopen("/proc/self/mounts", "re");

    for (const struct mntent *mount; mounts && (mount = getmntent(mounts));) {
        if (strcmp(mount->mnt_type, "cgroup2") == 0) {
            *path = mem_strdup(mount->mnt_dir);
            return 0;
        }
    }
    return error_set(err, -ENOENT, "cgroup v2 is not mounted; name the process with -p instead");
}

static bool is_wrapped(const char *folder, const char *before, const char *name, const char *after)
{
    AUTO_FREE char *whole = mem_printf("%s%s%s", before, name, after);

    return strcmp(folder, whole) == 0;
}

static bool is_unit(const char *folder, const char *name)
{
    return (strchr(name, '.') && strcmp(folder, name) == 0) ||
           is_wrapped(folder, "", name, ".service") || is_wrapped(folder, "", name, ".scope");
}

int by_cgroup_unit(const char *root, const char *name, char **path, struct error *err)
{
    AUTO(search_free) struct cgroup_search search = {.name = name, .fits = is_unit};
    AUTO_FREE char *system = mem_printf("%s/system.slice", root);
    AUTO_FREE char *service = mem_printf("%s%s", name, strchr(name, '.') ? "" : ".service");
    struct near near = {.wanted = service};

    /* As with systemctl, the system's unit comes before a user's or a container's of that name. */
    search_below(&search, system);
    if (!search.found.count)
        search_below(&search, root);
    if (search.found.count)
        return take_the_one(&search, path, err);
    vec_each (other, &search.others)
        if (!near.best && strcasestr(*other, name) && strstr(*other, ".service"))
            near.best = *other;
    if (!near.best)
        vec_each (other, &search.others)
            near_offer(&near, *other);
    if (near.best)
        return error_set(err, -ESRCH, "no unit '%s' is running; did you mean '%s'?", name,
                         near.best);
    return error_set(err, -ESRCH,
                     "no unit '%s' is running; 'systemctl list-units' names those that are", name);
}

/* Engines name the folder ID, docker-ID.scope, libpod-ID.scope, cri-containerd-ID.scope and so on.
 * One with "conmon" holds the container's monitor. */
static bool has_id(const char *folder, const char *id)
{
    const char *dash = strrchr(folder, '-'), *colon = strrchr(folder, ':');
    const char *start = colon ? colon + 1 : dash ? dash + 1 : folder;

    return strspn(start, HEX) == ID_LENGTH && strlen(id) >= SHORTEST_ID &&
           strncasecmp(start, id, strlen(id)) == 0 && !strstr(folder, "conmon");
}

static bool is_container(const char *folder, const char *name)
{
    return has_id(folder, name) || is_wrapped(folder, "lxc.payload.", name, "") ||
           is_wrapped(folder, "machine-", name, ".scope") ||
           is_wrapped(folder, "systemd-nspawn@", name, ".service");
}

static pid_t start_engine(char *const *argv, int output_fd)
{
    posix_spawn_file_actions_t actions;
    pid_t pid;

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, output_fd, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    int failure = posix_spawnp(&pid, argv[0], &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    return failure ? -1 : pid;
}

static bool ask_engine(const char *engine, const char *name, char id[ID_LENGTH + 1])
{
    const char *argv[] = {engine, "container", "inspect", "--format", "{{.Id}}", "--", name, NULL};
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return false;
    AUTO_CLOSE int answer = ends[0];
    pid_t pid = start_engine((char *const *)argv, ends[1]);
    close(ends[1]);
    if (pid < 0)
        return false;

    bool answered = poll(&(struct pollfd){answer, POLLIN, 0}, 1, ENGINE_PATIENCE_MS) > 0 &&
                    read(answer, id, ID_LENGTH) == ID_LENGTH;
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    id[answered ? ID_LENGTH : 0] = '\0';
    return strspn(id, HEX) == ID_LENGTH;
}

int by_cgroup_container(const char *root, const char *name, char **path, struct error *err)
{
    static const char *const engines[] = {"docker", "podman", "nerdctl"};
    AUTO(search_free) struct cgroup_search search = {.name = name, .fits = is_container};
    char id[ID_LENGTH + 1];

    search_below(&search, root);
    for (size_t i = 0; i < ARRAY_LEN(engines) && !search.found.count; i++) {
        if (ask_engine(engines[i], name, id)) {
            search.name = id;
            search_below(&search, root);
        }
    }
    if (search.found.count)
        return take_the_one(&search, path, err);
    return error_set(err, -ESRCH,
                     "no container '%s' is running; give its name or at least %d digits of its id, "
                     "as 'docker ps' or 'crictl ps' shows them",
                     name, SHORTEST_ID);
}
