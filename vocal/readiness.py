"""Faults that would otherwise show only after slow work."""

from collections.abc import Callable, Iterator
from functools import partial

from vocal.datasets.sources import dataset_folder
from vocal.language.backtranslate import model_for
from vocal.language.description_file import read_description_file
from vocal.language.openai_model import api_key
from vocal.params import Params
from vocal.support.errors import VocalError
from vocal.support.files import read_text
from vocal.support.pretrained import require_model

Check = Callable[[], object]


def faults(params: Params) -> list[str]:
    """Values that name something which does not exist or cannot work here."""
    return _messages(_value_checks(params))


def lacks(params: Params) -> list[str]:
    """What a run from nothing needs besides. A run whose slow stages are cached can do without."""
    return _messages(_resource_checks(params))


def _messages(checks: Iterator[Check]) -> list[str]:
    messages = []
    for check in checks:
        try:
            check()
        except VocalError as error:
            messages.append(str(error))
    return list(dict.fromkeys(messages))


def _value_checks(params: Params) -> Iterator[Check]:
    yield partial(dataset_folder, params.data.dataset, params.data.root)
    yield partial(read_text, params.data.synonyms)
    yield partial(read_description_file, params.describe.file)
    if params.describe.backend == "local":
        yield partial(require_model, "describe.model", params.describe.model)
    for pivot in params.backtranslate.pivots:
        for direction in (("en", pivot), (pivot, "en")):
            model = model_for(params.backtranslate.model, *direction)
            yield partial(require_model, "backtranslate.model", model)
    if params.encoder.backend == "transformers":
        yield partial(require_model, "encoder.model", params.encoder.model)
    else:
        from vocal.encoders.towers import check_open_clip

        yield partial(check_open_clip, params.encoder.model, params.encoder.pretrained)
    if params.detector.kind == "frozen":
        yield partial(require_model, "regions.model", params.regions.model)


def _resource_checks(params: Params) -> Iterator[Check]:
    if params.describe.backend == "openai":
        yield partial(api_key, params.describe)
