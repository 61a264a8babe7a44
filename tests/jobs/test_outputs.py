"""No command loses a file of the user's, or leaves half of one of its own."""

import hashlib
import itertools
import json
import resource
import shutil
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest
import torch

import vocal
from tests.cli.test_commands import command  # noqa: F401
from tests.detectors.test_library import noise
from vocal.jobs.resume_file import RESUME_FILE, resume_file
from vocal.jobs.search import Search
from vocal.project.studies import run as studies
from vocal.project.studies.plans import Study
from vocal.support.errors import VocalError
from vocal.support.files import scratch_path, write_table
from vocal.support.outputs import OutputFolder, keeping_earlier, output_folder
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


def shown(folder):
    return {name: content for name, content in contents(folder).items() if not name.startswith(".")}


def folders():
    return sorted(path.name for path in Path().iterdir() if path.is_dir())


def last_line(capsys):
    return capsys.readouterr().out.splitlines()[-1]


def run_of(root, run, **files):
    with output_folder(Path(root), "x") as out:
        out.begin(run)
        for name, text in files.items():
            out.write(name, text.encode())
        return out.finish()


@pytest.mark.parametrize(
    "other",
    [
        ["photos", "--classes", "cup"],
        ["photos/wide.png", "--classes", "mug"],
        ["photos", "--classes", "mug", "--threshold", "0.9"],
    ],
)
def test_another_run_moves_the_earlier_one_aside_once(detect, vocal_command, capsys, other):
    assert detect("yolo") == detect("csv") == detect("yolo") == 0
    earlier = shown("out")
    assert folders() == ["out", "photos"] and {"counts.csv", "data.yaml"} < earlier.keys()
    put("out/drawn/notes.txt")
    assert vocal_command("detect", *other, "--out", "out") == 0
    assert last_line(capsys) == "The earlier results are now in out-earlier-1"
    assert vocal_command("detect", *other, "--out", "out") == 0
    assert "earlier" not in last_line(capsys)
    assert folders() == ["out", "out-earlier-1", "photos"]
    assert shown("out-earlier-1") == earlier
    assert {path.name for path in Path("out").glob("[!.]*")} == {"drawn", "detections.json"}
    assert Path("out/drawn/notes.txt").read_text() == "mine"


def test_edited_labels_are_neither_replaced_nor_parted_from_their_names(detect):
    assert detect("yolo") == 0
    put("out/labels/wide.txt")
    before = shown("out")
    assert "wide.txt: edited since" in detect("yolo", classes="cup")
    assert shown("out") == before
    assert detect("coco", classes="cup") == 0
    assert shown("out-earlier-1") == before


def test_a_failed_run_leaves_the_earlier_in_place_and_resumes_without_the_cache(
    detect, monkeypatch, tmp_path
):
    assert detect() == 0
    earlier, seen, search = shown("out"), [], Search.__call__

    def interrupted(self, photos):
        seen.extend(photo.size for photo in photos)
        if photos and len(seen) == 2:
            raise KeyboardInterrupt
        return search(self, photos)

    monkeypatch.setattr(Search, "batch_size", 1)
    monkeypatch.setattr(Search, "__call__", interrupted)
    assert detect(classes="cup") != 0
    assert (shown("out"), folders()) == (earlier, ["out", "photos"])
    monkeypatch.setenv("VOCAL_CACHE", str(tmp_path / ".empty"))
    assert detect(classes="cup") == 0
    assert seen == [(96, 72), (500, 60), (500, 60)]
    assert shown("out-earlier-1") == earlier and shown("out").keys() == earlier.keys()


def test_a_kill_before_any_rename_loses_neither_run(tmp_path, monkeypatch):
    old, new, left = {"a": "old a", "b": "old b"}, {"a": "new a", "c": "new c"}, [0]

    def fatal(rename):
        def renaming(*arguments):
            left[0] -= 1
            if left[0] == 0:
                shutil.copytree(Path.cwd(), tmp_path / "killed")  # as it is before any clean-up
            return rename(*arguments)

        return renaming

    monkeypatch.setattr(Path, "replace", fatal(Path.replace))
    monkeypatch.setattr(shutil, "move", fatal(shutil.move))
    for moment in itertools.count(1):
        (work := tmp_path / str(moment)).mkdir()
        monkeypatch.chdir(work)
        run_of("out", "old", **old)
        left[0] = moment
        run_of("out", "new", **new)
        if left[0] > 0:
            break
        monkeypatch.chdir((tmp_path / "killed").rename(tmp_path / f"killed {moment}"))
        assert {b"old a", b"old b"} <= set(contents(".").values())
        run_of("out", "new", **new)
        (aside,) = (folder for folder in folders() if folder != "out" and shown(folder))
        assert shown(aside) == {"a": b"old a", "b": b"old b"}
        assert contents("out").keys() == {".vocal-x.jsonl", "a", "c"} and shown("out")["a"] == b"new a"
    assert moment > 8


def test_runs_that_take_turns_pile_up_no_folders(tmp_path):
    for run in "ababab":
        run_of(tmp_path / "out", run, result=run)
    assert shown(tmp_path / "out-earlier-1") == {"result": b"a"}
    assert len(list(tmp_path.iterdir())) == 3
    put(tmp_path / "out-earlier-2/result")
    assert run_of(tmp_path / "out", "a", result="a").endswith("out-earlier-3")


@pytest.mark.parametrize(("text", "moved"), [("old", False), ("new", True)])
def test_a_record_of_version_1_opens(tmp_path, text, moved):
    put(tmp_path / "out/a", "old")
    entry = json.dumps(["a", hashlib.sha256(b"old").hexdigest()])
    put(
        tmp_path / "out/.vocal-x.jsonl",
        f'{{"kind": "VOCAL output record", "version": 1}}\n{entry}\n["b", "12',
    )
    assert bool(run_of(tmp_path / "out", "run", a=text)) == moved
    assert shown(tmp_path / "out") == {"a": text.encode()}
    assert shown(tmp_path / "out-earlier-1") == ({"a": b"old"} if moved else {})


def test_in_the_working_folder_the_earlier_run_stays_inside_and_is_not_searched(vocal_command):
    put("notes.txt")
    before = contents(".")
    for name in ("mug", "cup", "jar"):
        assert vocal_command("detect", ".", "--classes", name, "--format", "yolo", "--out", ".") == 0
        assert len(list(Path("labels").rglob("*.txt"))) == 2
    assert (
        "mug" in Path("earlier-1/data.yaml").read_text() and "cup" in Path("earlier-2/data.yaml").read_text()
    )
    assert before.items() <= contents(".").items()


@pytest.mark.parametrize(
    ("words", "held"),
    [
        (["detect", "photos", "--classes", "mug"], lambda: output_folder(Path("out"), "detect")),
        (["evaluate", "photos"], lambda: output_folder(Path("out"), "evaluate")),
        (["build", "--classes", "mug"], lambda: keeping_earlier(Path("out"), "build")),
        (["export", "--bank", "bank.pt"], lambda: keeping_earlier(Path("out"), "export")),
    ],
)
def test_a_second_command_is_refused_before_any_network_loads(vocal_command, monkeypatch, words, held):
    monkeypatch.setattr("vocal.detector.Detector", None)
    with held():
        for _ in range(2):
            assert f"out is in use by another `vocal {words[0]}`" in vocal_command(*words, "--out", "out")
    assert list(Path().iterdir()) == [Path("photos")]


def test_a_progress_file_that_is_damaged_or_newer_is_named(tmp_path):
    with closing(sqlite3.connect(tmp_path / RESUME_FILE)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(VocalError, match="format 2"), resume_file(tmp_path):
        pass
    put(tmp_path / RESUME_FILE, "no database" * 100)
    with pytest.raises(VocalError, match="damaged; delete it"), resume_file(tmp_path):
        pass


def test_names_that_windows_cannot_hold_are_changed_in_files_but_not_in_tables(detect):
    names = {"aux.png", "WIDE.png", "12:30?.png", "x" * 251 + ".png"}
    for name in names:
        shutil.copy("photos/wide.png", f"photos/{name}")
    assert detect("yolo") == detect("coco") == 0
    files = shown("out")
    assert len({name.casefold() for name in files}) == len(files) == 6 * 3 + 4
    assert not [name for name in files if ":" in name or "/aux." in name or len(name) > 100]
    for listed in (files["train.txt"] + files["val.txt"]).decode().splitlines():
        assert {listed[2:], f"labels/{Path(listed).stem}.txt"} < files.keys()
    assert names < {image["file_name"] for image in json.loads(files["detections.json"])["images"]}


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
            print(json.dumps([name, hashlib.sha256(b"mine").hexdigest()]), file=record)
    for name in ("link/a", "file"):
        with pytest.raises(VocalError):
            OutputFolder(root, "x").write(name, b"new")
    run_of(root, "another", own="new")
    assert outside.read_text() == "mine"
    put(root / ".vocal-x.jsonl", '{"kind": "VOCAL output record", "version": 4}')
    with pytest.raises(VocalError, match="format 4"):
        OutputFolder(root, "x")


@pytest.mark.parametrize("form", ["coco", "yolo", "parquet"])
def test_drawings_of_another_output_folder_are_no_photos(detect, form):
    assert detect(form, "photos/first") == 0
    assert detect(form, "photos/first", "cup") == 0
    assert Path("photos/first-earlier-1/drawn").is_dir()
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
    assert contents("out/images") == contents("out-earlier-1/images") == before != {}


def test_a_bank_of_other_classes_stays_beside_the_new_one(vocal_command, capsys):
    assert vocal_command("build", "--classes", "mug") == vocal_command("build", "--classes", "mug") == 0
    earlier = Path("bank.pt").read_bytes()
    assert vocal_command("build", "--examples", "nowhere") != 0
    assert sorted(map(str, Path().iterdir())) == ["bank.pt", "photos"]
    assert vocal_command("build", "--classes", "cup") == 0
    assert last_line(capsys) == "The earlier bank.pt is now bank-earlier-1.pt"
    assert Path("bank-earlier-1.pt").read_bytes() == earlier != Path("bank.pt").read_bytes()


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


def test_a_study_keeps_an_earlier_or_edited_report(tmp_path, monkeypatch):
    finished = {}
    experiments = SimpleNamespace(
        name=lambda label, _: label,
        result=finished.get,
        start=lambda name, *_: finished.update({name: "done"}),
        waiting=str,
    )
    study = Study(rows=lambda _: {("a",): {}}, repeats=1, tables=lambda results, _: str(results))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(studies, "STUDIES", {"x": study})
    monkeypatch.setattr(studies, "load_params", dict)
    monkeypatch.setattr(studies, "Experiments", lambda _: experiments)
    studies.run_study("x", 1, False)
    Path("reports/.vocal-study-x.jsonl").unlink()
    studies.run_study("x", 1, False)
    earlier = shown("reports")
    studies.run_study("x", 2, False)
    assert shown("reports-earlier-1") == earlier != shown("reports")
    put("reports/study-x.md")
    with pytest.raises(VocalError, match=r"study-x\.md: edited"):
        studies.run_study("x", 3, False)
    assert len(finished) == 2
