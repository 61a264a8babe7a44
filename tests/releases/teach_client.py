"""`vocal teach` in a process of its own, driven over HTTP as its page drives it."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import requests

import vocal

_START = """
import pytest
from tests.releases.running import force_float32
from vocal.cli import main
force_float32(pytest.MonkeyPatch())
main()
"""


class Page:
    def __init__(self, address):
        self._address, self._http = address, requests.Session()
        self._http.trust_env = False

    def __call__(self, method, path, body=None):
        reply = self._http.request(method, f"{self._address}api/{path}", json=body, timeout=120)
        assert reply.ok, reply.text
        return reply.json()

    def answer(self, photo, class_id, box, yes=True):
        answer = {"photo": photo, "class": class_id, "box": box, "yes": yes}
        return self("POST", "boxes", [answer])["boxes"][0]

    def wait_until_idle(self):
        photos, deadline = len(self("GET", "photos")["names"]), time.monotonic() + 300
        while True:
            state = self("GET", "state")
            assert not state["error"]
            busy = any(state[key] for key in ("loading", "learning", "backlog", "counting"))
            if state["analysed"] == photos and not busy:
                return
            assert time.monotonic() < deadline, state
            time.sleep(0.1)

    def answers(self):
        """All that the user has said, and nothing that the detector makes of it."""
        state, photos = self("GET", "state"), {}
        for index, name in enumerate(self("GET", "photos")["names"]):
            photo = self("GET", f"photos/{index}")
            boxes = [{key: box[key] for key in ("id", "class", "box", "yes")} for box in photo["boxes"]]
            photos[name] = {"complete": photo["complete"], "boxes": boxes}
        kept = "id", "name", "synonyms", "descriptions", "yes", "no"
        classes = [{key: entry[key] for key in kept} for entry in state["classes"]]
        history = {key: state[key] for key in ("threshold", "undo", "redo")}
        return {"classes": classes, "photos": photos} | history


@contextmanager
def teaching(*arguments):
    """Yields the page, and then stops the server as Ctrl+C does."""
    command = [sys.executable, "-c", _START, "teach", *arguments, "--no-browser"]
    environment = os.environ | {"PYTHONPATH": str(Path(vocal.__file__).parents[1])}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            addresses = (re.search(r"http://127\.0\.0\.1:\S+/", line) for line in server.stdout)
            address = next(filter(None, addresses), None)
            assert address, "it printed no address"
            yield Page(address[0])
            server.send_signal(signal.SIGINT)
            server.communicate(timeout=120)
            assert server.returncode == 0
        finally:
            server.kill()
