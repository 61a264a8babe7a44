"""An overfitting check: train a detector on a few dozen photos of coco-mini and score those same photos.

It shows that the detector learns. It says nothing about accuracy on new photos.
"""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

import polars as pl
import torch
import typer

from vocal.bank.bank import Bank, Classifier
from vocal.classes import class_ids
from vocal.detectors.curriculum import Curriculum
from vocal.detectors.detect_all import detect
from vocal.detectors.detectron.baron.batches import captioned_images
from vocal.detectors.detectron.baron.detector import BaronModel
from vocal.detectors.detectron.baron.losses import Tagged, embed_bags
from vocal.detectors.detectron.baron.train import train_baron
from vocal.detectors.detectron.centernet2.detector import CenterNet2Model
from vocal.detectors.detectron.centernet2.train import train_centernet2
from vocal.detectors.detectron.views import fitted
from vocal.detectors.model import Model
from vocal.detectors.predictor import Predictor
from vocal.encoders.build import build_encoder
from vocal.encoders.protocol import TextEncoder
from vocal.encoders.word_reader import WordReader
from vocal.evaluation.average_precision import Scorer
from vocal.formats.datasets.sources import load_dataset
from vocal.formats.datasets.split import Split, split_boxes
from vocal.formats.datasets.tables import photo_of
from vocal.language.prompts import name_prompts, vild_prompts
from vocal.params import BaronParams, CenterNet2Params, DetectorParams, DetectParams, EncoderParams, Params
from vocal.support.runtime import Runtime

_MIN_SIDE = 40  # pixels in the photo; at the size used here, a smaller object covers about two cells


def few_photos(root: Path, count: int) -> Split:
    """The first captioned training photos that have base boxes, none of them tiny or a crowd."""
    split = split_boxes(load_dataset("coco-mini", root), 5, 0)
    side = pl.min_horizontal(pl.col("x2") - pl.col("x1"), pl.col("y2") - pl.col("y1"))
    usable = split.training_boxes.filter(((side >= _MIN_SIDE) & ~pl.col("crowd")).all().over("image_id"))
    images = split.images.join(usable, on="image_id", how="semi").join(
        split.captions, on="image_id", how="semi"
    )
    images = images.sort("image_id").head(count)
    boxes, captions = (
        table.join(images, on="image_id", how="semi", maintain_order="left")
        for table in (usable, split.captions)
    )
    shown = sorted(set(boxes["class_id"]))
    boxes = boxes.with_columns(pl.col("class_id").replace_strict(shown, list(range(len(shown)))))
    return Split([split.vocabulary[i] for i in shown], images, captions, boxes.clear(), boxes, boxes)


def accuracy(detector: Model, classifier: Classifier, split: Split) -> dict[str, float]:
    ids = class_ids(split.vocabulary)
    bank = Bank(detector.info.identity, list(map(str, ids)), {"multimodal": classifier}, [], 0.0, [])
    predictors = {"name": Predictor(detector, bank, split_long=False)}
    parts = detect(predictors, split.images, ids, DetectParams(), ["name"] * detector.info.has_masks)
    found = pl.concat(part["name"] for part in parts).lazy()
    figures: dict[str, float] = {}
    shapes: list[Literal["box", "mask"]] = ["box", "mask"] if detector.info.has_masks else ["box"]
    for shape in shapes:
        scores = Scorer(split.images, split.scored_boxes, ids, shape).score(found)
        figures |= {f"{shape} {key}": round(scores[key].to_numpy().mean(), 1) for key in ("AP", "AP50")}
    return figures


def by_name(encoder: TextEncoder, prompts_for: Callable[[str], list[str]], split: Split) -> Curriculum:
    text = torch.stack([encoder.embed_texts(prompts_for(entry.name)).mean(0) for entry in split.vocabulary])
    classifier = Classifier(text, torch.zeros_like(text))
    return Curriculum(encoder.identity, classifier, classifier)


def centernet2(split: Split, steps: int) -> dict[str, float]:
    settings = CenterNet2Params(
        backbone="resnet18",
        backbone_weights="timm/resnet18.a1_in1k",
        steps=steps,
        warmup_steps=steps // 20,
        batches_per_step=1,
        photos_per_batch=2,
        train_size=256,
        scale_range=[0.9, 1.0],
        train_proposals=64,
        regions_per_photo=32,
        test_size=180,
        test_proposals=64,
    )
    params = Params(
        detector=DetectorParams(kind="centernet2", classifier="name"),
        centernet2=settings,
        encoder=EncoderParams(appearance=None),
    )
    curriculum = by_name(build_encoder(params.encoder, Runtime()), name_prompts, split)
    checkpoint, _ = train_centernet2(split.vocabulary, split.images, split.training_boxes, curriculum, params)
    return accuracy(CenterNet2Model(checkpoint, settings, Runtime()), curriculum.late, split)


def baron(split: Split, steps: int) -> dict[str, float]:
    settings = BaronParams(
        backbone="resnet18",
        backbone_weights="timm/resnet18.a1_in1k",
        siglip_padding=4,
        optimiser="adamw",
        learning_rate=0.0002,
        steps=steps,
        warmup_steps=steps // 20,
        batches_per_step=1,
        photos_per_batch=1,
        image_size=192,
        train_proposals=50,
        regions_per_photo=12,
        caption_weight=5.0,
        queue=64,
        test_proposals=30,
    )
    params = Params(detector=DetectorParams(kind="baron"), baron=settings)
    reader = WordReader(params.encoder, params.precision, params.baron.siglip_padding)
    curriculum, ids = by_name(reader, vild_prompts, split), class_ids(split.vocabulary)
    captions = split.captions.with_columns(pivot=pl.lit(None, pl.String))
    captioned = captioned_images(split.images, captions, captions)
    model, _ = train_baron(split.images, split.training_boxes, captioned, curriculum, ids, reader, params)
    figures = accuracy(BaronModel(model, reader, settings, Runtime()), curriculum.late, split)
    with torch.no_grad():
        said = Tagged.stack(
            [reader.read_as_sentence(*reader.spell(t)) for t in captioned["texts"].to_list()],
            list(range(len(captioned))),
        )
        pictures = (
            fitted(photo_of(image), settings.image_size).pixels for image in captioned.rows(named=True)
        )
        bags = torch.stack([embed_bags(model, reader, [picture])[0].mean(0) for picture in pictures])
    hits = said.image_ids[(bags @ said.vectors.T).argmax(1)].cpu() == torch.arange(len(bags))
    return figures | {
        "best caption is its own": round(100 * hits.float().mean().item(), 1),
        "by chance": round(100 / len(bags), 1),
    }


def main(
    kind: Annotated[str, typer.Argument(help="centernet2 or baron")],
    root: Annotated[Path, typer.Option(help="As data.root.")] = Path("inputs/dataset"),
    photos: int = 36,
    steps: int = 900,
) -> None:
    started, split = time.monotonic(), few_photos(root, photos)
    figures = {"centernet2": centernet2, "baron": baron}[kind](split, steps)
    size = {
        "photos": len(split.images),
        "boxes": len(split.scored_boxes),
        "classes": split.scored_boxes["class_id"].n_unique(),
    }
    print(json.dumps(size | figures | {"minutes": round((time.monotonic() - started) / 60, 1)}))


if __name__ == "__main__":
    typer.run(main)
