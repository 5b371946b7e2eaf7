/* Which file a descriptor leads to. A device and an inode do not say: each mount of an overlay
 * gives one file another device, and btrfs gives the files of its subvolumes the same one. Probes
 * belong to the kernel's inode, so that is asked for. */
#include "target/target_private.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>

#define MOST_ALIASES 16384

/* A block device's own file system has no such tricks. */
static bool is_plain(const struct mapping *mapping)
{
    return major(mapping->device);
}

static struct map_entry alias_of(int fd, const struct mapping *mapping)
{
    struct stat status;

    if (is_plain(mapping) || fstat(fd, &status))
        return (struct map_entry){mapping->device, mapping->inode, NULL};
    /* A mount's device number is used again, so the time goes in too. */
    uint64_t hash = map_hash(MAP_HASH_START, &status.st_ctim, sizeof status.st_ctim);
    return (struct map_entry){hash ^ status.st_dev, status.st_ino, NULL};
}

uint64_t identity_of(struct target_set *target, int fd)
{
    void *page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0);

    if (page == MAP_FAILED)
        return 0;
    uint64_t identity = programs_find_inode(target->options.programs, page);
    munmap(page, 1);
    return identity;
}

struct target_file *identity_recall(const struct target_set *target, const struct mapping *mapping)
{
    return is_plain(mapping) ? map_get(&target->aliases, mapping->device, mapping->inode) : NULL;
}

void identity_remember(struct target_set *target, int fd, const struct mapping *mapping,
                       struct target_file *file)
{
    struct map_entry alias = alias_of(fd, mapping);

    if (target->aliases.count == MOST_ALIASES)
        map_free(&target->aliases);
    map_put(&target->aliases, alias.a, alias.b, file);
    if (file->identity)
        map_put(&target->identities, file->identity, 0, file);
}

struct target_file *identity_find(struct target_set *target, int fd, const struct mapping *mapping)
{
    struct map_entry alias = alias_of(fd, mapping);
    struct target_file *file = map_get(&target->aliases, alias.a, alias.b);

    if (file)
        return file;
    uint64_t identity = identity_of(target, fd);
    file = identity ? map_get(&target->identities, identity, 0)
                    : map_get(&target->files, mapping->device, mapping->inode);
    if (file)
        identity_remember(target, fd, mapping, file);
    return file;
}

bool identity_matches(struct target_set *target, const struct maps *maps,
                      const struct mapping *mapping, const struct target_file *file)
{
    struct error ignored;

    if (!identity_same_number(mapping->inode, file->inode))
        return false;
    if (!file->identity)
        return mapping->device == file->device;

    AUTO_CLOSE int fd = maps_open_file(maps, mapping, &ignored);
    return fd < 0 ? mapping->device == file->device : identity_of(target, fd) == file->identity;
}

void identity_forget(struct target_set *target, const struct target_file *file)
{
    VEC(struct map_entry) aliases = {0};

    map_each (entry, &target->aliases)
        if (entry->value == file)
            vec_push(&aliases, *entry);
    vec_each (alias, &aliases)
        map_remove(&target->aliases, alias->a, alias->b);
    vec_free(&aliases);
    if (map_get(&target->identities, file->identity, 0) == file)
        map_remove(&target->identities, file->identity, 0);
}
