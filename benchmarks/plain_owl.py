"""Plain `transformers` OWL-ViT B/32 in float32, as the peer: by names, and guided by boxed examples."""

from collections.abc import Sequence

import torch
from PIL import Image
from torch import Tensor
from torchvision.ops import box_convert, box_iou

from vocal.bank.examples import placed
from vocal.classes import Example
from vocal.detectors.selection import select_detections
from vocal.encoders.cached import cached_tensor
from vocal.formats.photos import photo_digest
from vocal.params import OWL_VIT
from vocal.support.cache import digest
from vocal.support.pretrained import load_pretrained, model_key
from vocal.support.runtime import best_device

_NEAR_BEST = 0.8  # as in its image-guided mode


class PlainOwl:
    def __init__(self, name: str = OWL_VIT) -> None:
        self._model = load_pretrained("AutoModelForZeroShotObjectDetection", name).to(best_device())
        self._processor, self._key = load_pretrained("AutoProcessor", name), digest("plain", model_key(name))

    @torch.no_grad()
    def detect(self, photo: Image.Image, names: Sequence[str]) -> object:
        """As its documentation does it."""
        batch = self._processor(text=[_prompts(names)], images=photo, return_tensors="pt").to(best_device())
        found = self._processor.post_process_grounded_object_detection(
            self._model(**batch), 0.1, [photo.size[::-1]]
        )
        return found[0]["boxes"].tolist()

    @torch.no_grad()
    def by_names(self, names: Sequence[str]) -> Tensor:
        """Queries (C, E)."""
        batch = self._processor(text=[_prompts(names)], return_tensors="pt").to(best_device())
        return self._model.owlvit.get_text_features(**batch).pooler_output

    @torch.no_grad()
    def by_examples(self, examples: Sequence[Example]) -> Tensor:
        """A query (E,): the examples' mean of the best-overlapping embedding least like its photo."""
        chosen = []
        for photo, box in (placed([example]) for example in examples):
            boxes, tokens = self._features(photo.image)
            embeddings, overlaps = (
                self._model.class_predictor(tokens[None])[1][0],
                box_iou(boxes, box.to(boxes))[:, 0],
            )
            near = embeddings[overlaps >= _NEAR_BEST * overlaps.max()]
            chosen.append(near[(near @ embeddings.mean(0)).argmin()])
        return torch.stack(chosen).mean(0)

    @torch.no_grad()
    def scored(self, photo: Image.Image, queries: Tensor, limit: int) -> list[tuple[float, ...]]:
        """(class, score, corners) after NMS by class, with every label of each box."""
        boxes, tokens = self._features(photo)
        logits = self._model.class_predictor(tokens[None], queries[None])[0][0]
        scores = (logits / 10).sigmoid()  # guided logits would round to 1
        rows, classes = select_detections(boxes, scores, 0, limit)
        found = zip(classes.tolist(), scores[rows, classes].tolist(), boxes[rows].tolist(), strict=True)
        return [(class_id, score, *box) for class_id, score, box in found]

    def _features(self, photo: Image.Image) -> tuple[Tensor, Tensor]:
        def run() -> Tensor:
            pixels = self._processor(images=photo, return_tensors="pt")["pixel_values"].to(best_device())
            tokens = (grid := self._model.image_embedder(pixels)[0]).flatten(1, 2)
            return torch.cat(
                [box_convert(self._model.box_predictor(tokens, grid), "cxcywh", "xyxy"), tokens], 2
            )[0]

        found = cached_tensor(digest(self._key, photo_digest(photo)), run).to(best_device())
        return found[:, :4].clamp(0, 1) * found.new_tensor(photo.size * 2), found[:, 4:]


def _prompts(names: Sequence[str]) -> list[str]:
    return [f"a photo of a {name}" for name in names]
