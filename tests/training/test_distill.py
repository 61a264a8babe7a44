"""`vocal distill` with the real student. The teacher is a stand-in that finds coloured squares."""

import json
import pickle
import random
import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from torchvision.ops import box_iou

import vocal
from benchmarks.runtimes import in_python, pixels_apart
from tests import scenes
from tests.clips import COLOURS, SIDE, SIZE, ColourDetector, crossing, squares, write_clip
from tests.releases.running import command
from vocal.detectors.trained import windows
from vocal.detectors.trained.file import TrainedDetector
from vocal.formats.answered import Answered
from vocal.jobs.onnx_model import export_onnx
from vocal.jobs.resume_file import resume_file
from vocal.jobs.search import Search
from vocal.training import crops, fit, jobs, loop, plan, report, run
from vocal.training import teacher as teaching
from vocal.training.crops import Crops
from vocal.training.labels import Role
from vocal.training.mirroring import may_mirror
from vocal.training.self_training import with_agreed
from vocal.training.sources import Source, dataset_labels, under_names


class Teacher(ColourDetector):
    searched, tiles, doubts = 0, 1, ()

    @staticmethod
    def names_in(_):
        return list(COLOURS)

    def detect(self, *given, **options):
        Teacher.searched += 1
        return super().detect(*given, **options)


def scene(seed):
    rng = random.Random(seed)
    placed = [
        (name, rng.randrange(80 * i, 80 * i + 64), rng.randrange(80))
        for i, name in enumerate(rng.sample(list(COLOURS), 2))
    ]
    return Image.fromarray(squares(*placed)), placed


def write_photos(count):
    Path("photos").mkdir(exist_ok=True)
    for seed in range(count):
        scene(seed)[0].save(f"photos/{seed}.png")
    return sorted(Path("photos").iterdir())


def distill(*options):
    command("distill", "photos", "--bank=teacher.pt", *options)


def labelled(sources, folder, teacher=Teacher, **options):
    with resume_file(folder) as done:
        own = teaching.Teacher(Search(teacher()), done, folder, **options)
        return own.labelled(own.searched(sources))


def use_stand_in(patch, folder):
    patch.chdir(folder)
    patch.setattr(jobs, "Detector", Teacher)
    patch.setattr(fit, "BATCH", 4)
    patch.setattr(report, "_MOST_TIMINGS", 0)
    Path("teacher.pt").touch()


@pytest.fixture(autouse=True)
def folder(monkeypatch, tmp_path):
    use_stand_in(monkeypatch, tmp_path)


@pytest.fixture(scope="module")
def student(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        use_stand_in(patch, folder := tmp_path_factory.mktemp("student"))
        patch.setenv("VOCAL_CACHE", str(folder / "cache"))
        write_photos(24)
        distill(str(write_clip("clip.mp4", crossing())), "--steps=80")
    return folder / "fast.pt"


def test_the_student_finds_and_names_the_objects_of_new_photos(student):
    detector = vocal.Detector(bank=student)
    for photo, placed in map(scene, range(100, 105)):
        found = sorted(detector.detect(photo), key=lambda one: one.box)
        assert [one.name for one in found] == [name for name, *_ in placed]
        wanted = torch.tensor([(x, y, x + SIDE, y + SIDE) for _, x, y in placed])
        assert box_iou(wanted, torch.tensor([one.box for one in found])).diag().min() > 0.5
    assert pickle.loads(pickle.dumps(detector)).detect(photo) == detector.detect(photo)
    assert Image.open(student.with_name("fast-sheet.jpg")).size[0] > 400


def test_a_student_takes_no_new_class(student):
    with pytest.raises(vocal.VocalError, match="cannot take new classes"):
        vocal.Detector(bank=student).add("cat")


def crowd(rows, columns):
    photo = Image.new("RGB", (columns * SIZE[0], rows * SIZE[1]))
    placed = []
    for place in range(rows * columns):
        part, objects = scene(200 + place)
        photo.paste(part, (left := place % columns * SIZE[0], top := place // columns * SIZE[1]))
        placed += [(name, left + x, top + y) for name, x, y in objects]
    return photo, placed


def test_a_large_photo_is_searched_in_windows_and_each_object_is_found_once(student, monkeypatch):
    trained, (photo, placed) = TrainedDetector.load(student), crowd(4, 4)
    replace(trained, side=4 * trained.side, usual_photo=photo.size).save(Path("wide.pt"))
    monkeypatch.setattr(windows, "_WINDOW", 700)
    found = vocal.Detector(bank="wide.pt").detect(photo)
    assert 4 * trained.side > windows.MOST_WHOLE and len(found) == len(placed)
    wanted = torch.tensor([(x, y, x + SIDE, y + SIDE) for _, x, y in placed])
    overlaps, rows = box_iou(wanted, torch.tensor([one.box for one in found])).max(1)
    assert overlaps.min() > 0.5 and [found[row].name for row in rows] == [name for name, *_ in placed]


def test_yolos_layout_gives_the_librarys_boxes_in_each_runtime_and_as_a_detector(student):
    trained = replace(TrainedDetector.load(student), overlaps=[(0, 1, False)], thresholds={"red": 0.05})
    trained.save(Path("own.pt"))
    crowd(2, 2)[0].resize((200, 120)).save("photo.jpg", quality=95)
    command("export", "--bank=own.pt", "--layout=yolo", "--size=200x120")
    session, detector = onnxruntime.InferenceSession("model.onnx"), vocal.Detector(bank="own.pt")
    assert [session.get_inputs()[0].shape, session.get_outputs()[0].shape[:2]] == [[1, 3, 120, 200], [1, 6]]
    assert json.loads(Path("model.onnx.json").read_bytes())["thresholds"] == detector.thresholds
    expected = detector.detect("photo.jpg")
    for runtime in ("onnxruntime", "cv2"):
        assert pixels_apart(in_python(Path(), runtime), expected) < 0.1
    exported = pickle.loads(pickle.dumps(vocal.Detector(bank="model.onnx")))
    lines = [" ".join(map(str, (one.name, one.score, *one.box))) for one in exported.detect("photo.jpg")]
    assert pixels_apart(lines, expected) < 0.1
    wide = Image.new("RGB", (400, 200))  # of another size and shape
    wide.paste(scene(100)[0].resize((333, 200)))
    for one, (name, x, y) in zip(
        sorted(exported.detect(wide, 0.3), key=lambda d: d.box), scene(100)[1], strict=True
    ):
        assert (one.name, one.box[:2]) == (name, pytest.approx((x * 333 / 160, y * 333 / 160), abs=8))
    with pytest.raises(vocal.VocalError, match="is an export"):
        exported.save("again.pt")
    Path("cut.onnx").write_bytes(Path("model.onnx").read_bytes()[:9000])
    with pytest.raises(vocal.VocalError, match="damaged"):
        vocal.Detector(bank="cut.onnx")


def test_int8_is_calibrated_on_photos_and_tells_its_loss(student):
    write_photos(6)
    made = export_onnx(student, None, Path("int8.onnx"), None, "yolo", Path("photos"))
    assert Path("int8.onnx").stat().st_size < 5 * 10**6
    assert float(re.findall(r"On 3 other photos, int8 has an AP50 of ([\d.]+)", made.loss)[0]) > 90
    photo, placed = scene(100)
    assert vocal.Detector(bank="int8.onnx").detect(photo).counts() == {name: 1 for name, *_ in placed}


def test_its_onnx_file_is_small_and_gives_the_same_boxes_at_any_size(student):
    command("export", f"--bank={student}", "--out=fast.onnx")
    assert Path("fast.onnx").stat().st_size < 15 * 10**6
    session, detector = onnxruntime.InferenceSession("fast.onnx"), vocal.Detector(bank=student)
    for size in ((160, 96), (333, 201), (90, 140), (1, 1)):
        photo = scene(100)[0].resize(size)
        boxes, scores, labels = session.run(None, {"image": np.asarray(photo)})
        expected = detector.detect(photo, 0.1)
        assert expected or size == (1, 1)
        assert [detector.names[label] for label in labels[scores > 0.1]] == [one.name for one in expected]
        np.testing.assert_allclose(
            boxes[scores > 0.1], np.reshape([one.box for one in expected], (-1, 4)), atol=0.01
        )


def test_an_interrupted_run_labels_no_photo_again_and_ends_with_the_same_student(monkeypatch, capsys):
    write_photos(10)
    monkeypatch.setattr(run, "may_mirror", lambda *_: True)
    distill("--steps=4", "--out=whole.pt")
    assert "Agreement with the teacher, which is not accuracy" in capsys.readouterr().out
    batch, Teacher.searched = Crops.batch, 0
    monkeypatch.setenv("VOCAL_CACHE", "another-cache")
    monkeypatch.setattr(report, "milliseconds", lambda *_: 0)
    monkeypatch.setattr(loop, "_SAVE_SECONDS", 0)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Crops, "batch", lambda self, size, step: 1 / (2 - step) and batch(self, size, step))
        distill("--steps=4")
    assert Teacher.searched == 10
    distill("--steps=4")
    assert "Resuming at step 2" in capsys.readouterr().out
    assert Teacher.searched == 11  # the held-out photo again, for its faint boxes
    assert vocal.Detector(bank="fast.pt").fingerprint() == vocal.Detector(bank="whole.pt").fingerprint()


def test_too_little_to_learn_from_is_said_before_training(monkeypatch, capsys):
    monkeypatch.setattr(run, "Network", lambda *_, **__: 1 / 0)
    write_photos(9)
    with pytest.raises(AssertionError, match="there are 9 photos and frames"):
        distill()
    for path in write_photos(12):
        Image.fromarray(squares()).save(path)
    with pytest.raises(AssertionError, match="the teacher finds no object"):
        distill()
    write_photos(3)
    with pytest.raises(ZeroDivisionError):
        distill()
    assert "finds few objects of red" in capsys.readouterr().err


def test_answers_overrule_the_teacher(tmp_path):
    (path,), (_, ((name, x, y), (other, *_))) = write_photos(1), scene(0)
    box = x, y, x + SIDE, y + SIDE

    def known(answers, taught=True, **options):
        (photo,) = labelled([Source(path, None, 1, SIZE, answers, taught=taught)], tmp_path, **options)
        rows = zip(*(part.tolist() for part in list(vars(photo.boxes).values())[1:]), strict=True)
        return sorted((list(COLOURS)[i], Role(role).name, weight == 1) for i, role, weight in rows), photo

    found, given = ("OBJECT", False), ("OBJECT", True)
    assert known(Answered())[0] == sorted([(name, *found), (other, *found)])
    assert known(Answered(denied=[(name, box)]))[0] == sorted([(name, "REFUSED", True), (other, *found)])
    assert known(Answered([(other, box)]))[0] == [(other, *found), (other, *given)]
    assert known(Answered([(name, box)], [], set(COLOURS), True))[0] == [(name, *given)]

    # In `vocal train`, what the bank finds beside the user's boxes is neither an object nor background.
    rows, photo = known(Answered([(name, box)]), taught=False)
    assert rows == sorted([(name, *given), (other, "IGNORED", False)])
    assert photo.background < 1 and not photo.closed
    rows, _ = known(Answered([(name, box)]), False, unboxed={other})
    assert rows == sorted([(name, *given), (other, *found)])


@pytest.mark.parametrize("each", [1, 2])
def test_background_counts_for_more_only_where_the_teacher_finds_few_unboxed_objects(tmp_path, each):
    sources = []
    for seed, path in enumerate(f"photos/{seed}.png" for seed in range(len(write_photos(24)))):
        boxes = [(name, (x, y, x + SIDE, y + SIDE)) for name, x, y in scene(seed)[1][:each]]
        sources.append(Source(Path(path), None, 1, SIZE, Answered(boxes), taught=False))
    weights = {photo.background for photo in labelled(sources, tmp_path)}
    assert all((0.5 < weight < 1) == (each == 2) for weight in weights) and len(weights) == 1
    assert labelled(sources[:3], tmp_path)[0].background <= 0.5  # too few to tell


def test_held_out_photos_are_learnt_last_as_fully_boxed_as_the_rest(monkeypatch):
    examples, seen = {name: [] for name in COLOURS}, []
    for seed in range(len(write_photos(50))):
        for name, x, y in scene(seed)[1]:
            examples[name].append((f"photos/{seed}.png", (x, y, x + SIDE, y + SIDE)))
    monkeypatch.setattr(plan, "steps_for", lambda *_: 5)
    monkeypatch.setattr(teaching, "_MANY_BOXES", 20)  # more than the held-out photos have
    monkeypatch.setattr(run, "Crops", lambda photos, *rest: seen.append(photos) or Crops(photos, *rest))
    assert "learnt from those photos too" in vocal.train(examples=examples, size="nano").summary
    assert len(seen[0]) < len(seen[-1]) == 50
    assert {photo.background for photo in seen[-1]} == {seen[0][0].background}


@pytest.mark.parametrize("finds", [True, False])
def test_an_unboxed_object_is_learnt_once_the_network_finds_it_too(monkeypatch, finds):
    examples, seen = {name: [] for name in COLOURS}, []
    for seed in range(len(write_photos(6))):
        name, x, y = scene(seed)[1][0]
        examples[name].append((f"photos/{seed}.png", (x, y, x + SIDE, y + SIDE)))
    monkeypatch.setattr(plan, "steps_for", lambda *_: 3)
    monkeypatch.setattr(run, "Crops", lambda photos, *rest: seen.append(photos) or Crops(photos, *rest))
    young = SimpleNamespace(detect_many=Teacher().detect_many if finds else lambda *_, **__: iter([[]]))
    monkeypatch.setattr(run, "with_agreed", lambda *given: with_agreed(*given[:2], young, given[3]))
    vocal.train(examples=examples, size="nano")
    counts = [[len(photo.boxes.objects.classes) for photo in photos] for photos in seen]
    assert counts[1:] == [[1] * 6, [1 + finds] * 6]


def test_two_sizes_train_side_by_side_and_the_same_run_twice_is_refused(monkeypatch):
    write_photos(10)
    trained = run.Run._trained

    def meanwhile(*_):
        monkeypatch.setattr(run.Run, "_trained", lambda *_: 1 / 0)
        with pytest.raises(AssertionError, match="in use by another `vocal train`"):
            distill("--steps=1", "--out=same.pt")
        with pytest.raises(ZeroDivisionError):
            distill("--steps=1", "--size=small", "--out=small.pt")
        return trained(*_)

    monkeypatch.setattr(run.Run, "_trained", meanwhile)
    distill("--steps=1")
    assert Path("fast.pt").exists()


def test_weights_of_another_network_are_named(student):
    trained = TrainedDetector.load(student)
    replace(trained, weights=dict(list(trained.weights.items())[1:])).save(Path("other.pt"))
    with pytest.raises(vocal.VocalError, match="weights do not fit mobilenetv3"):
        vocal.Detector(bank="other.pt")


def test_a_datasets_boxed_photos_are_answers_under_the_banks_names_and_not_complete(tmp_path, capsys):
    expected = scenes.labelled(tmp_path / "set", "coco", {"train": [1, 2], "valid": [3]})["train"]
    labels = dataset_labels(tmp_path / "set")
    sources = under_names(labels.training, [expected[0][1].upper()])
    assert ([one.answers.complete for one in sources], len(labels.validation)) == ([False, False], 1)
    assert {name for one in sources for name, _ in one.answers.confirmed} == {expected[0][1].upper()}
    assert "the bank lacks" in capsys.readouterr().err


def test_a_crops_boxes_lie_on_its_objects(tmp_path, monkeypatch):
    for name in ("_COLOUR", "_TINT"):  # the objects are known by their colours
        monkeypatch.setattr(crops, name, 0)
    batch = Crops(labelled(list(map(Source, write_photos(6))), tmp_path), 2, 320, 224, True).batch(30, 0)
    for place, crop in enumerate(batch.pixels):
        unexplained, boxes = (crop[:2] - crop[2]).amax(0) > 100, batch.boxes[torch.tensor(place)]
        for left, top, right, bottom in boxes.corners.round().int().tolist():
            unexplained[max(0, top - 2) : bottom + 2, max(0, left - 2) : right + 2] = False
        assert not unexplained.any()
        for box, class_id in zip(boxes.objects.corners.round().int(), boxes.objects.classes, strict=True):
            inside = crop[:, box[1] : box[3], box[0] : box[2]].mean((1, 2))
            assert inside.argmax() == class_id and inside.max() > 190
    assert len(batch.boxes.objects.classes) > 30


class SidedTeacher(Teacher):
    """It names a square by the half of the photo that it is in."""

    def detect(self, photo, *given, **options):
        found, (left, right, *_) = super().detect(photo, *given, **options), COLOURS
        return [replace(one, name=left if one.box[0] + one.box[2] < photo.width else right) for one in found]


@pytest.mark.parametrize(("teacher", "expected"), [(Teacher, True), (SidedTeacher, False)])
def test_photos_are_not_mirrored_if_that_swaps_two_classes(tmp_path, teacher, expected):
    assert may_mirror(labelled(list(map(Source, write_photos(6))), tmp_path, teacher), teacher()) is expected


def test_photos_are_not_mirrored_if_a_name_has_a_side():
    (teacher := Teacher()).names = ["Left_arrow"]
    assert not may_mirror([], teacher)
