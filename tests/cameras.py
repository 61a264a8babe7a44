"""Cameras on loopback: HTTP and HTTPS servers, a proxy, and mediamtx."""

import datetime
import io
import json
import select
import socket
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import av
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from PIL import Image


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def camera(respond, certificate=None):
    """`respond(handler, n)` answers the nth request, from 0. Yields the port."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            with suppress(OSError):
                respond(self, len(requests) - 1)

        do_CONNECT = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def send(handler, content, whole=False):
    """A stream states no length."""
    handler.send_response(200)
    if whole:
        handler.send_header("Content-Length", len(content))
    handler.end_headers()
    handler.wfile.write(content)


def files_in(folder, asked=None):
    def respond(handler, _):
        (asked if asked is not None else []).append(handler.path)
        send(handler, Path(folder, handler.path[1:]).read_bytes(), whole=True)

    return respond


def send_mjpeg(handler, frames, rate, sent):
    """`sent` gets each frame's time."""
    handler.send_response(200)
    handler.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
    handler.end_headers()
    began = time.monotonic()
    for number, pixels in enumerate(frames):
        Image.fromarray(pixels).save(jpeg := io.BytesIO(), "JPEG")
        time.sleep(max(0, began + number / rate - time.monotonic()))
        sent.append(time.monotonic())
        head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % jpeg.tell()
        handler.wfile.write(head + jpeg.getvalue() + b"\r\n")


def tunnel_to(port, asked):
    """A proxy that leads to this port, whatever it is asked for."""

    def respond(handler, _):
        asked.append(handler.path)
        with socket.create_connection(("127.0.0.1", port)) as far:
            send(handler, b"")
            other = {far: handler.connection, handler.connection: far}
            while content := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(content)

    return respond


def write_certificate(path, host="localhost"):
    """Self-signed, with its key."""
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(f"CN={host}")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(1)
    made = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    made = made.add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), False)
    made = made.add_extension(x509.BasicConstraints(True, None), True).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(made.public_bytes(pem) + secret)
    return str(path)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def mediamtx(folder, port, frames, transport="tcp", **settings):
    """A server with RTSP at `port`, to whose /door a thread publishes the frames at 25 a second."""
    rtp, off = free_port() // 2 * 2, dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False)
    own = {"rtspAddress": f"127.0.0.1:{port}", "rtspTransports": [transport], "paths": {"door": {}}}
    own |= {"rtpAddress": f"127.0.0.1:{rtp}", "rtcpAddress": f"127.0.0.1:{rtp + 1}"}
    (config := Path(folder, "mediamtx.yml")).write_text(json.dumps(off | own | settings))

    def publish():
        options = {"rtsp_transport": transport}
        address = f"rtsp://127.0.0.1:{port}/door"
        with suppress(av.FFmpegError), av.open(address, "w", "rtsp", container_options=options) as file:
            stream, began = (
                file.add_stream("libx264", 25, {"tune": "zerolatency", "g": "5"}),
                time.monotonic(),
            )
            for number, pixels in enumerate(frames):
                if number == 0:
                    stream.codec_context.height, stream.codec_context.width = pixels.shape[:2]
                frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
                frame.pts, frame.time_base = number, Fraction(1, 25)
                if stopped.wait(began + number / 25 - time.monotonic()):
                    return
                file.mux(stream.encode(frame))

    log, stopped = Path(folder, "mediamtx.log"), threading.Event()
    with log.open("w") as output, subprocess.Popen(["mediamtx", config], stdout=output, cwd=folder) as server:
        try:
            until(lambda: "[RTSP] listener opened" in log.read_text())
            threading.Thread(target=publish, daemon=True).start()
            until(lambda: "is publishing" in log.read_text())
            yield log
        finally:
            server.kill()
            stopped.set()
