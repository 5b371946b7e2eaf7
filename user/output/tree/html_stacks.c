/* The sampled part of the page's data. */
#include "output/tree/html_parts.h"

#include "profile/stacks/describe.h"
#include "profile/stacks/findings.h"
#include "profile/stacks/ranking.h"
#include "profile/stacks/tree.h"

#include <inttypes.h>

#define MOST_LISTED 15

/* A tree repeats its names, so each is written once. */
struct texts {
    json_t *list, *indexes;
};

static json_int_t index_of(struct texts *texts, const char *text)
{
    if (!json_object_get(texts->indexes, text)) {
        json_object_set_new(texts->indexes, text,
                            json_integer((json_int_t)json_array_size(texts->list)));
        json_array_append_new(texts->list, json_string(text));
    }
    return json_integer_value(json_object_get(texts->indexes, text));
}

static void write_times(FILE *out, const struct sampled_times *times)
{
    fprintf(out, "[%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%" PRIu64 "]", times->ns[TIME_CPU],
            times->ns[TIME_RUNQUEUE], times->ns[TIME_BLOCKED], times->ns[TIME_IDLE]);
}

static void write_children(const struct page *page, struct texts *texts,
                           const struct tree_node *parent)
{
    const char *separator = "";

    fputc('[', page->out);
    vec_each (child, &parent->children) {
        const struct tree_node *node = *child;
        long row = node->scope ? page_row_index(page, node->scope->row) : -1;

        if (!sampled_ns(&node->total, TIMES_WALL))
            continue;
        AUTO_FREE char *source = node->frame ? describe_source(node->frame) : NULL;
        AUTO_FREE char *waker = node->wait ? describe_waker(node->wait) : NULL;

        fprintf(page->out, "%s[%lld,%lld,%lld,", separator, index_of(texts, node->name),
                index_of(texts, source ?: ""), index_of(texts, waker ?: ""));
        write_times(page->out, &node->self);
        if (row >= 0 && node->scope->calls)
            fprintf(page->out, ",[%ld,%" PRIu64 ",%" PRIu64 ",%s],", row, node->scope->calls,
                    node->scope->total.wall_ns, node->scope_shared ? "true" : "false");
        else
            fputs(",null,", page->out);
        write_children(page, texts, node);
        fputc(']', page->out);
        separator = ",";
    }
    fputc(']', page->out);
}

static json_t *findings_list(const struct profile *profile)
{
    struct findings findings = findings_of(profile);
    json_t *list = json_array();

    vec_each (finding, &findings)
        json_array_append_new(list, json_pack("[ss]", finding->heading, finding->text));
    findings_free(&findings);
    return list;
}

static json_t *deadlocked_list(const struct stack_profile *stacks)
{
    json_t *list = json_array();

    vec_each (thread, &stacks->threads) {
        if (!thread->deadlocked)
            continue;
        json_t *frames = json_array();
        for (uint32_t i = 0; i < stack_user_depth(thread->stack); i++)
            json_array_append_new(
                frames, json_pack("[so]", thread->stack->frames[i]->function,
                                  page_string(describe_source(thread->stack->frames[i]))));
        json_t *title = json_sprintf("%s (%u) waits for %s (%u)", thread->name, thread->tid,
                                     thread->holder->name, thread->holder->tid);
        json_array_append_new(list, json_pack("[oo]", title, frames));
    }
    return list;
}

static json_t *functions_list(const struct stack_profile *stacks)
{
    struct hot_codes codes = ranking_of_functions(stacks);
    json_t *list = json_array();

    for (size_t i = 0; i < codes.count && i < MOST_LISTED && codes.items[i].self_ns; i++) {
        const struct hot_code *code = &codes.items[i];
        const struct frame_info *frame = stack_user_frame(code->sum->stack);
        bool placed = frame && frame->function == code->function;

        json_array_append_new(
            list, json_pack("[sffo]", code->function, (double)code->self_ns, (double)code->total_ns,
                            placed ? page_string(describe_source(frame)) : json_string("")));
    }
    vec_free(&codes);
    return list;
}

static json_t *waits_list(const struct stack_profile *stacks)
{
    struct stack_parts parts = stacks_sorted(stacks, 1 << TIME_BLOCKED);
    struct place_sums places = ranking_of_places(&parts);
    json_t *list = json_array();

    for (size_t i = 0; i < places.count && i < MOST_LISTED; i++) {
        const struct place_sum *place = &places.items[i];
        AUTO_FREE char *where = describe_place(place->sum->stack);
        json_t *name =
            json_sprintf("%s under %s", describe_state(place->sum->state, place->sum->wait), where);

        json_array_append_new(list, json_pack("[offo]", name, (double)place->time_ns,
                                              (double)place->longest_ns,
                                              page_string(describe_waker(place->sum))));
    }
    vec_free(&parts);
    vec_free(&places);
    return list;
}

/* The key of one of the graphs of page/graphs.js. */
static const char *first_graph(enum time_set set)
{
    if (!set)
        return "scopes";
    if (set & TIMES_IDLE)
        return "idle";
    return set == TIMES_RUNNING ? "running" : set == TIMES_WAITING ? "waiting" : "wall";
}

void page_write_stacks(const struct page *page)
{
    const struct stack_profile *stacks = profile_stacks(page->profile);

    if (!stacks) {
        fputs("null", page->out);
        return;
    }
    struct stack_tree *tree = stack_tree_new(&(struct tree_shape){.by_thread = page->view->split});
    const struct tree_node *root = stack_tree_update(tree, page->profile);
    struct texts texts = {json_array(), json_object()};

    page_write_json(page,
                    "{\"shown\":", json_string(first_graph(view_times(page->view, page->profile))));
    page_write_json(page, ",\"findings\":", findings_list(page->profile));
    page_write_json(page, ",\"deadlocked\":", deadlocked_list(stacks));
    page_write_json(page, ",\"functions\":", functions_list(stacks));
    page_write_json(page, ",\"waits\":", waits_list(stacks));
    fputs(",\"total\":", page->out);
    write_times(page->out, &root->total);
    fputs(",\n\"tree\":", page->out);
    write_children(page, &texts, root);
    page_write_json(page, ",\n\"texts\":", texts.list);
    fputc('}', page->out);
    json_decref(texts.indexes);
    stack_tree_free(tree);
}
