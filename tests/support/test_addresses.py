"""No key in an address reaches a name or a message. Nothing here opens a connection."""

from pathlib import Path

import pytest

import vocal
from vocal.formats.live import LiveSource
from vocal.formats.video import Video
from vocal.jobs.photo_list import list_inputs
from vocal.support.errors import VocalError, warn


@pytest.mark.parametrize(
    ("address", "name"),
    [
        ("http://cam.example/v?user=me@x.org&token=sesame", "http-cam.example"),
        ("http://me:sesame@cam.example:81?user=me@sesame", "http-cam.example"),
        ("HTTP://cam.example/a@sesame/v#@sesame", "http-cam.example"),
        ("rtsp://me@x.org:a@sesame@[::1]:554/v", "rtsp-__1"),
        ("rtmp://cam.example/live/sesame", "rtmp-cam.example"),
        ("udp://cam.example&key=sesame", "udp-cam.example"),
        ("rtsp://sesame:12/sesame@cam.example/v", "rtsp-stream"),
        ("rtsp://me:a@sesame/b@cam.example/v", "rtsp-stream"),
    ],
)
def test_a_source_is_known_by_its_scheme_and_host(address, name, capsys):
    source = LiveSource.of(address)
    assert (source.name, source.address) == (name, address)
    warn(f"at {address}.")
    assert "sesame" not in repr(source) + capsys.readouterr().err


def test_the_password_goes_to_the_user_alone(monkeypatch):
    monkeypatch.setenv("VOCAL_STREAM_PASSWORD", "a/b")
    assert LiveSource.of("rtsp://me@cam.example/v?u=a@b").address == "rtsp://me:a%2Fb@cam.example/v?u=a@b"
    assert LiveSource.of("http://cam.example/v?u=a@b").address == "http://cam.example/v?u=a@b"


@pytest.mark.parametrize(
    "attempt",
    [
        LiveSource.of,
        lambda address: vocal.draw(address, []),
        lambda address: vocal.Detector(bank=address),
        lambda address: vocal.Detector(examples=address),
        lambda address: Video(Path(address)),
        lambda address: list_inputs([Path(address)], Path("out")),
    ],
)
def test_an_address_where_a_file_is_expected(attempt):
    with pytest.raises(VocalError, match=r"ftp://cam\.example") as refusal:
        attempt("ftp://me:sesame@cam.example/sesame.jpg?key=sesame")
    assert "sesame" not in str(refusal.value)
