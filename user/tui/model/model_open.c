/* The calls that are open now. */
#include "tui/model/model_state.h"

#include "base/text.h"
#include "output/table/table_sections.h"

#include <sys/param.h>

struct survey {
    struct model *model;
    VEC(uint64_t) begins;
    uint64_t latest_ns; /* the last begin that gets listed */
    size_t ties;        /* how many with that very time */
};

static void count_call(void *context, const struct call *call)
{
    struct survey *survey = context;
    struct model *model = survey->model;
    struct entry *scope = map_get(&model_state(model)->scope_of_label, call->label->id, 0);

    if (!scope)
        return;
    vec_push(&survey->begins, call->begin_ns);
    scope->open_count++;
    if (call->begin_ns < model->now_ns)
        scope->oldest_open_ns = MAX(scope->oldest_open_ns, model->now_ns - call->begin_ns);
}

static char *describe_arguments(const struct call *call)
{
    const struct scope_info *info = call->info ? call->info : call->label->info;
    struct slow_call named = {.arg_count = MIN(call->arg_count, SCOPE_MAX_ARGS),
                              .arg_names = (const char *[SCOPE_MAX_ARGS]){0},
                              .args = (struct arg[SCOPE_MAX_ARGS]){{0}}};

    for (uint32_t i = 0; i < named.arg_count; i++) {
        named.arg_names[i] = i < info->arg_count && info->arg_names[i] ? info->arg_names[i] : "arg";
        named.args[i] = call->args[i];
    }
    AUTO_FREE char *raw = sections_arguments(&named);
    return text_clean(raw);
}

static void list_call(void *context, const struct call *call)
{
    struct survey *survey = context;
    const struct entry *scope =
        map_get(&model_state(survey->model)->scope_of_label, call->label->id, 0);
    const struct thread_info *thread = call->thread;

    if (!scope || call->begin_ns > survey->latest_ns ||
        (call->begin_ns == survey->latest_ns && !survey->ties))
        return;
    survey->ties -= call->begin_ns == survey->latest_ns;
    vec_push(&survey->model->open,
             (struct open_scope){scope, call->begin_ns, thread->pid, thread->tid, call->depth,
                                 text_clean(thread->name ? thread->name : ""),
                                 describe_arguments(call)});
}

static int compare_times(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static int compare_open(const void *left, const void *right)
{
    const struct open_scope *a = left, *b = right;

    return a->begin_ns != b->begin_ns ? COMPARE(a->begin_ns, b->begin_ns)
                                      : COMPARE(a->depth, b->depth);
}

void open_take(struct model *model)
{
    struct model_state *state = model_state(model);
    struct survey survey = {.model = model};

    open_clear(model);
    pair_each_open(state->pairer, count_call, &survey);
    model->open_count = survey.begins.count;
    if (!survey.begins.count)
        return;

    size_t listed = MIN(survey.begins.count, MODEL_MAX_OPEN);
    vec_sort(&survey.begins, compare_times);
    survey.latest_ns = survey.begins.items[listed - 1];
    for (size_t i = 0; i < listed; i++)
        survey.ties += survey.begins.items[i] == survey.latest_ns;
    vec_free(&survey.begins);
    pair_each_open(state->pairer, list_call, &survey);
    vec_sort(&model->open, compare_open);
}

void open_clear(struct model *model)
{
    vec_each (open, &model->open) {
        free(open->thread_name);
        free(open->arguments);
    }
    model->open.count = model->open_count = 0;
    vec_each (scope, &model->scopes)
        (*scope)->open_count = (*scope)->oldest_open_ns = 0;
}
