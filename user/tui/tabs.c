#include "tui/tabs.h"

#include "base/mem.h"

const struct tab_info tab_infos[TAB_COUNT] = {
    [TAB_SCOPES] = {"Scopes", '1'},
    [TAB_PATHS] = {"Nested", '2'},
    [TAB_BY_THREAD] = {"By thread", '3'},
    [TAB_OPEN] = {"Open", 'o'},
    [TAB_VALUES] = {"Values", 'v'},
    [TAB_HOT] = {"Hot", '6'},
    [TAB_LOG] = {"Log", 'l'},
    [TAB_OUTPUT] = {"Output", 'O'},
    [TAB_SLOWEST] = {"Slowest", 'w'},
    [TAB_TREE] = {"Tree", 't'},
    [TAB_CALLERS] = {"Callers", 'b'},
    [TAB_LINES] = {"Lines", 'n'},
    [TAB_FLAME] = {"Flame", 'f'},
    [TAB_THREADS] = {"Threads", 'T'},
};

static bool is_offered(enum tab tab, struct tab_facts facts)
{
    switch (tab) {
    case TAB_PATHS:
    case TAB_BY_THREAD:
        return !facts.stacks;
    case TAB_OPEN:
        return !facts.stacks || facts.hung;
    case TAB_VALUES:
        return facts.values;
    case TAB_OUTPUT:
        return facts.output;
    default:
        return facts.stacks || !tab_needs_stacks(tab);
    }
}

struct tab_bar tab_bar_of(struct tab_facts facts)
{
    static const enum tab order[] = {
        TAB_TREE,  TAB_CALLERS,   TAB_LINES,  TAB_FLAME, TAB_THREADS, TAB_SLOWEST, TAB_SCOPES,
        TAB_PATHS, TAB_BY_THREAD, TAB_OUTPUT, TAB_OPEN,  TAB_VALUES,  TAB_HOT,     TAB_LOG,
    };
    struct tab_bar bar = {0};

    for (size_t i = 0; i < ARRAY_LEN(order); i++)
        if (order[i] == facts.active || is_offered(order[i], facts))
            bar.items[bar.count++] = order[i];
    return bar;
}

enum tab tab_of_key(int key, bool stacks)
{
    if (key >= '1' && key <= '1' + TAB_OUTPUT)
        return key - '1';
    if (!stacks && (key == 't' || key == 'T'))
        return key == 't' ? TAB_PATHS : TAB_BY_THREAD;
    for (int tab = 0; tab < TAB_COUNT; tab++)
        if (key == tab_infos[tab].key)
            return tab;
    return TAB_COUNT;
}
