"""`vocal evaluate`: its figures against pycocotools, its examples, and its files."""

import json
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import vocal
from tests import scenes
from tests.evaluation.test_average_precision import noisy_results
from tests.formats.datasets import files
from tests.releases.running import command
from vocal.formats.datasets.examples import classes_of
from vocal.formats.datasets.own.find import read_for_scoring
from vocal.jobs.evaluate import evaluate_detector

KEYS = {"AP", "AP50", "precision", "recall", "F1", "boxes_per_object"}
SPLITS = {"train": range(1, 8), "valid": range(101, 104)}


@pytest.fixture
def evaluate(tmp_path, monkeypatch, owl_checkpoint):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        command("evaluate", *arguments, "--checkpoint", str(owl_checkpoint), "--out", "out")
        return json.loads(Path("out/evaluation.json").read_text())

    return run


@pytest.mark.parametrize("seed", [0, 1])
def test_the_figures_are_those_of_pycocotools(tmp_path, seed):
    scenes.labelled(tmp_path, "coco", {"train": [1], "valid": range(101, 119)})
    content = json.loads((path := tmp_path / "valid/labels/boxes.json").read_text())
    results = [r | {"score": r["score"] - i / 1e6} for i, r in enumerate(noisy_results(content, seed, 3))]
    content["annotations"] = [
        box | {"iscrowd": int(index % 7 == 0)}
        for index, box in enumerate(content["annotations"])
        if box["category_id"] != 1 and box["image_id"] != 103  # a class, and a photo, without an object
    ]
    scenes.write_json(path, content)
    dataset, names = (
        read_for_scoring(tmp_path, None, None, False),
        {c["id"]: c["name"] for c in scenes.CATEGORIES},
    )
    photos = [int(Path(photo).stem) for photo in dataset.images.filter("scored")["path"]]
    waiting = {False: iter(photos), True: iter(photos)}

    def detect(all_labels):
        image_id = next(waiting[all_labels])
        found = [
            (names[r["category_id"]], r["score"], *r["bbox"]) for r in results if r["image_id"] == image_id
        ]
        return [vocal.Detection(name, score, (x, y, x + w, y + h)) for name, score, x, y, w, h in found]

    planted = SimpleNamespace(
        names=[*names.values()][::-1],
        doubts=[],
        detect_many=lambda photos, _, all_labels: [detect(all_labels) for _ in photos],
        batch_size=4,
        threshold=0.1,
        thresholds=dict.fromkeys(names.values(), 0.4),
    )
    figures = evaluate_detector(planted, dataset).figures

    truth = COCO(path)
    judge = COCOeval(truth, truth.loadRes([{**r, "segmentation": []} for r in results]), "bbox")
    judge.evaluate()
    judge.accumulate()
    for wanted, found in [(list(names), figures), *(([i], figures["classes"][n]) for i, n in names.items())]:
        curves = judge.eval["precision"][:, :, [list(names).index(i) for i in wanted], 0, -1]
        cells = [c for c in judge.evalImgs if c and c["aRng"] == [0, 1e10] and c["category_id"] in wanted]
        counted = [(np.array(c["dtScores"]) > 0.4) & ~c["dtIgnore"][0].astype(bool) for c in cells]
        hits = sum((c["dtMatches"][0][kept] > 0).sum() for c, kept in zip(cells, counted, strict=True))
        boxes, objects = sum(map(sum, counted)), sum((c["gtIgnore"] == 0).sum() for c in cells)
        expected = {
            "AP": 100 * curves[curves >= 0].mean() if objects else None,
            "AP50": 100 * curves[0][curves[0] >= 0].mean() if objects else None,
            "precision": 100 * hits / boxes,
            "recall": 100 * hits / objects if objects else None,
            "F1": 200 * hits / (boxes + objects),
            "boxes_per_object": boxes / objects if objects else None,
        }
        assert {key: found[key] for key in KEYS} == pytest.approx(expected, abs=0.006)
    assert 0 < figures["precision"] < figures["recall"] < 100


@pytest.mark.parametrize("splits", [SPLITS, {"all": range(1, 11)}], ids=["split", "unsplit"])
def test_no_example_is_from_a_scored_photo_and_more_shots_extend_the_draw(tmp_path, splits):
    scenes.labelled(tmp_path, "yolo", splits)
    dataset = read_for_scoring(tmp_path, None, None, True)
    scored = set(dataset.images.filter("scored")["path"])

    def drawn(shots, seed=0):
        return [given.examples for given in classes_of(dataset, shots, seed)[0]]

    assert len(scored) == 3
    assert sum(map(len, drawn(None))) == 14
    assert not scored & {example.photo for examples in drawn(None) for example in examples}
    assert drawn(1) == [examples[:1] for examples in drawn(2)]
    assert [[e.box for e in listed] for listed in drawn(1)] != [
        [e.box for e in listed] for listed in drawn(1, 1)
    ]
    assert not any(drawn(0))


def test_examples_beat_names_and_a_bank_of_them_scores_the_same(evaluate, owl_checkpoint, capsys):
    scenes.labelled(Path("data"), "voc", SPLITS)
    named, shown = evaluate("data", "--shots", "0"), evaluate("data")
    assert shown["AP50"] > named["AP50"] + 20
    assert all(row.keys() >= KEYS for row in (shown, *shown["classes"].values()))
    assert (shown["photos"], shown["objects"], len(shown["classes"])) == (3, 6, 6)
    command("build", "--examples", "data", "--checkpoint", str(owl_checkpoint))
    assert evaluate("data", "--bank", "bank.pt") == shown
    assert "scored photos" not in capsys.readouterr().err


def test_a_bank_with_examples_from_the_scored_photos_is_named(evaluate, owl_checkpoint, capsys):
    scenes.labelled(Path("data"), "coco", {"all": range(1, 5)})
    command("build", "--examples", "data", "--checkpoint", str(owl_checkpoint))
    evaluate("data", "--bank", "bank.pt")
    assert "1 of the bank's examples are objects of the scored photos" in capsys.readouterr().err


def test_users_text_stays_text(evaluate, capsys):
    content = scenes.scenes(Path("<b>data"), range(1, 5), "<i>{}.png")
    content["categories"] = [
        c | {"name": f"<script>[/{c['name']}] {{{{ 7 }}}}"} for c in content["categories"]
    ]
    scenes.write_json(Path("<b>data/labels.json"), content)
    assert "<script>[/dog] {{ 7 }}" in evaluate("<b>data", "--shots", "1")["classes"]
    page = Path("out/evaluation.html").read_text()
    assert all(text in page for text in ("&lt;script&gt;[/dog] {{ 7 }}", "&lt;b&gt;data", "&lt;i&gt;"))
    assert not re.search("<script|<i>|<b>data", page)
    assert set(re.findall(r'(?:src|href)="(data:|.)', page)) == {"data:", "#"}
    assert "[/dog]" in capsys.readouterr().out


def test_an_evaluation_with_other_settings_moves_the_earlier_aside(evaluate, capsys):
    scenes.labelled(Path("data"), "coco", {"train": [1], "valid": [2]})
    earlier = evaluate("data", "--shots", "0")
    assert evaluate("data", "--shots", "0") == earlier != evaluate("data", "--shots", "1")
    assert capsys.readouterr().out.endswith("The earlier results are now in out-earlier-1\n")
    assert json.loads(Path("out-earlier-1/evaluation.json").read_text()) == earlier


@pytest.mark.parametrize("name", ["evaluation.json", "evaluation.html"])
def test_a_users_file_is_not_replaced(evaluate, name):
    scenes.labelled(Path("data"), "coco", SPLITS)
    Path("out").mkdir()
    Path("out", name).write_text("mine")
    with pytest.raises(AssertionError, match=f"{name}: not recorded as VOCAL's"):
        evaluate("data")
    assert {path.name: path.read_text() for path in Path("out").iterdir()} == {name: "mine"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "nowhere is not a folder"),
        (["data/train/images"], "holds no labels"),
        (["data/train/images/1.png"], "a dataset is a folder"),
        (["data", "--shots", "1", "--bank", "bank.pt"], "--shots or --bank, not both"),
        (["data", "--bank", "nowhere.pt"], "nowhere.pt: no such file"),
        (["data", "--bank", "bank.pt"], "the bank has none of the dataset's classes"),
        (["data", "--format", "voc"], "no annotations in the format voc"),
        (["data", "--bank", "bank.pt", "--bank", "nowhere.pt"], "nowhere.pt: no such file"),
        (["data", "--bank", "bank.pt", "--bank", "bank.pt", "--save", "x.pt"], "with one --bank"),
        (["data", "--threshold", "cat=0.5"], "no class 'cat'"),
        (["data", "--threshold", "50"], "from 0 to 1"),
        (["data", "--save", "data/valid/labels/boxes.json"], "not replaced"),
        (["one"], "no scored photo has a box"),
        (["both"], "several formats"),
        (["broken"], "boxes.json"),
    ],
)
def test_bad_input_is_named(evaluate, owl_checkpoint, arguments, message):
    for folder, form in (("data", "coco"), ("both", "coco"), ("both", "voc"), ("broken", "coco")):
        scenes.labelled(Path(folder), form, {"train": [1], "valid": [2]})
    scenes.labelled(Path("one"), "coco", {"all": [1]})
    Path("broken/valid/labels/boxes.json").write_text('{"images": [')
    vocal.Detector("mug", checkpoint=owl_checkpoint).save("bank.pt")
    with pytest.raises(AssertionError, match=f"error: .*{message}"):
        evaluate(*arguments)
    assert not Path("out").exists()


def test_format_chooses_among_the_labelling_tools_files_in_a_zip(evaluate, tmp_path):
    stems = ["train/1", "val/2"]
    labels = {f"{stem}.json": files.labelme(f"{stem}.png", {"label": "nut"}) for stem in stems}
    labels["tasks.json"] = json.dumps([files.task(f"{s}.png", files.annotation(files.REGION)) for s in stems])
    files.write(tmp_path / "set", files.photos(*(f"{stem}.png" for stem in stems)) | labels)
    zipped = shutil.make_archive("set", "zip", tmp_path / "set")
    for form, name in (("labelme", "nut"), ("label-studio", "bolt")):
        figures = evaluate(zipped, "--format", form)
        assert (list(figures["classes"]), figures["photos"], figures["objects"]) == ([name], 1, 1)
