#include "output/table/stacks_json.h"

#include "base/macros.h"
#include "profile/stacks/findings.h"
#include "profile/stacks/tree.h"

static json_t *count_or_null(bool known, uint64_t count)
{
    return known ? json_integer((json_int_t)min_u64(count, INT64_MAX)) : json_null();
}

static json_t *count_of(uint64_t count)
{
    return count_or_null(true, count);
}

static json_t *frames_of(const struct call_stack *stack)
{
    json_t *frames = json_array();

    for (uint32_t i = 0; i < stack->depth; i++) {
        const struct frame_info *frame = stack->frames[i];

        json_array_append_new(
            frames, json_pack("{ss ss? so sb ss}", "function", frame->function, "file", frame->file,
                              "line", count_or_null(frame->line, frame->line), "inlined",
                              frame->inlined, "kind", frame_kind_name(frame->kind)));
    }
    return frames;
}

static json_t *stack_of(const struct stack_part *part)
{
    const struct stack_sum *sum = part->sum;
    const struct row *scope = sum->scope ? sum->scope->row : NULL;
    json_t *waker = sum->waker ? json_pack("{ss so}", "thread", sum->waker, "frames",
                                           frames_of(sum->waker_stack))
                               : json_null();
    json_t *object =
        json_pack("{ss so sb ss? ss? ss ss? sb so so}", "state", thread_state_name(sum->state),
                  "time_ns", count_of(part->time_ns), "complete", sum->stack->complete, "scope",
                  scope ? scope->name : NULL, "group", scope ? scope->group : NULL, "thread",
                  sum->thread, "wait", sum->wait, "idle", stack_sum_kind(sum) == TIME_IDLE,
                  "frames", frames_of(sum->stack), "waker", waker);

    if (sum->pid)
        json_object_set_new(object, "pid", count_of(sum->pid));
    if (sum->tid)
        json_object_set_new(object, "tid", count_of(sum->tid));
    return object;
}

void stacks_json_put_call(struct json_stream *json, const struct profile *profile,
                          const struct row *row, const struct slow_call *call)
{
    struct stack_parts parts = stacks_of_call(profile_stacks(profile), row, call);
    AUTO_FREE char *explanation = parts.count ? findings_explain_call(profile, row, call) : NULL;

    json_stream_text(json, "explanation", explanation);
    json_stream_open(json, "stacks", '[');
    vec_each (part, &parts)
        json_stream_value(json, NULL, stack_of(part));
    json_stream_close(json, ']');
    vec_free(&parts);
}

static json_t *times_of(const struct sampled_times *times)
{
    return json_pack("{so so so so}", "cpu_ns", count_of(times->ns[TIME_CPU]), "runqueue_ns",
                     count_of(times->ns[TIME_RUNQUEUE]), "blocked_ns",
                     count_of(times->ns[TIME_BLOCKED]), "idle_ns", count_of(times->ns[TIME_IDLE]));
}

static json_t *sampling_of(const struct stack_profile *stacks)
{
    if (!stacks)
        return json_null();
    struct sampled_times total = stacks_total(stacks);
    double complete = stacks_complete_share(stacks);
    json_t *object = times_of(&total);

    json_object_update_new(object, json_pack("{so so}", "complete",
                                             complete < 0 ? json_null() : json_real(complete),
                                             "lost_samples", count_of(stacks->lost_samples)));
    return object;
}

static json_t *findings_as_json(const struct profile *profile)
{
    struct findings findings = findings_of(profile);
    json_t *array = json_array();

    vec_each (finding, &findings)
        json_array_append_new(array,
                              json_pack("{ss ss? ss}", "kind", finding_kind_name(finding->kind),
                                        "function", finding->function, "text", finding->text));
    findings_free(&findings);
    return array;
}

static json_t *deadlocks_of(const struct stack_profile *stacks)
{
    json_t *array = json_array();

    for (size_t i = 0; stacks && i < stacks->deadlocks.count; i++) {
        const struct thread_view *first = stacks->deadlocks.items[i], *at = first;
        json_t *circle = json_array();

        do
            json_array_append_new(circle, count_of(at->tid));
        while ((at = at->holder) != first);
        json_array_append_new(array, circle);
    }
    return array;
}

static json_t *children_of(const struct tree_node *parent)
{
    json_t *array = json_array();

    for (size_t i = 0; i < parent->children.count && parent->depth < STACKS_JSON_MOST_DEPTH; i++) {
        const struct tree_node *node = parent->children.items[i];
        const struct node *scope = node->scope;

        if (!scope && !sampled_ns(&node->total, TIMES_WALL))
            continue;
        json_t *measured =
            scope ? json_pack("{so so so sb}", "calls", count_of(scope->calls), "total_ns",
                              count_of(scope->total.wall_ns), "self_ns",
                              count_of(scope->self.wall_ns), "shared", node->scope_shared)
                  : json_null();
        json_array_append_new(array, json_pack("{ss so so so so}", "name", node->name, "sampled",
                                               times_of(&node->total), "sampled_self",
                                               times_of(&node->self), "measured", measured,
                                               "children", children_of(node)));
    }
    return array;
}

static void put_threads(struct json_stream *json, const struct stack_profile *stacks)
{
    for (size_t i = 0; i < stacks->threads.count; i++) {
        const struct thread_view *thread = &stacks->threads.items[i];

        json_stream_value(json, NULL,
                          json_pack("{so so ss ss ss? so so sb so}", "pid", count_of(thread->pid),
                                    "tid", count_of(thread->tid), "name", thread->name, "state",
                                    thread_state_name(thread->state), "wait", thread->wait,
                                    "waited_ns",
                                    count_or_null(thread->waited_ns, thread->waited_ns), "held_by",
                                    count_or_null(thread->held_by, thread->held_by), "complete",
                                    thread->stack->complete, "frames", frames_of(thread->stack)));
    }
}

static void put_stacks(struct json_stream *json, const struct stack_profile *stacks)
{
    struct stack_parts parts = stacks_sorted(stacks, TIMES_WALL);

    for (size_t i = 0; i < parts.count; i++) {
        const struct stack_sum *sum = parts.items[i].sum;
        json_t *object = stack_of(&parts.items[i]);

        json_object_update_new(object,
                               json_pack("{so so}", "samples", count_of(sum->samples), "longest_ns",
                                         count_or_null(sum->state != THREAD_CPU, sum->longest_ns)));
        json_stream_value(json, NULL, object);
    }
    vec_free(&parts);
}

static void put_tree(struct json_stream *json, const struct profile *profile,
                     const struct view *view)
{
    struct stack_tree *tree =
        stack_tree_new(&(struct tree_shape){.kernel = true, .by_thread = view->split});

    json_stream_value(json, "stack_tree", children_of(stack_tree_update(tree, profile)));
    stack_tree_free(tree);
}

void stacks_json_put(struct json_stream *json, const struct profile *profile,
                     const struct view *view)
{
    const struct stack_profile *stacks = profile_stacks(profile);

    json_stream_value(json, "sampling", sampling_of(stacks));
    json_stream_value(json, "findings", findings_as_json(profile));
    json_stream_value(json, "deadlocks", deadlocks_of(stacks));
    json_stream_open(json, "threads", '[');
    if (stacks)
        put_threads(json, stacks);
    json_stream_close(json, ']');
    json_stream_open(json, "stacks", '[');
    if (stacks)
        put_stacks(json, stacks);
    json_stream_close(json, ']');
    if (stacks && view->tree)
        put_tree(json, profile, view);
}
