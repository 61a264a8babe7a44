"""Each class's average precision, under COCO's rules or LVIS's federated ones."""

import json
from typing import Any, Literal

import numpy as np
import polars as pl
from hotcoco import COCO, COCOeval

Shape = Literal["box", "mask"]

CLASS_AP = pl.Schema({"class_id": pl.Int64(), "AP": pl.Float64(), "AP50": pl.Float64(), "AP75": pl.Float64()})
_LVIS_DETECTIONS_PER_PHOTO = 300
_COCO_DETECTIONS_PER_PHOTO_AND_CLASS = 100
_PAIR = ["image_id", "class_id"]
_XYWH = [pl.col("x1"), pl.col("y1"), pl.col("x2") - pl.col("x1"), pl.col("y2") - pl.col("y1")]


class Scorer:
    """Holds one dataset's truth, and scores any number of detection tables against it.

    The rules are LVIS's if the photos list absent classes, and COCO's otherwise.
    """

    def __init__(
        self,
        images: pl.DataFrame,
        boxes: pl.DataFrame,
        class_ids: list[int],
        shape: Shape,
        limit: int = _COCO_DETECTIONS_PER_PHOTO_AND_CLASS,
    ) -> None:
        self._limit = limit
        self._shape, self._class_ids = shape, sorted(class_ids)
        self._images = images.select("image_id", "width", "height")
        self._federated = images["absent_classes"].is_not_null().any()
        boxes = boxes.join(images, on="image_id", how="semi", maintain_order="left")
        absent = images.select("image_id", class_id="absent_classes").explode("class_id", empty_as_null=False)
        self._verified = pl.concat([boxes.select(_PAIR), absent]).unique()
        photos = images.select(
            "width",
            "height",
            id="image_id",
            neg_category_ids=pl.col("absent_classes").fill_null([]),
            not_exhaustive_category_ids=pl.col("partly_labelled_classes").fill_null([]),
        )
        outlines = [json.loads(text or "[]") for text in boxes["segmentation"]] if shape == "mask" else None
        self._truth = COCO.from_arrays(
            photos.to_dicts(),
            [{"id": class_id, "name": str(class_id)} for class_id in self._class_ids],
            boxes["image_id"].to_numpy(),
            boxes["class_id"].to_numpy(),
            boxes.select(_XYWH).to_numpy(order="c"),
            area=boxes["area"].to_numpy(),
            iscrowd=boxes["crowd"].to_numpy(),
            segmentation=outlines,
        )

    def score(self, detections: pl.LazyFrame) -> pl.DataFrame:
        """A `CLASS_AP` table, in percent, with a row for each class that has a box to find."""
        evaluation = COCOeval(
            self._truth,
            self._results(detections),
            "segm" if self._shape == "mask" else "bbox",
            lvis_style=self._federated,
        )
        settings = evaluation.params
        settings.area_rng, settings.area_rng_lbl = [[0, 1e10]], ["all"]
        settings.max_dets = [_LVIS_DETECTIONS_PER_PHOTO if self._federated else self._limit]
        evaluation.evaluate()
        evaluation.accumulate()
        accumulated: Any = evaluation.eval
        by_threshold = 100 * np.asarray(accumulated["precision"])[..., 0, 0].mean(1)  # (10, C)
        columns = [list(settings.cat_ids), by_threshold.mean(0), by_threshold[0], by_threshold[5]]
        return pl.DataFrame(columns, schema=CLASS_AP, orient="col").filter(pl.col("AP") >= 0)

    def _results(self, detections: pl.LazyFrame) -> Any:
        detections = detections.join(self._images.lazy(), on="image_id", maintain_order="left")
        if self._federated:
            # The evaluator would drop these too, but only after building millions of records.
            rank = pl.col("score").rank("ordinal", descending=True).over("image_id")
            detections = detections.filter(rank <= _LVIS_DETECTIONS_PER_PHOTO).join(
                self._verified.lazy(), on=_PAIR, how="semi", maintain_order="left"
            )
        numbers = [column.cast(pl.Float64) for column in [pl.col("image_id"), *_XYWH]]
        numbers += [pl.col("score", "class_id").cast(pl.Float64)]
        if self._shape == "box":
            return self._truth.load_res(detections.select(numbers).collect().to_numpy(order="c"))
        table = detections.collect()
        masks: list[Any] = table.select(size=pl.concat_list("height", "width"), counts="mask").to_dicts()
        return self._truth.load_res(table.select(numbers).to_numpy(order="c"), segmentation=masks)
