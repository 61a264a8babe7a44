"""The recipe: base boxes and captions together."""

from collections.abc import Iterator
from functools import lru_cache, partial

import polars as pl
import torch
from torch import Tensor

from vocal.detectors import detectron
from vocal.detectors.curriculum import Curriculum
from vocal.detectors.detectron import baron
from vocal.detectors.detectron.baron.batches import Batch, batches
from vocal.detectors.detectron.baron.losses import Tagged, box_losses, contrastive_loss, embed_bags
from vocal.detectors.detectron.baron.model import Baron
from vocal.detectors.detectron.photos import BoxedPhotos, by_content
from vocal.detectors.detectron.trainer import Recipe, train, warm_up
from vocal.encoders.word_reader import WordReader
from vocal.formats.datasets.split import training_images
from vocal.params import BaronParams, Params
from vocal.support.errors import VocalError, warn
from vocal.support.resume import checkpoint_path
from vocal.support.runtime import backbone_dtype, best_device, limit_kernel_caches

_WEIGHT_DECAY = 1e-4
_MAX_GRADIENT_NORM = 35
_DECAYS_AT = (6 / 9, 8 / 9)  # of the steps
_CACHED_PHOTOS = 1024


def train_baron(
    images: pl.DataFrame,
    training_boxes: pl.DataFrame,
    captioned: pl.DataFrame,
    curriculum: Curriculum,
    base_ids: list[int],
    reader: WordReader,
    params: Params,
) -> tuple[Baron, list[dict[str, float]]]:
    """The detector and its losses. `captioned` is from `captioned_images`; `curriculum` has `base_ids`."""
    settings, seed = params.baron, params.training_seed
    if curriculum.encoder != reader.identity:
        raise VocalError(
            f"the bank was made with the encoder {curriculum.encoder}, not with {reader.identity}"
        )
    if captioned.is_empty():
        warn("no caption mentions a class, so baron learns from boxes alone")
    limit_kernel_caches()
    torch.manual_seed(seed)
    model = Baron(reader.identity, settings.backbone, settings.caffe_style, reader.word_width)
    if settings.backbone_weights:
        model.resnet.load_pretrained(settings.backbone_weights)
    model.to(best_device()).backbone_dtype = backbone_dtype(params.precision)

    def rate(step: int) -> float:
        decays = sum(step >= round(share * settings.steps) for share in _DECAYS_AT)
        return settings.learning_rate * warm_up(step, settings.warmup_steps, 1e-3) * 0.1**decays

    labelled = training_boxes.drop_nulls("class_id")
    boxed = training_images(images).join(labelled, on="image_id", how="semi", maintain_order="left")
    # Fused SGD keeps uninitialised memory as its momentum if the scaler skips its first step.
    sgd, adamw = partial(torch.optim.SGD, momentum=0.9), partial(torch.optim.AdamW, fused=True)
    optimiser = sgd if settings.optimiser == "sgd" else adamw
    recipe = Recipe(
        "Training on boxes and captions",
        settings.steps,
        settings.batches_per_step,
        batches(BoxedPhotos(boxed, training_boxes), captioned, settings, seed),
        StepLosses(model, reader, curriculum, base_ids, settings),
        optimiser([p for p in model.parameters() if p.requires_grad], weight_decay=_WEIGHT_DECAY),
        rate,
        partial(torch.nn.utils.clip_grad_norm_, max_norm=_MAX_GRADIENT_NORM),
        model.backbone_dtype,
        seed,
    )
    vectors = curriculum.key(settings.steps)
    trained_with = (
        settings.model_dump(exclude={"backbone_weights", "test_proposals"}),
        seed,
        model.backbone_dtype,
    )
    data = by_content(boxed), training_boxes, by_content(captioned)
    key = checkpoint_path(model, *data, vectors, trained_with, baron, detectron)
    return model, train(model, recipe, key, params.launch.checkpoint_seconds)


class StepLosses:
    """Holds the queues of earlier bags and captions. As in BARON, a resumed run starts them empty."""

    def __init__(
        self,
        model: Baron,
        reader: WordReader,
        curriculum: Curriculum,
        base_ids: list[int],
        params: BaronParams,
    ) -> None:
        self._model, self._reader, self._curriculum, self._params = model, reader, curriculum, params
        self._base_ids = torch.tensor(base_ids, device=model.device)
        self._queues: dict[int, tuple[Tagged, Tagged]] = {}
        self._read = lru_cache(_CACHED_PHOTOS)(lambda texts: reader.read_as_sentence(*reader.spell(texts)))

    def __call__(self, step: int, loaded: list[Batch]) -> Iterator[dict[str, Tensor]]:
        model, params = self._model, self._params
        base = self._curriculum.at(step, params.steps).weights.to(model.device)
        for batch in loaded:
            photos = [photo.to(model.device) for photo in batch.boxed]
            losses = box_losses(model, self._reader, photos, base, self._base_ids, params)
            if batch.pictures and params.caption_weight:
                losses["loss_caption"] = params.caption_weight * self._caption_loss(batch)
            yield losses

    def _caption_loss(self, batch: Batch) -> Tensor:
        old_bags, old_captions = self._queues.get(batch.slot, (None, None))
        bags = Tagged.stack(embed_bags(self._model, self._reader, batch.pictures), batch.image_ids)
        captions = Tagged.stack([self._read(tuple(texts)) for texts in batch.captions], batch.image_ids)
        bags, captions = bags.followed_by(old_bags), captions.followed_by(old_captions)
        self._queues[batch.slot] = (
            bags.remembered(self._params.queue),
            captions.remembered(self._params.queue),
        )
        return contrastive_loss(bags, captions)
