/* The one owner of the terminal, and the only user of ncurses. No call blocks on the terminal, so a
 * stalled connection cannot hold up the rings or the keys. There is one terminal in a process. */
#pragma once

#include "base/error.h"
#include "tui/term/nonblocking_writer.h"
#include "tui/term/screen.h"

struct terminal;

/* Whether standard output can show the live view, and keys can be read. */
bool terminal_is_usable(void);
/* Adopts the user's locale. */
bool terminal_is_utf8(void);

/* Changes nothing yet. The caller blocks and handles SIGINT, SIGTERM, SIGTSTP and SIGWINCH. */
int terminal_open(struct terminal **out, struct error *err);
/* Leaves first. Safe on NULL. */
void terminal_close(struct terminal *terminal);

/* Takes the screen over, and gives it back. In between, a crash gives it back too. */
void terminal_enter(struct terminal *terminal);
void terminal_leave(struct terminal *terminal);

/* Sizes `screen` to the window; the next terminal_show() repaints all of it. */
void terminal_fit(struct terminal *terminal, struct screen *screen);
void terminal_show(struct terminal *terminal, const struct screen *screen);
struct nonblocking_writer *terminal_writer(struct terminal *terminal);

int terminal_input_fd(const struct terminal *terminal);
/* Returns false if no key is waiting. A click is the key that `screen` holds under it. */
bool terminal_read_key(struct terminal *terminal, const struct screen *screen, int *key);
