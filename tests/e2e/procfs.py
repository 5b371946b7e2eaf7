"""What /proc shows of a process, without asking scopetop."""

import contextlib
import functools
import zlib
import signal
from pathlib import Path

from harness import check, need, wait_until

LONG_NOP = bytes.fromhex("662e0f1f84")


def _of_each_thread(pid, name):
    """This file's text, for the threads that do not end meanwhile."""
    for task in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            yield (task / name).read_text()


def children(pid):
    return {int(child) for text in _of_each_thread(pid, "children") for child in text.split()}


def thread_names(pid):
    return [text.strip() for text in _of_each_thread(pid, "comm")]


def thread_states(pid):
    return {text.rpartition(") ")[2][0] for text in _of_each_thread(pid, "stat")}


def wait_until_asleep(pid):
    wait_until(lambda: thread_states(pid) == {"S"}, f"each thread of {pid} to sleep")


def only_child(pid):
    (child,) = children(pid)
    return child


def state(pid):
    """The main thread's letter in ps: R, S, T, Z and so on."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]


def _in_spare_bytes_of_a_nop(memory, original, at):
    """The kernel turns a marker's 10-byte nop into a call, and later puts back only the first five
    bytes. That makes it a nop again: the rest are the address that a nop ignores."""
    return any(
        memory[start : start + 5] == LONG_NOP == original[start : start + 5]
        for start in range(at - 9, at - 4)
    )


def patched(pid, binary):
    """The file offsets at which the process's code differs from the file's."""
    offsets = set()
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    code = [line.split() for line in lines if line.endswith(str(binary)) and " r-xp " in line]
    assert code, f"{pid} does not map {binary}"
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as mem:
        for span, _, offset, *_ in code:
            start, end = (int(address, 16) for address in span.split("-"))
            offset = int(offset, 16)
            original = binary.read_bytes()[offset : offset + end - start]
            mem.seek(start)
            memory = mem.read(len(original))
            for at in range(0, len(original), 64):
                if memory[at : at + 64] != original[at : at + 64]:
                    near = range(at, min(at + 64, len(original)))
                    offsets.update(
                        offset + i
                        for i in near
                        if memory[i] != original[i]
                        and not _in_spare_bytes_of_a_nop(memory, original, i)
                    )
    return offsets


def code_checksum(pid, binary):
    """Changes when patched() does, and is quick for a large program."""
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    span = next(line.split()[0] for line in lines if line.endswith(str(binary)) and " r-xp " in line)
    start, end = (int(address, 16) for address in span.split("-"))
    with open(f"/proc/{pid}/mem", "rb") as mem:
        mem.seek(start)
        return zlib.crc32(mem.read(end - start))


def function_range(binary, name):
    """A function's file offsets, in a position-independent file from the GNU linker."""
    status = binary.stat()
    return _function_range(binary, name, (status.st_ino, status.st_ctime_ns))


# Tests poll with this while they keep a function hot, so it must not start a process each time.
@functools.cache
def _function_range(binary, name, version):
    for line in check(need("nm"), "-S", "--defined-only", binary).splitlines():
        if line.split()[3:] == [name]:
            start, size = (int(field, 16) for field in line.split()[:2])
            return range(start, start + size)
    raise AssertionError(f"{binary} has no {name}")


def is_probed(pid, binary, function):
    return not patched(pid, binary).isdisjoint(function_range(binary, function))


def while_stopped(tracer, action):
    tracer.send_signal(signal.SIGSTOP)
    wait_until(lambda: thread_states(tracer.pid) <= {"T", "D"}, "the tracer to stop")
    action()
    tracer.send_signal(signal.SIGCONT)
