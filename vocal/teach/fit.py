"""The detector for one moment's answers."""

from dataclasses import dataclass
from functools import cached_property

from vocal.detectors.finder import Finder, Sight
from vocal.formats.detections import Detection
from vocal.teach.answers import Said
from vocal.teach.lesson import Lesson, answered

LOWEST_SCORE = 0.02  # the end of the page's slider


@dataclass(frozen=True, eq=False)
class Fit:
    said: Said
    lesson: Lesson
    finder: Finder

    @cached_property
    def id_of(self) -> dict[str, int]:
        return dict(zip(self.finder.bank.names, self.lesson.class_ids, strict=True))

    def undecided(
        self, photo: str, sight: Sight, said: Said, floor: float = LOWEST_SCORE, all_labels: bool = False
    ) -> list[Detection]:
        """What it finds that `said`, which may be newer than the fit, leaves open."""
        wanted = said.classes.keys() - said.closed(photo)
        found = [one for one in self.finder.found(sight, floor, all_labels) if self.id_of[one.name] in wanted]
        return answered(said, photo, {i: name for name, i in self.id_of.items()}).open_among(found)

    @cached_property
    def doubts(self) -> list[tuple[str, int | None]]:
        """Each sentence about a distrusted example, with the id of its box if it is one of the project's."""
        classes = self.lesson.given.classes
        box_of = {
            f"{classes[place].name}: the example {classes[place].examples[index].label} ": box_id
            for (place, index), box_id in self.lesson.box_ids.items()
        }
        return [(doubt, box_of.get(doubt[: doubt.rfind("] ") + 2])) for doubt in self.finder.bank.doubts]
