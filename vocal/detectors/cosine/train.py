"""Training the scorer on base boxes and, weakly, on the base classes that captions mention."""

import random
from collections.abc import Callable
from dataclasses import replace

import polars as pl
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy, normalize

from vocal.bank.bank import Classifier
from vocal.bank.embeddings import Embeddings
from vocal.classes import class_ids
from vocal.detectors.cosine.features import load_features
from vocal.detectors.cosine.scorer import CosineScorer, log_scores
from vocal.detectors.cosine.targets import TrainingPhoto, training_photos
from vocal.detectors.curriculum import Curriculum
from vocal.detectors.training_data import TrainingData
from vocal.params import FrozenParams, Params
from vocal.support.descent import descend
from vocal.support.errors import VocalError
from vocal.support.progress import progress
from vocal.support.runtime import best_device, seed_training

_PHOTOS_PER_STEP = 32
_CALIBRATION_RATE_FACTOR = 10
_CALIBRATION_PENALTY = 1000  # as the projection's, it is set against the loss summed over all positives
_BALANCE = 0.7  # a class's loss is divided by this power of its count, or "person" would decide everything

LogScores = Callable[[Classifier], Tensor]  # (N, C), for some regions
Scoring = Callable[[CosineScorer, Tensor, Tensor], LogScores]  # from their embeddings and objectness


def plain_scoring(scorer: CosineScorer, embeddings: Tensor, objectness: Tensor) -> LogScores:
    regions = scorer.prepare_regions(embeddings, objectness)
    return lambda classifier: log_scores(regions, scorer.prepare_classifier(classifier))


def train_detector(
    params: Params, data: TrainingData, start: CosineScorer | None = None, scoring: Scoring = plain_scoring
) -> tuple[CosineScorer, list[dict[str, float]]]:
    base_ids = class_ids(data.vocabulary, group="base")
    boxes, examples, mentions = map(pl.read_parquet, (data.boxes, data.examples, data.mentions))
    photos = training_photos(load_features(data.regions), boxes, examples, mentions, data.vocabulary)
    curriculum, seed = data.curriculum(params, base_ids), params.training_seed
    return train_scorer(photos, curriculum, base_ids, data.embeddings, params.frozen, seed, start, scoring)


def train_scorer(
    photos: list[TrainingPhoto],
    curriculum: Curriculum,
    base_ids: list[int],
    embeddings: Embeddings,
    params: FrozenParams,
    seed: int,
    start: CosineScorer | None = None,
    scoring: Scoring = plain_scoring,
) -> tuple[CosineScorer, list[dict[str, float]]]:
    """The scorer, and the loss at each step. `curriculum` has the classes `base_ids`."""
    if not photos:
        raise VocalError("no proposal of a training photo is left to train on")
    seed_training(seed)
    rng, device = random.Random(seed), best_device()
    scorer = (start or _start(photos, base_ids, embeddings)).to(device)
    counts = torch.cat([photo.positive for photo in photos]).sum(0).to(device)
    positives = max(1, int(counts.sum()))
    balance = counts.clamp(min=3) ** -_BALANCE
    class_weights = balance / (balance * counts).sum().clamp(min=1) * max(1, len(photos) / _PHOTOS_PER_STEP)

    optimiser = torch.optim.Adam([scorer.projection], params.learning_rate)
    optimiser.add_param_group(
        {"params": [scorer.calibration_change], "lr": params.learning_rate * _CALIBRATION_RATE_FACTOR}
    )
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, max(1, params.steps))
    history = []
    for step in progress(range(params.steps), "Training the detector"):
        batch = rng.sample(photos, min(len(photos), _PHOTOS_PER_STEP))
        features = torch.cat([photo.embeddings for photo in batch]).to(device).float()
        scores_of = scoring(scorer, features, torch.cat([photo.objectness for photo in batch]).to(device))
        # Without the heads, so that what is learnt serves the classes that have none.
        variants = _with_each_part_alone(curriculum.at(step, params.steps).unfitted.to(device))
        box_losses = torch.stack([_box_loss(scores_of, batch, variant) for variant in variants])
        penalties = (
            params.projection_penalty * scorer.projection.square().sum()
            + _CALIBRATION_PENALTY * scorer.calibration_change.square().sum()
        )
        loss = (
            box_losses.mean(0) @ class_weights
            + params.caption_weight * _caption_loss(scores_of, batch, embeddings, device)
            + penalties / positives
        )
        descend(loss, optimiser, schedule)
        history.append({"step": step, "loss": loss.item()})
    return scorer.eval(), history


def _start(photos: list[TrainingPhoto], base_ids: list[int], embeddings: Embeddings) -> CosineScorer:
    """A scorer with its fixed parts: the whitening and the rivals."""
    names = torch.stack([embeddings.prompts[embeddings.names[i]].mean(0) for i in base_ids])
    words = torch.cat([embeddings.reference, normalize(names)])
    shown = torch.stack([views.mean((0, 1)) for i in base_ids if len(views := embeddings.examples[i])])
    return CosineScorer.around(
        embeddings.encoder, torch.cat([photo.embeddings for photo in photos]), words, shown
    )


def _with_each_part_alone(classifier: Classifier) -> list[Classifier]:
    """Users give some classes only in words and some only in pictures, so each part is calibrated too."""
    both = (classifier.text.any(1) & classifier.vision.any(1))[:, None]
    if not both.any():
        return [classifier]
    return [
        classifier,
        replace(classifier, vision=classifier.vision * ~both, examples=None),
        replace(classifier, text=classifier.text * ~both, examples=None),
    ]


def _box_loss(scores_of: LogScores, batch: list[TrainingPhoto], base: Classifier) -> Tensor:
    """(B,), summed over the regions."""
    # An example matches itself, which would train the scorer to trust examples far too much.
    uses_examples = base.vision.any(1).cpu()
    counted = torch.cat([photo.counted & ~(photo.shown & uses_examples) for photo in batch])
    scores = scores_of(base).exp()
    positive = torch.cat([photo.positive for photo in batch])
    return binary_cross_entropy(scores, positive.to(scores), counted.to(scores), reduction="none").sum(0)


def _caption_loss(
    scores_of: LogScores, batch: list[TrainingPhoto], embeddings: Embeddings, device: torch.device
) -> Tensor:
    """Some region of the photo should score high for each word that its captions use for a class."""
    mentions = [(index, word) for index, photo in enumerate(batch) for word in photo.words]
    if not mentions:
        return torch.zeros((), device=device)
    text = torch.stack([embeddings.prompts[word].mean(0) for _, word in mentions]).to(device)
    scores = scores_of(Classifier(text, torch.zeros_like(text)))
    sizes = torch.tensor([len(photo.objectness) for photo in batch])
    elsewhere = torch.arange(len(batch)).repeat_interleave(sizes)[:, None] != torch.tensor(
        [index for index, _ in mentions]
    )
    return -scores.masked_fill(elsewhere.to(scores.device), -torch.inf).amax(0).mean()
