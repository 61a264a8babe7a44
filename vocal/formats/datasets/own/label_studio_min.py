"""Label Studio's JSON-MIN, turned back into tasks.

It has a record an annotation, with the task's data and each control's answers side by side. A single choice
or text is left as a bare word, which no longer says what region it was for.
"""

from collections import Counter
from pathlib import Path
from typing import Any

from vocal.formats.datasets.own.label_studio_regions import WHOLE_PHOTO, Value, by_region, region_names
from vocal.formats.photos import PHOTO_SUFFIXES
from vocal.support.errors import VocalError, abridge

Record = dict[str, Any]

_BOOKKEEPING = {"id", "annotator", "annotation_id", "created_at", "updated_at", "history", "image"}


class _Answers:
    def __init__(self, record: Record) -> None:
        keys = list(record)
        # The task's own data comes before its id, unless a tool has sorted the keys.
        start = keys.index("id") if "id" in keys and "annotator" in keys[keys.index("id") :] else 0
        self.controls = {key: _answers(record[key]) for key in keys[start:] if key not in _BOOKKEEPING}
        regions = by_region(
            one for listed in self.controls.values() for one in listed if isinstance(one, dict)
        )
        regions.pop(WHOLE_PHOTO, None)
        self.unnamed = [values[0] for values in regions.values() if not region_names(values)]

    def words(self) -> dict[str, list[str]]:
        found = {
            key: [one for one in listed if isinstance(one, str)] for key, listed in self.controls.items()
        }
        return {key: words for key, words in found.items() if words}

    def fit(self, words: list[str]) -> bool:
        """Whether they name the regions in order. The order among several drawing tools is lost."""
        one_tool = any(all(one in listed for one in self.unnamed) for listed in self.controls.values())
        return len(words) == len(self.unnamed) and (one_tool or len(set(words)) == 1)

    def results(self, naming: str | None) -> list[Record]:
        values = [one for listed in self.controls.values() for one in listed if isinstance(one, dict)]
        for key, words in self.words().items():
            regions = self.unnamed if key == naming and self.fit(words) else [{}] * len(words)
            values += [region | {"choices": [word]} for region, word in zip(regions, words, strict=True)]
        return [value | {"value": value} for value in values]


def tasks_of(records: list[Record], path: Path) -> list[Record]:
    answers, tasks = list(map(_Answers, records)), dict[str, Record]()
    naming = _naming_control(answers, path)
    for position, (record, answered) in enumerate(zip(records, answers, strict=True)):
        task = tasks.setdefault(str(record.get("id", f"at {position}")), {"data": record, "annotations": []})
        if record["annotation_id"] not in (None, ""):
            annotation = {"result": answered.results(naming), "updated_at": record.get("updated_at")}
            task["annotations"].append(annotation)
    return list(tasks.values())


def _answers(given: Any) -> list[Value | str]:
    listed = given if isinstance(given, list) else [given]
    ends = (one[-1] if isinstance(one, list) and one else one for one in listed)  # of a nested choice
    return [one for one in ends if isinstance(one, dict) or (isinstance(one, str) and _is_word(one))]


def _is_word(text: str) -> bool:
    return bool(text) and not ("://" in text or text[0] == "/" or text.lower().endswith(PHOTO_SUFFIXES))


def _naming_control(answers: list[_Answers], path: Path) -> str | None:
    """The one whose words most often match the unnamed regions in number."""
    fits, for_regions, for_photos = Counter[str](), set[str](), set[str]()
    for answered in (one for one in answers if one.unnamed):
        for key, words in answered.words().items():
            fits[key] += answered.fit(words)
            if len(answered.unnamed) > 1:
                (for_regions if len(words) > 1 else for_photos).add(key)
    fits = Counter(
        {key: count for key, count in fits.items() if count and key not in for_photos - for_regions}
    )
    best = [key for key in fits if fits[key] == max(fits.values())]
    if len(best) > 1:
        raise VocalError(
            f"{path}: JSON-MIN does not say which of {abridge(best)} names the regions; export it as JSON"
        )
    return best[0] if best else None
