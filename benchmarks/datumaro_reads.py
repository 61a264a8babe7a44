"""Whether Datumaro reads from an output folder's COCO and YOLO exports what its Parquet export holds.

Datumaro's pins conflict with VOCAL's, so this runs in an environment of its own and imports nothing of ours:
`python benchmarks/datumaro_reads.py FOLDER`, after `vocal detect` has written all three formats there.
"""

import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import datumaro
import numpy as np
from pyarrow import parquet
from pycocotools import mask as rle


def check(source: Path, form: str, expected: list[dict[str, Any]]) -> None:
    dataset = datumaro.Dataset.import_from(str(source), form)
    names = [label.name for label in dataset.categories()[datumaro.AnnotationType.label]]
    kind = datumaro.AnnotationType.mask if "mask" in expected[0] else datumaro.AnnotationType.bbox
    read = [(item, one) for item in dataset for one in item.annotations if one.type == kind]
    read.sort(key=lambda pair: (Path(pair[0].id).name, pair[1].id))
    for (item, one), row in zip(read, expected, strict=True):
        assert (Path(item.id).name, names[one.label]) == (Path(row["file_name"]).stem, row["name"])
        size = [row["height"], row["width"]]
        assert list(item.media.size) == size
        if "mask" in row:
            np.testing.assert_array_equal(one.image, rle.decode({"size": size, "counts": row["mask"]}))
        else:
            np.testing.assert_allclose(one.points, [row[key] for key in ("x1", "y1", "x2", "y2")], atol=0.02)
    print(
        f"Datumaro {datumaro.__version__}, {form}: {len(dataset)} photos, {len(read)} of {kind.name}, equal"
    )


def main(folder: Path) -> None:
    rows = parquet.read_table(folder / "detections.parquet").to_pylist()
    rows.sort(key=lambda row: Path(row["file_name"]).stem)
    with tempfile.TemporaryDirectory() as coco:  # unlike CVAT's fork, it takes COCO's own layout alone
        Path(coco, "annotations").mkdir()
        Path(coco, "annotations/instances_default.json").symlink_to(folder.absolute() / "detections.json")
        shutil.copytree(folder / "images", Path(coco, "images"))
        check(Path(coco), "coco_instances", rows)
    if "mask" not in rows[0]:  # it has no reader for YOLO's outlines
        check(folder, "yolo", rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
