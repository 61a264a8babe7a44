"""Training the head on base boxes and, weakly, on the base classes that captions mention."""

import random

import polars as pl
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy, normalize

from vocal.classifiers.bank import Classifier
from vocal.classifiers.embeddings import Embeddings
from vocal.detectors.frozen.head import Head, PreparedRegions, log_scores
from vocal.detectors.frozen.targets import TrainingPhoto
from vocal.params import FrozenParams
from vocal.support.errors import VocalError
from vocal.support.progress import progress
from vocal.support.runtime import best_device, seed_training

_PHOTOS_PER_STEP = 16
_LIKELY_OBJECT = 0.3
_SHRINKAGE = 3  # times the mean variance; less whitening overfits the training photos
_PRIOR_BOXES = 20  # how many positives the starting calibration is worth


def train_head(
    photos: list[TrainingPhoto],
    classifier: Classifier,
    base_ids: list[int],
    embeddings: Embeddings,
    params: FrozenParams,
    seed: int,
) -> tuple[Head, pl.DataFrame]:
    """The head for the base rows of `classifier`, and the loss at each step."""
    if not photos:
        raise VocalError("no proposal of a training photo is left to train on")
    seed_training(seed)
    rng, device = random.Random(seed), best_device()
    base = classifier[base_ids].to(device)
    head = _start(photos, classifier[base_ids], [embeddings.examples[i] for i in base_ids], embeddings)
    head.to(device)
    variants = _with_each_part_alone(base)
    positives = sum(int(photo.positive.sum()) for photo in photos)
    per_step = max(1, positives * min(1, _PHOTOS_PER_STEP / len(photos)))
    prior_weight = _PRIOR_BOXES / max(1, positives)
    starting_objectness = head.objectness.detach().clone()

    optimiser = torch.optim.Adam(head.parameters(), params.learning_rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, max(1, params.steps))
    losses = []
    for _ in progress(range(params.steps), "Training the detector"):
        batch = rng.sample(photos, min(len(photos), _PHOTOS_PER_STEP))
        features = torch.cat([photo.embeddings for photo in batch]).to(device).float()
        regions = head.prepare_regions(features, torch.cat([photo.objectness for photo in batch]).to(device))
        box_loss = torch.stack([_box_loss(head, regions, batch, variant) for variant in variants]).mean()
        drift = (
            head.calibration_change.square().sum() + (head.objectness - starting_objectness).square().sum()
        )
        loss = (
            box_loss / per_step
            + params.caption_weight * _caption_loss(head, regions, batch, embeddings)
            + prior_weight * drift
            + params.projection_penalty * (1 + prior_weight) * head.residual(features).square().sum(1).mean()
        )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
    history = pl.DataFrame({"loss": losses}, schema={"loss": pl.Float64}).with_row_index("step")
    return head.eval(), history


def _start(
    photos: list[TrainingPhoto], base: Classifier, examples: list[Tensor], embeddings: Embeddings
) -> Head:
    """A head with its fixed parts: the whitening and the rivals."""
    words = torch.cat([embeddings.reference, normalize(base.text[base.text.any(1)], dim=-1)])
    shown = torch.stack([views.mean((0, 1)) for views in examples if len(views)])
    head = Head(embeddings.encoder, words.shape[1], len(words), len(shown))
    # The best proposal always counts, so that there is a sample in any domain.
    likely = [p.embeddings[p.objectness >= p.objectness.max().clamp(max=_LIKELY_OBJECT)] for p in photos]
    sample = torch.cat(likely).float()
    variances, axes = torch.linalg.eigh(sample.T.cov(correction=0).double())
    spread = (variances + _SHRINKAGE * variances.mean() + 1e-12).sqrt()
    head.centre.copy_(sample.mean(0))
    head.whitening.copy_(axes / spread @ axes.T)
    head.reference_words.copy_(words)
    head.reference_examples.copy_(head.whiten(shown))
    return head


def _with_each_part_alone(classifier: Classifier) -> list[Classifier]:
    """Users give some classes only in words and some only in pictures, so each part is calibrated too."""
    both = (classifier.text.any(1) & classifier.vision.any(1))[:, None]
    if not both.any():
        return [classifier]
    return [
        classifier,
        Classifier(classifier.text, classifier.vision * ~both),
        Classifier(classifier.text * ~both, classifier.vision),
    ]


def _box_loss(head: Head, regions: PreparedRegions, batch: list[TrainingPhoto], base: Classifier) -> Tensor:
    # An example matches itself, which would teach the head to trust examples far too much.
    uses_examples = base.vision.any(1).cpu()
    counted = torch.cat([photo.counted & ~(photo.shown & uses_examples) for photo in batch])
    scores = log_scores(regions, head.prepare_classifier(base)).exp()
    positive = torch.cat([photo.positive for photo in batch])
    return binary_cross_entropy(scores, positive.to(scores), counted.to(scores), reduction="sum")


def _caption_loss(
    head: Head, regions: PreparedRegions, batch: list[TrainingPhoto], embeddings: Embeddings
) -> Tensor:
    """Some region of the photo should score high for each word that its captions use for a class."""
    mentions = [(index, word) for index, photo in enumerate(batch) for word in photo.words]
    if not mentions:
        return head.centre.new_zeros(())
    text = torch.stack([embeddings.prompts[word].mean(0) for _, word in mentions]).to(head.centre)
    scores = log_scores(regions, head.prepare_classifier(Classifier(text, torch.zeros_like(text))))
    sizes = torch.tensor([len(photo.objectness) for photo in batch])
    elsewhere = torch.arange(len(batch)).repeat_interleave(sizes)[:, None] != torch.tensor(
        [index for index, _ in mentions]
    )
    return -scores.masked_fill(elsewhere.to(scores.device), -torch.inf).amax(0).mean()
