/* ncurses blocks when it writes, so it writes to a file in memory, and a writer passes that on.
 * The modes and the size of the real terminal are therefore handled here. */
#include "tui/term/terminal.h"

#include "tui/keys.h"

#include <errno.h>
#include <fcntl.h>
#include <langinfo.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <termios.h>

#define NCURSES_WIDECHAR 1
#define NCURSES_NOMACROS
#include <curses.h>

#define ESCAPE_WAIT_MS 25
#define LEAVE_WAIT_MS 1000
#define MAX_SIDE 2000
#define WHEEL_BUTTON 64

struct look {
    attr_t attributes;
    short pair;
};

struct terminal {
    FILE *input, *staging;
    SCREEN *curses;
    struct nonblocking_writer writer;
    struct termios modes;
    bool entered;
    char farewell[512]; /* what endwin() writes */
    size_t farewell_size;
    struct look looks[STYLE_COUNT][2]; /* by whether the cell is selected */
};

/* A signal handler has no other way to find it. */
static const struct terminal *volatile terminal_to_rescue;

static const int fatal_signals[] = {SIGABRT, SIGFPE, SIGILL, SIGSEGV, SIGTRAP, SIGSYS};

static const struct {
    short ink, rich_ink, paper; /* rich: with 256 colours */
    attr_t attributes, without_colour;
} palette[STYLE_COUNT] = {
    [STYLE_PLAIN] = {-1, -1, -1, A_NORMAL, A_NORMAL},
    [STYLE_DIM] = {-1, 244, -1, A_NORMAL, A_DIM},
    [STYLE_STRONG] = {-1, -1, -1, A_BOLD, A_BOLD},
    [STYLE_LABEL] = {COLOR_CYAN, COLOR_CYAN, -1, A_NORMAL, A_NORMAL},
    [STYLE_TITLE] = {COLOR_CYAN, COLOR_CYAN, -1, A_BOLD, A_BOLD},
    [STYLE_GOOD] = {COLOR_GREEN, COLOR_GREEN, -1, A_NORMAL, A_NORMAL},
    [STYLE_WARN] = {COLOR_YELLOW, COLOR_YELLOW, -1, A_NORMAL, A_NORMAL},
    [STYLE_BAD] = {COLOR_RED, COLOR_RED, -1, A_BOLD, A_BOLD},
    [STYLE_BLOCKED] = {COLOR_BLUE, 69, -1, A_NORMAL, A_NORMAL},
    [STYLE_HEADING] = {COLOR_BLACK, 16, COLOR_GREEN, A_NORMAL, A_REVERSE},
    [STYLE_ACTIVE] = {COLOR_BLACK, 16, COLOR_CYAN, A_NORMAL, A_REVERSE | A_BOLD},
    [STYLE_ALERT] = {COLOR_BLACK, 16, COLOR_YELLOW, A_NORMAL, A_REVERSE | A_BOLD},
    [STYLE_FLAME] = {COLOR_BLACK, 16, COLOR_YELLOW, A_NORMAL, A_REVERSE},
    [STYLE_FLAME_OTHER] = {COLOR_BLACK, 16, COLOR_RED, A_NORMAL, A_REVERSE},
    [STYLE_FLAME_WAITING] = {COLOR_WHITE, 231, COLOR_BLUE, A_NORMAL, A_UNDERLINE},
};

static int open_input(void)
{
    return isatty(STDIN_FILENO) ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)
                                : open("/dev/tty", O_RDONLY | O_CLOEXEC);
}

bool terminal_is_usable(void)
{
    const char *type = getenv("TERM");
    AUTO_CLOSE int input = open_input();

    return isatty(STDOUT_FILENO) && input >= 0 && type && *type && strcmp(type, "dumb") != 0;
}

bool terminal_is_utf8(void)
{
    setlocale(LC_CTYPE, "");
    return strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
}

static void choose_looks(struct terminal *terminal)
{
    const char *no_colour = getenv("NO_COLOR");
    bool colour = !(no_colour && *no_colour) && has_colors() && start_color() == OK &&
                  use_default_colors() == OK;
    /* A terminal with direct colour takes these numbers for red, green and blue. */
    bool rich = COLORS == 256;

    for (int style = 0; style < STYLE_COUNT; style++) {
        struct look *looks = terminal->looks[style];
        short ink = rich ? palette[style].rich_ink : palette[style].ink;

        if (!colour) {
            looks[0].attributes = palette[style].without_colour;
            looks[1].attributes = A_REVERSE;
            continue;
        }
        looks[0] = (struct look){palette[style].attributes, 1 + 2 * style};
        looks[1] = (struct look){rich ? palette[style].attributes : A_NORMAL, 2 + 2 * style};
        if (style == STYLE_DIM && !rich)
            looks[0].attributes = A_DIM;
        init_pair(looks[0].pair, ink, palette[style].paper);
        if (rich)
            init_pair(looks[1].pair, ink < 0 ? 231 : style == STYLE_DIM ? 250 : ink, 238);
        else
            init_pair(looks[1].pair, COLOR_BLACK, COLOR_CYAN);
    }
}

/* Takes what ncurses has written, and sends it to `writer` unless that is NULL. */
static void collect(struct terminal *terminal, struct nonblocking_writer *writer)
{
    int fd = fileno(terminal->staging);
    char bytes[16384];
    ssize_t size;

    fflush(terminal->staging);
    for (off_t at = 0; writer && (size = pread(fd, bytes, sizeof bytes, at)) > 0; at += size)
        nonblocking_write(writer, bytes, (size_t)size);
    if (ftruncate(fd, 0) == 0)
        rewind(terminal->staging);
}

static void start_curses(void)
{
    refresh();
    keypad(stdscr, TRUE);
    curs_set(0);
}

int terminal_open(struct terminal **out, struct error *err)
{
    struct terminal *terminal = mem_alloc(1, sizeof *terminal);

    nonblocking_open(&terminal->writer, STDOUT_FILENO);
    terminal->input = fdopen(open_input(), "r");
    terminal->staging = fdopen(memfd_create("screen", MFD_CLOEXEC), "w");
    if (!terminal->input || !terminal->staging) {
        int code = error_set(err, -errno, "cannot open the terminal: %m; use --batch");

        terminal_close(terminal);
        return code;
    }
    terminal->curses = newterm(NULL, terminal->staging, terminal->input);
    if (!terminal->curses) {
        terminal_close(terminal);
        return error_set(err, -ENOENT,
                         "the terminal type '%s' is not known here; set TERM=xterm-256color, or "
                         "use --batch",
                         getenv("TERM"));
    }
    noecho();
    nodelay(stdscr, TRUE);
    leaveok(stdscr, TRUE);
    typeahead(-1);
    set_escdelay(ESCAPE_WAIT_MS);
    mouseinterval(0);
    mousemask(BUTTON1_PRESSED | BUTTON4_PRESSED | BUTTON5_PRESSED, NULL);
    choose_looks(terminal);

    /* A rehearsal, to learn the bytes that restore the terminal: a crash cannot call ncurses. */
    start_curses();
    collect(terminal, NULL);
    endwin();
    ssize_t size =
        pread(fileno(terminal->staging), terminal->farewell, sizeof terminal->farewell, 0);
    terminal->farewell_size = (size_t)MAX(size, 0);
    collect(terminal, NULL);
    *out = terminal;
    return 0;
}

void terminal_close(struct terminal *terminal)
{
    if (!terminal)
        return;
    terminal_leave(terminal);
    if (terminal->curses)
        delscreen(terminal->curses);
    mem_auto_fclose(&terminal->input);
    mem_auto_fclose(&terminal->staging);
    nonblocking_close(&terminal->writer);
    free(terminal);
}

static void rescue(int signal_number)
{
    const struct terminal *terminal = terminal_to_rescue;

    if (terminal) {
        tcsetattr(terminal->writer.fd, TCSANOW, &terminal->modes);
        (void)!write(terminal->writer.fd, terminal->farewell, terminal->farewell_size);
    }
    raise(signal_number);
}

void terminal_enter(struct terminal *terminal)
{
    int fd = terminal_input_fd(terminal);

    if (!terminal->entered)
        tcgetattr(fd, &terminal->modes);
    terminal->entered = true;
    terminal_to_rescue = terminal;
    for (size_t i = 0; i < ARRAY_LEN(fatal_signals); i++)
        sigaction(fatal_signals[i],
                  &(struct sigaction){.sa_handler = rescue, .sa_flags = SA_RESETHAND}, NULL);

    /* Without ISIG, Ctrl-C and Ctrl-Z are keys, and do not reach a command that we started. */
    struct termios raw = terminal->modes;
    raw.c_lflag &= ~(tcflag_t)(ICANON | ECHO | ISIG | IEXTEN);
    raw.c_iflag &= ~(tcflag_t)(IXON | ISTRIP);
    raw.c_oflag &= ~(tcflag_t)OPOST;
    raw.c_cc[VMIN] = 1;
    raw.c_cc[VTIME] = 0;
    tcsetattr(fd, TCSANOW, &raw);
    start_curses();
    collect(terminal, &terminal->writer);
}

void terminal_leave(struct terminal *terminal)
{
    if (!terminal->entered)
        return;
    endwin();
    collect(terminal, &terminal->writer);
    nonblocking_flush(&terminal->writer, LEAVE_WAIT_MS);
    /* Mouse reports that are still queued would be typed into the shell. */
    tcflush(terminal_input_fd(terminal), TCIFLUSH);
    tcsetattr(terminal_input_fd(terminal), TCSANOW, &terminal->modes);
    terminal->entered = false;
    terminal_to_rescue = NULL;
}

void terminal_fit(struct terminal *terminal, struct screen *screen)
{
    struct winsize size = {0};

    ioctl(terminal->writer.fd, TIOCGWINSZ, &size);
    /* A serial line has no size. */
    screen_resize(screen, size.ws_col ? MIN(size.ws_col, MAX_SIDE) : 80,
                  size.ws_row ? MIN(size.ws_row, MAX_SIDE) : 24);
    resize_term(screen->height, screen->width);
    clearok(curscr, TRUE);
}

void terminal_show(struct terminal *terminal, const struct screen *screen)
{
    for (int y = 0; y < screen->height; y++) {
        for (int x = 0; x < screen->width; x++) {
            const struct cell *cell = screen_at(screen, x, y);
            struct look look = terminal->looks[cell->style][cell->selected];
            cchar_t drawn;

            if (!cell->glyph)
                continue;
            setcchar(&drawn, (wchar_t[]){cell->glyph, 0}, look.attributes, look.pair, NULL);
            mvadd_wch(y, x, &drawn);
        }
    }
    refresh();
    collect(terminal, &terminal->writer);
}

struct nonblocking_writer *terminal_writer(struct terminal *terminal)
{
    return &terminal->writer;
}

int terminal_input_fd(const struct terminal *terminal)
{
    return fileno(terminal->input);
}

static int click_key(const struct screen *screen, long x, long y)
{
    const struct cell *cell =
        x < MAX_SIDE && y < MAX_SIDE ? screen_at(screen, (int)x, (int)y) : NULL;

    return cell ? cell->click : PRESS_NONE;
}

static int mouse_key(const struct screen *screen)
{
    MEVENT event;

    if (getmouse(&event) != OK)
        return PRESS_NONE;
    if (event.bstate & (BUTTON4_PRESSED | BUTTON5_PRESSED))
        return event.bstate & BUTTON4_PRESSED ? PRESS_WHEEL_UP : PRESS_WHEEL_DOWN;
    return event.bstate & BUTTON1_PRESSED ? click_key(screen, event.x, event.y) : PRESS_NONE;
}

/* "<BUTTON;X;YM", which terminals send whatever their description says. */
static int mouse_report_key(const struct screen *screen, char *text)
{
    long numbers[3];

    for (size_t i = 0; i < ARRAY_LEN(numbers); i++) {
        unsigned long number = *text ? strtoul(text + 1, &text, 10) : 0;

        numbers[i] = (long)MIN(number, MAX_SIDE);
    }
    if (numbers[0] == WHEEL_BUTTON || numbers[0] == WHEEL_BUTTON + 1)
        return numbers[0] == WHEEL_BUTTON ? PRESS_WHEEL_UP : PRESS_WHEEL_DOWN;
    return numbers[0] ? PRESS_NONE : click_key(screen, numbers[1] - 1, numbers[2] - 1);
}

/* ncurses passes on a sequence that it does not know byte by byte, and each would be a command. */
static int escaped_key(const struct screen *screen)
{
    static const char finals[] = "ABDCHF";
    static const int keys[] = {PRESS_UP,    PRESS_DOWN, PRESS_LEFT,
                               PRESS_RIGHT, PRESS_HOME, PRESS_END};
    char text[32] = "";
    int code = getch();

    if (code != '[' && code != 'O') {
        if (code != ERR)
            ungetch(code);
        return PRESS_ESCAPE;
    }
    for (size_t length = 0; length + 1 < sizeof text && (code = getch()) >= ' ' && code < '@';)
        text[length++] = (char)code;
    if (code == 'M' && text[0] == '<')
        return mouse_report_key(screen, text);

    const char *final = code > 0 && code < 0x80 ? strchr(finals, code) : NULL;
    return final ? keys[final - finals] : PRESS_NONE;
}

bool terminal_read_key(struct terminal *terminal, const struct screen *screen, int *key)
{
    static const struct {
        int code, key;
    } names[] = {
        {KEY_UP, PRESS_UP},         {KEY_DOWN, PRESS_DOWN},
        {KEY_LEFT, PRESS_LEFT},     {KEY_RIGHT, PRESS_RIGHT},
        {KEY_PPAGE, PRESS_PAGE_UP}, {KEY_NPAGE, PRESS_PAGE_DOWN},
        {KEY_HOME, PRESS_HOME},     {KEY_END, PRESS_END},
        {KEY_BTAB, PRESS_BACK_TAB}, {KEY_DC, PRESS_DELETE},
        {KEY_ENTER, PRESS_ENTER},   {'\r', PRESS_ENTER},
        {'\b', PRESS_BACKSPACE},    {KEY_BACKSPACE, PRESS_BACKSPACE},
    };
    int code = getch();

    if (code == ERR)
        return false;
    *key = code < 0x100 ? code : PRESS_NONE;
    if (code == PRESS_ESCAPE)
        *key = escaped_key(screen);
    if (code == KEY_MOUSE)
        *key = mouse_key(screen);
    if (code >= KEY_F(1) && code <= KEY_F(12))
        *key = PRESS_FUNCTION + code - KEY_F0;
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        if (names[i].code == code)
            *key = names[i].key;
    collect(terminal, &terminal->writer);
    return true;
}
