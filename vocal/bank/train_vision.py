"""Training the aggregator with InfoNCE."""

import copy
import random
from pathlib import Path
from typing import Any

import polars as pl
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from vocal.bank.aggregator import Aggregator
from vocal.bank.episodes import Episode, Loaders, draw_episode
from vocal.bank.instances import InstanceSource
from vocal.params import VisionParams
from vocal.support.descent import descend
from vocal.support.progress import progress
from vocal.support.resume import Resumable
from vocal.support.runtime import best_device, seed_training
from vocal.support.seeds import seed_for

_CHECKS = 15
_CHECK_EPISODES = 4
_CLEAR_GAIN = 0.9  # of the untrained loss. Smaller gains were noise, and cost the detector a point.
_SOLVED_LOSS, _SOLVED_CHECKS = 1e-3, 3  # a few classes are told apart from the start, and teach nothing
_SCORER_RATE_FACTOR = 100  # the scorer is tiny and cannot memorise classes


def train_aggregator(
    source: InstanceSource,
    encoder: str,
    params: VisionParams,
    seed: int,
    checkpoint: Path | None = None,
    loaders: Loaders | None = None,
) -> tuple[Aggregator, pl.DataFrame]:
    """The aggregator that did best on held-out classes, and the losses at each check.

    It stays the mean of its inputs if that is not clearly beaten, or if there are fewer than four classes.
    `loaders` make it faster, and change nothing else.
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
    held_out = [draw_episode(source, classes[:held], params, rng) for _ in range(_CHECK_EPISODES)]
    rest = [parameter for name, parameter in model.named_parameters() if not name.startswith("scorer")]
    scorer = {"params": model.scorer.parameters(), "lr": params.learning_rate * _SCORER_RATE_FACTOR}
    groups: list[dict[str, Any]] = [{"params": rest}, scorer]
    optimiser = torch.optim.AdamW(groups, params.learning_rate, fused=True)
    best = copy.deepcopy(model)
    run = Resumable(checkpoint, {"model": model, "best": best, "optimiser": optimiser})
    steps = range(run.step, params.steps + 1)
    seeds = [seed_for(seed, "episode", step) for step in steps]
    episodes = (
        loaders.episodes(classes[held:], params, seeds)
        if loaders
        else (draw_episode(source, classes[held:], params, random.Random(one)) for one in seeds)
    )
    for step, drawn in zip(progress(steps, "Training the vision classifier"), episodes, strict=True):
        loss = _info_nce(model, drawn, params.temperature)
        if step % max(1, params.steps // _CHECKS) == 0 or step == params.steps:
            with torch.no_grad():
                losses = [float(_info_nce(model, episode, params.temperature)) for episode in held_out]
            held_out_loss = sum(losses) / len(losses)
            earlier = [row["held_out_loss"] for row in run.history]
            if earlier and held_out_loss < min(_CLEAR_GAIN * earlier[0], *earlier):
                best.load_state_dict(model.state_dict())
            run.history.append({"step": step, "training_loss": loss.item(), "held_out_loss": held_out_loss})
            if (
                sum(row["training_loss"] < _SOLVED_LOSS for row in run.history[-_SOLVED_CHECKS:])
                == _SOLVED_CHECKS
            ):
                break
        descend(loss, optimiser)
        run.reached(step + 1)
    run.discard()
    return best.eval(), pl.DataFrame(run.history, schema=schema)


def _info_nce(model: Aggregator, episode: Episode, temperature: float) -> Tensor:
    episode = Episode(*(part.to(best_device()) for part in episode))
    classifiers = normalize(model(episode.examples, episode.mask) - model.centre, dim=-1)
    queries = normalize(episode.queries - model.centre, dim=-1)
    return cross_entropy(queries @ classifiers.T / temperature, episode.answers)
