"""A WebDriver BiDi client for Debian's Firefox. Playwright supports only its own Firefox build."""

import json
import os
import subprocess
from contextlib import contextmanager
from itertools import count

from websockets.sync.client import connect

from tests.support.harness import TIMEOUT_SECONDS, wait_until

# DNS is disabled, so Firefox connects only to the IP address that the test gives it.
PREFERENCES = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "ui.prefersReducedMotion": 1,
}


@contextmanager
def launch_firefox(program, profile_directory):
    profile_directory.mkdir()
    lines = [f'user_pref("{name}", {json.dumps(value)});' for name, value in PREFERENCES.items()]
    (profile_directory / "user.js").write_text("\n".join(lines))
    options = ["--headless", "--no-remote", "--profile", profile_directory, "--remote-debugging-port=0"]
    command = [program, *options, "about:blank"]
    environment = os.environ | {"HOME": str(profile_directory)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            server_file = profile_directory / "WebDriverBiDiServer.json"
            port = json.loads(wait_until(lambda: server_file.exists() and server_file.read_text()))["ws_port"]
            with connect(f"ws://127.0.0.1:{port}/session", proxy=None, open_timeout=TIMEOUT_SECONDS) as socket:
                yield FirefoxTab(socket)
        finally:
            process.terminate()


class FirefoxTab:
    def __init__(self, socket):
        self._socket, self._command_ids = socket, count()
        self.errors = []
        self._send_command("session.new", capabilities={"alwaysMatch": {"acceptInsecureCerts": True}})
        self._send_command("session.subscribe", events=["log.entryAdded"])
        self._context = self._send_command("browsingContext.getTree")["contexts"][0]["context"]

    def goto(self, url):
        self._send_command("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def evaluate(self, expression):
        """Return the value of `expression`, or None if it throws or the page is unloading."""
        target = {"context": self._context}
        response = self._send_command(
            "script.evaluate", expression=expression, target=target, awaitPromise=True, is_strict=False
        )
        return response.get("result", {}).get("value")

    def wait_until(self, expression):
        return wait_until(lambda: self.evaluate(expression), lambda: self.evaluate("document.body.innerText"))

    def press_key(self, key):
        self._perform_actions(
            {"type": "key", "id": "keys"}, *({"type": kind, "value": key} for kind in ("keyDown", "keyUp"))
        )

    def click_point(self, x, y):
        click_actions = ({"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp"))
        self._perform_actions(
            {"type": "pointer", "id": "mouse"}, {"type": "pointerMove", "x": x, "y": y}, *click_actions
        )

    def _perform_actions(self, device, *actions):
        self.wait_until("document.readyState == 'complete' && !document.querySelector('.busy, .decision :disabled')")
        self._send_command(
            "input.performActions", context=self._context, actions=[device | {"actions": actions}], is_strict=False
        )

    def _send_command(self, method, is_strict=True, **parameters):
        self._socket.send(
            json.dumps({"id": (command_id := next(self._command_ids)), "method": method, "params": parameters})
        )
        while (response := json.loads(self._socket.recv(TIMEOUT_SECONDS))).get("id") != command_id:
            if response["params"]["type"] == "javascript" and response["params"]["level"] == "error":
                self.errors.append(response["params"]["text"])
        assert not (is_strict and "error" in response), response
        return response.get("result", {})
