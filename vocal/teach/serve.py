"""Running the server until Ctrl+C."""

import os
import secrets
import socket
import sys
import threading
import webbrowser
from contextlib import suppress

import uvicorn

from vocal.support.errors import VocalError
from vocal.teach import export
from vocal.teach.guard import Guard
from vocal.teach.routes import app_for
from vocal.teach.session import Session

_LOOPBACK = "127.0.0.1"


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
        timeout_graceful_shutdown=10,
    )
    return uvicorn.Server(config), f"http://{_LOOPBACK}:{listener.getsockname()[1]}/{secret}/"


def serve(session: Session, listener: socket.socket, browser: bool) -> None:
    server, address = server_for(session, listener)
    print(
        f"Open {address}\nAnswers are saved in {session.project.folder} as you give them. Ctrl+C stops.",
        flush=True,
    )
    if browser:  # one that runs in the terminal would block
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
    with suppress(KeyboardInterrupt):
        server.run([listener])
    try:
        if session.trainer and not session.trainer.backlog and session.project.answers.said.classes:
            print(f"\nTo use the detector: {export.bank(session)['command']}", flush=True)
    finally:
        if not session.stop(5):  # Python would abort in a thread that is within torch; all is on disk
            sys.stdout.flush()
            os._exit(0)
