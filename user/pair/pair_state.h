/* What the pairer's files share. Nothing outside them includes this. Each calls only those above
 * it.
 *
 *   frames.c         the pool of frames, and reports to the observer
 *   stack.c          the arithmetic of a stack: total, self and recursion
 *   revivable.c      calls that were given up, in case their end still comes
 *   roles.c          which open call a hit begins, ends or shows to be gone
 *   conditions.c     calls that are filed, or left out, by their arguments or their result
 *   reorder_queue.c  what crosses threads, and so must be put in time order first
 *   threads.c        threads and processes: their lives and their losses
 *   slices.c         scopes that are probed only part of the time
 *   hit.c            one probe hit, of any kind
 *   hits.c           an array of hits, and the calls that are whole within it
 *   pair.c           the stream */
#pragma once

#include "pair/labels.h"
#include "pair/measures.h"

#define ROLE_BIT(role) (1U << (role))

/* How a frame's end is found. Each stack keeps a chain for each. */
enum match_rule {
    MATCH_ORDERED, /* functions and blocks: deeper ones have lower addresses */
    MATCH_LOOSE,   /* the same, with no address */
    MATCH_BEGIN,
    MATCH_PAIR,
    MATCH_COUNT,
};

/* Stays readable after the frame is gone, because frames are pooled; the serial tells. */
struct frame_ref {
    struct frame *frame;
    uint64_t serial;
};

/* An open call. Off a stack, `outer` and `inner` link it into a frame_list. */
struct frame {
    struct frame *outer, *inner;
    struct frame *rule_outer, *rule_inner; /* if revivable: a ring of those with its key */
    struct frame *same_outer, *same_inner; /* with its label */
    struct frame *next_in_bucket;
    struct scope *scope;
    const struct label *label;
    struct pair_thread *thread;
    uintptr_t token;
    uint64_t address, key, serial;
    uint32_t depth, arg_count;
    uint32_t hidden_below; /* unselected SCOPETOP_BEGINs between this one and the next outer */
    enum match_rule rule;
    bool block, uncovered, counted, reentering;
    bool excluded; /* by a filter: it pairs as any other, but is never reported */

    bool revivable, displaced; /* displaced: by a begin of its own scope */
    enum outcome outcome;
    uint32_t losses; /* its process's, when it was given up */
    struct frame_ref parent, same_parent;
    uint64_t expired_ns; /* when its address was used again, or 0 */

    struct arg *args; /* with their text behind them; kept for the frame's next use */
    size_t args_size;
    uint64_t words[]; /* each enum frame_part in turn, as wide as its stack's measures */
};

enum frame_part {
    FRAME_BEGIN,    /* the stack's clock */
    FRAME_CHILDREN, /* what calls inside it that have ended took */
    FRAME_COVERED,  /* what calls with its label inside it have reported */
    FRAME_PART_COUNT,
};

struct frame_list {
    struct frame *oldest, *newest;
    size_t count;
};

#define STACK_BUCKETS 16

/* Of a thread or a goroutine. */
struct stack {
    struct frame_list frames;
    struct frame *top_by_rule[MATCH_COUNT];
    struct frame *buckets[STACK_BUCKETS]; /* the innermost frame of each label, by its id */
    uint32_t hidden;                      /* unselected SCOPETOP_BEGINs above the innermost one */
    uint32_t width;                       /* words in use */
    struct result_wait *wait;             /* hits that wait for a result, or NULL */
    bool of_thread, counted;              /* counted: the latest hit brought counters */
    uint64_t owed_ns, cpu_at_hit_ns;      /* probe cost that follows the latest hit's stamp */
    uint64_t now[];                       /* running totals, as in a struct call_measures */
};

struct pair_process {
    uint32_t pid, serial;
    uint32_t references, thread_count, losses;
    uint32_t gaps;     /* at the reorder queue's time: threads whose events are missing */
    uint64_t ended_ns; /* or 0. What has its id afterwards, by exec or reuse, carries on here. */
    bool main_ended;
    bool migrates; /* a function of it has ended on another thread than it began on */
    bool crosses;  /* it has had async calls or goroutines */
};

struct arm {
    const struct identity *identity;
    uint64_t address;
    uint32_t used_roles;
};

struct pair_thread {
    struct thread_info info;
    struct pair_process *process;
    struct stack *stack;
    uint32_t references;
    uint64_t ended_ns; /* or 0 */
    bool in_gap;
    bool closed_early;       /* by a borrowed exit, so the callee's own may follow */
    uint64_t closed_address; /* of the function that it has just left */
    uint64_t reenter_address;
    VEC(struct arm) arms;
    size_t next_edge; /* the first of the pairer's that it has not taken up */
};

/* A probe event with its ids looked up. */
struct hit {
    struct pair_thread *thread;
    struct scope *scope;
    const struct label *label; /* of a begin or a point */
    uint64_t time_ns, address, key;
    const struct arg *args;
    uint32_t arg_count;
    uint8_t role, cost, flags;
    bool excluded;
};

enum queued_kind {
    QUEUED_ASYNC,
    QUEUED_GOROUTINE,
    QUEUED_STRAY, /* an end whose begin is not on its thread's stack */
    QUEUED_GAP_START,
    QUEUED_GAP_END,
    QUEUED_PROCESS_END,
    QUEUED_DETACH,
};

struct queued_hit {
    struct hit hit;
    uint64_t goroutine, order;
    enum queued_kind kind;
};

struct slice_edge {
    struct scope *scope;
    uint64_t time_ns;
    bool pauses;
};

#define RECENT_THREADS 64

enum limit {
    LIMIT_DEPTH,
    LIMIT_ASYNC,
    LIMIT_QUEUE,
    LIMIT_RESULT,
};

struct pairer {
    struct pair_observer observer;
    struct labels labels;
    uint32_t width; /* of a thread's measures in this stream, in words */
    uint32_t before_ns[COST_COUNT], after_ns[COST_COUNT];
    uint32_t warned; /* a bit for each enum limit */
    uint64_t serial, tick_ns;

    uint32_t owner_serial; /* of threads and processes */
    struct pair_thread *recent_threads[RECENT_THREADS];
    struct map threads, processes;
    bool gaps_open;

    struct frame *spare_frames;
    size_t open_count;
    size_t waiting_hit_count; /* for a result, on all stacks */

    struct map revivable; /* the newest of each key */
    struct frame_list waiting, expired;
    uint64_t last_end_ns; /* of any thread, until a sweep has passed it */

    VEC(struct queued_hit) queue;
    uint64_t forced_ns; /* what was queued up to here had to be released early */
    struct map goroutines, async;
    struct frame_list async_frames;

    VEC(struct slice_edge) edges; /* in order of time; those that no tick has passed */

    struct nesting *nestings[LANE_COUNT]; /* room for hits.c to work in */
    struct call call; /* the one being reported: too large to build on each event */
};

static inline uint64_t frame_begin_ns(const struct frame *frame)
{
    return frame->words[WORD_WALL];
}

/* Time belongs to the innermost open call, so a frame's own stops where the next one begins. That
 * keeps self times right when a frame leaves from the middle of its stack. */
static inline const uint64_t *frame_own_until(const struct stack *stack, const struct frame *frame)
{
    return frame->inner ? frame->inner->words : stack->now;
}

/* A function's address is its caller's stack pointer, so at one address the block is the outer. */
static inline bool frame_is_below(const struct frame *frame, uint64_t address, bool block)
{
    return frame->address < address || (block && !frame->block && frame->address == address);
}

/* Whether it may have returned already, with no probe there to see it. */
static inline bool frame_is_blind(const struct frame *frame)
{
    return frame->uncovered && frame->scope->moved;
}

static inline void list_append(struct frame_list *list, struct frame *frame)
{
    frame->outer = list->newest;
    frame->inner = NULL;
    *(list->newest ? &list->newest->inner : &list->oldest) = frame;
    list->newest = frame;
    list->count++;
}

static inline void list_remove(struct frame_list *list, struct frame *frame)
{
    *(frame->outer ? &frame->outer->inner : &list->oldest) = frame->inner;
    *(frame->inner ? &frame->inner->outer : &list->newest) = frame->outer;
    list->count--;
}

/* Moves the clock to a hit. The probes never get more than the CPU time that was measured. */
static inline void stack_stamp(const struct pairer *pairer, struct stack *stack, uint64_t time_ns,
                               uint8_t cost)
{
    uint64_t *now = stack->now;

    now[WORD_WALL] = max_u64(now[WORD_WALL], time_ns);
    if (cost == COST_SHARED)
        return;
    uint64_t cpu_ns = now[WORD_WALL] - now[WORD_RUNQUEUE] - now[WORD_BLOCKED];
    now[WORD_PROBE] +=
        min_u64(stack->owed_ns + pairer->before_ns[cost], cpu_ns - stack->cpu_at_hit_ns);
    stack->owed_ns = pairer->after_ns[cost];
    stack->cpu_at_hit_ns = cpu_ns;
}

/* Where the innermost frame with this label is, or would be, linked. */
static inline struct frame **label_link(struct stack *stack, const struct label *label)
{
    struct frame **link = &stack->buckets[label->id % STACK_BUCKETS];

    while (*link && (*link)->label != label)
        link = &(*link)->next_in_bucket;
    return link;
}

/* frames.c */
void pair_tell(struct pairer *pairer, const struct event *event, const struct pair_thread *thread);
void pair_warn(struct pairer *pairer, enum limit limit);
void process_unlist(struct pairer *pairer, const struct pair_process *process);
void thread_destroy(struct pairer *pairer, struct pair_thread *thread);

static inline void thread_release(struct pairer *pairer, struct pair_thread *thread)
{
    if (unlikely(!--thread->references))
        thread_destroy(pairer, thread);
}

/* Copies arguments and their text into `*block`, which grows if it must. */
void args_keep(struct arg **block, size_t *size, const struct arg *args, uint32_t count);

struct frame *frame_new(struct pairer *pairer, const struct hit *hit);
/* A frame on no stack, whose begin has been reported. */
struct frame *frame_begin_detached(struct pairer *pairer, const struct hit *hit);
/* Adds what a function's end has brought to the arguments of its begin. */
void frame_add_results(struct frame *frame, const struct hit *end);
/* The call of an excluded frame has no label, and is not passed on. */
void frame_describe(const struct frame *frame, struct call *call, enum outcome outcome,
                    uint64_t end_ns);
void frame_free(struct pairer *pairer, struct frame *frame);
void frames_free_spare(struct pairer *pairer);

void report_begin(struct pairer *pairer, struct frame *frame, uintptr_t parent_token);
/* Of pairer->call. */
void report_end(struct pairer *pairer);
void report_point(struct pairer *pairer, const struct hit *hit, uint32_t depth);
void report_unmatched(struct pairer *pairer, const struct hit *hit);
/* Ends and frees a frame that is on no stack. */
void report_detached(struct pairer *pairer, struct frame *frame, enum outcome outcome,
                     uint64_t end_ns, uint64_t probe_ns);

/* stack.c */
struct stack *stack_new(uint32_t width, bool of_thread);
void stack_push(struct pairer *pairer, struct stack *stack, const struct hit *hit,
                enum match_rule rule);
/* The open function or block that this end belongs to, or NULL. */
struct frame *stack_find(const struct stack *stack, const struct hit *hit);
/* Leaves its measures in pairer->call. */
void stack_end(struct pairer *pairer, struct stack *stack, struct frame *frame);
/* Reports a call whose end has not come, and returns its frame for the caller to keep or free. */
struct frame *stack_drop(struct pairer *pairer, struct stack *stack, struct frame *frame,
                         enum outcome outcome);

/* revivable.c */
/* Reports the call as unwound, and remembers it if its end might still come. */
void stack_unwind(struct pairer *pairer, struct stack *stack, struct frame *frame);
/* Gives up the calls of `scope`, or all if it is NULL. */
void stack_abandon_all(struct pairer *pairer, struct stack *stack, const struct scope *scope,
                       enum outcome outcome);
/* A function or block begins here, so any earlier one at this place is over. */
void revivable_expire(struct pairer *pairer, const struct hit *hit);
/* For an end that its thread's stack does not know. False if nothing was revived. */
bool revivable_revive_here(struct pairer *pairer, const struct hit *hit);
/* The same, once every earlier event of every thread has been seen. */
bool revivable_revive_anywhere(struct pairer *pairer, const struct hit *hit);
/* pairer->call, a pair, has ended: it was inside the one given up before it, should that revive. */
void revivable_credit(struct pairer *pairer, const struct hit *hit, uint64_t outer_serial);
/* Forgets those that expired, or whose owner ended, before `time_ns`. */
void revivable_sweep(struct pairer *pairer, uint64_t time_ns);
void revivable_clear(struct pairer *pairer);

/* roles.c */
/* True for an end whose begin may be on another thread: it must wait in the reorder queue. */
bool roles_apply(struct pairer *pairer, struct stack *stack, const struct hit *hit);
/* Keeps track of ROLE_ARM. False for a guarded hit that does not count. */
bool roles_admit(const struct hit *hit);

/* conditions.c */
/* For a scope without a fixed label. */
const struct label *hit_resolve_label(struct pairer *pairer, const struct scope *scope,
                                      const struct event *event);
/* The same for a begin or a point, which a filter may also exclude. `name` is a run-time one. */
void conditions_classify(struct pairer *pairer, struct hit *hit, const char *name);
/* As roles_apply(), but a call that is filed by its result waits for it, as does all inside it. */
bool conditions_apply(struct pairer *pairer, struct stack *stack, const struct hit *hit);
/* As stack_abandon_all(), for the calls that wait too. They go without their results. */
void conditions_abandon_all(struct pairer *pairer, struct stack *stack, const struct scope *scope,
                            enum outcome outcome);

/* reorder_queue.c */
void reorder_add(struct pairer *pairer, enum queued_kind kind, const struct hit *hit,
                 uint64_t goroutine);
/* Acts on all that happened before `time_ns`. */
void reorder_release(struct pairer *pairer, uint64_t time_ns);
/* Ends async calls and goroutines' calls. A filter that is NULL lets all through. */
void reorder_drop_open(struct pairer *pairer, const struct pair_process *process,
                       const struct scope *scope, enum outcome outcome, uint64_t time_ns);

/* threads.c */
struct pair_thread *thread_find(struct pairer *pairer, uint32_t tid);
struct pair_thread *thread_describe(struct pairer *pairer, const struct event *event);
void thread_open_gap(struct pairer *pairer, struct pair_thread *thread);
void thread_close_gap(struct pairer *pairer, struct pair_thread *thread, uint64_t time_ns);
/* The caller gets the table's reference to the thread. */
void thread_end(struct pairer *pairer, struct pair_thread *thread, uint64_t time_ns, uint8_t flags);

/* slices.c */
void slices_put_edge(struct pairer *pairer, struct scope *scope, uint64_t time_ns, bool pauses);
/* Whether the scope was paused then. */
bool slices_ignore(const struct scope *scope, uint64_t time_ns);
/* Brings one thread, or all of them, up to that time. */
void slices_take_up(struct pairer *pairer, struct pair_thread *thread, uint64_t time_ns);
void slices_tick(struct pairer *pairer, uint64_t time_ns);

static inline bool slices_due(const struct pairer *pairer, const struct pair_thread *thread,
                              uint64_t time_ns)
{
    return thread->next_edge < pairer->edges.count &&
           pairer->edges.items[thread->next_edge].time_ns <= time_ns;
}

/* hit.c */
void hit_put(struct pairer *pairer, const struct event *event);

/* hits.c */
void hits_put(struct pairer *pairer, const struct event *event);
void hits_free(struct pairer *pairer);
