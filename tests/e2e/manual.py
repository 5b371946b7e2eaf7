"""Takes commands from the manual, and runs them."""

import re

from harness import ROOT, SCOPETOP

# `sudo` is not needed as root, and names, `pidof` and `docker` must mean the test's own process.
PRELUDE = """
set -e
exec 2>&1
sudo() { "$@"; }
pidof() { echo "$TARGET"; }
docker() { echo "$TARGET"; }
scopetop() { "$SCOPETOP" "$@"; }
"""


def commands(page, heading=None):
    text = (ROOT / page).read_text()
    if heading:
        text = text.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    blocks = re.findall(r"```sh\n(.*?)```", text, re.S)
    assert blocks, f"{page} shows no command"
    return blocks


def run(lab, blocks, target=0, status=0, **variables):
    """Runs them in one shell, but briefly. What counts as slow depends on the machine."""
    script = re.sub(r"-d \w+", "-d 0.5s", "".join(blocks))
    script = re.sub(r"(?m)^sudo scopetop -p .*", r"\g<0> -d 2.5s", script)
    script = script.replace("-p redis-server", "-p $TARGET")
    script = re.sub(r"--slower-than \w+", "--slower-than 10us", script)
    variables.update(SCOPETOP=SCOPETOP, TARGET=target)
    settings = [f"{name}={value}" for name, value in variables.items()]
    shell = lab.spawn("env", *settings, "bash", "-c", PRELUDE + script)
    output = shell.communicate("")[0]
    assert shell.returncode == status, output
    return output


def has_calls(output, name):
    return re.search(rf"(?m)^\W*{re.escape(name)}\S*(?: \*+)?\s+[1-9][\d,]*\s", output)
