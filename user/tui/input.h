/* What keys do to a list's cursor and to a line of text. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define INPUT_MAX 256

struct list_cursor {
    size_t index, scroll;
    uint64_t id; /* of the line that it follows; 0 until the user has moved it */
};

/* Puts the cursor on `index`, or as near as there are lines, and scrolls to show it. */
void cursor_move(struct list_cursor *cursor, long index, size_t count, int height);
/* Returns false for a key that does not move. */
bool cursor_press(struct list_cursor *cursor, int key, size_t count, int height);

/* Returns whether the text changed. */
bool input_press(char text[INPUT_MAX], int key);
