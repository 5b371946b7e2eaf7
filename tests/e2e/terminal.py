"""A private tmux with one window, in which a shell runs scopetop and then says how it ended."""

import re
import shlex
import time

from harness import check, need, wait_until

SCRIPT = """before=$(stty -g); {command}; status=$?
[ "$before" = "$(stty -g)" ] && modes=kept || modes=changed
echo "ended $status, modes $modes"; read -r line"""


class Window:
    def __init__(self, lab, *args, size=(100, 30), env=()):
        self.socket = lab.dir / "tmux.sock"
        self.pid_path = lab.dir / "top.pid"
        # In the foreground, so that it ends with the test.
        lab.spawn(need("tmux"), "-S", self.socket, "-f", "/dev/null", "-u", "-D")
        wait_until(self.socket.exists, "tmux")
        settings = ["TERM=tmux-256color", "LC_ALL=C.UTF-8", f"TMPDIR={lab.dir}", *env]
        noted = ["sh", "-c", 'echo $$ > "$0"; exec "$@"', self.pid_path]
        command = [*noted, "env", "-u", "NO_COLOR", *settings, lab.binary, *args]
        script = SCRIPT.format(command=shlex.join(map(str, command)))
        self.tmux("new-session", "-d", "-x", size[0], "-y", size[1], "sh", "-mc", script)
        self.resize(*size)

    def tmux(self, *args):
        return check("tmux", "-S", self.socket, "-u", *args)

    @property
    def pid(self):
        return int(self.pid_path.read_text())

    def text(self, *flags):
        return self.tmux("capture-pane", "-p", *flags)

    def state(self, template):
        return self.tmux("display-message", "-p", template).strip()

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def type(self, text):
        self.tmux("send-keys", "-l", text)

    def click(self, text, sgr=None):
        """Reports it in the form that the program has asked for, unless `sgr` says which."""
        lines = self.text().splitlines()
        y, x = next((y, line.index(text)) for y, line in enumerate(lines) if text in line)
        if self.state("#{mouse_sgr_flag}") == "1" if sgr is None else sgr:
            self.type(f"\033[<0;{x + 1};{y + 1}M\033[<0;{x + 1};{y + 1}m")
            return
        for button in b" #":  # down, up
            self.press("-H", *(f"{byte:x}" for byte in (*b"\033[M", button, 33 + x, 33 + y)))

    def resize(self, width, height):
        self.tmux("resize-window", "-x", width, "-y", height)

    def until(self, condition, what):
        deadline = time.monotonic() + 20
        while not (value := condition(text := self.text("-J"))):
            assert time.monotonic() < deadline, f"gave up waiting for {what}:\n{text}"
            time.sleep(0.02)
        return value

    def see(self, pattern):
        return self.until(lambda text: re.search(pattern, text, re.MULTILINE | re.DOTALL), pattern)

    def see_no(self, pattern):
        self.until(lambda text: not re.search(pattern, text, re.MULTILINE), f"no {pattern}")

    def see_end(self, status=0):
        """Checks that scopetop has ended and left the terminal as it found it."""
        assert self.see(r"ended (\d+), modes (\w+)").groups() == (str(status), "kept"), self.text()
        flags = "#{alternate_on}#{mouse_any_flag}#{keypad_cursor_flag}#{cursor_flag}"
        assert self.state(flags) == "0001"
        return self.text("-J")
