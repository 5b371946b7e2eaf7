"""Headless Chromium, driven through the DevTools protocol on a pair of pipes."""

import json
import os
import subprocess

from harness import need

FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --remote-debugging-pipe""".split()


class Page:
    def __init__(self, lab, path, width=1280, height=1000):
        (theirs_in, self.commands), (replies, theirs_out) = os.pipe(), os.pipe()
        self.replies = lab.cleanup.enter_context(open(replies, "rb", buffering=0))
        lab.cleanup.callback(os.close, self.commands)
        lab.spawn(
            *("bash", "-c", f'exec "$@" 3<&{theirs_in} 4>&{theirs_out}', "bash", need("chromium")),
            *FLAGS,
            *(["--no-sandbox"] if os.geteuid() == 0 else []),
            f"--user-data-dir={lab.dir}/chromium",
            pass_fds=(theirs_in, theirs_out),
            stderr=subprocess.DEVNULL,
        )
        os.close(theirs_in)
        os.close(theirs_out)
        self.events, self.unread, self.serial, self.session = [], b"", 0, {}

        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.call(
            "Emulation.setDeviceMetricsOverride",
            **{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False},
        )
        self.call("Page.navigate", url=path.as_uri())
        while self.evaluate("location.protocol + document.readyState") != "file:complete":
            pass

    def call(self, method, **params):
        self.serial += 1
        message = {"id": self.serial, "method": method, "params": params, **self.session}
        os.write(self.commands, json.dumps(message).encode() + b"\0")
        while True:
            while b"\0" not in self.unread:
                more = self.replies.read(1 << 20)
                assert more, "Chromium has gone"
                self.unread += more
            text, self.unread = self.unread.split(b"\0", 1)
            reply = json.loads(text)
            if reply.get("id") == self.serial:
                assert "result" in reply, reply
                return reply["result"]
            assert reply["method"] != "Page.javascriptDialogOpening", "a name ran as a script"
            self.events.append(reply)

    def evaluate(self, expression):
        result = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

    def texts(self, selector):
        found = f"[...document.querySelectorAll({selector!r})]"
        return self.evaluate(f"{found}.map(e => e.firstChild?.textContent ?? '')")

    def box(self, selector, text):
        found = f"[...document.querySelectorAll({selector!r})]"
        element = f"{found}.find(e => (e.firstChild?.textContent ?? '') === {text!r})"
        return self.evaluate(f"{element}.getBoundingClientRect().toJSON()")

    def click(self, selector, text=""):
        box = self.box(selector, text)
        at = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **at)

    def seen(self, *methods):
        return [event["params"] for event in self.events if event["method"] in methods]
