#include "tui/search.h"

void search_clear(struct function_search *search)
{
    while (search->count)
        free(search->matches[--search->count]);
}

void search_run(struct function_search *search, const struct top_actions *actions)
{
    search_clear(search);
    search->complete = true;
    if (search->query[0] && actions)
        search->count = actions->search(actions->context, search->query, search->matches,
                                        SEARCH_MAX_MATCHES, &search->complete);
}
