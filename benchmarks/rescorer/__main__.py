"""Trains the shipped rescorer, after scoring its recipe on fields that are held out in turn."""

from pathlib import Path
from statistics import fmean
from typing import Annotated
from unittest.mock import patch

import torch
import typer

from benchmarks.rescorer.episodes import EPISODES, episodes_of
from benchmarks.rescorer.fields import folders_of, read_field
from benchmarks.rescorer.held_out import held_out_figures
from benchmarks.rescorer.train import rows_of, trained
from vocal.detectors.fewshot.fitting import fit_bank, support
from vocal.detectors.fewshot.model import FewShotModel
from vocal.detectors.fewshot.rescorer import RESCORER, RESCORER_KIND
from vocal.detectors.loading import default_model
from vocal.report.markdown import markdown_table
from vocal.support.runtime import Runtime, device_named
from vocal.support.tensor_files import save_tensors

_RESEARCH_ONLY = "pcb-defects"  # by its licence


def report_and_save(episodes: dict[str, list]) -> None:
    rows, table = {name: rows_of(own) for name, own in sorted(episodes.items())}, []
    for name in (name for name in rows if not name.startswith("shapes")):
        weights = trained([own for other, own in rows.items() if other != name])
        table.append([name, *held_out_figures(episodes[name], weights)])
    table.append(["mean", *map(fmean, list(zip(*table, strict=True))[1:])])
    print(markdown_table(["held out", "AP50, the head alone", "AP50, rescored"], table))
    save_tensors(RESCORER, RESCORER_KIND, 1, {"weights": trained(list(rows.values()))})


@torch.no_grad()
def main(data: Annotated[Path, typer.Argument(help="It holds wild/ and coco-mini/.")]) -> None:
    """Run benchmarks.datasets first."""
    model, episodes = default_model(None, None, Runtime(device=device_named("cpu"))), {}
    assert isinstance(model, FewShotModel)
    for name, folder in folders_of(data).items():
        if name != _RESEARCH_ONLY:
            field = read_field(folder)
            with (
                patch.object(fit_bank, "shipped_rescorer", dict),
                patch.object(
                    support, "tiles_for", return_value=field.tiles
                ),  # so that episodes share features
            ):
                episodes[name] = list(episodes_of(field, model, range(EPISODES)))
    report_and_save(episodes)


if __name__ == "__main__":
    typer.run(main)
