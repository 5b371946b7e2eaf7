"""However a tracer ends, the target is as it was."""

import random
import signal
import time

import pytest
from harness import PATCH_ALL, wait_until
from procfs import patched

SELECTORS = ("-m", "*:*", "-f", "busy_*")


@pytest.mark.timeout(240)
def test_fifty_attaches_in_each_mode_leave_no_trace(lab, markers):
    binary = lab.build("restless.c")
    # Its load would starve the tracers and the tests beside this one.
    target = lab.start(binary, nice=10)
    chance = random.Random(7)
    attach_seconds = 0
    for cycle in range(50):
        start = time.monotonic()
        tracer = lab.trace("-p", target.pid, *markers, *SELECTORS, wait=cycle % 5 < 3)
        if cycle % 5 < 3:
            attach_seconds = time.monotonic() - start
            assert target.cue().startswith("1 ") and patched(target.pid, binary)
        else:
            time.sleep(attach_seconds * chance.uniform(0.5, 1))
        if cycle % 5 == 0:
            tracer.stop()
        else:
            tracer.kill()
            assert tracer.wait() == -signal.SIGKILL
            if PATCH_ALL:
                wait_until(lambda: not lab.run("unpatch", "-p", target.pid).returncode, "unpatch")
        # The kernel may finish releasing a killed process's links in the background.
        wait_until(lambda: not patched(target.pid, binary), f"the code to be restored ({cycle})")
        wait_until(lambda: target.cue().startswith("0 "), f"the semaphores to fall ({cycle})")
    _, forks, signals = map(int, target.cue().split())
    assert forks > 0 and signals > 0
    target.finish()
