"""Training the aggregator with InfoNCE."""

import copy
import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from vocal.bank.aggregator import Aggregator, padded
from vocal.bank.instances import InstanceSource
from vocal.params import VisionParams
from vocal.support.progress import progress
from vocal.support.resume import Resumable
from vocal.support.runtime import best_device, seed_training
from vocal.support.seeds import seed_for

_MAX_VIEWS = 3
_QUERIES = 4
_CHECKS = 15
_CHECK_EPISODES = 4
_CLEAR_GAIN = 0.9  # of the untrained loss. Smaller gains were noise, and cost the detector a point.
_SCORER_RATE_FACTOR = 100  # the scorer is tiny and cannot memorise classes


@dataclass(frozen=True)
class _Episode:
    examples: Tensor  # (B, K, D), one set a class
    mask: Tensor  # (B, K)
    queries: Tensor  # (Q, D), other instances of the same classes
    answers: Tensor  # (Q,), rows of `examples`


def train_aggregator(
    source: InstanceSource, encoder: str, params: VisionParams, seed: int, checkpoint: Path | None = None
) -> tuple[Aggregator, pl.DataFrame]:
    """The aggregator that did best on held-out classes, and the losses at each check.

    It stays the mean of its inputs if that is not clearly beaten, or if there are fewer than four classes.
    """
    seed_training(seed)
    rng = random.Random(seed)
    classes = rng.sample(range(len(source)), len(source))
    centre = torch.cat([source.draw(index, 8, 1, rng)[:, 0] for index in classes[:256]]).mean(0)
    model = Aggregator(encoder, len(centre), params.blocks, params.prototype_blend)
    model.centre.copy_(centre)
    model.to(best_device())
    schema = {"step": pl.Int64, "training_loss": pl.Float64, "held_out_loss": pl.Float64}
    if len(classes) < 4:
        return model.eval(), pl.DataFrame([(0, None, None)], schema, orient="row")  # DVC cannot plot no row

    held = min(max(2, round(params.held_out_share * len(classes))), len(classes) - 2)
    held_out = [_draw_episode(source, classes[:held], params, rng) for _ in range(_CHECK_EPISODES)]
    rest = [parameter for name, parameter in model.named_parameters() if not name.startswith("scorer")]
    scorer = {"params": model.scorer.parameters(), "lr": params.learning_rate * _SCORER_RATE_FACTOR}
    groups: list[dict[str, Any]] = [{"params": rest}, scorer]
    optimiser = torch.optim.AdamW(groups, params.learning_rate, fused=True)
    best = copy.deepcopy(model)
    run = Resumable(checkpoint, {"model": model, "best": best, "optimiser": optimiser})
    for step in progress(range(run.step, params.steps + 1), "Training the vision classifier"):
        step_rng = random.Random(seed_for(seed, "episode", step))
        loss = _info_nce(model, _draw_episode(source, classes[held:], params, step_rng), params.temperature)
        if step % max(1, params.steps // _CHECKS) == 0 or step == params.steps:
            with torch.no_grad():
                losses = [float(_info_nce(model, episode, params.temperature)) for episode in held_out]
            held_out_loss = sum(losses) / len(losses)
            earlier = [row["held_out_loss"] for row in run.history]
            if earlier and held_out_loss < min(_CLEAR_GAIN * earlier[0], *earlier):
                best.load_state_dict(model.state_dict())
            run.history.append({"step": step, "training_loss": loss.item(), "held_out_loss": held_out_loss})
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        run.reached(step + 1)
    run.discard()
    return best.eval(), pl.DataFrame(run.history, schema=schema)


def _draw_episode(
    source: InstanceSource, classes: Sequence[int], params: VisionParams, rng: random.Random
) -> _Episode:
    count, views = rng.randint(1, params.max_examples), rng.randint(1, _MAX_VIEWS)
    sets, queries = [], []
    for index in rng.sample(classes, min(len(classes), params.classes_per_step)):
        instances = source.draw(index, count + _QUERIES, views, rng)
        cut = max(1, min(count, len(instances) - 1))
        sets.append(instances[:cut].flatten(0, 1))
        queries.append(instances[cut:, 0] if len(instances) > 1 else instances[:, -1])
    answers = torch.arange(len(sets)).repeat_interleave(torch.tensor([len(rows) for rows in queries]))
    return _Episode(*(part.to(best_device()) for part in (*padded(sets), torch.cat(queries), answers)))


def _info_nce(model: Aggregator, episode: _Episode, temperature: float) -> Tensor:
    classifiers = normalize(model(episode.examples, episode.mask) - model.centre, dim=-1)
    queries = normalize(episode.queries - model.centre, dim=-1)
    return cross_entropy(queries @ classifiers.T / temperature, episode.answers)
