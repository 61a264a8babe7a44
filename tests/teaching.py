"""`vocal teach` on a thread of the test's own process, and a browser for it."""

import shutil
import threading
import time
from contextlib import closing, contextmanager

import pytest
import requests

from tests.detectors.fewshot.test_library import pair
from vocal.teach.project import Networks, Project
from vocal.teach.serve import listening, server_for
from vocal.teach.session import Session
from vocal.training.page import TRAINER

_QUIET_BROWSER = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
COLOURS = ["red", "darkred", "tomato", "crimson", "firebrick", "orangered"]


def folder_of_pairs(folder, count=6):
    """A reddish square on the left of each photo, and a blue one on the right."""
    folder.mkdir(parents=True)
    for index in range(count):
        pair(COLOURS[index % 6], (10 * index, 20, 255 - 10 * index)).save(folder / f"{index + 1}.png")
    return folder


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


class Client:
    def __init__(self, address, session=None):
        self.address, self.session, self._http = address, session, requests.Session()
        self._http.trust_env = False

    def raw(self, method, path, body=None, **options):
        return self._http.request(method, f"{self.address}{path}", json=body, timeout=120, **options)

    def __call__(self, method, path, body=None):
        reply = self.raw(method, f"api/{path}", body)
        assert reply.ok, reply.text
        return reply.json()

    def refusal(self, method, path, body=None):
        reply = self.raw(method, f"api/{path}", body)
        assert 400 <= reply.status_code < 500, reply.text
        return reply.json()["error"]

    def say(self, photo, class_id, box, yes=True):
        return self("POST", "boxes", [{"photo": photo, "class": class_id, "box": list(box), "yes": yes}])[
            "boxes"
        ]

    def photo(self, index):
        return until(lambda: (found := self("GET", f"photos/{index}")).get("current") and found)

    def settled(self, estimated=False):
        total = len(self("GET", "photos")["names"])
        busy = ["loading", "learning", "backlog", "counting"] + ["estimating"] * estimated

        def done():
            state = self("GET", "state")
            assert not state["error"]
            return state["analysed"] == total and not any(map(state.get, busy)) and state

        return until(done)


@contextmanager
def serving(photos, checkpoint, folder=None, prepare=lambda project: None, trainer=TRAINER):
    with listening(0) as listener, closing(Project(photos, folder)) as project:
        prepare(project)
        session = Session(project, Networks(checkpoint), trainer)
        server, address = server_for(session, listener)
        (thread := threading.Thread(target=server.run, args=[[listener]])).start()
        try:
            yield Client(address, session)
        finally:
            server.should_exit = True
            thread.join()
            assert session.stop()


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    with sync_playwright() as playwright:
        if not (path := path or shutil.which(playwright.chromium.executable_path)):
            pytest.skip("needs Chromium on the PATH, or `playwright install chromium`")
        with closing(playwright.chromium.launch(executable_path=path, args=_QUIET_BROWSER)) as browser:
            yield browser
