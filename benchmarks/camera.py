"""A simulated day of a camera on loopback, with a drop every ten minutes and one `kill -9`.

The camera sends its day as fast as it is taken. The run is the real one but for the detector, a stand-in that
finds boxes by their colours. A car crosses a line and a zone every 35 s, and another is parked all day.
"""

import io
import subprocess
import sys
import tempfile
import threading
import time
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

import av
import polars as pl
import psutil
import typer
from PIL import Image

from vocal.formats.detections import Detection
from vocal.formats.live_source import LiveSource
from vocal.jobs.live import detect_live
from vocal.jobs.search import Search
from vocal.jobs.video import VideoOptions
from vocal.support.outputs import output_folder
from vocal.tracking.regions import Line, Zone

_SIZE, _RATE, _PERIOD, _STEP = (128, 64), 2, 70, 6  # the period is in frames, and the step in pixels
_CONNECTION = 600 * _RATE
app = typer.Typer()


class _Colours:
    names, threshold, batch_size = ("car", "van"), 0.25, 1

    def detect_many(self, photos: list[Image.Image], *_: object, **__: object) -> list[list[Detection]]:
        bright = [0] * 128 + [255] * 128
        boxes = [[one.getchannel(channel).point(bright).getbbox() for channel in "RG"] for one in photos]
        return [
            [Detection(n, 0.8, box) for n, box in zip(self.names, own, strict=True) if box] for own in boxes
        ]


@app.command()
def watch(address: str, out: Path, keep: float) -> None:
    """The run that `day` starts."""
    detector: Any = _Colours()
    options = VideoOptions(1, [Line.parsed("0.5,0,0.5,1")], [Zone.parsed("30,0,90,0,90,64,30,64")])
    source = LiveSource.of(address)
    assert source
    with output_folder(out, "detect") as folder:
        detect_live(lambda: Search(detector), source, options, None, folder, gigabytes=keep)


def _period() -> list[bytes]:
    """Each frame as a key frame, so that a connection can start at any."""
    codec: Any = av.CodecContext.create("libx264", "w")
    (codec.width, codec.height), codec.pix_fmt, codec.time_base = _SIZE, "yuv420p", Fraction(1, _RATE)
    codec.options, packets = {"g": "1", "tune": "zerolatency"}, list[bytes]()
    for number in range(_PERIOD):
        picture, left = Image.new("RGB", _SIZE), _STEP * number - 30
        picture.paste("lime", (44, 40, 76, 56))
        picture.paste("red", (left, 8, left + 24, 24))
        packets += map(bytes, codec.encode(av.VideoFrame.from_image(picture)))
    return packets


def _stream(period: list[bytes], frames: range) -> bytes:
    with av.open(content := io.BytesIO(), "w", "mpegts") as file:
        stream = file.add_mux_stream("h264", _RATE, width=_SIZE[0], height=_SIZE[1])
        for number in frames:
            packet = av.Packet(period[number % _PERIOD])
            packet.stream, packet.time_base, packet.pts, packet.dts = (
                stream,
                Fraction(1, _RATE),
                number,
                number,
            )
            file.mux(packet)
    return content.getvalue()


@app.command()
def day(hours: int = 24, keep: float = 0.005) -> None:
    total, period = hours * 3600 * _RATE, _period()
    killed_at = (
        total // 2 // _PERIOD * _PERIOD + 40
    )  # on an empty road, since nothing is seen until the restart
    cuts = sorted({*range(0, total + 1, _CONNECTION), killed_at})
    samples: list[tuple[int, int, float, float]] = []  # frame, process, CPU seconds and megabytes
    reached, done = threading.Event(), threading.Event()

    class Camera(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            process = psutil.Process(run.pid)
            samples.append(
                (cuts[0], run.pid, sum(process.cpu_times()[:2]), process.memory_info().rss / 2**20)
            )
            if len(cuts) == 1:
                return done.set()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(_stream(period, range(cuts.pop(0), cuts[0])))
            if cuts[0] == killed_at:
                reached.set()
                process.wait()

        def log_message(self, *_: object) -> None:
            pass

    with tempfile.TemporaryDirectory() as folder, HTTPServer(("127.0.0.1", 0), Camera) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        out, address = Path(folder), f"http://127.0.0.1:{server.server_port}/day.ts"
        command = [sys.executable, "-m", "benchmarks.camera", "watch", address, folder, str(keep)]
        run = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            reached.wait()
            while len(pl.read_csv(out / "crossings.csv")) <= killed_at // _PERIOD:
                time.sleep(0.1)
            run.kill()
            run.wait()
            run = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            done.wait()
        finally:
            run.terminate()
            run.wait()
        _report(out, -(-total // _PERIOD), samples)


def _report(out: Path, cars: int, samples: list[tuple[int, int, float, float]]) -> None:
    tables = {name: pl.read_csv(out / f"{name}.csv") for name in ("objects", "crossings", "zones", "gaps")}
    print(f"True: {cars} cars, 1 van, {cars} crossings, {cars + 1} visits")
    print(f"Counted: {tables['objects'].drop('file_name').row(0)},", {k: len(v) for k, v in tables.items()})
    print(
        f"On disk: {sum(file.stat().st_size for file in out.glob('*/*')) / 1e6:.1f} MB of drawings and tracks"
    )
    killed = [one for one in samples if one[1] == samples[0][1]]
    spans = {"first hour": samples[1:7], "hour before the kill": killed[-6:], "last hour": samples[-6:]}
    for name, (first, *_, last) in spans.items():
        seconds = (last[2] - first[2]) / (last[0] - first[0])
        print(f"The {name}: {1000 * seconds:.2f} CPU ms a frame, {last[3]:.0f} MB")


if __name__ == "__main__":
    app()
