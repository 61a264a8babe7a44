"""Damaged, full and shared caches, and damaged stored files."""

import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

import diskcache
import pytest
import torch

import vocal
from tests.detectors.test_library import noise
from tests.jobs.test_outputs import full_disk
from vocal.detectors.cosine.scorer import CALIBRATION
from vocal.support.cache import cached_replies
from vocal.support.errors import VocalError
from vocal.support.files import replacing
from vocal.support.loading import loaded_once
from vocal.support.resume import Resumable
from vocal.support.store import Store
from vocal.support.tensor_files import kind_of, load_tensors, save_tensors

LARGE = bytes(range(1, 201)) * 500


def zero(path, start, length=4096):
    content = bytearray(path.read_bytes())
    content[start : start + length] = bytes(len(content[start : start + length]))
    path.write_bytes(content)


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])


def filled(folder, max_bytes, values):
    store = Store(folder, max_bytes)
    for key, value in values.items():
        store.set(key, value)
    store._disk.close()


@pytest.mark.parametrize("pattern", ["*.val", "cache.db"])
@pytest.mark.parametrize(
    "harm", [cut, lambda f: zero(f, 0), lambda f: zero(f, 4096, 10**6), lambda f: f.write_bytes(b"")]
)
def test_damaged_features_are_missing_and_can_be_stored_again(tmp_path, pattern, harm):
    filled(tmp_path, 10**7, {"key": LARGE})
    harm(next(tmp_path.rglob(pattern)))
    store = Store(tmp_path, 10**7)
    assert store.get("key") is None
    store.set("key", LARGE)
    assert store.get("key") == LARGE
    assert len(list(tmp_path.rglob("*.val"))) == 1


@pytest.mark.parametrize("harm", [cut, lambda f: zero(f, f.stat().st_size // 2)])
def test_a_damaged_database_keeps_the_replies_that_can_be_read(tmp_path, harm):
    replies = {str(number): f"reply {number} " * 50 for number in range(300)}
    filled(tmp_path, None, replies)
    harm(tmp_path / "cache.db")
    for store in (Store(tmp_path, None), Store(tmp_path, None)):
        found = {key: reply for key in replies if (reply := store.get(key))}
        assert found.items() <= replies.items()
        assert len(found) > 180


def test_replies_are_checked_and_those_without_a_checksum_are_kept(tmp_path):
    filled(tmp_path, None, {"new": "a round cup"})
    with diskcache.Cache(tmp_path) as earlier:
        earlier.set("old", "paid for")
    (database := tmp_path / "cache.db").write_bytes(database.read_bytes().replace(b"round", b"wrong"))
    assert list(map(Store(tmp_path, None).get, ["new", "old"])) == [None, "paid for"]


def test_a_read_only_cache_still_gives_its_replies(tmp_path, monkeypatch, capsys):
    filled(tmp_path, None, {"old": "paid for"})
    connect = sqlite3.connect  # file modes do not bind root

    def read_only(path, uri=False, **options):
        return connect(path if uri else f"file:{path}?mode=ro", uri=True, **options)

    monkeypatch.setattr(sqlite3, "connect", read_only)
    (store := Store(tmp_path, None)).set("new", "lost")
    assert store.get("old") == "paid for"
    assert capsys.readouterr().err.count("warning") == 1
    assert not list(tmp_path.glob("damaged*"))


def test_a_full_cache_keeps_what_it_has(tmp_path, capsys):
    (store := Store(tmp_path, 10**7)).set("old", LARGE)
    with full_disk():
        store.set("large", LARGE)
        store.set("small", b"x")
    assert store.get("old") == LARGE
    assert len(list(tmp_path.rglob("*.val"))) == 1
    assert capsys.readouterr().err.count("warning") == 1


def test_work_goes_on_with_no_cache_at_all(tmp_path, monkeypatch, checkpoint):
    expected = vocal.Detector("mug", checkpoint=checkpoint).detect(noise(1), 0)
    (tmp_path / "file").touch()
    monkeypatch.setenv("VOCAL_CACHE", str(tmp_path / "file"))
    assert vocal.Detector("mug", checkpoint=checkpoint).detect(noise(1), 0) == expected
    assert cached_replies("model", ["a"], lambda _, store: store("a", "paid for")) == ["paid for"]
    run = Resumable(tmp_path / "file/run.pt", {})
    run.save(1)
    run.discard()


def test_a_damaged_training_checkpoint_is_passed_over(tmp_path, capsys):
    path, parts = tmp_path / "run.pt", {"model": torch.nn.Linear(100, 100)}
    Resumable(path, parts).save(5)
    assert Resumable(path, parts).step == 5
    zero(path, 20_000)
    assert Resumable(path, parts).step == 0
    assert "starts from the beginning" in capsys.readouterr().err


def test_zeros_anywhere_in_a_stored_file_are_refused(tmp_path):
    save_tensors(whole := tmp_path / "whole.pt", "bank", 1, {"a": torch.rand(4000), "b": torch.rand(4000)})
    for start in range(0, whole.stat().st_size - 100, 997):
        zero(path := shutil.copy(whole, tmp_path / "harmed.pt"), start)
        with pytest.raises(VocalError, match="damaged"):
            load_tensors(path, "bank", 1)
    zero(path := shutil.copy(CALIBRATION, tmp_path / "harmed.pt"), 500_000)
    with pytest.raises(VocalError, match="damaged"):
        kind_of(path)


def test_threads_on_an_empty_cache_give_the_serial_results(tmp_path, monkeypatch, checkpoint):
    serial = vocal.Detector("mug", examples={"mug": [noise(9)]}, checkpoint=checkpoint)
    serial.save(tmp_path / "bank.pt")
    photos = [noise(1), noise(2), noise(1)]
    expected = [serial.detect(photo, 0) for photo in photos]
    monkeypatch.setenv("VOCAL_CACHE", str(tmp_path / "empty"))
    fresh = vocal.Detector(bank=tmp_path / "bank.pt", checkpoint=shutil.copy(checkpoint, tmp_path))
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda photo: fresh.detect(photo, 0), photos)) == expected
    assert [serial.detect(photo, 0) for photo in photos] == expected


def test_threads_share_one_network_and_no_scratch_file(tmp_path):
    class Model:
        @loaded_once
        def network(self):
            time.sleep(0.05)
            return object()

    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(lambda model: model.network, [Model()] * 3))) == 1
    with replacing(tmp_path / "a") as first, replacing(tmp_path / "a") as second:
        first.write_text("1")
        second.write_text("2")
    assert (tmp_path / "a").read_text() == "1"
