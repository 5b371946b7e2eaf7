#include "tui/input.h"

#include "tui/keys.h"

#include <string.h>
#include <sys/param.h>

#define WHEEL_LINES 3

void cursor_move(struct list_cursor *cursor, long index, size_t count, int height)
{
    size_t shown = (size_t)MAX(height, 1);

    cursor->index = count ? (size_t)MIN(MAX(index, 0), (long)count - 1) : 0;
    cursor->scroll = MIN(cursor->scroll, MIN(cursor->index, count - MIN(count, shown)));
    if (cursor->index >= cursor->scroll + shown)
        cursor->scroll = cursor->index + 1 - shown;
}

bool cursor_press(struct list_cursor *cursor, int key, size_t count, int height)
{
    long step = key == PRESS_UP           ? -1
                : key == PRESS_DOWN       ? 1
                : key == PRESS_WHEEL_UP   ? -WHEEL_LINES
                : key == PRESS_WHEEL_DOWN ? WHEEL_LINES
                : key == PRESS_PAGE_UP    ? -MAX(height, 1)
                : key == PRESS_PAGE_DOWN  ? MAX(height, 1)
                : key == PRESS_HOME       ? -(long)count - 1
                : key == PRESS_END        ? (long)count + 1
                                          : 0;

    if (step)
        cursor_move(cursor, (long)cursor->index + step, count, height);
    return step != 0;
}

bool input_press(char text[INPUT_MAX], int key)
{
    size_t length = strlen(text);

    if (key == PRESS_CONTROL('u')) {
        length = 0;
    } else if (key == PRESS_BACKSPACE) {
        while (length && (text[--length] & 0xc0) == 0x80)
            continue;
    } else if (key >= ' ' && key < 0x100 && length + 1 < INPUT_MAX) {
        text[length++] = (char)key;
    } else {
        return false;
    }
    text[length] = '\0';
    return true;
}
