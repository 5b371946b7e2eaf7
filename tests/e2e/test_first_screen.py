"""With no key pressed, a window of 80 by 24 names the cause. One key each shows the rest."""

import re
from subprocess import DEVNULL

import pytest

from harness import FIXTURES
from servers import Postgres
from terminal import Window

SMALL = {"size": (80, 24)}


def service(lab, cause):
    return lab.start(lab.build("slow_service.cpp"), cause)


def prose(words):
    """A pattern for words that may be wrapped."""
    return words.replace(" ", r"\s+")


def test_redis_shows_its_slow_command(lab, redis):
    redis.start_gets_and_keys(lab, keys=150_000)
    window = Window(lab, "-p", redis.pid, **SMALL)
    window.see(r"^[ *]keysCommand +~?[\d.]+ [^\n]*%")
    window.type("/keysCommand\r")
    window.see(r"^ *[\d.]+%[^\n]*keysCommand")
    window.press("q")
    window.see_end()
    assert redis.cli("ping") == "PONG"


def test_postgres_shows_its_statements(lab):
    server = Postgres(lab)
    server.pgbench("-i", "-q")
    lab.spawn(*server.client_command("pgbench", "-n", "-T", 60), stdout=DEVNULL)
    window = Window(lab, "-p", server.pid, **SMALL)
    window.see(r"PostgreSQL by statement.*SCOPE.*^[ *]UPDATE pgbench_[^\n]*%")


@pytest.mark.parametrize("recorded", [False, True])
def test_a_hot_inlined_function_and_its_views(lab, recorded):
    target = service(lab, "inlined")
    if recorded:
        assert lab.run("record", "-p", target.pid, "-d", "1s", "-o", "r").returncode == 0
    window = Window(lab, *(["top", lab.dir / "r"] if recorded else ["-p", target.pid]), **SMALL)
    window.see(prose(r"Hottest code \S[^\n]* in (shop::)?checksum \(slow_service.cpp:\d+\)"))
    window.see(r"%[^\n]*checksum \(inlined\)")
    window.press("b")
    window.see(r"Who calls (shop::)?checksum.*%[^\n]*checksum.*price.*handle_order")
    window.press("Escape", "n")
    source = (FIXTURES / "slow_service.cpp").read_text().splitlines()
    hot = 1 + next(i for i, line in enumerate(source) if "the hot line" in line)
    window.see(rf"% +slow_service.cpp:{hot} +" + re.escape("seed = (seed"))
    window.press("f")
    window.see(r"│[^\n]*handle_order.*▸[^\n]*checksum")
    window.press("T")
    window.see(r"\d+ +worker +[\d.]+%.*worker \(\d+\)")


def test_a_convoy_shows_who_holds_the_lock(lab):
    window = Window(lab, "-p", service(lab, "convoy").pid, **SMALL)
    window.see(prose(r"Longest wait .*append_entry.*held by flusher .*flush_journal.*Tree"))
    window.see(r"%[^\n]*append_entry[^\n]* ~?[\d.]+ms")
    window.resize(160, 70)
    window.press("w")
    window.see(prose(r"of [\d.]+ ms in futex under \S+ > shop::append_entry"))


def test_a_deadlock_is_called_one(lab):
    window = Window(lab, "-p", service(lab, "deadlock").pid, **SMALL)
    window.see(r"Deadlock (?=.*reserve_stock.*Tree)(?=.*audit_stock.*Tree)")
    window.press("T")
    window.see(r"deadlock.*deadlock.*lock held by.*(reserve|audit)_stock +slow_service.cpp:")


def test_an_idle_target_is_called_idle(lab):
    window = Window(lab, "-p", lab.start(lab.build("desk.c")).pid, **SMALL)
    window.see(r"Idle .*running, waiting and idle.*main")
