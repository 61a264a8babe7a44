"""`Detector.detect` on 640-pixel photos that it has not seen, beside plain `transformers` DETR."""

from collections.abc import Callable
from statistics import median
from typing import Annotated
from unittest.mock import patch

import torch
import typer
from PIL import Image

from benchmarks.uncached import uncached_seconds, unseen_photo
from vocal.detector import Detector
from vocal.formats.datasets.sources import load_dataset
from vocal.formats.datasets.tables import photo_of
from vocal.language.common_nouns import common_nouns
from vocal.params import RegionParams
from vocal.support.pretrained import load_pretrained
from vocal.support.runtime import best_device

_PHOTOS = 6


def plain_detr(resize: bool) -> Callable[[Image.Image], object]:
    model = load_pretrained("AutoModelForObjectDetection", RegionParams().model).to(best_device())
    processor = load_pretrained("AutoImageProcessor", RegionParams().model)

    @torch.no_grad()
    def detect(photo: Image.Image) -> object:
        batch = processor(images=photo, do_resize=resize, return_tensors="pt").to(best_device())
        return processor.post_process_object_detection(model(**batch))[0]["boxes"].tolist()

    return detect


def main(
    bfloat16: Annotated[bool, typer.Option(help="Off, VOCAL runs as on a processor that lacks it.")] = True,
) -> None:
    if not bfloat16:
        patch("torch.cpu._is_avx512_bf16_supported", return_value=False).start()
    rows = load_dataset("sample", None).images.head(1 + _PHOTOS).rows(named=True)
    nouns = common_nouns()
    names = [f"{size} {noun}" for size in ("small", "large", "old") for noun in nouns][:1203]
    work = {
        "VOCAL, 80 classes": Detector(nouns[:80]).detect,
        "VOCAL, 1,203 classes": Detector(names).detect,
        "VOCAL, 80 classes with examples": Detector(
            nouns[:80], examples={nouns[0]: photo_of(rows[0])}
        ).detect,
        "DETR at 640 x 480": plain_detr(resize=False),
        "DETR at 1066 x 800, its default and VOCAL's": plain_detr(resize=True),
    }
    times: dict[str, list[float]] = {title: [] for title in work}
    for row in rows:
        for title, detect in work.items():
            times[title].append(uncached_seconds(detect, unseen_photo(row)))
    typical = {title: median(seconds[1:]) for title, seconds in times.items()}  # the first loads the networks
    for title, seconds in typical.items():
        print(f"{title}: {seconds:.2f} s; the first takes {typical['VOCAL, 80 classes'] / seconds:.2f} times")


if __name__ == "__main__":
    typer.run(main)
