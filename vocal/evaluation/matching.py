"""Which detections are right, and which objects are found, at IoU 0.5."""

import polars as pl
import torch
from torchvision.ops import box_area, box_iou

from vocal.formats.datasets.corners import corners
from vocal.formats.datasets.tables import rows_by_image

_MATCH_IOU = 0.5


def matched(detections: pl.DataFrame, truth: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The detections with `hit` and `really`, and the objects with `found`, by COCO's rules.

    The best detection takes an object first. One in a crowd of its class is neither right nor wrong, and is
    dropped. `really` is the class of the object under a wrong label, or null.
    """
    detections = detections.sort("score", descending=True, maintain_order=True).with_row_index("row")
    truth = truth.with_row_index("row")
    hit, excused, found = [False] * len(detections), [False] * len(detections), [False] * len(truth)
    really: list[int | None] = [None] * len(detections)
    objects_in = dict(rows_by_image(truth))
    for image_id, rows in rows_by_image(detections):
        if (objects := objects_in.get(image_id)) is None:
            continue
        boxes, others, crowd = corners(rows), corners(objects), torch.tensor(objects["crowd"].to_list())
        overlaps, areas = box_iou(boxes, others), box_area(boxes)[:, None]
        inside = overlaps * (areas + box_area(others)) / (1 + overlaps) / areas
        classes, free = torch.tensor(objects["class_id"].to_list()), ~crowd
        for (row, class_id), overlap, share in zip(
            rows["row", "class_id"].rows(), overlaps, inside, strict=True
        ):
            own = classes == class_id
            if (best := (overlap * (own & free)).max(0)).values >= _MATCH_IOU:
                hit[row] = found[objects["row"][int(best.indices)]] = True
                free[best.indices] = False
            elif (share[own & crowd] >= _MATCH_IOU).any():
                excused[row] = True
            elif (best := (overlap * (~own & ~crowd)).max(0)).values >= _MATCH_IOU:
                really[row] = int(classes[best.indices])
    judged = detections.with_columns(
        hit=pl.Series(hit, dtype=pl.Boolean), really=pl.Series(really, dtype=pl.Int64)
    )
    objects = truth.with_columns(found=pl.Series(found, dtype=pl.Boolean))
    return judged.filter(~pl.Series(excused, dtype=pl.Boolean)).drop("row"), objects.filter(
        ~pl.col("crowd")
    ).drop("row")
