"""The calls that the third release's manual added to the second's.

New banks may score differently later, so these tests hold what the manual says of a result, and no score.
Where true objects are needed, the stored student finds them.
"""

import json
import os
import pickle
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import onnxruntime
import polars as pl
import pytest
import torch
from PIL import Image

import vocal
from tests import clips, scenes
from tests.releases.running import command, rows
from tests.releases.teach_client import teaching
from tests.releases.test_67bfd62 import ON_OWL, files_in, read_json
from tests.releases.test_67bfd62_manual import BOX, CORNERS, DESK, OTHER_BOX, SHELF
from tests.releases.test_c64dfe8 import assert_same, coco_rows
from tests.releases.test_f12b909 import CHECKPOINT, NAMED, REAL, stored  # noqa: F401

pytestmark = pytest.mark.usefixtures("stored")
STUDENT, YARD, POOL = REAL / "student.pt", REAL / "yard.png", "dataset/train"
TOOLS = {"roboflow": "train/_annotations.coco.json", "label-studio": "tasks.json", "cvat": "dataset.zip"}


def detector_of(*classes, **options):
    return vocal.Detector(*classes, checkpoint=CHECKPOINT, **options)


def found_in(detector, photo=DESK):
    return rows(detector.detect(photo, 0))


def write_pan(path):
    """All moves 54 pixels to the right: the ball's centre from x = 115, and the crate's from 300."""
    yard = np.asarray(Image.open(YARD))
    return clips.write_clip(path, [np.roll(yard, 6 * step, 1) for step in range(10)])


def test_a_detector_tells_what_it_is():
    detector = detector_of("mug, 订书机", examples={"mug": (DESK, BOX)}, device="cpu")
    (example,), none = detector.examples.values()
    assert "1.png" in example and "44" in example and none == []
    assert detector.unreadable_names == ["订书机"]
    assert (detector.device, detector.tiles, detector.learns_from_negatives) == ("cpu", 1, True)
    assert detector.batch_size >= 1
    on_detr = vocal.Detector("mug", checkpoint="detr/detector.pt")
    assert (on_detr.device, on_detr.learns_from_negatives) == (None, False)
    with pytest.raises(vocal.VocalError):
        on_detr.add(unlabelled=POOL)


def test_the_threshold_is_set_and_saved_and_is_no_part_of_the_fingerprint():
    detector = detector_of("mug, stapler")
    fingerprint, everything = detector.fingerprint(), detector.detect(DESK, 0)
    detector.threshold = everything[len(everything) // 2].score
    assert 0 < len(detector.detect(DESK)) < len(everything)
    detector.save("bank.pt")
    for copy in (detector_of(bank="bank.pt"), pickle.loads(pickle.dumps(detector))):
        assert (copy.threshold, copy.fingerprint()) == (detector.threshold, fingerprint)
    command("detect", DESK, "--bank", "bank.pt", *ON_OWL)
    assert len(coco_rows("detections/detections.json")["1.png"]) == len(detector.detect(DESK))
    with pytest.raises(vocal.VocalError):
        detector.threshold = 1.5
    detector.add("nut")
    assert detector.fingerprint() != fingerprint


def test_prefetching_and_the_cache_change_no_result_and_a_camera_may_reuse_its_buffer():
    detector, photos = detector_of(bank="examples.pt"), [Image.open(DESK), Image.open(SHELF)]
    buffer = np.zeros((72, 96, 3), np.uint8)

    def camera():
        for photo in photos:
            buffer[:] = photo.convert("RGB")
            yield buffer

    streamed = list(detector.detect_many(camera(), 0.05, cache=False))
    for photo, found in zip(photos, streamed, strict=True):
        detector.prefetch(photo)
        assert_same(rows(found), rows(detector.detect(photo, 0.05)), rel=0.01)


def test_a_notebook_shows_the_drawing():
    found = detector_of(bank="names.pt").detect(DESK)
    assert any(getattr(found, f"_repr_{form}_", bool)() for form in ("png", "jpeg", "html"))


def test_adding_to_a_loaded_bank_is_as_if_all_had_been_given_at_once():
    Path("more.txt").write_text("nut: screw nut\n")
    first, more = {"examples": {"mug": (DESK, BOX)}}, {"negatives": {"mug": (DESK, OTHER_BOX)}}
    detector_of("mug", **first).save("bank.pt")
    loaded = detector_of(bank="bank.pt")
    loaded.add(vocabulary="more.txt", **more)
    at_once = detector_of("mug", vocabulary="more.txt", **first, **more)
    assert sorted(loaded.names) == sorted(at_once.names) == ["mug", "nut"]
    assert_same(found_in(loaded, SHELF), found_in(at_once, SHELF), rel=0.01)


def test_unlabelled_photos_teach_the_classes_without_examples():
    plain, taught = detector_of("mug, stapler"), detector_of("mug, stapler", unlabelled=POOL)
    assert found_in(plain) != found_in(taught)
    with pytest.raises(vocal.VocalError):
        plain.add(unlabelled=[DESK])
    plain.add(unlabelled=sorted(Path(POOL).iterdir(), key=lambda path: int(path.stem)))
    given = "--classes", "mug, stapler", "--unlabelled", POOL, *ON_OWL
    command("build", *given)
    command("detect", DESK, *given, "--threshold", "0")
    in_folder = coco_rows("detections/detections.json")["1.png"]
    for found in (found_in(plain), found_in(detector_of(bank="bank.pt")), in_folder):
        assert_same(found, found_in(taught), rel=0.01)


def test_refit_gives_another_detector_with_the_kept_classes():
    detector = detector_of(bank="examples.pt")
    before, seen = found_in(detector), []
    kept = {"mug": "beaker", "bolt": "bolt"}
    other = detector.refit([], [], kept, on_photo=lambda photo, tiles: seen.append(tiles), unlabelled=POOL)
    assert other.examples == {"beaker": detector.examples["mug"], "bolt": []}
    assert set(seen) == {1}
    assert found_in(detector) == before


def test_estimates_are_one_estimate_for_each_threshold():
    detector = detector_of(examples={"nut": [(f"{POOL}/{number}.png", BOX) for number in (1, 2, 4, 5, 7)]})
    lowest, highest = detector.estimates([0, 1])
    assert lowest["nut"]["objects"] == 5
    assert lowest["nut"]["recall"] >= highest["nut"]["recall"] == 0


def test_the_module_detects_as_the_library_does():
    detector = detector_of(bank="examples.pt")
    module, size = detector.as_module()
    assert size == (96, 72) and detector.as_module((64, 48))[1] == (64, 48)
    with torch.no_grad():
        boxes, scores, labels = module(torch.tensor(np.asarray(Image.open(DESK).convert("RGB"))))
    best = detector.detect(DESK, 0)[0]
    assert detector.names[labels[0]] == best.name
    assert float(scores[0]) == pytest.approx(best.score, abs=0.05)
    assert boxes[0].tolist() == pytest.approx(best.box, abs=2)


def test_an_earlier_bank_and_an_earlier_run_are_kept():
    for classes in ("mug", "stapler", "stapler"):
        command("build", "--classes", classes, *ON_OWL)
        command("detect", DESK, "--bank", "bank.pt", *ON_OWL)
    assert [vocal.Detector.names_in(bank) for bank in ("bank-earlier-1.pt", "bank.pt")] == [
        ["mug"],
        ["stapler"],
    ]
    assert [folder.name for folder in Path().glob("detections-*")] == ["detections-earlier-1"]
    assert read_json("detections-earlier-1/detections.json")["categories"][0]["name"] == "mug"


def test_the_exports_for_other_tools_add_up_in_one_folder():
    for form in ("coco", *TOOLS):
        command("detect", "album", *NAMED, "--format", form)
    count = len(read_json("detections/detections.json")["annotations"])
    splits = Path("detections/roboflow").glob("*/_annotations.coco.json")
    assert sum(len(read_json(split)["annotations"]) for split in splits) == count > 0
    tasks = read_json("detections/label-studio/tasks.json")
    assert sum(len(task["predictions"][0]["result"]) for task in tasks) == count
    assert "stapler" in Path("detections/label-studio/config.xml").read_text(encoding="utf-8")
    with zipfile.ZipFile("detections/cvat/dataset.zip") as zipped:
        splits = [json.loads(zipped.read(name)) for name in zipped.namelist() if name.endswith(".json")]
    assert sum(len(split["annotations"]) for split in splits) == count


def test_each_page_of_a_tiff_is_a_photo():
    Image.open(DESK).save("stack.tif", save_all=True, append_images=[Image.open(SHELF)])
    detector = detector_of(bank="names.pt")
    assert_same(found_in(detector, "stack.tif#2"), found_in(detector, SHELF))
    with pytest.raises(vocal.VocalError):
        detector.detect("stack.tif")
    command("detect", "stack.tif", *NAMED)
    assert files_in("detections/drawn") == {Path("stack.tif#1.jpg"), Path("stack.tif#2.jpg")}


def test_a_zip_file_is_scored_by_names_and_unlabelled_photos():
    objects = scenes.labelled(Path("labelled"), "coco", {"train": [1], "val": [7, 8]})
    shutil.make_archive("labelled", "zip", "labelled")
    command("evaluate", "labelled.zip", "--shots", "0", "--unlabelled", POOL, *ON_OWL)
    figures = read_json("evaluation/evaluation.json")
    assert figures["objects"] == len(objects["val"])
    assert figures["warnings"]  # some classes have no scored object


def test_labelme_and_cvat_labels_score_a_student():
    scenes.scenes(Path("labelled/train"), [1], "{}.png")
    Path("labelled/val").mkdir()
    shutil.copy(YARD, "labelled/val")
    shape = {"label": "clock", "shape_type": "rectangle", "points": [[120, 20], [230, 130]]}
    labelme = {"imagePath": "yard.png", "imageWidth": 400, "imageHeight": 300, "shapes": [shape]}
    scenes.write_json(Path("labelled/val/yard.json"), labelme)
    scenes.write_json(Path("labelled/train/1.json"), {"imagePath": "1.png", "shapes": []})
    Path("labelled/cvat.xml").write_text(
        '<annotations><version>1.1</version><image id="0" name="val/yard.png" width="400" height="300">'
        '<box label="part-7" xtl="255" ytl="170" xbr="346" ybr="261"/></image>'
        '<image id="1" name="train/1.png" width="96" height="72"/></annotations>'
    )
    for name, labels in (("clock", ["--format", "labelme"]), ("part-7", ["--annotations", "cvat.xml"])):
        command("evaluate", "labelled", *labels, "--bank", STUDENT)
        assert read_json("evaluation/evaluation.json")["classes"][name]["AP50"] == pytest.approx(100)
    assert Path("evaluation-earlier-1/evaluation.html").is_file()


def test_tracking_gives_each_object_one_id():
    frames = list(vocal.Detector(bank=STUDENT).track(write_pan("pan.mp4"), 0.3, every=2))
    assert [found.frame for found in frames] == [0, 2, 4, 6, 8]
    assert [found.time for found in frames] == pytest.approx([0, 0.08, 0.16, 0.24, 0.32])
    ball, crate = (
        {one.track_id for found in frames for one in found if one.name == name} - {None}
        for name in ("beach ball", "part-7")
    )
    assert len(ball) == len(crate) == 1 and ball != crate


def test_lines_and_zones_count_crossings_and_visits():
    regions = "--line", "142,150,142,300", "--zone", "250,150,399,150,399,299,250,299"
    command("detect", write_pan("pan.mp4"), "--bank", STUDENT, *regions, "--format", "csv")
    (crossing,) = pl.read_csv("detections/crossings.csv").filter(name="beach ball").to_dicts()
    (visit,) = pl.read_csv("detections/zones.csv").to_dicts()
    assert list(crossing) == ["video", "line", "frame", "time", "track_id", "name", "direction"]
    assert (crossing["line"], crossing["direction"]) == (1, "left_to_right")
    assert set(visit) >= {"video", "track_id", "entry_frame", "entry_time", "exit_time", "seconds"}
    assert (visit["zone"], visit["name"], visit["exit_frame"]) == (1, "part-7", None)
    assert set(pl.read_csv("detections/tracks/pan.mp4.csv").columns) >= {"track_id", *CORNERS}


def test_a_named_pipe_is_searched_live():
    os.mkfifo("pipe")
    with subprocess.Popen(["cp", write_pan("pan.ts"), "pipe"]) as camera:
        try:
            command("detect", "pipe", "--bank", STUDENT)
        finally:
            camera.kill()
    (tracks,) = Path("detections/tracks").iterdir()
    assert "beach ball" in pl.read_parquet(tracks)["name"]
    assert Path("detections/objects.csv").is_file()


def test_distilling_gives_a_student_that_needs_no_other_network():
    scenes.labelled(Path("labelled"), "coco", {"train": [1, 2]})
    detector_of([name for name, *_ in scenes.CLASSES]).save("bank.pt")
    options = "--labels", "labelled", "--steps", "1", "--device", "cpu", *ON_OWL
    command("distill", POOL, "--bank", "bank.pt", "--out", "fast.pt", *options)
    shutil.rmtree("networks")
    student = vocal.Detector(bank="fast.pt")
    assert student.names == vocal.Detector.names_in("bank.pt")
    assert student.detect(DESK).size == (96, 72)
    assert Image.open("fast-sheet.jpg").format == "JPEG"
    with pytest.raises(vocal.VocalError):
        student.add("nut")


def test_a_students_onnx_file_takes_a_photo_of_any_size():
    command("export", "--bank", STUDENT, "--out", "fast.onnx")
    session, student = onnxruntime.InferenceSession("fast.onnx"), vocal.Detector(bank=STUDENT)
    facts = {
        key: json.loads(session.get_modelmeta().custom_metadata_map[key]) for key in ("names", "threshold")
    }
    assert facts == {"names": student.names, "threshold": pytest.approx(student.threshold)}
    for size in ((400, 300), (520, 360)):
        photo = np.asarray(Image.open(YARD).resize(size))
        outputs = zip(*session.run(None, {"image": photo}), strict=True)
        found = [[student.names[i], score, *box] for box, score, i in outputs if score > student.threshold]
        assert_same(found, rows(student.detect(photo)), rel=0.01, pixels=0.1)


def test_a_teach_export_brings_back_every_answer_and_goes_to_other_tools():
    def said(answers):
        names = {entry["id"]: entry["name"] for entry in answers["classes"]}
        return {
            name: (photo["complete"], sorted((names[b["class"]], b["box"], b["yes"]) for b in photo["boxes"]))
            for name, photo in answers["photos"].items()
        }

    with teaching("album", "--labels", "album-taught/coco", "--project", "again", *ON_OWL) as page:
        assert said(page.answers()) == said(read_json("answers.json"))
        assert ["push-bike"] in [entry["synonyms"] for entry in page.answers()["classes"]]
        page("PUT", "photos/3/complete", {"complete": True})
        for tool in TOOLS:
            page("POST", f"export/{tool}")
    for tool, name in TOOLS.items():
        assert list(Path("again", tool).rglob(name))
