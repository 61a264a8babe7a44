"""Running the server until Ctrl+C."""

import os
import secrets
import socket
import sys
import tempfile
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import uvicorn

from vocal.support.errors import VocalError, warn
from vocal.teach import export
from vocal.teach.guard import Guard
from vocal.teach.project import BANK_FILE
from vocal.teach.routes import app_for
from vocal.teach.session import Session

_LOOPBACK = "127.0.0.1"
_REDIRECT_SECONDS, _IDLE_SECONDS = 120, 24 * 3600


def listening(port: int) -> socket.socket:
    """Port 0 is any free one."""
    try:
        return socket.create_server((_LOOPBACK, port))
    except OSError as error:
        raise VocalError(
            f"cannot listen on port {port}: {os.strerror(error.errno or 0)}; give another --port"
        ) from None


def server_for(session: Session, listener: socket.socket) -> tuple[uvicorn.Server, str]:
    """With its address. There is no access log, which would hold the secret."""
    secret = secrets.token_urlsafe(24)
    config = uvicorn.Config(
        Guard(app_for(session), secret),
        access_log=False,
        log_level="error",
        lifespan="off",
        ws="none",
        proxy_headers=False,
        # A busy server would close an idle connection just as a request arrives on it.
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_graceful_shutdown=10,
    )
    return uvicorn.Server(config), f"http://{_LOOPBACK}:{listener.getsockname()[1]}/{secret}/"


@contextmanager
def _in_browser(address: str) -> Iterator[None]:
    """Other accounts can read a command line, so the browser gets a file that only the user can read.

    It lies in the home folder and is not hidden, since a browser from Snap can read little else.
    """
    try:
        handle, name = tempfile.mkstemp(".html", "vocal-teach-", Path.home())
        with os.fdopen(handle, "w", encoding="ascii") as file:
            file.write(f'<!doctype html><meta http-equiv="refresh" content="0; url={address}">')
    except OSError as error:
        warn(f"open that address yourself; cannot write to {Path.home()}: {error.strerror}")
        yield
        return
    redirect = Path(name)
    # A closed terminal runs no clean-up.
    removal = threading.Timer(_REDIRECT_SECONDS, redirect.unlink, [True])
    removal.start()
    try:  # in a thread, since a browser that runs in the terminal would block
        threading.Thread(target=webbrowser.open, args=[redirect.as_uri()], daemon=True).start()
        yield
    finally:
        removal.cancel()
        redirect.unlink(missing_ok=True)


def serve(session: Session, listener: socket.socket, browser: bool) -> None:
    (server, address), project = server_for(session, listener), session.project
    print(
        f"Open {address}\nAnswers are saved in {project.folder} as you give them. Ctrl+C stops.",
        flush=True,
    )
    with _in_browser(address) if browser else nullcontext(), suppress(KeyboardInterrupt):
        server.run([listener])
    try:
        if session.training.running:
            session.training.cancel()
            print(
                "\nTraining is stopped. Train on the page goes on with it after the next start.", flush=True
            )
        if session.trainer and not session.trainer.backlog and project.answers.said.classes:
            print(f"\nTo use the detector: {export.bank(session)['command']}", flush=True)
    finally:
        stopped = session.stop(5)
        if project.bank_is_behind:
            warn(
                f"your answers are saved, but {project.folder / BANK_FILE} is not up to date, since the "
                "detector had not learned them all. To renew it, run this command again and choose Export, "
                "then Save the detector"
            )
        if not stopped:  # Python would abort in a thread that is within torch; all is on disk
            sys.stdout.flush()
            os._exit(0)
