"""The recipe: a phase on boxes, then one that adds image labels."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import polars as pl
import torch
from torch import Tensor

from vocal.classes import Vocabulary
from vocal.detectors import detectron
from vocal.detectors.curriculum import Curriculum
from vocal.detectors.detectron import centernet2
from vocal.detectors.detectron.centernet2.batches import Batch, LabelledPictures, box_batches, joint_batches
from vocal.detectors.detectron.centernet2.cascade_loss import box_losses, image_label_losses
from vocal.detectors.detectron.centernet2.checkpoints import Checkpoint
from vocal.detectors.detectron.centernet2.model import CenterNet2
from vocal.detectors.detectron.centernet2.proposal_loss import HeatTargets, heat_losses, heat_targets
from vocal.detectors.detectron.photos import BoxedPhotos, by_content
from vocal.detectors.detectron.trainer import Recipe, summed_over_processes, train, warm_up
from vocal.detectors.detectron.weights import locate_weights
from vocal.encoders.identity import same_space
from vocal.formats.datasets.download import resolve_folder
from vocal.formats.datasets.image_folder import labelled_pictures
from vocal.formats.datasets.split import training_images
from vocal.params import CenterNet2Params, Params
from vocal.support.errors import VocalError
from vocal.support.resume import checkpoint_path
from vocal.support.runtime import backbone_dtype, best_device

_IMAGE_LABEL_PROPOSALS = 128
_WEIGHT_DECAY = {"adamw": 1e-4, "adam": 0.0}  # without decay, AdamW is Adam
# The starting weights count by their content, and the rest does not touch the first phase.
_OUTSIDE_KEY = {
    *("weights", "backbone_weights", "test_size", "test_proposals"),
    *("image_label_folder", "image_label_steps", "image_label_warmup_steps"),
}


def train_centernet2(
    vocabulary: Vocabulary,
    images: pl.DataFrame,
    training_boxes: pl.DataFrame,
    curriculum: Curriculum,
    params: Params,
) -> tuple[Checkpoint, list[dict[str, float]]]:
    """The detector and its losses. Every process of a launch calls this, and gets the same weights."""
    settings, seed, weights = params.centernet2, params.training_seed, curriculum.early.weights
    vocabulary = vocabulary[: len(weights)]
    torch.manual_seed(seed)
    start = _starting_point(settings, weights, curriculum.encoder, params.encoder.is_openai_b32)
    folder = settings.image_label_folder if settings.image_label_steps else None
    if not settings.steps and not folder:
        return start, []

    # Listed now, so that a wrong folder does not show only after the first phase.
    pictures = labelled_pictures(resolve_folder(folder), vocabulary) if folder else None
    model, images = start.model, training_images(images)
    negatives = _negative_weights(vocabulary, training_boxes)
    model.roi_heads.install(weights, negatives)
    model.to(best_device()).backbone_dtype = backbone_dtype(params.precision)

    total = settings.steps + settings.image_label_steps * settings.uses_image_labels

    def run(
        title: str, span: range, warm: Callable[[int], float], batches: Iterable, key: Path
    ) -> list[dict]:
        def losses(step: int, loaded: list[Batch]) -> Iterator[dict[str, Tensor]]:
            model.roi_heads.install(curriculum.at(span[step], total).weights, negatives)
            return step_losses(model, settings, loaded)

        steps = len(span)
        recipe = Recipe(
            title,
            steps,
            settings.batches_per_step,
            batches,
            losses,
            torch.optim.AdamW(model.parameters(), weight_decay=_WEIGHT_DECAY[settings.optimiser], fused=True),
            lambda step: settings.learning_rate * warm(step) * (1 + math.cos(math.pi * step / steps)) / 2,
            partial(torch.nn.utils.clip_grad_value_, clip_value=1),
            model.backbone_dtype,
            seed,
        )
        history = train(model, recipe, key, params.launch.checkpoint_seconds)
        return [row | {"step": span[int(row["step"])]} for row in history]

    key = checkpoint_path(
        model,
        by_content(images),
        training_boxes,
        settings.model_dump(exclude=_OUTSIDE_KEY),
        curriculum.key(total),
        seed,
        model.backbone_dtype,
        centernet2,
        detectron,
    )
    boxed = images.join(
        training_boxes.drop_nulls("class_id"), on="image_id", how="semi", maintain_order="left"
    )
    batches = box_batches(BoxedPhotos(boxed, training_boxes), settings, seed)
    warm = partial(warm_up, steps=settings.warmup_steps, start=1e-4)
    history = run("Training on boxes", range(settings.steps), warm, batches, key)
    if pictures is not None:
        batches = joint_batches(BoxedPhotos(images, training_boxes), pictures, settings, seed + 1)
        warm = partial(warm_up, steps=settings.second_warmup_steps, start=1e-3)
        # By name within the tree: reading a million pictures would delay each start.
        named = pictures.with_columns(pl.col("path").str.extract(r"([^/\\]+.[^/\\]+)$"))
        key = checkpoint_path(key.name, named, settings.image_label_steps, settings.second_warmup_steps)
        history += run("Training with image labels", range(settings.steps, total), warm, batches, key)
    return Checkpoint(model, curriculum.encoder, released=False), history


def step_losses(
    model: CenterNet2, params: CenterNet2Params, batches: list[Batch]
) -> Iterator[dict[str, Tensor]]:
    """Each batch's losses. The first stage's are divided by counts averaged over the whole step."""
    batches = [[p.to(model.device) for p in batch] if isinstance(batch, list) else batch for batch in batches]
    targets = {}
    for index, batch in enumerate(batches):
        if isinstance(batch, list):
            grid = model.grid([photo.pixels for photo in batch])
            targets[index] = HeatTargets.stack([heat_targets(p.boxes, p.ignored, grid) for p in batch])
    counts = sum((target.counts for target in targets.values()), torch.zeros(2, device=model.device))
    counts = summed_over_processes(counts) / params.batches_per_step
    for index, batch in enumerate(batches):
        if isinstance(batch, LabelledPictures):
            first = model(batch.pictures, min(params.train_proposals, _IMAGE_LABEL_PROPOSALS))
            sizes = [(picture.shape[1], picture.shape[2]) for picture in batch.pictures]
            best = [boxes[:_IMAGE_LABEL_PROPOSALS] for boxes in first.boxes]
            yield image_label_losses(model.roi_heads, first.features, best, sizes, batch.labels)
        else:
            first = model([photo.pixels for photo in batch], params.train_proposals)
            yield heat_losses(first.logits, first.distances, targets[index], counts) | box_losses(
                model.roi_heads,
                first.features,
                first.boxes,
                batch,
                params.regions_per_photo,
                params.federated_classes,
            )


def _starting_point(
    params: CenterNet2Params, weights: Tensor, encoder: str, is_openai_b32: bool
) -> Checkpoint:
    classes, width = weights.shape
    if params.weights is None:
        model = CenterNet2(params.backbone, width, classes, params.class_bias, params.masks)
        if params.backbone_weights:
            model.backbone.bottom_up.load_pretrained(params.backbone_weights)
        return Checkpoint(model, encoder, released=False)
    start = Checkpoint.load(locate_weights(params.weights))
    # Several libraries and files hold OpenAI's weights, each under its own identity.
    same = same_space(start.encoder, encoder) or (start.released and is_openai_b32)
    if not same or start.model.stored_classifier.shape[1] != width:
        raise VocalError(f"{params.weights} was trained with the encoder {start.encoder}, not {encoder}")
    if not params.masks:
        start.model.roi_heads.mask_head = None
    return Checkpoint(start.model, encoder, start.released)


def _negative_weights(vocabulary: Vocabulary, training_boxes: pl.DataFrame) -> Tensor:
    """(C,): the root of each class's photo count. LVIS publishes counts, for its rare classes too."""
    counted = dict(training_boxes.group_by("class_id").agg(pl.col("image_id").n_unique()).iter_rows())
    counts = [entry.photo_count or counted.get(class_id, 0) for class_id, entry in enumerate(vocabulary)]
    return torch.tensor(counts, dtype=torch.float32).sqrt()
