#include "cli/files/private_file.h"

#include "base/mem.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#define MOST_LINKS 40 /* as in the kernel */
#define PRIVATE_MODE 0600

/* The path is walked a name at a time, so that what was checked is what gets opened. */
struct path_walk {
    int folder;
    char *rest;
    unsigned links;
};

/* What sudo has put in that variable, or -1. */
static id_t sudo_id(const char *variable)
{
    const char *text = geteuid() == 0 ? getenv(variable) : NULL;

    return text && *text && !text[strspn(text, "0123456789")] ? (id_t)strtoul(text, NULL, 10)
                                                              : (id_t)-1;
}

static bool is_trusted(uid_t owner)
{
    return owner == 0 || owner == geteuid() || owner == sudo_id("SUDO_UID");
}

static void walk_free(struct path_walk *walk)
{
    mem_auto_close(&walk->folder);
    free(walk->rest);
}

static int enter(struct path_walk *walk, int folder)
{
    if (folder < 0)
        return -errno;
    mem_auto_close(&walk->folder);
    walk->folder = folder;
    return 0;
}

/* Takes `rest` over. */
static int go_on_with(struct path_walk *walk, char *rest)
{
    free(walk->rest);
    walk->rest = rest;
    return *rest == '/' ? enter(walk, open("/", O_PATH | O_CLOEXEC)) : 0;
}

static int follow(struct path_walk *walk, int link, const char *after)
{
    char target[PATH_MAX];
    ssize_t size = readlinkat(link, "", target, sizeof target - 1);

    if (size < 0 || ++walk->links > MOST_LINKS)
        return size < 0 ? -errno : -ELOOP;
    return go_on_with(walk, mem_printf("%.*s%s", (int)size, target, after));
}

/* Links such as /proc/self/fd/1 have no text that could be followed. */
static bool is_in_proc(int fd)
{
    struct statfs system;

    return fstatfs(fd, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

static bool was_planted(int folder, const struct stat *file)
{
    struct stat status;

    return !is_trusted(file->st_uid) && fstat(folder, &status) == 0 && status.st_mode & S_ISVTX;
}

static int refuse(const char *path, const char *name, const struct stat *status, struct error *err)
{
    return error_set(err, -EPERM,
                     "will not write to %s: '%s' is a %s of another user (uid %u); remove it, or "
                     "name another place",
                     path, name, S_ISLNK(status->st_mode) ? "symbolic link" : "file",
                     status->st_uid);
}

static int reopen(int path_fd, int flags)
{
    AUTO_FREE char *path = mem_printf("/proc/self/fd/%d", path_fd);
    int fd = open(path, flags);

    return fd < 0 ? -errno : fd;
}

int private_file_open(const char *path, int flags, bool *created, struct error *err)
{
    AUTO(walk_free) struct path_walk walk = {.folder = AT_FDCWD};
    int code = *path == '/' ? 0 : enter(&walk, open(".", O_PATH | O_CLOEXEC));

    flags |= O_CLOEXEC | O_NOCTTY;
    *created = false;
    err->text[0] = '\0';
    for (code = code ? code : go_on_with(&walk, mem_strdup(path)); code == 0;) {
        const char *start = walk.rest + strspn(walk.rest, "/"), *after = strchrnul(start, '/');
        AUTO_FREE char *name = mem_printf("%.*s", (int)(after - start), start);
        struct stat status;

        if (!*name)
            return -EISDIR;
        int fd = *after ? -1 : openat(walk.folder, name, flags | O_CREAT | O_EXCL, PRIVATE_MODE);
        if (fd >= 0) {
            *created = true;
            private_file_adopt(fd);
            return fd;
        }
        if (!*after && errno != EEXIST)
            return -errno;

        AUTO_CLOSE int found = openat(
            walk.folder, name, O_PATH | O_CLOEXEC | (is_in_proc(walk.folder) ? 0 : O_NOFOLLOW));
        if (found < 0 || fstat(found, &status) < 0)
            return -errno;
        if (S_ISLNK(status.st_mode) ? !is_trusted(status.st_uid)
                                    : !*after && was_planted(walk.folder, &status))
            return refuse(path, name, &status, err);
        if (S_ISLNK(status.st_mode))
            code = follow(&walk, found, after);
        else if (!*after)
            return reopen(found, flags);
        else if ((code = enter(&walk, fcntl(found, F_DUPFD_CLOEXEC, 0))) == 0)
            code = go_on_with(&walk, mem_strdup(after + strspn(after, "/")));
    }
    return code;
}

void private_file_adopt(int fd)
{
    struct stat status;

    /* A file system without owners or modes refuses both, and the file is no less useful. */
    if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && fchmod(fd, PRIVATE_MODE) == 0)
        (void)!fchown(fd, sudo_id("SUDO_UID"), sudo_id("SUDO_GID"));
}
