#include "linux/account.h"

#include "base/mem.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdbool.h>
#include <string.h>
#include <sys/prctl.h>

int account_find(const char *name, struct account *account, struct error *err)
{
    const struct passwd *entry = getpwnam(name);
    unsigned long number = strtoul(name, NULL, 10);

    if (!entry && !name[strspn(name, "0123456789")] && number < (uid_t)-1)
        entry = getpwuid((uid_t)number);
    if (!entry)
        return error_set(err, -ENOENT, "there is no user '%s'; 'getent passwd' lists them", name);
    *account = (struct account){.name = mem_strdup(entry->pw_name),
                                .home = mem_strdup(entry->pw_dir),
                                .user = entry->pw_uid,
                                .group = entry->pw_gid};
    while (getgrouplist(account->name, account->group, account->groups, &account->group_count) < 0)
        account->groups =
            mem_resize(account->groups, (size_t)account->group_count, sizeof *account->groups);
    return 0;
}

void account_free(struct account *account)
{
    free(account->name);
    free(account->home);
    free(account->groups);
}

int account_become(const struct account *account)
{
    /* Only root may set groups, and one who is that user already has them. */
    bool other = account->user != getuid() || account->user != geteuid();

    if (other && (setgroups((size_t)account->group_count, account->groups) ||
                  setresgid(account->group, account->group, account->group) ||
                  setresuid(account->user, account->user, account->user)))
        return -1;
    if (prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0) ||
        setenv("HOME", account->home, 1) || setenv("USER", account->name, 1))
        return -1;
    return setenv("LOGNAME", account->name, 1);
}
