"""Faults that would otherwise show only after slow work. Heavy libraries load only if a check needs them."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from vocal.detectors.detectron.availability import require_detectron2
from vocal.formats.datasets.download import resolve_folder
from vocal.formats.datasets.image_folder import class_folders
from vocal.formats.datasets.own.read import annotation_scope
from vocal.formats.datasets.sources import SOURCES, dataset_folder
from vocal.language.backtranslate import model_for
from vocal.language.description_file import read_description_file
from vocal.language.fairseq_model import environment_builder, require_fairseq_model
from vocal.language.openai_model import api_key
from vocal.params import Params
from vocal.support.errors import VocalError, abridge
from vocal.support.files import read_text
from vocal.support.pretrained import require_model

Check = Callable[[], object]

_CPU_PHOTOS = 100_000  # more training photos than this take a CPU days


def faults(params: Params) -> list[str]:
    """Values that name something which does not exist or cannot work here."""
    return _messages(_input_checks(params), _model_checks(params), _detector_checks(params))


def lacks(params: Params) -> list[str]:
    """What a run from nothing needs besides. A run whose slow stages are cached can do without."""
    return _messages(_resource_checks(params))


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


def _under(key: str, check: Callable[..., object], *arguments: object) -> Check:
    """A check whose message does not name its key by itself."""

    def named() -> None:
        try:
            check(*arguments)
        except VocalError as error:
            raise VocalError(f"{key}: {error}") from None

    return named


def _input_checks(params: Params) -> Iterator[Check]:
    if params.data.format:
        yield partial(annotation_scope, params.data)
    for name, root in _published(params):
        yield partial(dataset_folder, name, root)
    yield _under("data.synonyms", read_text, params.data.synonyms)
    yield _under("describe.file", read_description_file, params.describe.file)
    if params.train_vision.folder:
        yield _under("train_vision.folder", class_folders, resolve_folder(params.train_vision.folder))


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
    if params.encoder.appearance and params.detector.kind != "baron":
        yield partial(require_model, "encoder.appearance", params.encoder.appearance)
    if params.encoder.backend == "transformers":
        yield partial(require_model, "encoder.model", params.encoder.model)
    else:
        from vocal.encoders.towers import check_open_clip

        yield partial(check_open_clip, params.encoder.model, params.encoder.pretrained)


def _detector_checks(params: Params) -> Iterator[Check]:
    if params.detector.kind == "frozen":
        yield partial(require_model, "regions.model", params.regions.model)
        if params.regions.centernet2:
            yield partial(require_detectron2, "regions.centernet2")
            yield partial(_require_proposal_source, params.regions.centernet2, params.regions.box_head_steps)
        return
    yield partial(require_detectron2, f"detector.kind is {params.detector.kind}, which")
    if params.detector.kind == "baron":
        yield partial(_require_even_shares, params, params.baron.batches_per_step)
        if params.baron.backbone_weights:
            yield partial(_require_weights, "baron.backbone_weights", params.baron.backbone_weights)
        return
    settings = params.centernet2
    yield partial(_require_even_shares, params, settings.batches_per_step)
    if settings.weights:
        yield partial(_require_weights, "centernet2.weights", settings.weights)
    elif settings.backbone_weights:
        yield partial(_require_weights, "centernet2.backbone_weights", settings.backbone_weights)
    if settings.image_label_folder and settings.image_label_steps:
        yield _under(
            "centernet2.image_label_folder", class_folders, resolve_folder(settings.image_label_folder)
        )


def _require_weights(key: str, source: str) -> None:
    if not source.startswith(("http://", "https://")) and not Path(source).expanduser().is_file():
        if source.endswith((".pt", ".pth", ".tar", ".safetensors")):
            raise VocalError(f"{key}: {source} is not a file")
        require_model(key, source)


def _require_proposal_source(path: Path, box_head_steps: int) -> None:
    if not path.is_file():
        raise VocalError(f"regions.centernet2: {path} is not a file")
    if path.resolve().is_relative_to(Path("data").resolve()):
        raise VocalError(f"regions.centernet2: this run would overwrite {path}; copy it out of data/ first")
    if box_head_steps:
        raise VocalError("regions.centernet2 replaces the box head; set regions.box_head_steps to 0")


def _gpus() -> int:
    import torch

    return torch.cuda.device_count()


def _require_even_shares(params: Params, batches: int) -> None:
    processes = (params.launch.processes or max(1, _gpus())) * params.launch.machines
    if batches % processes:
        raise VocalError(
            f"{params.detector.kind}.batches_per_step is {batches}, which {processes} processes cannot "
            "share; it accepts a multiple of launch.processes times launch.machines"
        )


def _resource_checks(params: Params) -> Iterator[Check]:
    if params.describe.backend == "openai":
        yield partial(api_key, params.describe)
    if params.backtranslate.backend == "fairseq" and params.backtranslate.pivots:
        yield environment_builder
    if params.detector.kind == "centernet2":
        settings = params.centernet2
        steps = settings.steps + settings.image_label_steps * settings.uses_image_labels
        yield partial(_require_gpu, steps * settings.batches_per_step * settings.photos_per_batch)
    if params.detector.kind == "baron":
        baron = params.baron
        yield partial(_require_gpu, 2 * baron.steps * baron.batches_per_step * baron.photos_per_batch)


def _require_gpu(photos: int) -> None:
    if photos > _CPU_PHOTOS and not _gpus():
        raise VocalError(f"there is no GPU, and the detector is to train on {photos:,} photos")
