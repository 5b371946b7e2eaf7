#include "tests/unit/tui/stage.h"

#include <string.h>

#define STACK_TOP 0x100000

static void note(struct stage *stage, const char *verb, const char *word)
{
    size_t length = *verb ? 0 : strlen(stage->asked);

    snprintf(stage->asked + length, sizeof stage->asked - length, "%s %s", verb, word);
}

static void add(void *stage, const char *pattern)
{
    note(stage, "add", pattern);
}

static void remove_probes(void *stage, const char *name)
{
    note(stage, "remove", name);
}

static void drill(void *stage, const char *name, const char *const *sampled, size_t count)
{
    note(stage, "drill", name);
    for (size_t i = 0; i < count; i++)
        note(stage, "", sampled[i]);
}

static size_t search(void *stage, const char *text, char **names, size_t most, bool *complete)
{
    static const char *const symbols[] = {"read_config", "read_row", "write_row"};
    size_t count = 0;

    (void)stage;
    for (size_t i = 0; i < ARRAY_LEN(symbols) && count < most; i++)
        if (strstr(symbols[i], text))
            names[count++] = mem_strdup(symbols[i]);
    *complete = true;
    return count;
}

static void estimate(void *stage, const char *pattern)
{
    note(stage, "estimate", pattern);
}

static bool estimated(void *context, double *share)
{
    const struct stage *stage = context;

    *share = stage->cost;
    return stage->cost >= 0;
}

static void patch(void *stage)
{
    note(stage, "patch", "all");
}

struct stage *stage_new(bool replay, const struct run_info *run)
{
    static const struct run_info usual = {.target = "shop (100)", .sample_hz = 99};
    struct stage *stage = mem_alloc(1, sizeof *stage);

    stage->actions =
        (struct top_actions){stage, add, remove_probes, drill, search, estimate, estimated, patch};
    stage->top = top_new(&(struct top_options){.actions = replay ? NULL : &stage->actions});
    stage->now_ns = 1000 * NS_PER_S;
    stage->tid = 101;
    screen_init(&stage->screen, 80, 24, false);
    stage_put(stage, (struct event){.type = EVENT_START, .run = run ? run : &usual});
    stage_thread(stage, 101, "alpha");
    stage_thread(stage, 102, "beta");
    return stage;
}

void stage_free(struct stage **stage)
{
    top_free((*stage)->top);
    screen_free(&(*stage)->screen);
    free((*stage)->text);
    free(*stage);
}

void stage_put(struct stage *stage, struct event event)
{
    struct event_sink sink = top_sink(stage->top);

    event.time_ns = stage->now_ns;
    event.tid = event.tid ? event.tid : stage->tid;
    event_put(&sink, &event);
}

void stage_thread(struct stage *stage, uint32_t tid, const char *name)
{
    stage_put(stage,
              (struct event){.type = EVENT_THREAD, .tid = tid, .thread = {100, name, "shop"}});
}

uint32_t stage_describe(struct stage *stage, struct scope_info info)
{
    stage_put(stage,
              (struct event){.type = EVENT_SCOPE, .scope = stage->scope_count, .info = &info});
    return stage->scope_count++;
}

uint32_t stage_function(struct stage *stage, const char *name)
{
    return stage_describe(
        stage,
        (struct scope_info){.kind = SCOPE_FUNCTION, .name = name, .code = stage->scope_count + 1});
}

static void hit(struct stage *stage, enum role role, uint32_t scope, uint32_t depth)
{
    stage_put(stage, (struct event){.type = EVENT_PROBE,
                                    .role = role,
                                    .scope = scope,
                                    .probe.frame = STACK_TOP - 64 * depth});
}

void stage_enter(struct stage *stage, uint32_t scope, uint32_t depth)
{
    hit(stage, ROLE_ENTER, scope, depth);
}

void stage_leave(struct stage *stage, uint32_t scope, uint32_t depth, uint64_t ns)
{
    stage->now_ns += ns;
    hit(stage, ROLE_LEAVE, scope, depth);
}

void stage_calls(struct stage *stage, uint32_t scope, uint32_t depth, int count, uint64_t each_ns)
{
    for (int i = 0; i < count; i++) {
        stage_enter(stage, scope, depth);
        stage_leave(stage, scope, depth, each_ns);
    }
}

void stage_tick(struct stage *stage)
{
    stage->now_ns += NS_PER_S - stage->now_ns % NS_PER_S;
    stage_put(stage, (struct event){.type = EVENT_TICK});
    if (stage->top->actions)
        top_advance(stage->top, stage->now_ns);
    else
        top_refresh(stage->top);
}

static void put_stacks(struct stage *stage, struct event event)
{
    struct event_sink sink = top_sink(stage->top);

    event.time_ns = stage->now_ns;
    event_put(&sink, &event);
}

/* Each frame is described afresh, under the next id. */
static uint32_t describe_stack(struct stage *stage, const char *path)
{
    AUTO_FREE char *words = mem_strdup(path);
    uint32_t frames[STACK_MAX_DEPTH];
    struct stack_info stack = {frames, 0, true};

    for (char *rest = words, *word; (word = strsep(&rest, " "));) {
        char *colon = strrchr(word, '@');
        struct frame_info frame = {.function = word + (*word == '+'), .module = "/bin/shop"};

        frame.inlined = *word == '+';
        if (colon) {
            *colon = '\0';
            frame.file = "shop.c";
            frame.line = (uint32_t)strtoul(colon + 1, NULL, 10);
        }
        frames[stack.depth++] = ++stage->last_id;
        put_stacks(stage, (struct event){.type = EVENT_FRAME, .frame = {stage->last_id, frame}});
    }
    put_stacks(stage, (struct event){.type = EVENT_STACK, .stack = {stage->last_id, stack}});
    return stage->last_id;
}

void stage_sample(struct stage *stage, const char *path, const char *wait, uint64_t ns)
{
    struct thread_sample sample = {.pid = 100,
                                   .tid = stage->tid,
                                   .thread_name = "alpha",
                                   .length_ns = wait ? ns : 0,
                                   .weight_ns = ns,
                                   .state = wait ? THREAD_BLOCKED : THREAD_CPU,
                                   .wait = wait};

    put_stacks(stage, (struct event){.type = EVENT_STACK_TICK});
    sample.stack = describe_stack(stage, path);
    sample.end_ns = stage->now_ns += ns;
    stage_put(stage, (struct event){.type = EVENT_STACK_TAKEN});
    stage_put(stage, (struct event){.type = EVENT_TICK});
    put_stacks(stage, (struct event){.type = EVENT_STACK_SAMPLE, .sample = &sample});
    put_stacks(stage, (struct event){.type = EVENT_STACK_TICK});
}

void stage_deadlock(struct stage *stage, const char *of_alpha, const char *of_beta)
{
    const struct thread_report threads[] = {
        {100, 101, "alpha", THREAD_BLOCKED, "futex", NS_PER_S, describe_stack(stage, of_alpha),
         102},
        {100, 102, "beta", THREAD_BLOCKED, "futex", NS_PER_S, describe_stack(stage, of_beta), 101},
    };

    put_stacks(stage, (struct event){.type = EVENT_STACK_TICK});
    put_stacks(stage, (struct event){.type = EVENT_THREAD_LIST, .threads = {threads, 2}});
}

enum top_verdict stage_press(struct stage *stage, int key)
{
    top_notice_events(stage->top);

    enum top_verdict verdict = top_press(stage->top, key, stage->now_ns);
    top_notice_events(stage->top);
    return verdict;
}

void stage_type(struct stage *stage, const char *keys)
{
    for (; *keys; keys++)
        stage_press(stage, (unsigned char)*keys);
}

void stage_click(struct stage *stage, const char *text)
{
    size_t length = strlen(text), count = (size_t)stage->screen.width * stage->screen.height;

    stage_screen(stage);
    for (size_t at = 0; at + length <= count; at++) {
        size_t same = 0;

        while (same < length && stage->screen.cells[at + same].glyph == text[same])
            same++;
        if (same == length) {
            stage_press(stage, stage->screen.cells[at].click);
            return;
        }
    }
    fail_msg("nothing to click: no '%s' in\n%s", text, stage->text);
}

void stage_resize(struct stage *stage, int width, int height)
{
    screen_resize(&stage->screen, width, height);
    top_notice_events(stage->top);
    top_resize(stage->top, width, height);
}

static FILE *start_text(struct stage *stage, size_t *size)
{
    top_notice_events(stage->top);
    free(stage->text);
    return open_memstream(&stage->text, size);
}

const char *stage_screen(struct stage *stage)
{
    size_t size;
    FILE *out = start_text(stage, &size);

    screen_resize(&stage->screen, stage->screen.width, stage->screen.height);
    top_draw(stage->top, &stage->screen);
    for (int y = 0; y < stage->screen.height; y++)
        screen_print_line(&stage->screen, y, out);
    fclose(out);
    return stage->text;
}

const char *stage_line(struct stage *stage, const char *part)
{
    assert_shows(stage, part);

    const char *from = strstr(stage->text, part);
    char *to = stage->text;
    while (from > stage->text && from[-1] != '\n')
        from--;
    for (; *from != '\n'; from++)
        if (*from != ' ' || (to > stage->text && to[-1] != ' '))
            *to++ = *from;
    *to = '\0';
    return stage->text;
}

const char *stage_names(struct stage *stage)
{
    size_t size;
    FILE *out = start_text(stage, &size);

    vec_each (line, &stage->top->page.lines)
        fprintf(out, "%s%s", line == stage->top->page.lines.items ? "" : " ", line->name);
    fclose(out);
    return stage->text;
}

void assert_shows(struct stage *stage, const char *part)
{
    if (!strstr(stage_screen(stage), part))
        fail_msg("no '%s' in\n%s", part, stage->text);
}

void assert_hides(struct stage *stage, const char *part)
{
    if (strstr(stage_screen(stage), part))
        fail_msg("'%s' is in\n%s", part, stage->text);
}
