#include "stacks/tally.h"

#define MOST_FUNCTIONS 65536

struct tallied_function {
    struct sampled_function counted;
    uint64_t last_sample;
};

void function_tally_init(struct function_tally *tally)
{
    *tally = (struct function_tally){0};
    pthread_mutex_init(&tally->lock, NULL);
}

void function_tally_free(struct function_tally *tally)
{
    map_free_values(&tally->functions);
    pthread_mutex_destroy(&tally->lock);
}

void function_tally_begin_sample(struct function_tally *tally)
{
    pthread_mutex_lock(&tally->lock);
    tally->samples++;
    pthread_mutex_unlock(&tally->lock);
}

void function_tally_add(struct function_tally *tally, const struct mapping *file, uint64_t vaddr)
{
    uint64_t identity = file->inode ^ file->device << 40;

    pthread_mutex_lock(&tally->lock);
    struct tallied_function *function = map_get(&tally->functions, identity, vaddr);
    if (!function && tally->functions.count < MOST_FUNCTIONS) {
        function = mem_copy(&(struct tallied_function){{file->device, file->inode, vaddr, 0}, 0},
                            sizeof *function);
        map_put(&tally->functions, identity, vaddr, function);
    }
    if (function) {
        function->counted.samples += function->last_sample != tally->samples;
        function->last_sample = tally->samples;
    }
    pthread_mutex_unlock(&tally->lock);
}

void function_tally_read(struct function_tally *tally, struct hot_functions *hot)
{
    pthread_mutex_lock(&tally->lock);
    hot->samples = tally->samples;
    map_each (entry, &tally->functions)
        vec_push(&hot->functions, ((struct tallied_function *)entry->value)->counted);
    pthread_mutex_unlock(&tally->lock);
}
