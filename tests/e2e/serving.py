"""Starts `scopetop serve` on loopback and reads its metrics."""

import re
import urllib.request

# No proxy from the environment: these are the test's own servers.
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(url):
    with OPENER.open(url, timeout=20) as response:
        return response.read().decode()


class Server:
    def __init__(self, lab, *args, **options):
        self.tracer = lab.scopetop("serve", "--listen", ":0", *args, **options)
        found = re.search(r"serving (http://(127\.0\.0\.1):(\d+)/metrics)", self.tracer.messages())
        self.url, self.address = found[1], (found[2], int(found[3]))

    def metrics(self):
        """Each sample by its name and labels, without the scopetop_ prefix."""
        lines = [line for line in fetch(self.url).splitlines() if not line.startswith("#")]
        pairs = [line.removeprefix("scopetop_").rsplit(" ", 1) for line in lines]
        assert len(dict(pairs)) == len(pairs), "a series is repeated"
        return {name: float(value) for name, value in pairs}

    def calls(self, scope, category="app"):
        labels = f'scope="{scope}"' + (f',category="{category}"' if category else "")
        return self.metrics().get(f"scope_duration_seconds_count{{{labels}}}", 0)
