/* What the user can press. A key below 256 is the byte that was typed. */
#pragma once

#define PRESS_CONTROL(letter) ((letter)&0x1f)

enum press {
    PRESS_NONE = 0,
    PRESS_TAB = '\t',
    PRESS_ENTER = '\n',
    PRESS_ESCAPE = 0x1b,
    PRESS_BACKSPACE = 0x7f,

    PRESS_UP = 0x100,
    PRESS_DOWN,
    PRESS_LEFT,
    PRESS_RIGHT,
    PRESS_PAGE_UP,
    PRESS_PAGE_DOWN,
    PRESS_HOME,
    PRESS_END,
    PRESS_BACK_TAB,
    PRESS_DELETE,
    PRESS_WHEEL_UP,
    PRESS_WHEEL_DOWN,

    /* Ranges: add the number of the function key, or the index of what was clicked. */
    PRESS_FUNCTION = 0x200,
    PRESS_COLUMN = 0x300, /* a heading */
    PRESS_CHOICE = 0x400, /* a line of a menu, from the first that is shown */
    PRESS_LINE = 0x1000,  /* a line of the list, from the first that is shown */
};
