#include "stacks/kernel_frames.h"

#include <fcntl.h>
#include <string.h>

#define MOST_KNOWN 50000

struct kernel_place {
    const char *function;
    uint32_t traits;
    uint32_t id, generation;
};

void kernel_frames_load(struct kernel_frames *frames)
{
    AUTO_CLOSE int fd = open("/proc/kallsyms", O_RDONLY | O_CLOEXEC);
    char chunk[16384];
    size_t held = 0;

    for (ssize_t got; (got = read(fd, chunk + held, sizeof chunk - held)) > 0;) {
        size_t used = symbol_list_add(&frames->symbols, SYMBOLS_KERNEL, chunk, held + (size_t)got);

        held += (size_t)got - used;
        memmove(chunk, chunk + used, held);
    }
    symbol_list_find(&frames->symbols, 0); /* which sorts them */
}

bool kernel_frames_have_names(const struct kernel_frames *frames)
{
    return frames->symbols.symbols.count;
}

void kernel_frames_free(struct kernel_frames *frames)
{
    symbol_list_free(&frames->symbols);
    map_free_values(&frames->known);
}

static struct kernel_place *find_place(struct kernel_frames *frames, uint64_t address)
{
    struct kernel_place *place = map_get(&frames->known, address, 0);

    if (place)
        return place;
    if (frames->known.count == MOST_KNOWN)
        map_free_values(&frames->known);
    place = mem_alloc(1, sizeof *place);
    place->function = symbol_list_find(&frames->symbols, address) ?: "[kernel]";
    place->traits = kernel_traits(place->function);
    map_put(&frames->known, address, 0, place);
    return place;
}

struct kernel_path kernel_frames_path(struct kernel_frames *frames, const struct capture *capture)
{
    uint32_t traits[CAPTURE_KERNEL_FRAMES];
    size_t depth = kernel_frames_have_names(frames) ? capture->kernel_depth : 0;

    for (size_t i = 0; i < depth; i++)
        traits[i] = find_place(frames, capture->kernel[i])->traits;
    return kernel_path_of(traits, depth, capture->type != CAPTURE_RUNNING);
}

uint32_t kernel_frames_id(struct kernel_frames *frames, uint64_t address, struct ids *ids)
{
    struct kernel_place *place = find_place(frames, address);

    if (!place->id || place->generation != ids->generation)
        place->id =
            ids_frame(ids, &(struct frame_info){.function = place->function, .kind = FRAME_KERNEL});
    place->generation = ids->generation;
    return place->id;
}
