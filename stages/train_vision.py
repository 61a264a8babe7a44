"""Train the vision classifier on base boxes, or on a tree of pictures."""

from functools import partial
from pathlib import Path
from typing import cast

from stages import artifacts
from vocal.bank.aggregator import Aggregator
from vocal.bank.embeddings import load_pool
from vocal.bank.episodes import Loaders, loader_count
from vocal.bank.folder_instances import FolderInstances
from vocal.bank.instances import InstanceSource, PooledInstances
from vocal.bank.train_vision import train_aggregator
from vocal.classes import load_vocabulary
from vocal.detectors.kinds import kind_for
from vocal.encoders.build import encoder_key
from vocal.encoders.protocol import Encoder
from vocal.formats.datasets.download import resolve_folder
from vocal.params import Params
from vocal.project.params_file import load_params
from vocal.support.errors import exit_on_error
from vocal.support.files import write_json
from vocal.support.resume import checkpoint_path
from vocal.support.runtime import Runtime

_LOSSES = artifacts.PLOTS / "vision_loss.json"


def folder_source(params: Params, folder: Path) -> FolderInstances:
    encoder = cast(Encoder, kind_for(params).encoder(params))
    return FolderInstances(resolve_folder(folder), encoder, load_vocabulary(artifacts.VOCABULARY))


def main() -> None:
    params = load_params()
    settings, (identity, pool) = params.train_vision, load_pool(artifacts.INSTANCES)
    source: InstanceSource = PooledInstances(pool)
    if not kind_for(params).uses_pictures:
        Aggregator(identity, pool[0].shape[-1], 0, settings.prototype_blend).save(artifacts.AGGREGATOR)
        write_json(_LOSSES, [{"step": 0, "training_loss": None, "held_out_loss": None}])
        return
    loaders = None
    if settings.folder:
        open_source = partial(folder_source, params, settings.folder)
        count = loader_count(settings.steps) if params.launch.loaders is None else params.launch.loaders
        source, loaders = open_source(), Loaders(open_source, count) if count else None
    checkpoint = checkpoint_path(
        artifacts.INSTANCES,
        len(source),
        settings,
        encoder_key(params.encoder, Runtime(params.precision)),
        params.seed,
    )
    model, history = train_aggregator(source, identity, settings, params.seed, checkpoint, loaders)
    model.save(artifacts.AGGREGATOR)
    write_json(_LOSSES, history.to_dicts())


if __name__ == "__main__":
    exit_on_error(main)
