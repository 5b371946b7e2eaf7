"""The recipes that need a server with debug information, which `make test-recipes` fetches."""

import os
from pathlib import Path

from harness import need
from manual import commands, has_calls, run
from servers import Redis


def test_redis_by_command_and_by_key(lab):
    prefix = Path(os.environ["REDIS_DIR"])
    (lab.dir / "lib").symlink_to(prefix / "lib")
    redis = Redis(lab, program=prefix / "bin/redis-server", name="bin/redis-server")
    redis.cli("set", "present", "1")
    repeat = (need("redis-cli"), "-s", redis.socket, "-r", -1, "-i", 0.01)
    lab.spawn(*repeat, "mget", "present", "absent", stdout=-3)
    output = run(lab, commands("docs/recipes.md", "Redis by command and by key"), redis.pid)
    listed, by_command, misses = output.split("scopetop: tracing")
    assert "robj *key" in listed
    assert has_calls(by_command, "call [mget]") and '"present"' in by_command
    assert has_calls(misses, "lookupKey [absent]") and "present" not in misses
