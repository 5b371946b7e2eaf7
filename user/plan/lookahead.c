#include "plan/lookahead.h"

#include "base/macros.h"
#include "base/thread.h"
#include "elf/unwind_table.h"
#include "plan/code_view.h"

#include <sched.h>

#define LEAST_FUNCTIONS 1024
#define BATCH_FUNCTIONS 128
#define WINDOW_BATCHES 64 /* how far ahead, which bounds the memory */
#define MOST_READERS 8

struct decoded_batch {
    bool done;
    struct decoded_ahead {
        const struct refusal *refusal;
        struct code_plan plan;
    } items[BATCH_FUNCTIONS];
};

/* What one thread reads the file with. */
struct code_reader {
    struct lookahead *lookahead;
    struct code_view shared, view;
    Dwarf_CFI *cfi;
    pthread_t thread;
};

struct lookahead {
    struct binary *binary;
    const struct function_matches *matches;
    struct code_request request;
    struct code_reader readers[MOST_READERS]; /* the first is the planner's own */
    size_t reader_count;
    size_t next; /* the function after the last one taken */

    pthread_mutex_t lock; /* for all that follows, and for `done` */
    pthread_cond_t changed;
    size_t current, claimed, batch_count; /* of batches */
    struct decoded_batch window[WINDOW_BATCHES];
};

static const uint8_t *get_bytes(void *context, uint64_t vaddr, size_t *size)
{
    const struct code_view *shared = &((struct code_reader *)context)->shared;

    return shared->bytes(shared->context, vaddr, size);
}

static bool get_extent(void *context, uint64_t vaddr, struct code_range *range)
{
    const struct code_view *shared = &((struct code_reader *)context)->shared;

    return shared->extent(shared->context, vaddr, range);
}

static const char *get_symbol(void *context, uint64_t vaddr)
{
    const struct code_view *shared = &((struct code_reader *)context)->shared;

    return shared->symbol(shared->context, vaddr);
}

static bool get_is_plt(void *context, uint64_t vaddr)
{
    return binary_is_plt(((struct code_reader *)context)->lookahead->binary, vaddr);
}

static bool get_frame(void *context, uint64_t vaddr, uint8_t *reg, int64_t *offset)
{
    const struct code_reader *reader = context;

    return unwind_table_frame_in(reader->lookahead->binary, reader->cfi, vaddr, reg, offset);
}

static uint64_t get_unwind_row(void *context, uint64_t vaddr, uint64_t *end)
{
    return unwind_table_row(((const struct code_reader *)context)->cfi, vaddr, end);
}

/* Planning a function asks nothing about imports. */
static void open_reader(struct lookahead *lookahead, struct code_reader *reader)
{
    *reader = (struct code_reader){.lookahead = lookahead,
                                   .shared = code_view_of(lookahead->binary),
                                   .cfi = unwind_table_for_thread(lookahead->binary)};
    reader->view = (struct code_view){.arch = reader->shared.arch,
                                      .shadow_stack = reader->shared.shadow_stack,
                                      .cache = code_cache_new(),
                                      .context = reader,
                                      .bytes = get_bytes,
                                      .extent = get_extent,
                                      .symbol = get_symbol,
                                      .is_plt = get_is_plt,
                                      .frame = get_frame,
                                      .unwind_row = get_unwind_row};
}

static void close_reader(struct code_reader *reader)
{
    code_cache_free(reader->view.cache);
    if (reader->cfi)
        dwarf_cfi_end(reader->cfi);
}

/* Decodes one more batch if there is room, or else waits for a change. The lock is held. */
static void work_or_wait(struct code_reader *reader)
{
    struct lookahead *lookahead = reader->lookahead;
    size_t index = lookahead->claimed, first = index * BATCH_FUNCTIONS;
    struct decoded_batch *batch = &lookahead->window[index % WINDOW_BATCHES];

    if (index >= min_u64(lookahead->batch_count, lookahead->current + WINDOW_BATCHES)) {
        pthread_cond_wait(&lookahead->changed, &lookahead->lock);
        return;
    }
    lookahead->claimed++;
    pthread_mutex_unlock(&lookahead->lock);
    for (size_t i = 0; i < BATCH_FUNCTIONS && first + i < lookahead->matches->functions.count;
         i++) {
        const struct binary_function *function = lookahead->matches->functions.items[first + i];
        struct code_request request = lookahead->request;

        request.vaddr = function->vaddr;
        request.go = function->flags & FUNCTION_GO;
        batch->items[i].refusal =
            code_plan_function(&reader->view, &request, &batch->items[i].plan);
    }
    pthread_mutex_lock(&lookahead->lock);
    batch->done = true;
    pthread_cond_broadcast(&lookahead->changed);
}

static void *run_reader(void *argument)
{
    struct code_reader *reader = argument;
    struct lookahead *lookahead = reader->lookahead;

    pthread_mutex_lock(&lookahead->lock);
    while (lookahead->claimed < lookahead->batch_count)
        work_or_wait(reader);
    pthread_mutex_unlock(&lookahead->lock);
    return NULL;
}

struct lookahead *lookahead_start(struct binary *binary, const struct function_matches *matches,
                                  struct code_request request)
{
    cpu_set_t cpus;

    if (matches->functions.count < LEAST_FUNCTIONS)
        return NULL;
    struct lookahead *lookahead = mem_alloc(1, sizeof *lookahead);
    size_t wanted =
        sched_getaffinity(0, sizeof cpus, &cpus) ? 1 : min_u64(CPU_COUNT(&cpus), MOST_READERS);

    lookahead->binary = binary;
    lookahead->matches = matches;
    lookahead->request = request;
    lookahead->batch_count = (matches->functions.count + BATCH_FUNCTIONS - 1) / BATCH_FUNCTIONS;
    pthread_mutex_init(&lookahead->lock, NULL);
    pthread_cond_init(&lookahead->changed, NULL);
    for (; lookahead->reader_count < wanted; lookahead->reader_count++) {
        struct code_reader *reader = &lookahead->readers[lookahead->reader_count];

        open_reader(lookahead, reader);
        if (lookahead->reader_count && thread_start(&reader->thread, run_reader, reader)) {
            close_reader(reader);
            break;
        }
    }
    return lookahead;
}

static void clear_batch(struct decoded_batch *batch)
{
    for (size_t i = 0; i < BATCH_FUNCTIONS; i++)
        code_plan_free(&batch->items[i].plan);
    batch->done = false;
}

const struct refusal *lookahead_take(struct lookahead *lookahead,
                                     const struct binary_function *function, struct code_plan *plan)
{
    while (lookahead->matches->functions.items[lookahead->next] != function)
        lookahead->next++;
    size_t wanted = lookahead->next / BATCH_FUNCTIONS;
    struct decoded_batch *batch;

    pthread_mutex_lock(&lookahead->lock);
    while (!(batch = &lookahead->window[lookahead->current % WINDOW_BATCHES])->done ||
           lookahead->current < wanted) {
        if (!batch->done) {
            work_or_wait(lookahead->readers);
            continue;
        }
        clear_batch(batch);
        lookahead->current++;
        pthread_cond_broadcast(&lookahead->changed);
    }
    pthread_mutex_unlock(&lookahead->lock);

    struct decoded_ahead *decoded = &batch->items[lookahead->next++ % BATCH_FUNCTIONS];
    *plan = decoded->plan;
    decoded->plan = (struct code_plan){0};
    return decoded->refusal;
}

void lookahead_free(struct lookahead *lookahead)
{
    if (!lookahead)
        return;
    pthread_mutex_lock(&lookahead->lock);
    lookahead->batch_count = 0;
    pthread_cond_broadcast(&lookahead->changed);
    pthread_mutex_unlock(&lookahead->lock);
    for (size_t i = 0; i < lookahead->reader_count; i++) {
        if (i)
            pthread_join(lookahead->readers[i].thread, NULL);
        close_reader(&lookahead->readers[i]);
    }
    for (size_t i = 0; i < WINDOW_BATCHES; i++)
        clear_batch(&lookahead->window[i]);
    pthread_mutex_destroy(&lookahead->lock);
    pthread_cond_destroy(&lookahead->changed);
    free(lookahead);
}
