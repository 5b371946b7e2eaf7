/* The live view, fed with hand-written events and drawn without a terminal. */
#pragma once

#include "base/clock.h"
#include "tui/top_state.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

struct stage {
    struct top *top;
    struct top_actions actions;
    struct screen screen;
    uint64_t now_ns;
    uint32_t scope_count, tid;
    char asked[256]; /* the last action, as "drill NAME SAMPLED..." */
    char *text;
    double cost; /* that is predicted for any probe; negative until it is known */
    uint32_t last_id;
};

/* 80x24, with threads 101 "alpha" and 102 "beta"; calls come from 101. `run` may be NULL. */
struct stage *stage_new(bool replay, const struct run_info *run);
void stage_free(struct stage **stage);
#define STAGE(name) AUTO(stage_free) struct stage *(name) = stage_new(false, NULL)

/* At the stage's time, and on its thread unless the event names one. */
void stage_put(struct stage *stage, struct event event);
void stage_thread(struct stage *stage, uint32_t tid, const char *name);
uint32_t stage_describe(struct stage *stage, struct scope_info info);
uint32_t stage_function(struct stage *stage, const char *name);
void stage_enter(struct stage *stage, uint32_t scope, uint32_t depth);
/* After `ns` more. */
void stage_leave(struct stage *stage, uint32_t scope, uint32_t depth, uint64_t ns);
void stage_calls(struct stage *stage, uint32_t scope, uint32_t depth, int count, uint64_t each_ns);
/* `ns` more in that stack, running unless `wait` is given. In "main +hash@12", hash is inlined and
 * at line 12. */
void stage_sample(struct stage *stage, const char *path, const char *wait, uint64_t ns);
void stage_deadlock(struct stage *stage, const char *of_alpha, const char *of_beta);
/* Goes on to the next whole second, and ends the interval. */
void stage_tick(struct stage *stage);

enum top_verdict stage_press(struct stage *stage, int key);
void stage_type(struct stage *stage, const char *keys);
/* On the first place where `text` shows. */
void stage_click(struct stage *stage, const char *text);
void stage_resize(struct stage *stage, int width, int height);

/* These draw first, and what they return lasts until the next of them. */
const char *stage_screen(struct stage *stage);
/* The first line that has `part`, with its blanks squeezed. The test fails if there is none. */
const char *stage_line(struct stage *stage, const char *part);
/* The names of the list's lines, joined with spaces. */
const char *stage_names(struct stage *stage);

void assert_shows(struct stage *stage, const char *part);
void assert_hides(struct stage *stage, const char *part);
