"""No command loses a file of the user's, or leaves half of one of its own."""

import json
import os
import resource
import shutil
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest
import torch

import vocal
from tests.cli.test_commands import command  # noqa: F401
from tests.detectors.test_library import noise
from vocal.project.studies import run as studies
from vocal.support import outputs
from vocal.support.errors import VocalError
from vocal.support.files import scratch_path, write_table
from vocal.support.outputs import OutputFolder
from vocal.support.tensor_files import save_tensors


@pytest.fixture
def detect(command):  # noqa: F811
    def run(form="coco", out="out", classes="mug"):
        return command("detect", "photos", "--classes", classes, "--format", form, "--out", out)

    return run


@pytest.fixture
def vocal_command(command):  # noqa: F811
    return command


def contents(folder):
    return {p.relative_to(folder).as_posix(): p.read_bytes() for p in Path(folder).rglob("*") if p.is_file()}


def put(path, text="mine"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


@contextmanager
def full_disk(room=2000):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(
    ("form", "name"),
    [
        ("yolo", "labels/wide.txt"),
        ("yolo", "data.yaml"),
        ("yolo", "labels"),
        ("yolo", "images/wide.png"),
        ("yolo", "val.txt"),
        ("csv", "counts.csv"),
        ("coco", "detections.json"),
        ("coco", "drawn/wide.png.jpg"),
        ("parquet", "detections.parquet"),
    ],
)
def test_a_file_of_the_users_is_refused_before_any_work(detect, monkeypatch, form, name):
    put(f"out/{name}")
    monkeypatch.setattr("vocal.detector.Detector", None)
    assert f"out/{name}" in detect(form)
    assert contents("out") == {name: b"mine"}


def test_edited_labels_are_neither_replaced_nor_parted_from_their_names(detect, capsys):
    assert detect("yolo") == 0
    put("out/labels/wide.txt")
    before = contents("out")
    assert "wide.txt: edited since" in detect("yolo", classes="cup")
    assert contents("out") == before
    assert detect("coco", classes="cup") == 0
    assert "has your edits" in capsys.readouterr().err
    assert all(contents("out")[name] == before[name] for name in ("data.yaml", "labels/wide.txt"))


def test_a_moved_folder_is_used_again_and_keeps_nothing_stale(detect, tmp_path, monkeypatch):
    assert detect("yolo") == detect("parquet") == detect("coco") == 0
    assert {"data.yaml", "images/wide.png", "detections.parquet"} < contents("out").keys()
    Path("out").rename("moved")
    monkeypatch.setenv("VOCAL_CACHE", str(tmp_path / "empty"))
    Path("photos/wide.png").unlink()
    put("moved/drawn/notes.txt")
    assert detect("coco", "moved") == 0
    left = {".vocal-detect.jsonl", "detections.json", "drawn/crème brûlée.JPG", "drawn/notes.txt"}
    assert contents("moved").keys() == left
    assert not Path("moved/labels").exists()


@pytest.mark.parametrize("written", [False, True])
def test_a_kill_on_either_side_of_a_write_leaves_a_usable_folder(tmp_path, monkeypatch, written):
    OutputFolder(tmp_path, "x").write("a", b"old")

    def killed(path, content):
        (path if written else scratch_path(path)).write_bytes(content)
        with (tmp_path / ".vocal-x.jsonl").open("a") as record:
            record.write('["b", "12')
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(outputs, "write_bytes", killed)
        OutputFolder(tmp_path, "x").write("a", b"new")
    (out := OutputFolder(tmp_path, "x")).write("a", b"newer")
    out.finish()
    assert contents(tmp_path).keys() == {".vocal-x.jsonl", "a"}


def test_a_file_that_appears_during_the_run_is_kept(tmp_path):
    (out := OutputFolder(tmp_path, "x")).claim(["a"])
    put(tmp_path / "a")
    with pytest.raises(VocalError, match="not recorded"):
        out.write("a", b"new")


def test_a_record_reaches_nothing_outside_its_folder(tmp_path):
    put(outside := tmp_path / "outside/a")
    OutputFolder(root := tmp_path / "out", "x").write("own", b"")
    (root / "link").symlink_to(outside.parent)
    (root / "file").symlink_to(outside)
    with (root / ".vocal-x.jsonl").open("a") as record:
        for name in ("../outside/a", str(outside), "link/a", "file", "", "\0"):
            print(json.dumps([name, outputs.hash_of(b"mine")]), file=record)
    for name in ("link/a", "file"):
        with pytest.raises(VocalError):
            OutputFolder(root, "x").write(name, b"new")
    OutputFolder(root, "x").finish()
    assert outside.read_text() == "mine"
    put(root / ".vocal-x.jsonl", '{"kind": "VOCAL output record", "version": 2}')
    with pytest.raises(VocalError, match="format 2"):
        OutputFolder(root, "x")


@pytest.mark.parametrize("edited", [None, "detections.json", "drawn/wide.png.jpg"])
def test_a_folder_without_a_record_is_accepted_only_untouched(detect, edited):
    assert detect() == 0
    Path("out/.vocal-detect.jsonl").unlink()
    text = Path("out/detections.json").read_text()  # back to the release's form
    put("out/detections.json", text.replace('"licenses": [], ', "").replace(', "segmentation": []', ""))
    for name in contents("out"):
        os.utime(f"out/{name}", (1000, 1060 if name == edited else 1000))
    ended = detect(classes="cup")
    assert "move or delete" in ended if edited else ended == 0


@pytest.mark.parametrize("form", ["coco", "yolo", "parquet"])
def test_drawings_of_another_output_folder_are_no_photos(detect, form):
    assert detect(form, "photos/first") == 0
    shutil.copytree("photos/first", "photos/unrecorded", ignore=shutil.ignore_patterns(".*"))
    Path("photos/drawn").mkdir()
    noise(3).save("photos/drawn/sketch.png")
    assert detect(out="photos/second") == 0
    assert len(json.loads(Path("photos/second/detections.json").read_text())["images"]) == 3


def test_photos_that_are_in_images_already_stay_as_they_are(vocal_command):
    Path("set").mkdir()
    Path("photos").rename("set/images")
    noise(3).save("set/images/old.gif")
    before = contents("set/images")
    for _ in range(2):
        assert (
            vocal_command("detect", "set/images", "--classes", "mug", "--format", "yolo", "--out", "set") == 0
        )
        assert contents("set/images").keys() - before.keys() == {"old.jpg"}
    assert vocal_command("detect", "set/images", "--classes", "cup", "--out", "set") == 0
    assert contents("set/images") == before


def test_copies_that_are_given_as_photos_are_not_removed(detect, vocal_command):
    assert detect("yolo") == 0
    before = contents("out/images")
    assert vocal_command("detect", "out/images", "--classes", "cup", "--out", "out") == 0
    assert contents("out/images") == before != {}


def test_only_a_bank_is_replaced_by_a_bank(vocal_command, checkpoint, monkeypatch):
    detector = vocal.Detector("mug", checkpoint=checkpoint)
    detector.save("bank.pt")
    assert vocal_command("build", "--classes", "cup") == 0
    put("notes.pt")
    shutil.copy(checkpoint, "trained.pt")
    before = contents(".")
    monkeypatch.setattr("vocal.detector.Detector", None)
    for name, cause in (("notes.pt", "not a VOCAL"), ("trained.pt", "not a VOCAL"), (".", "is a folder")):
        assert cause in vocal_command("build", "--classes", "cup", "--out", name)
        with pytest.raises(VocalError, match=cause):
            detector.save(name)
    assert contents(".") == before


def test_a_full_disk_gives_one_line_and_no_half_file(tmp_path):
    put(path := tmp_path / "old")
    table = pl.DataFrame({"a": torch.rand(50_000).numpy()})
    for write in (
        lambda: save_tensors(path, "x", 1, {"a": torch.ones(50_000)}),
        lambda: write_table(path, table),
    ):
        with pytest.raises(VocalError, match=r"old: cannot write it: [^\n]+$"), full_disk():
            write()
    assert contents(tmp_path) == {"old": b"mine"}


def test_init_leaves_nothing_on_a_full_disk_and_works_after_a_kill(vocal_command):
    with full_disk():
        ended = vocal_command("init", "new/project")
    assert ended == "error: cannot write the project into new/project: File too large"
    assert not Path("new").exists()
    put(left := scratch_path(Path("new/vocal-init")) / "dvc.yaml")
    assert vocal_command("init", "new") == 0
    assert Path("new/.git").is_dir()
    assert not left.parent.exists()


def test_a_study_keeps_an_edited_report(tmp_path, monkeypatch):
    finished = {}
    experiments = SimpleNamespace(
        name=lambda label, _: label,
        result=finished.get,
        start=lambda name, *_: finished.update({name: "done"}),
        waiting=str,
    )
    study = SimpleNamespace(rows=lambda _: {("a",): {}}, repeats=1, tables=lambda results, _: str(results))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(studies, "STUDIES", {"x": study})
    monkeypatch.setattr(studies, "load_params", dict)
    monkeypatch.setattr(studies, "Experiments", lambda _: experiments)
    studies.run_study("x", 1, False)
    Path("reports/.vocal-study-x.jsonl").unlink()
    studies.run_study("x", 1, False)
    studies.run_study("x", 2, False)
    put("reports/study-x.md")
    with pytest.raises(VocalError, match=r"study-x\.md: edited"):
        studies.run_study("x", 3, False)
    assert len(finished) == 2
