"""No random split parts near-identical photos."""

from pathlib import Path

from tests import scenes
from tests.formats.datasets.test_near_identical import saved, view
from vocal.formats.datasets.own.find import read_for_scoring
from vocal.training.plan import plan_for
from vocal.training.sources import dataset_labels


def test_bursts_stay_whole_in_scoring_and_in_training(tmp_path):
    paths = saved(tmp_path, {f"{burst}-{i}.jpg": view(burst, 2 * i) for burst in range(10) for i in range(3)})
    images = [{"id": i, "file_name": path.name, "width": 320, "height": 240} for i, path in enumerate(paths)]
    boxes = [
        {"id": i, "image_id": i // 4, "category_id": 1, "bbox": [50 * (i % 4), 0, 40, 40]} for i in range(120)
    ]
    content = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "nut"}]}
    scenes.write_json(tmp_path / "labels.json", content)

    scored = read_for_scoring(tmp_path, None, None, True).images.filter("scored")["path"]
    held = [one.path for one in plan_for("small", dataset_labels(tmp_path), [], True, 1).held_out]
    for side, bursts in ((scored, 3), (held, 2)):
        assert (len(side), len({Path(path).name[0] for path in side})) == (3 * bursts, bursts)
