"""The live view, driven through tmux or a bare terminal."""

import os
import platform
import pty
import re
import select
import signal
import termios
from pathlib import Path
from subprocess import DEVNULL

import pytest

from harness import wait_until
from terminal import Window

QUICK = ("--interval", "100ms")
THREE = ("-f", "serve", "-f", "parse", "-f", "query")


@pytest.fixture
def desk(lab):
    return lab.start(lab.build("desk.c"))


def watch(lab, desk, *args, **options):
    window = Window(lab, "-p", desk.pid, *QUICK, "--since-start", *args, **options)
    window.see("SCOPE")
    return window


def row(name, calls=r"[\d,.k]+"):
    return rf"^[ *│├└]+{name} +{calls} "


def test_sort_filter_tree_details_and_quit(lab, desk):
    # Findings would move the headings between the look and the click.
    window = watch(lab, desk, *THREE, "--no-stacks", size=(80, 24))
    desk.cue(40)
    window.see(".*".join([row("serve", 40), row("query", 40), row("parse", 120)]))
    window.click("CALLS")
    window.see(".*".join(["▼CALLS", row("parse"), row("query"), row("serve")]))
    window.type("\033[200;3~")  # unknown, and not the keys that spell it
    window.click("CALLS", sgr=True)
    window.see(".*".join(["▲CALLS", row("query"), row("parse")]))

    window.type("/PAR")
    window.see_no(row("query"))
    window.press("Enter", "2")
    window.see(r"^[ *]serve +40 [^\n]*\n[ *]└ parse +120 ")
    window.press("Escape")
    window.see("├ query")
    window.press("Home", "Enter")
    window.see(r"serve  function .*desk\.c:\d+.*Latency.*→ query.*Slowest calls")

    window.press("?")
    window.see("Reading the table")
    window.press("x", "r")
    window.see(row("serve", 0) + "|No call has been seen")
    window.press("q")
    window.see_end()
    assert desk.finish() == ""


def test_drill_add_remove_and_the_stat_command(lab, desk):
    window = watch(lab, desk, "-f", "serve")
    desk.send("spin")
    window.see(row("serve", r"[1-9][\d,]*"))
    window.press("d")
    window.see(r"├ query .*└ parse ")
    desk.cue(0)
    desk.until_ready()

    window.type("aaudi")
    window.see(r"│ audit ")
    window.press("Enter")
    window.see("probing audit")
    window.type("1/parse\rx")
    window.see(r"parse \(off\)")
    window.press("Escape")
    window.see(row("serve"))
    window.press("r")
    window.see(row("serve", 0))
    desk.cue(7)
    for name in ("serve", "query", "audit"):
        window.see(row(name, 7))
    window.see_no(row("parse"))

    window.press("c")
    words = re.search("^scopetop (stat .*)", window.see_end(), re.MULTILINE)[1].split()
    assert words[:3] == ["stat", "-p", str(desk.pid)]
    tracer = lab.trace(*words[1:])
    desk.cue(5)
    assert tracer.stop().calls() == {"serve": 5, "query": 5, "audit": 5}


def test_a_dear_probe_shows_its_cost_and_asks_first(lab, redis):
    lab.spawn(*redis.benchmark_command("-t", "get", "-P", 64, "-n", 10**9, "-q"), stdout=DEVNULL)
    window = Window(lab, "-p", redis.pid, "-f", "beforeSleep", size=(140, 70))
    window.see(row("beforeSleep"))
    window.type("aprocessCommand")
    window.see(r"> processCommand[^\n]*\n[^\n]*\n[^\n]*│ processCommand ")
    window.press("Enter")
    window.see(r"processCommand would add about \d+%")
    window.see_no(row("processCommand"))
    window.press("Enter")
    window.see(row("processCommand", r"[1-9][\d.k]*"))
    window.press("d")
    window.see(r"[├└] call +[1-9]")
    window.press("q")
    window.see_end()
    assert redis.cli("ping") == "PONG"


def test_hot_functions_are_chosen_without_being_named(lab, desk):
    desk.send("spin")
    window = Window(lab, "-p", desk.pid, *QUICK)
    window.see(r"%[^\n]* query\b[^\n]* ~?[1-9][\d.k]* +~?[\d.]+[mµ]s ")
    window.press("l")
    window.see("chose [^\n]*query")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 is patched")
def test_a_key_turns_patching_on(lab, desk):
    window = watch(lab, desk, "-f", "serve")
    window.press("P")
    window.see("writes jumps")
    maps = Path(f"/proc/{desk.pid}/maps")
    assert "scopetop-patches" not in maps.read_text()
    window.press("Enter")
    window.see("patching is on")
    wait_until(lambda: "scopetop-patches" in maps.read_text(), "the patches")
    desk.cue(6)
    window.see(row("serve", 6))
    window.press("c")
    assert "-f serve --patch" in window.see_end()


def test_a_hang_shows_and_the_last_figures_stay(lab, desk):
    window = watch(lab, desk, "-f", "serve", "-f", "stall")
    desk.cue(9)
    desk.cue("hang")
    window.see(r"Oldest [\d.]+ s stall")
    window.press("4")
    window.see(rf"[\d.]+ s +{desk.pid} +desk +stall")
    desk.finish()
    window.press("1")
    window.see("TARGET ENDED.*" + row("serve", 9))
    window.press("q")
    window.see_end()


def test_any_window_size_and_no_rows(lab, desk):
    window = watch(lab, desk, *THREE)
    desk.cue(3)
    window.resize(1, 1)
    window.press("Enter", "t", "1", "Enter", "?", "x")
    window.resize(200, 50)
    window.see(r"TREND +RUNQ +BLOCK.*" + row("serve", 3))
    window.resize(40, 10)
    window.see(r"\A[^\n]{0,40}\n.*q Quit *\n\Z")
    window.type("/nothing\rdx\r")
    window.see("Nothing here matches")
    window.press("C-c")
    window.see_end()


def test_no_colour_and_no_utf8(lab, desk):
    window = watch(lab, desk, *THREE, "--tree", env=("NO_COLOR=1", "LC_ALL=C"))
    desk.cue(3)
    window.press("Enter")
    window.see(r"\| query +3 .*[#=]{3}.*Latency")
    drawn = window.text("-e")
    assert drawn.isascii()
    used = {code for codes in re.findall(r"\033\[([\d;]*)m", drawn) for code in codes.split(";")}
    assert "7" in used and used <= {"0", "1", "2", "7", "22", "27", "39", "49"}


@pytest.mark.parametrize(
    "how, status", [(signal.SIGTERM, 0), (signal.SIGQUIT, 0), (signal.SIGSEGV, 139)]
)
def test_a_signal_restores_the_terminal(lab, desk, how, status):
    window = watch(lab, desk, "-f", "serve")
    os.kill(window.pid, how)
    window.see_end(status)
    assert desk.cue(1) == ""


def test_suspend_gives_the_terminal_back(lab, desk):
    window = watch(lab, desk, "-f", "serve")
    window.press("C-z")
    window.see_end(128 + signal.SIGTSTP)
    os.kill(window.pid, signal.SIGKILL)


def bare_terminal(lab, desk):
    """One that is not its controlling terminal, so that no SIGHUP comes."""
    master, slave = pty.openpty()
    env = {**os.environ, "TERM": "xterm"}
    args = ("-p", desk.pid, "-f", "serve", *QUICK, "--since-start")
    top = lab.scopetop(*args, stdin=slave, stdout=slave, env=env, wait=False)
    read_until(master, b"serve")
    return top, master, slave


def read_until(fd, pattern):
    seen = b""
    while not re.search(pattern, seen):
        assert select.select([fd], [], [], 20)[0], seen
        seen += os.read(fd, 65536)


def test_a_hang_up_without_sighup_ends_it(lab, desk):
    top, master, slave = bare_terminal(lab, desk)
    os.close(slave)
    os.close(master)
    assert top.wait(20) == 0


def test_a_stopped_terminal_does_not_hold_up_the_keys(lab, desk):
    top, master, slave = bare_terminal(lab, desk)
    termios.tcflow(slave, termios.TCOOFF)
    assert os.get_blocking(slave)
    desk.cue(23)
    os.write(master, b"\x0cq")
    assert top.wait(20) == 0
    assert termios.tcgetattr(slave)[3] & termios.ECHO
    os.close(slave)
    os.close(master)


def test_a_command_keeps_its_output_and_outlives_the_view(lab):
    window = Window(lab, "-f", "serve", *QUICK, "--", lab.build("desk.c"), "shout")
    window.see(row("serve", r"[1-9][\d.]*"))
    assert "noise" not in window.text()
    window.press("8")
    window.see("still here")
    window.press("C-c")
    said = window.see_end()
    pid = int(re.search(r"\(pid (\d+)\) still runs", said)[1])
    try:
        log = Path(re.search(r"output goes to (\S+)", said)[1])
        window.tmux("kill-server")
        size = log.stat().st_size
        wait_until(lambda: log.stat().st_size > size + 100, "more output")
        assert log.read_text().count("noise") == 30000
    finally:
        os.kill(pid, signal.SIGKILL)


def test_plain_text_in_a_pipe_and_the_commands_status(lab):
    log = lab.dir / "out.log"
    done = lab.run(*THREE, "--command-output", log, "--", lab.build("desk.c"), 3)
    assert done.returncode == 3 and str(log) in done.stderr
    assert log.read_text() == "last words\n"
    assert "\033" not in done.stdout
    assert re.search(r"since the start.*\nparse[ *]+3 ", done.stdout, re.DOTALL)


def test_batch_prints_each_interval_and_ends_with_its_reader(lab, desk):
    top = lab.scopetop("top", "--batch", "-p", desk.pid, "-f", "serve", *QUICK)
    desk.send("spin")
    frames = 0
    while frames < 3:
        line = top.stdout.readline()
        assert line, top.messages()
        frames += line.startswith("serve")
    top.stdout.close()
    assert top.wait(20) == 0


def test_browsing_a_recording(lab, desk):
    path = lab.dir / "desk.rec"
    recorder = lab.scopetop("record", "-p", desk.pid, *THREE, "-o", path)
    desk.cue(11)
    recorder.stop()
    window = Window(lab, "top", path)
    window.see("whole recording.*" + row("parse", 33))
    window.press("2", "d")
    window.see("└ parse.*This is a recording")
    window.press("q")
    window.see_end()
    assert re.search(r"^query[ *]+11 ", lab.run("top", path).stdout, re.MULTILINE)


@pytest.mark.rootless
@pytest.mark.parametrize(
    "args, status, said",
    [
        (("--interval", "1ms", "--", "true"), 2, "at least 100ms"),
        (("--sort", "speed", "--", "true"), 2, "no column 'speed'; choose name, rate"),
        (("top", "99999999"), 2, "write -p 99999999"),
        (("top", "missing.rec"), 1, "missing.rec"),
    ],
)
def test_bad_input(lab, args, status, said):
    done = lab.run(*args)
    assert (done.returncode, done.stdout) == (status, "") and said in done.stderr


def test_an_unknown_terminal_is_refused_before_tracing(lab, desk):
    window = Window(lab, "-p", desk.pid, env=("TERM=no-such-terminal",))
    assert "--batch" in window.see_end(1)
