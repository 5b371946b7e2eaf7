/* The stacks and the threads as they stood at the last advance. */
#include "tui/model/model_state.h"

void sampling_advance(struct model *model, bool new_epoch)
{
    struct model_state *state = model_state(model);
    const struct stack_profile *stacks = model->profile->stacks;
    struct sampling *sampling = &model->sampling;

    sampling->edition++;
    sampling->threads.count = 0;
    if (!stacks)
        return;
    if (new_epoch) {
        stack_mark_free(&state->older);
        state->older = state->newer;
        state->newer = (struct stack_mark){0};
        stack_mark_take(&state->newer, stacks);
    }
    stack_mark_take(&sampling->now, stacks);
    vec_each (thread, &stacks->threads) {
        struct watched_thread copy = {.view = *thread};

        copy.holder_name = thread->holder ? thread->holder->name : NULL;
        copy.view.holder = NULL;
        copy.times = stacks_of_thread(stacks, thread);
        vec_push(&sampling->threads, copy);
    }
}

void sampling_clear(struct model *model)
{
    struct model_state *state = model_state(model);
    struct sampling *sampling = &model->sampling;

    stack_mark_free(&sampling->now);
    stack_mark_free(&state->newer);
    stack_mark_free(&state->older);
    stack_mark_free(&state->saved);
    vec_free(&sampling->threads);
    sampling->edition++;
}

bool model_check_stacks(struct model *model)
{
    const struct stack_profile *stacks = model->profile->stacks;

    if (!stacks || stacks->generation == model->sampling.now.generation)
        return false;
    sampling_advance(model, false);
    return true;
}

const struct stack_profile *model_open_stacks(struct model *model, enum window window)
{
    struct model_state *state = model_state(model);
    struct sampling *sampling = &model->sampling;

    stack_window_open(model->profile->stacks,
                      window == WINDOW_ALL ? &(struct stack_mark){0} : &state->older,
                      &sampling->now, &state->saved);
    return model->profile->stacks;
}

void model_close_stacks(struct model *model)
{
    stack_window_close(model->profile->stacks, &model_state(model)->saved);
}
