import pytest

from tests.formats.datasets.files import write
from vocal.formats.datasets.own.find import find_dataset
from vocal.formats.datasets.own.read import read_own_dataset
from vocal.formats.datasets.tables import CORNERS


@pytest.fixture
def read(tmp_path, capsys):
    """Writes the files and reads them. The warnings must hold `warning`, or else there must be none."""

    def written(files, warning="", given="", annotations=None):
        write(tmp_path, files)
        dataset = read_own_dataset(find_dataset(tmp_path / given, None, annotations), 0)
        said = capsys.readouterr().err
        assert warning in said if warning else not said
        names = {i: p.removeprefix(f"{tmp_path}/") for i, p in dataset.images["image_id", "path"].rows()}
        written.classes = [entry.name for entry in dataset.vocabulary]
        written.crowds = dataset.boxes["crowd"].to_list()
        written.sides = [
            {names[i] for i in dataset.images.filter(s)["image_id"]} for s in ("train", "scored")
        ]
        boxes = {name: [] for name in names.values()}
        for image_id, class_id, *corners in dataset.boxes["image_id", "class_id", *CORNERS].rows():
            boxes[names[image_id]].append((written.classes[class_id], *map(round, corners)))
        return boxes

    return written
