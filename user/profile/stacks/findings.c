#include "profile/stacks/findings.h"

#include "base/clock.h"
#include "base/text.h"
#include "profile/stacks/describe.h"
#include "profile/stacks/ranking.h"

#include <string.h>

/* Of the time that threads were active, the least that is worth a finding. */
#define LEAST_SHARE 0.05
/* Of the time that threads wanted a CPU, the least that they must have gone without. */
#define STARVED_SHARE 0.1
/* The target is idle while its threads together are active for less than this of the run. */
#define IDLE_SHARE 0.02
/* A running function is named on fewer samples than this only as a hint. */
#define FEW_SAMPLES 10
/* A call that lasts fewer sampling periods than this is not shared out among its samples. */
#define FEW_PERIODS 3
#define MOST_DEADLOCKS 3
#define MOST_IN_CIRCLE 6

static double share_of(uint64_t part_ns, uint64_t whole_ns)
{
    return whole_ns ? (double)part_ns / (double)whole_ns : 0;
}

/* Never 100% for less than all, nor 0% for more than nothing. */
static struct short_text percent(uint64_t part_ns, uint64_t whole_ns)
{
    double value = 100 * share_of(part_ns, whole_ns);
    struct short_text out;

    if (part_ns < whole_ns && value >= 99.5)
        return (struct short_text){"over 99%"};
    if (part_ns && value < 0.5)
        return (struct short_text){"under 1%"};
    snprintf(out.text, sizeof out.text, "%.0f%%", value);
    return out;
}

/* Takes both over. */
static char *join(char *text, char *more)
{
    char *joined = mem_printf("%s%s", text, more);

    free(text);
    free(more);
    return joined;
}

static void add(struct findings *findings, enum finding_kind kind, char *text, const char *function,
                uint64_t time_ns)
{
    static const char *const headings[] = {"Deadlock", "Hottest code", "Longest wait",
                                           "Waiting for a CPU", "Idle"};

    vec_push(findings, (struct finding){kind, headings[kind], text, function, time_ns});
}

static const char *place_function(const struct call_stack *stack)
{
    const struct frame_info *inner = stack_place(stack).inner;

    return inner ? inner->function : NULL;
}

static char *describe_thread(const struct thread_view *thread)
{
    AUTO_FREE char *place = describe_place(thread->stack);

    return mem_printf("%s (%u) in %s", thread->name, thread->tid, place);
}

static void add_deadlock(struct findings *findings, const struct thread_view *first)
{
    char *text = describe_thread(first);
    const struct thread_view *at = first->holder;
    size_t more = 0;

    for (size_t count = 1; at != first; at = at->holder, count++) {
        if (count >= MOST_IN_CIRCLE) {
            more++;
            continue;
        }
        text = join(text, mem_strdup(count > 1 ? ", which waits for " : " waits for "));
        text = join(text, describe_thread(at));
    }
    if (first->holder == first)
        text = join(text, mem_strdup(" waits for a lock that it holds itself"));
    else if (more)
        text = join(text, mem_printf(", and so on through %zu more back to %s", more, first->name));
    else
        text = join(text, mem_printf(", which waits for %s (%u)", first->name, first->tid));
    add(findings, FINDING_DEADLOCK, text, place_function(first->stack), first->waited_ns);
}

/* The nearest own function outside the innermost frame, or NULL. */
static const char *caller_of(const struct call_stack *stack, const char *function)
{
    struct stack_place place = stack_place(stack);
    const struct frame_info *caller =
        place.inner && place.inner->function == function ? place.outer : place.inner;

    return caller && frame_is_own(caller) ? caller->function : NULL;
}

/* A caller is named only if most of the function's time is under it. */
static const char *main_caller(const struct stack_profile *stacks, const struct hot_code *code)
{
    const char *caller = caller_of(code->sum->stack, code->function);
    uint64_t under_ns = 0;

    vec_each (sum, &stacks->sums)
        if ((*sum)->state == THREAD_CPU && ranking_function_of((*sum)->stack) == code->function &&
            caller_of((*sum)->stack, code->function) == caller)
            under_ns += (*sum)->time_ns;
    return under_ns > code->self_ns / 2 ? caller : NULL;
}

static void add_hot(struct findings *findings, const struct stack_profile *stacks, uint64_t cpu_ns)
{
    struct hot_codes codes = ranking_of_functions(stacks);
    const struct hot_code *code = codes.items;
    uint64_t samples = 0;

    if (!code)
        return;
    vec_each (sum, &stacks->sums)
        samples += (*sum)->state == THREAD_CPU && (*sum)->time_ns ? (*sum)->samples : 0;

    bool ours = strcmp(code->function, STACK_PROBE_COST) == 0;
    const struct frame_info *frame = ours ? NULL : stack_user_frame(code->sum->stack);
    AUTO_FREE char *source = frame ? describe_source(frame) : mem_strdup("");
    const char *caller = frame ? main_caller(stacks, code) : NULL;
    char *text = mem_printf("%s of running time in %s", percent(code->self_ns, cpu_ns).text,
                            ours ? "scopetop's own probes" : code->function);

    if (*source && !strstr(code->function, source))
        text = join(text, mem_printf(" (%s)", source));
    if (caller)
        text = join(text, mem_printf(" under %s", caller));
    if (frame && code->kernel_ns > code->self_ns / 2)
        text = join(text, mem_strdup(", mostly in the kernel"));
    if (samples < FEW_SAMPLES)
        text = join(
            text, mem_printf(", by only %u sample%s", (unsigned)samples, samples == 1 ? "" : "s"));
    add(findings, FINDING_HOT, text, code->function, cpu_ns);
    vec_free(&codes);
}

/* " in futex under save > lock" */
static char *describe_wait(const struct stack_sum *sum)
{
    AUTO_FREE char *place = describe_place(sum->stack);

    if (sum->state == THREAD_CPU)
        return mem_printf(" running in %s", place);
    if (sum->state == THREAD_RUNQUEUE)
        return mem_printf(" waiting for a CPU under %s", place);
    return mem_printf(" %s%s under %s", sum->wait ? "in " : "blocked", sum->wait ? sum->wait : "",
                      place);
}

static char *describe_ending(const struct place_sum *place)
{
    AUTO_FREE char *waker = describe_waker(place->sum);

    if (!waker || place->sum->state != THREAD_BLOCKED)
        return mem_strdup("");
    if (place->waker_ns > place->time_ns / 2)
        return mem_printf(", woken by %s", waker);
    return mem_printf(", %s of it woken by %s", percent(place->waker_ns, place->time_ns).text,
                      waker);
}

/* Of a thread that waits in that place now. */
static const struct thread_view *holder_of(const struct stack_profile *stacks,
                                           const struct stack_sum *sum)
{
    vec_each (thread, &stacks->threads)
        if (thread->holder && place_function(thread->stack) == place_function(sum->stack))
            return thread->holder;
    return NULL;
}

static bool largest_place(const struct stack_profile *stacks, enum time_set set,
                          struct place_sum *out)
{
    struct stack_parts parts = stacks_sorted(stacks, set);
    struct place_sums places = ranking_of_places(&parts);
    bool found = places.count;

    if (found)
        *out = places.items[0];
    vec_free(&parts);
    vec_free(&places);
    return found;
}

static void add_wait(struct findings *findings, const struct stack_profile *stacks,
                     uint64_t active_ns)
{
    struct place_sum place;

    if (!largest_place(stacks, 1 << TIME_BLOCKED, &place) ||
        share_of(place.time_ns, active_ns) < LEAST_SHARE)
        return;
    const struct thread_view *holder = holder_of(stacks, place.sum);
    if (holder && holder->deadlocked)
        return;

    char *text = mem_printf("%s of active time", percent(place.time_ns, active_ns).text);
    text = join(text, describe_wait(place.sum));
    if (holder) {
        const char *function = place_function(holder->stack);

        text = join(text, mem_printf(", for a lock held by %s (%u) in %s", holder->name,
                                     holder->tid, function ? function : STACK_UNKNOWN));
    }
    text = join(text, describe_ending(&place));
    add(findings, FINDING_WAIT, text, place_function(place.sum->stack), place.time_ns);
}

static void add_idle(struct findings *findings, const struct stack_profile *stacks,
                     const struct sampled_times *total)
{
    struct place_sum place;
    uint64_t wall_ns = sampled_ns(total, TIMES_WALL);

    if (!largest_place(stacks, TIMES_IDLE, &place))
        return;
    char *text = mem_printf("%s of the time waiting for work, %s",
                            percent(total->ns[TIME_IDLE], wall_ns).text,
                            place.time_ns > total->ns[TIME_IDLE] / 2 ? "mostly" : "as");
    add(findings, FINDING_IDLE, join(text, describe_wait(place.sum)),
        place_function(place.sum->stack), total->ns[TIME_IDLE]);
}

static int compare_findings(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;

    return COMPARE(a->kind != FINDING_DEADLOCK, b->kind != FINDING_DEADLOCK)
               ?: COMPARE(b->time_ns, a->time_ns) ?: COMPARE(a->kind, b->kind);
}

bool findings_say_idle(const struct stack_profile *stacks)
{
    struct sampled_times total = stacks_total(stacks);

    return !stacks->deadlocks.count && total.ns[TIME_IDLE] &&
           share_of(total.ns[TIME_CPU] + total.ns[TIME_BLOCKED], stacks->span_ns) < IDLE_SHARE;
}

struct findings findings_of(const struct profile *profile)
{
    const struct stack_profile *stacks = profile->stacks;
    struct findings findings = {0};

    if (!stacks || !stacks->whole)
        return findings;
    for (size_t i = 0; i < stacks->deadlocks.count && i < MOST_DEADLOCKS; i++)
        add_deadlock(&findings, stacks->deadlocks.items[i]);

    struct sampled_times total = stacks_total(stacks);
    uint64_t active_ns = sampled_ns(&total, TIMES_ACTIVE), cpu_ns = total.ns[TIME_CPU];
    uint64_t queued_ns = total.ns[TIME_RUNQUEUE];
    if (findings_say_idle(stacks)) {
        add_idle(&findings, stacks, &total);
        return findings;
    }
    if (share_of(cpu_ns, active_ns) >= LEAST_SHARE ||
        share_of(cpu_ns, stacks->span_ns) >= LEAST_SHARE)
        add_hot(&findings, stacks, cpu_ns);
    add_wait(&findings, stacks, active_ns);
    if (share_of(queued_ns, queued_ns + cpu_ns) >= STARVED_SHARE &&
        share_of(queued_ns, active_ns) >= LEAST_SHARE)
        add(&findings, FINDING_RUNQUEUE,
            mem_printf("%s of the time in which threads were ready to run",
                       percent(queued_ns, queued_ns + cpu_ns).text),
            NULL, queued_ns);
    vec_sort(&findings, compare_findings);
    return findings;
}

void findings_free(struct findings *findings)
{
    vec_each (finding, findings)
        free(finding->text);
    vec_free(findings);
}

const char *finding_kind_name(enum finding_kind kind)
{
    static const char *const names[] = {"deadlock", "hot", "wait", "runqueue", "idle"};

    return names[kind];
}

/* "38.0 of 40.0 ms", or "900 µs of 1.20 ms". */
static char *describe_part(uint64_t part_ns, uint64_t whole_ns, bool estimate)
{
    struct short_text part = text_duration((double)part_ns),
                      whole = text_duration((double)whole_ns);
    size_t length = strcspn(part.text, " ");

    if (strcmp(part.text + length, whole.text + strcspn(whole.text, " ")) == 0)
        part.text[length] = '\0';
    return mem_printf("%s%s of %s", estimate ? "about " : "", part.text, whole.text);
}

char *findings_explain_call(const struct profile *profile, const struct row *row,
                            const struct slow_call *call)
{
    struct stack_parts parts = stacks_of_call(profile->stacks, row, call);
    struct place_sums places = ranking_of_places(&parts);
    const struct place_sum *place = places.items;
    char *text = NULL;

    if (place && place->time_ns) {
        bool estimate = place->sum->state == THREAD_CPU;
        double periods = (double)call->duration_ns * profile->run.sample_hz / NS_PER_S;

        text = estimate && periods < FEW_PERIODS
                   ? mem_printf("%s, too short to sample well; seen",
                                text_duration((double)call->duration_ns).text)
                   : describe_part(place->time_ns, call->duration_ns, estimate);
        text = join(join(text, describe_wait(place->sum)), describe_ending(place));
    }
    vec_free(&parts);
    vec_free(&places);
    return text;
}
