"""Driving a stock Firefox over WebDriver BiDi. Playwright needs a build of its own, or one newer than Debian's."""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack, contextmanager

from websockets.sync.client import connect

from geosam3d.toolkit.processes import kill_tree
from tests.app_helpers import wait_for

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
XVFB = shutil.which("Xvfb")  # without a display, Firefox has no WebGL
# Under remote control, it turns most of its own traffic off. These see to the rest.
PREFERENCES = {
    "webgl.force-enabled": True,
    "focusmanager.testmode": True,  # there is no window manager to give it the focus
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "browser.download.folderList": 2,
    "ui.prefersReducedMotion": 1,
}


class Firefox:
    """One tab. `errors` are those that its scripts raised."""

    def __init__(self, socket):
        self._socket, self._count, self.errors = socket, 0, []
        self._ask("session.new", capabilities={"alwaysMatch": {"acceptInsecureCerts": True}})
        self._tab = self._ask("browsingContext.create", type="tab")["context"]
        self.ask("browsingContext.activate")  # or else the address bar keeps the focus
        self._ask("session.subscribe", events=["log.entryAdded"])
        self.ask("browsingContext.setViewport", viewport={"width": 1160, "height": 560})

    def ask(self, method, **params):
        return self._ask(method, context=self._tab, **params)

    def goto(self, url):
        self.ask("browsingContext.navigate", url=url, wait="complete")

    def find(self, selector, text=""):
        """The first element that holds `text`, once there is one."""
        script = f"[...document.querySelectorAll({json.dumps(selector)})]"
        script += f".find((each) => each.textContent.includes({json.dumps(text)}))"
        return {"sharedId": wait_for(lambda: self._evaluate(script).get("sharedId"))}

    def box(self, selector):
        script = f"JSON.stringify(document.querySelector({json.dumps(selector)}).getBoundingClientRect())"
        box = json.loads(self._evaluate(script)["value"])
        return {key: box[key] for key in ("x", "y", "width", "height")}

    def click(self, element, x=0, y=0):
        """At pixels from its middle."""
        move = {"type": "pointerMove", "x": x, "y": y, "origin": {"type": "element", "element": element}}
        self._perform("pointer", [move, {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}])

    def type(self, text):
        self._perform("key", [{"type": kind, "value": key} for key in text for kind in ("keyDown", "keyUp")])

    def _perform(self, device, actions):
        self.ask("input.performActions", actions=[{"type": device, "id": device, "actions": actions}])

    def _evaluate(self, script):
        answer = self._ask("script.evaluate", expression=script, target={"context": self._tab}, awaitPromise=False)
        return answer.get("result", {})

    def _ask(self, method, **params):
        self._count += 1
        self._socket.send(json.dumps({"id": self._count, "method": method, "params": params}))
        while (message := json.loads(self._socket.recv(timeout=120))).get("id") != self._count:
            if message["params"]["type"] == "javascript" and message["params"]["level"] == "error":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]


@contextmanager
def open_firefox(folder):
    """Its profile and its downloads go into `folder`."""
    (profile := folder / "profile").mkdir()
    preferences = PREFERENCES | {"browser.download.dir": str(folder / "downloads")}
    lines = [f"user_pref({json.dumps(name)}, {json.dumps(value)});" for name, value in preferences.items()]
    (profile / "user.js").write_text("\n".join(lines))
    with ExitStack() as stack:
        display = stack.enter_context(subprocess.Popen([XVFB, "-displayfd", "1"], stdout=subprocess.PIPE, text=True))
        stack.callback(display.terminate)
        env = os.environ | {"DISPLAY": f":{display.stdout.readline().strip()}", "HOME": str(folder)}
        command = [FIREFOX, "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
        process = stack.enter_context(subprocess.Popen(command, env=env))
        stack.callback(kill_tree, process.pid)
        announced = profile / "WebDriverBiDiServer.json"
        port = json.loads(wait_for(lambda: announced.exists() and announced.read_text()))["ws_port"]
        yield Firefox(stack.enter_context(connect(f"ws://127.0.0.1:{port}/session", max_size=None, proxy=None)))
