/* The list of processes that `scopetop` alone opens, busiest first. Like the live view, it knows
 * no terminal. */
#pragma once

#include "base/vec.h"
#include "tui/input.h"
#include "tui/term/screen.h"

/* Text has passed text_clean(). */
struct picker_row {
    uint32_t pid;
    double cpu; /* in cores; negative until it is known */
    char *user, *name, *command;
};

struct picker_rows {
    struct picker_row *items;
    size_t count, capacity;
};

/* All zeroes is empty. */
struct process_picker {
    struct picker_rows rows;
    VEC(const struct picker_row *) shown;
    struct list_cursor cursor;
    char filter[INPUT_MAX];
    int height;      /* of the screen; the caller's to set */
    uint32_t chosen; /* once picker_press() has returned false; 0 if the user gave up */
};

/* Takes the rows over. */
void picker_set_rows(struct process_picker *picker, struct picker_rows rows);
/* Returns false when the user has chosen or given up. */
bool picker_press(struct process_picker *picker, int key);
void picker_draw(const struct process_picker *picker, struct screen *screen);
void picker_free(struct process_picker *picker);
