"""Faults that would otherwise show only after slow work. Heavy libraries load only if a check needs them."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from vocal.detectors.kinds import kind_for, trained_classifier
from vocal.formats.datasets.download import resolve_folder
from vocal.formats.datasets.image_folder import class_folders
from vocal.formats.datasets.own.read import annotation_scope
from vocal.formats.datasets.sources import SOURCES, dataset_folder
from vocal.language.backtranslate import model_for
from vocal.language.description_file import read_description_file
from vocal.language.fairseq_model import environment_builder, require_fairseq_model
from vocal.language.openai_model import api_key
from vocal.params import Params
from vocal.support.checks import Check, under
from vocal.support.errors import VocalError, abridge
from vocal.support.files import read_text
from vocal.support.pretrained import require_model


def faults(params: Params) -> list[str]:
    """Values that name something which does not exist or cannot work here."""
    return _messages(_input_checks(params), _model_checks(params), kind_for(params).faults(params))


def lacks(params: Params) -> list[str]:
    """What a run from nothing needs besides. A run whose slow stages are cached can do without."""
    return _messages(_resource_checks(params), kind_for(params).lacks(params))


def downloads(params: Params) -> list[str]:
    """The parts of datasets that the `data` stage would fetch."""
    notes = []
    for name, root in _published(params):
        try:
            folder = dataset_folder(name, root)
        except VocalError:  # `faults` reports it
            continue
        if missing := [str(path.relative_to(folder)) for path in SOURCES[name].missing(folder)]:
            notes.append(f"{name}: {folder} has no {abridge(missing, 4)}")
    return notes


def _published(params: Params) -> list[tuple[str, Path | None]]:
    data = params.data
    if data.format:
        return [(name, None) for name in data.transfer]
    return [(name, data.root) for name in (data.dataset, *data.transfer)]


def _messages(*groups: Iterator[Check]) -> list[str]:
    messages = []
    for check in (check for group in groups for check in group):
        try:
            check()
        except VocalError as error:
            messages.append(str(error))
    return list(dict.fromkeys(messages))


def _require_scored_classifier(params: Params) -> None:
    if (trained := trained_classifier(params)) not in params.detect.classifiers:
        raise VocalError(f"detect.classifiers must include detector.classifier, {trained}")


def _input_checks(params: Params) -> Iterator[Check]:
    yield partial(_require_scored_classifier, params)
    if params.data.format:
        yield partial(annotation_scope, params.data)
    for name, root in _published(params):
        yield partial(dataset_folder, name, root)
    yield under("data.synonyms", read_text, params.data.synonyms)
    yield under("describe.file", read_description_file, params.describe.file)
    trees = {
        "data.example_folder": params.data.example_folder,
        "train_vision.folder": params.train_vision.folder,
    }
    for key, folder in trees.items():
        if folder:
            yield under(key, class_folders, resolve_folder(folder))


def _model_checks(params: Params) -> Iterator[Check]:
    if params.describe.backend == "local":
        yield partial(require_model, "describe.model", params.describe.model)
    for pivot in params.backtranslate.pivots:
        for direction in (("en", pivot), (pivot, "en")):
            model = model_for(params.backtranslate.model, *direction)
            if params.backtranslate.backend == "fairseq":
                yield partial(require_fairseq_model, model)
            else:
                yield partial(require_model, "backtranslate.model", model)
    if params.encoder.appearance and kind_for(params).uses_pictures:
        yield partial(require_model, "encoder.appearance", params.encoder.appearance)
    if params.encoder.backend == "transformers":
        yield partial(require_model, "encoder.model", params.encoder.model)
    else:
        from vocal.encoders.towers import check_open_clip

        yield partial(check_open_clip, params.encoder.model, params.encoder.pretrained)


def _resource_checks(params: Params) -> Iterator[Check]:
    if params.describe.backend == "openai":
        yield partial(api_key, params.describe)
    if params.backtranslate.backend == "fairseq" and params.backtranslate.pivots:
        yield environment_builder
