"""Headless Chromium, driven through the DevTools protocol on a pair of pipes."""

import base64
import json
import os
import subprocess

from harness import need

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--remote-debugging-pipe",
]


KEY_CODES = {"Tab": 9, "Enter": 13, "Escape": 27, "Backspace": 8, "End": 35}
KEY_CODES |= {"ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40}
SHIFT = 8


class Page:
    def __init__(self, lab, path, width=1280, height=1000):
        (theirs_in, self.commands), (replies, theirs_out) = os.pipe(), os.pipe()
        self.replies = lab.cleanup.enter_context(os.fdopen(replies, "rb", buffering=0))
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
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)
        self.open(path, width, height)

    def open(self, path, width=1280, height=1000, scheme="light"):
        self.call(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=height,
            deviceScaleFactor=1,
            mobile=False,
        )
        colours = {"name": "prefers-color-scheme", "value": scheme}
        self.call("Emulation.setEmulatedMedia", features=[colours])
        self.evaluate("window.isOld = true")
        self.call("Page.navigate", url=path.as_uri())
        while self.evaluate("window.isOld || document.readyState") != "complete":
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
        """Of the elements that are displayed."""
        return self.evaluate(f"{_shown(selector)}.map(e => e.textContent.replaceAll('\\xa0', ' '))")

    def box(self, selector, text=None):
        return self.evaluate(f"{_find(selector, text)}.getBoundingClientRect().toJSON()")

    def is_in_sight(self, selector, text=None):
        """Whether both ends of it are in the window, with nothing on top of them."""
        return self.evaluate(f"""(e => {{
            const {{left, right, top, height}} = e.getBoundingClientRect();
            return [left + 2, right - 2].every(
                x => e.contains(document.elementFromPoint(x, top + height / 2)));
        }})({_find(selector, text)})""")

    def click(self, selector, text=None):
        self.evaluate(f"{_find(selector, text)}.scrollIntoView({{block: 'nearest'}})")
        box = self.box(selector, text)
        at = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        self.call("Input.dispatchMouseEvent", type="mouseMoved", **at)
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **at)

    def press(self, *keys):
        """Each is a character, a key's name, or one after "Shift+". The page may cancel it."""
        for name in keys:
            key = name.removeprefix("Shift+")
            event = {"key": key, "modifiers": SHIFT if key != name else 0}
            event["windowsVirtualKeyCode"] = KEY_CODES.get(key, 0)
            text = key if len(key) == 1 else "\r" if key == "Enter" else ""
            self.call("Input.dispatchKeyEvent", type="keyDown", text=text, **event)
            self.call("Input.dispatchKeyEvent", type="keyUp", **event)

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))

    def seen(self, *methods):
        return [event["params"] for event in self.events if event["method"] in methods]


def _shown(selector):
    return f"[...document.querySelectorAll({selector!r})].filter(e => e.getClientRects().length)"


def _find(selector, text):
    fits = "true" if text is None else f"e.textContent === {text!r}"
    return f"{_shown(selector)}.find(e => {fits})"
