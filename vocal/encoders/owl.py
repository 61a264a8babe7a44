"""OWL-ViT and OWLv2: boxes with an embedding each, and the text queries that those answer."""

from collections.abc import Sequence
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import normalize
from torchvision.ops import box_convert

from vocal.classes import tidy_name
from vocal.encoders.cached import cached_text_embeddings
from vocal.encoders.quick import quick_key, quicken
from vocal.language.prompts import with_article
from vocal.support.cache import code_digest, digest
from vocal.support.loading import loaded_once
from vocal.support.pretrained import load_pretrained, model_key
from vocal.support.runtime import Runtime

_ANY_OBJECT = [f"a photo of {with_article(word)}." for word in ("object", "thing", "item", "small object")]


def query_logits(regions: Tensor, queries: Tensor) -> Tensor:
    """Regions (..., E + 2), each an embedding with its shift and scale, and queries (C, E) -> (..., C)"""
    return (regions[..., :-2] @ queries.T + regions[..., -2:-1]) * regions[..., -1:]


class Owl:
    """It gives the `count` boxes most like an object. It loads when first run."""

    def __init__(self, name: str, image_size: int | None, count: int, runtime: Runtime) -> None:
        self._name, self._image_size, self._count = name, image_size, count
        self._runtime = runtime
        self._weights_key = digest(model_key(name), runtime.dtype, code_digest(__file__))
        self.key = digest(self._weights_key, image_size, count, quick_key(runtime))

    @loaded_once
    def model(self) -> Any:
        model = load_pretrained("AutoModelForZeroShotObjectDetection", self._name, dtype=torch.float32)
        quicken(_towers(model).vision_model.encoder, self._runtime)
        return model.to(self._runtime.device)

    @loaded_once
    def processor(self) -> Any:
        return load_pretrained("AutoImageProcessor", self._name)

    @loaded_once
    def _tokenizer(self) -> Any:
        return load_pretrained("AutoTokenizer", self._name)

    @loaded_once
    def any_object(self) -> Tensor:
        return self._run_texts(_ANY_OBJECT).to(self._runtime.device)

    @torch.no_grad()
    def __call__(self, pictures: Sequence[Image.Image]) -> Tensor:
        """(B, N, 5 + E + 2), best first: corners in [0, 1], the logit of being an object, then the region."""
        model, vision = self.model, self.model.config.vision_config
        side = round((self._image_size or vision.image_size) / vision.patch_size) * vision.patch_size
        batch = self.processor(
            images=list(pictures), size={"height": side, "width": side}, return_tensors="pt"
        )
        resized = side != vision.image_size
        with self._runtime.autocast():
            grid = model.image_embedder(batch["pixel_values"].to(self._runtime.device), resized)[0]
        tokens, head = grid.float().flatten(1, 2), model.class_head  # bfloat16 would move corners by pixels
        boxes = box_convert(model.box_predictor(tokens, grid, resized), "cxcywh", "xyxy")
        if getattr(self.processor, "do_pad", False):  # OWLv2's boxes are relative to the padded square
            sizes = boxes.new_tensor([picture.size * 2 for picture in pictures])[:, None]
            boxes = boxes * sizes.amax(2, keepdim=True) / sizes
        boxes, scale = boxes.clamp(0, 1), head.elu(head.logit_scale(tokens)) + 1
        regions = torch.cat([normalize(head.dense0(tokens), dim=-1), head.logit_shift(tokens), scale], -1)
        # OWLv2's own objectness head is passed over, so that one calibration serves all sizes.
        objectness = query_logits(regions, self.any_object).mean(-1)
        inside = (boxes[..., 2:] > boxes[..., :2]).all(-1)
        best = objectness.masked_fill(~inside, -torch.inf).topk(min(self._count, boxes.shape[1])).indices
        return torch.cat([boxes, objectness[..., None], regions], -1).take_along_dim(best[..., None], 1).cpu()

    def queries(self, phrases: Sequence[str]) -> Tensor:
        """N names or short phrases, at least one -> (N, E), of unit length. It reads 16 tokens of each."""
        texts = [
            text
            for phrase in map(tidy_name, phrases)
            for text in (phrase, f"a photo of {with_article(phrase)}.")
        ]
        embedded = cached_text_embeddings(self._weights_key, texts, self._run_texts)
        return normalize(embedded.unflatten(0, (-1, 2)).mean(1))

    @torch.no_grad()
    def _run_texts(self, texts: list[str]) -> Tensor:
        length = self.model.config.text_config.max_position_embeddings
        ids = self._tokenizer(texts, padding=True, truncation=True, max_length=length, return_tensors="pt")
        inputs = {key: ids[key].to(self._runtime.device) for key in ("input_ids", "attention_mask")}
        with self._runtime.autocast():
            return normalize(_towers(self.model).get_text_features(**inputs).pooler_output.float().cpu())


def _towers(model: Any) -> Any:
    return getattr(model, model.config.model_type)
