"""Debian's Firefox in a lab's box. Playwright drives only its own build, so this speaks Firefox's Marionette."""

import contextlib
import json
import subprocess

from tests.harness import until
from tests.web.visitor import socket_in

_PORT = 2828  # Each box has a loopback of its own.
_TEXTS = "return [...document.querySelectorAll(arguments[0])].map((each) => each.textContent.trim())"
_MIDDLE = """
const found = [...document.querySelectorAll(arguments[0])].find((each) => each.textContent.includes(arguments[1]));
found?.scrollIntoView({ block: "nearest" });
const box = found?.getBoundingClientRect();
const [x, y] = box ? [box.x + box.width / 2, box.y + box.height / 2].map(Math.round) : [0, 0];
return box && found.contains(document.elementFromPoint(x, y)) ? { x, y } : null;
"""


@contextlib.contextmanager
def firefox(monkey, profile):
    """It has the home's variables, so the harness would end whatever it left."""
    profile.mkdir()
    argv = [*monkey.prefix, "firefox-esr", "--headless", "--marionette", "--no-remote", "--profile", profile]
    env = {**monkey.env, "HOME": str(profile), "MOZ_HEADLESS_WIDTH": "1400", "MOZ_HEADLESS_HEIGHT": "1100"}

    def connect():
        line = socket_in(monkey.lab)
        return line.close() if line.connect_ex(("127.0.0.1", _PORT)) else line

    process = subprocess.Popen(argv, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    with until(connect, "Firefox to listen") as line, line.makefile("rwb") as stream:
        browser = Firefox(stream)
        try:
            yield browser
        finally:
            browser.ask("Marionette:Quit", flags=["eForceQuit"])
            process.wait(60)


class Firefox:
    def __init__(self, stream):
        self._stream = stream
        self._receive()
        self.ask("WebDriver:NewSession")

    def _receive(self):
        length = b"".join(iter(lambda: self._stream.read(1) or b":", b":"))
        return json.loads(self._stream.read(int(length)))

    def ask(self, command, **parameters):
        message = json.dumps([0, 1, command, parameters]).encode()
        self._stream.write(b"%d:%b" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert not error, error
        return result.get("value")

    def run(self, script, *arguments):
        return self.ask("WebDriver:ExecuteScript", script=script, args=arguments)

    def go(self, url):
        self.ask("WebDriver:Navigate", url=url)

    def texts(self, selector):
        return self.run(_TEXTS, selector)

    def expect(self, selector, *parts):
        """Waits until there is one such element for each part, with that in its text."""

        def holds():
            texts = self.texts(selector)
            if texts is None:  # A script has no result if its page is left while it runs.
                return False
            return len(texts) == len(parts) and all(part in text for part, text in zip(parts, texts, strict=True))

        until(holds, f"{parts} in {selector}", explain=lambda: self.texts(selector))

    def _onto(self, selector, text=""):
        return {"type": "pointerMove", **until(lambda: self.run(_MIDDLE, selector, text), f"{text} in {selector}")}

    def _mouse(self, *steps):
        actions = [{"type": f"pointer{each}", "button": 0} if isinstance(each, str) else each for each in steps]
        self.ask("WebDriver:PerformActions", actions=[{"type": "pointer", "id": "mouse", "actions": actions}])

    def hover(self, selector):
        self._mouse(self._onto(selector))

    def click(self, selector, text="", times=1):
        self._mouse(self._onto(selector, text), *["Down", "Up"] * times)

    def drag(self, selector, first, last):
        self._mouse(self._onto(selector, first), "Down", self._onto(selector, last), "Up")

    def type(self, text):
        keys = [{"type": kind, "value": letter} for letter in text for kind in ("keyDown", "keyUp")]
        self.ask("WebDriver:PerformActions", actions=[{"type": "key", "id": "keys", "actions": keys}])
