"""Trains the shipped rescorer. Duplicate removal learns from fields that its first stage has not met."""

from pathlib import Path
from typing import Annotated
from unittest.mock import patch

import torch
import typer

from benchmarks.rescorer.episodes import Episode, episodes_of
from benchmarks.rescorer.fields import everyday_field, folders_of, read_field
from benchmarks.rescorer.named import Named, name_rows, named_photos, train_names
from benchmarks.rescorer.train import candidate_rows, duplicate_rows, train_candidates, train_duplicates
from vocal.detectors.fewshot import fit_bank, support
from vocal.detectors.fewshot.model import FewShotModel
from vocal.detectors.fewshot.rescorer import RESCORER, RESCORER_KIND, Rescorer
from vocal.detectors.loading import default_model
from vocal.support.runtime import Runtime
from vocal.support.tensor_files import save_tensors

_EPISODES, _FOLDS = 10, 3
_CANDIDATES, _DUPLICATES, _NAMES = ([128, 64], 2000), ([32, 16], 1000), ([32, 16], 2000)  # widths and steps
_EVERYDAY, _EVERYDAY_SHARE = "coco-mini", 5.0
_RESEARCH_ONLY = "pcb-defects"  # by its licence


def rescorer_of(episodes: dict[str, list[Episode]], named: dict[str, list[Named]]) -> Rescorer:
    rows, names, held_out = (
        {name: candidate_rows(own) for name, own in episodes.items()},
        sorted(episodes),
        [],
    )
    for fold in range(_FOLDS):
        weights = train_candidates(
            [rows[name] for name in names if name not in names[fold::_FOLDS]], *_CANDIDATES
        )
        held_out += [duplicate_rows(episodes[name], weights) for name in names[fold::_FOLDS]]
    shares = [_EVERYDAY_SHARE if name == _EVERYDAY else 1.0 for name in named]
    return {
        "candidates": train_candidates(list(rows.values()), *_CANDIDATES),
        "duplicates": train_duplicates(held_out, *_DUPLICATES),
        "names": train_names(list(map(name_rows, named.values())), shares, *_NAMES),
    }


@torch.no_grad()
def main(
    data: Annotated[
        Path, typer.Argument(help="It holds wild/ and coco-mini/. Run benchmarks.datasets first.")
    ],
) -> None:
    model = default_model(None, None, Runtime())
    assert isinstance(model, FewShotModel)
    fields = {name: read_field(folder) for name, folder in folders_of(data).items() if name != _RESEARCH_ONLY}
    real = {name: field for name, field in fields.items() if not name.startswith("shapes")}
    real[_EVERYDAY], episodes, named = everyday_field(data / _EVERYDAY), {}, {}
    with patch.object(fit_bank, "shipped_rescorer", dict):
        for name, field in fields.items():
            with patch.object(
                support, "tiles_for", return_value=field.tiles
            ):  # so that episodes share features
                episodes[name] = list(episodes_of(field, model, range(_EPISODES)))
        for name, field in real.items():
            others = [
                word for key, other in real.items() if key not in (name, _EVERYDAY) for word in other.names
            ]
            named[name] = named_photos(field, sorted(set(others) - set(field.names)), model)
    save_tensors(RESCORER, RESCORER_KIND, 1, {"weights": rescorer_of(episodes, named)})


if __name__ == "__main__":
    typer.run(main)
