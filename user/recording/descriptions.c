#include "recording/descriptions.h"

void put_run(struct chunk_column *out, const struct run_info *run, const char *command_line)
{
    put_text(out, run->host);
    put_text(out, run->kernel);
    put_text(out, command_line);
    put_text(out, run->target);
    put_number(out, run->epoch_ns);
    put_number(out, run->sample_hz);
    put_number(out, run->counter_count);
    for (uint32_t i = 0; i < run->counter_count; i++) {
        put_text(out, run->counters[i].name);
        put_text(out, run->counters[i].missing);
    }
}

void put_costs(struct chunk_column *out, const struct event *event)
{
    put_number(out, COST_COUNT);
    for (int i = 0; i < COST_COUNT; i++) {
        put_number(out, event->costs.before_ns[i]);
        put_number(out, event->costs.after_ns[i]);
    }
}

static void put_conditions(struct chunk_column *out, const struct scope_info *info)
{
    put_number(out, info->result_count);
    put_number(out, info->filter_count);
    for (uint32_t i = 0; i < info->filter_count; i++) {
        put_number(out, info->filters[i].arg);
        put_number(out, info->filters[i].comparison);
        put_text(out, info->filters[i].value);
    }
}

void put_scope(struct chunk_column *out, uint32_t id, const struct scope_info *info)
{
    uint32_t tails =
        info->tail_count < RECORDING_MAX_TAILS ? info->tail_count : RECORDING_MAX_TAILS;
    bool conditions = info->result_count || info->filter_count;

    put_number(out, id);
    put_number(out, info->kind);
    put_number(out, info->flags | (conditions ? RECORDING_SCOPE_CONDITIONS : 0));
    put_text(out, info->name);
    put_text(out, info->category);
    put_text(out, info->source_file);
    put_number(out, info->source_line);
    put_text(out, info->note);
    put_number(out, info->arg_count);
    for (uint32_t i = 0; i < info->arg_count; i++)
        put_text(out, info->arg_names[i]);
    put_number(out, info->group_arg);
    if (conditions)
        put_conditions(out, info);
    put_number(out, info->code);
    put_number(out, tails);
    for (uint32_t i = 0; i < tails; i++) {
        reserve(out, 0);
        put_number(out, info->tail_codes[i]);
    }
}

void put_thread(struct chunk_column *out, const struct event *event)
{
    put_number(out, event->thread.pid);
    put_text(out, event->thread.name);
    put_text(out, event->thread.process_name);
}

void get_run(struct chunk_cursor *in, struct run_info *run)
{
    run->host = get_text_or_null(in);
    run->kernel = get_text_or_null(in);
    run->command_line = get_text_or_null(in);
    run->target = get_text_or_null(in);
    run->epoch_ns = get_number(in);
    run->sample_hz = get_at_most(in, UINT32_MAX);
    run->counter_count = get_at_most(in, EVENT_MAX_COUNTERS);
    for (uint32_t i = 0; i < run->counter_count; i++) {
        run->counters[i].name = get_text(in);
        run->counters[i].missing = get_text_or_null(in);
    }
}

void get_costs(struct chunk_cursor *in, struct event *event)
{
    uint32_t count = get_at_most(in, COST_COUNT);

    event->type = EVENT_COSTS;
    for (uint32_t i = 0; i < count; i++) {
        event->costs.before_ns[i] = get_at_most(in, UINT32_MAX);
        event->costs.after_ns[i] = get_at_most(in, UINT32_MAX);
    }
}

void get_thread(struct chunk_cursor *in, struct event *event)
{
    event->type = EVENT_THREAD;
    event->thread.pid = get_at_most(in, UINT32_MAX);
    event->thread.name = get_text_or_null(in);
    event->thread.process_name = get_text_or_null(in);
}

static void get_conditions(struct chunk_cursor *in, struct scope_info *info,
                           struct scope_filter *filters)
{
    info->flags &= ~RECORDING_SCOPE_CONDITIONS;
    info->result_count = get_at_most(in, info->arg_count);
    info->filter_count = get_at_most(in, SCOPE_MAX_FILTERS);
    info->filters = filters;
    for (uint32_t i = 0; i < info->filter_count; i++) {
        filters[i].arg = get_at_most(in, SCOPE_MAX_ARGS - 1);
        filters[i].comparison = get_at_most(in, COMPARE_COUNT - 1);
        filters[i].value = get_text_or_null(in);
    }
}

uint32_t get_scope(struct chunk_cursor *in, struct scope_reading *reading)
{
    struct scope_info *info = &reading->info;
    uint32_t id = get_at_most(in, RECORDING_MAX_SCOPES - 1);

    *info = (struct scope_info){0};
    info->kind = get_at_most(in, SCOPE_KIND_COUNT - 1);
    info->flags = get_at_most(in, UINT32_MAX);
    info->name = get_text_or_null(in);
    info->category = get_text_or_null(in);
    info->source_file = get_text_or_null(in);
    info->source_line = get_at_most(in, UINT32_MAX);
    info->note = get_text_or_null(in);
    info->arg_count = get_at_most(in, SCOPE_MAX_ARGS);
    for (uint32_t i = 0; i < info->arg_count; i++)
        info->arg_names[i] = get_text_or_null(in);
    info->group_arg = get_at_most(in, SCOPE_MAX_ARGS);
    if (info->flags & RECORDING_SCOPE_CONDITIONS)
        get_conditions(in, info, reading->filters);
    info->code = get_number(in);
    info->tail_count = get_at_most(in, RECORDING_MAX_TAILS);
    reading->tails.count = 0;
    while (reading->tails.count < info->tail_count && !in->bad)
        vec_push(&reading->tails, get_number(in));
    info->tail_codes = info->tail_count ? reading->tails.items : NULL;
    return id;
}
