"""The detector for one moment's answers."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from pathlib import Path

from vocal.detector import Detector
from vocal.formats.answered import Answered
from vocal.formats.detections import Detection
from vocal.language.phrases import how_to_ask, read_phrase
from vocal.teach.answers import Said
from vocal.teach.examples import Examples, answered

LOWEST_SCORE = 0.02  # the end of the page's slider


@dataclass(frozen=True, eq=False)
class Fit:
    said: Said
    examples: Examples
    detector: Detector
    unreadable: list[str]  # the classes of which it has neither a word that it can read nor an example
    number: int = field(default_factory=count().__next__)

    @cached_property
    def id_of(self) -> dict[str, int]:
        return dict(zip(self.detector.names, self.examples.class_ids, strict=True))

    @cached_property
    def lacks_examples(self) -> bool:
        """Whether some class has none."""
        return not all(self.detector.examples.values())

    def undecided(self, photo: str, path: Path, said: Said) -> list[Detection]:
        """What it finds that `said`, which may be newer than the fit, leaves open."""
        return (
            []
            if said.is_complete(photo)
            else self.left_open(photo, self.detector.detect(path, LOWEST_SCORE), said)
        )

    def left_open(self, photo: str, found: list[Detection], said: Said) -> list[Detection]:
        return self.answered(photo, said).open_among(found, self.detector.same_object_iou)

    def answered(self, photo: str, said: Said) -> Answered:
        return answered(said, photo, {i: name for name, i in self.id_of.items()})

    @cached_property
    def notices(self) -> list[str]:
        phrases = [how_to_ask(name) for name in self.unreadable if not read_phrase(name)]
        return [*self.examples.notices, *phrases]

    @cached_property
    def doubts(self) -> list[tuple[str, int | None]]:
        """Each sentence about a distrusted example, with the id of its box if it is one of the project's."""
        classes = self.examples.given.classes
        box_of = {
            (classes[place].name, classes[place].examples[index].label): box_id
            for (place, index), box_id in self.examples.box_ids.items()
        }
        boxes = {str(one): box_of.get((one.name, one.example)) for one in self.detector.label_issues}
        return [(doubt, boxes.get(doubt)) for doubt in self.detector.doubts]
