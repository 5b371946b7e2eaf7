#include "profile/sums.h"

#include "pair/measures.h"

struct sums sums_of_row(const struct row *row)
{
    return (struct sums){row->calls,  row->unwound,      row->untimed, row->unmatched_ends,
                         row->sum_ns, row->self.wall_ns, row->total,   row->durations};
}

struct sums sums_of_node(const struct node *node)
{
    return (struct sums){.calls = node->calls,
                         .sum_ns = node->total.wall_ns,
                         .self_ns = node->self.wall_ns,
                         .total = node->total};
}

void sums_add_call(struct sums *sums, const struct call *call, uint32_t counter_count)
{
    sums->calls++;
    sums->sum_ns += call->total.wall_ns;
    sums->self_ns += call->self.wall_ns;
    words_add(words_of(&sums->total), const_words_of(&call->fresh),
              WORD_COUNTERS + (call->counters_known ? WORDS_PER_COUNTER * counter_count : 0));
    histogram_add(&sums->durations, call->total.wall_ns);
}

void sums_add_repeats(struct sums *sums, const struct call *call, const struct call_times *calls,
                      uint32_t count)
{
    sums->calls += count;
    sums->sum_ns += call->total.wall_ns;
    sums->self_ns += call->total.wall_ns;
    words_add(words_of(&sums->total), const_words_of(&call->total), WORD_COUNTERS);
    for (uint32_t i = 0; i < count; i++)
        histogram_add(&sums->durations, calls[i].end_ns - calls[i].begin_ns);
}

void sums_add(struct sums *sums, const struct sums *more)
{
    sums->calls += more->calls;
    sums->unwound += more->unwound;
    sums->untimed += more->untimed;
    sums->unmatched_ends += more->unmatched_ends;
    sums->sum_ns += more->sum_ns;
    sums->self_ns += more->self_ns;
    words_add(words_of(&sums->total), const_words_of(&more->total), WORDS_MAX);
    histogram_merge(&sums->durations, &more->durations);
}

/* A count can fall: a call that seemed unwound is taken back when its end comes after all. */
static uint64_t growth(uint64_t now, uint64_t before)
{
    return now - min_u64(now, before);
}

void sums_catch_up(struct sums *all, const struct sums *now, struct sums *fresh)
{
    struct histogram kept = all->durations;

    sums_free(fresh);
    fresh->calls = growth(now->calls, all->calls);
    fresh->unwound = growth(now->unwound, all->unwound);
    fresh->untimed = growth(now->untimed, all->untimed);
    fresh->unmatched_ends = growth(now->unmatched_ends, all->unmatched_ends);
    if (fresh->calls) {
        fresh->sum_ns = growth(now->sum_ns, all->sum_ns);
        fresh->self_ns = growth(now->self_ns, all->self_ns);
        words_reduce(words_of(&fresh->total), const_words_of(&now->total),
                     const_words_of(&all->total), WORDS_MAX);
        fresh->durations = histogram_since(&now->durations, &kept);
        histogram_clear(&kept);
        histogram_merge(&kept, &now->durations);
    }
    *all = *now;
    all->durations = kept;
}

void sums_free(struct sums *sums)
{
    histogram_free(&sums->durations);
    *sums = (struct sums){0};
}

bool sums_any(const struct sums *sums)
{
    return sums->calls || sums->unwound || sums->untimed || sums->unmatched_ends;
}

void sums_as_row(const struct sums *sums, const struct row *like, struct row *out)
{
    *out = (struct row){
        .kind = like->kind,
        .cpu_unknown = like->cpu_unknown,
        .counters_unknown = like->counters_unknown,
        .counters_lacking = like->counters_lacking,
        .calls = sums->calls,
        .unwound = sums->unwound,
        .untimed = sums->untimed,
        .unmatched_ends = sums->unmatched_ends,
        .sum_ns = sums->sum_ns,
        .total = sums->total,
        .self.wall_ns = sums->self_ns,
        .durations = sums->durations,
    };
}
