"""Local HTTP servers that stand in for OpenAI and for dataset publishers."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def serving(respond):
    """`respond(path, headers, body)` gives (status, headers, body). Yields the server's address."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, headers, content = respond(self.path, self.headers, body)
            if status is None:  # the connection closes without a reply
                return
            self.send_response(status)
            for name, value in ({"Content-Length": len(content)} | headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def completion(content, refusal=None, finish_reason="stop"):
    message = {"role": "assistant", "content": content, "refusal": refusal}
    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    body = {"id": "1", "object": "chat.completion", "created": 0, "model": "m", "choices": [choice]}
    return 200, {"Content-Type": "application/json"}, json.dumps(body).encode()


def failure(status, message, code=None):
    headers = {"Content-Type": "application/json", "retry-after-ms": 1}
    return status, headers, json.dumps({"error": {"message": message, "code": code}}).encode()


@contextmanager
def chat_server(answer):
    """`answer(prompt, request)` gives a `completion` or a `failure`. Yields the base URL and all requests."""
    requests = []

    def respond(path, headers, body):
        assert path == "/v1/chat/completions"
        requests.append(request := json.loads(body) | {"authorization": headers["Authorization"]})
        return answer(request["messages"][0]["content"], request)

    with serving(respond) as address:
        yield f"{address}/v1", requests


def file_server(files, ranges=None):
    """Serves {path: bytes}, honouring Range. Each request's first byte is appended to `ranges`."""

    def respond(path, headers, _):
        if path not in files:
            return 404, {}, b""
        start = int(headers["Range"].removeprefix("bytes=").rstrip("-"))
        if ranges is not None:
            ranges.append(start)
        if start >= len(files[path]):
            return 416, {"Content-Range": f"bytes */{len(files[path])}"}, b""
        return 206, {}, files[path][start:]

    return serving(respond)
