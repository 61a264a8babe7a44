"""Why a download from the hub failed, also where a library has gone on without the file."""

import re
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_DROPPED = "the connection dropped"
_FOR_A_FILE = re.compile("/resolve/|/xet-read-token/")  # the client's other requests may fail without harm


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def caused_by(error: BaseException | None, *kinds: type[BaseException]) -> bool:
    return any(isinstance(cause, kinds) for cause in _causes(error))


def _fault_behind(error: BaseException | None) -> str | None:
    """None if the hub has no such file, or the error is not a download's."""
    import httpx2
    from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError

    if caused_by(error, httpx2.TransportError):
        return _DROPPED
    for cause in reversed(list(_causes(error))):
        if isinstance(cause, HfHubHTTPError):
            return None if cause.response.status_code == 404 else _answered(cause.response)
        # hf_xet has no error of its own, and a full disk raises in the same place.
        modules = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(cause.__traceback__))
        is_plain = isinstance(cause, RuntimeError | OSError) and not isinstance(cause, EntryNotFoundError)
        if is_plain and "huggingface_hub.file_download" in modules:
            return f"the transfer failed ({' '.join(str(cause).split())[:200]})"
    return None


def _answered(reply: Any) -> str:
    return f"{reply.url.host} answered {reply.status_code} {reply.reason_phrase}".strip()


class Requests:
    """The last reply for each file that this thread asks for. transformers takes any failure for absence."""

    def __init__(self) -> None:
        self.replies: dict[str, Any] = {}
        self._moved_to: set[str] = set()
        self._thread = threading.get_ident()

    @contextmanager
    def watched(self) -> Iterator[None]:
        from huggingface_hub import get_session

        hooks = get_session().event_hooks
        hooks["request"].append(self._note)
        hooks["response"].append(self._note_reply)
        try:
            yield
        finally:
            hooks["request"].remove(self._note)
            hooks["response"].remove(self._note_reply)

    def _note(self, request: Any, reply: Any = None) -> None:
        path = request.url.path
        if threading.get_ident() == self._thread and (path in self._moved_to or _FOR_A_FILE.search(path)):
            self.replies[path] = reply
            if reply is not None and reply.has_redirect_location:
                self._moved_to.add(request.url.join(reply.headers["location"]).path)

    def _note_reply(self, reply: Any) -> None:
        self._note(reply.request, reply)

    def fault(self, raised: BaseException | None) -> str | None:
        """None if all went well, or the model is unknown or gated."""
        from huggingface_hub.errors import RepositoryNotFoundError

        if caused_by(raised, RepositoryNotFoundError):
            return None
        return _fault_behind(raised) or next(filter(None, map(_fault_in, list(self.replies.values()))), None)


def _fault_in(reply: Any) -> str | None:
    import httpx2
    from huggingface_hub import get_session

    if reply is None:
        return _DROPPED
    if reply.status_code == 404 and "x-error-code" in reply.headers:  # the hub's word for no such file
        return None
    if reply.status_code == 404:  # a mirror's, if it says so again
        try:
            return None if get_session().send(reply.request).status_code == 404 else _answered(reply)
        except httpx2.TransportError:
            return _DROPPED
    if reply.is_success and reply.request.method == "HEAD" and "/resolve/" in reply.url.path:
        return (
            None if "x-repo-commit" in reply.headers else f"{reply.url.host} did not answer as the hub does"
        )
    return _answered(reply) if reply.is_error else None
