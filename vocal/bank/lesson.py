"""What a detector learns from the examples' photos, beyond the vectors that alignment fuses."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from vocal.bank.bank import Bank, Template
from vocal.support.tensor_files import load_tensors, save_tensors

_KIND, _VERSION = "templates file", 1


class Lesson(Protocol):
    """It depends on no classifier, so one serves every `alpha` and every wording."""

    def taught(self, bank: Bank) -> Bank:
        """The aligned bank, with the detector's own parts."""


@dataclass(frozen=True)
class TemplateLesson:
    templates: dict[int, Template] = field(default_factory=dict)

    def taught(self, bank: Bank) -> Bank:
        return replace(bank, templates=self.templates)

    def save(self, path: Path) -> None:
        save_tensors(path, _KIND, _VERSION, {"templates": {i: vars(t) for i, t in self.templates.items()}})

    @classmethod
    def load(cls, path: Path) -> "TemplateLesson":
        return cls({i: Template(**t) for i, t in load_tensors(path, _KIND, _VERSION)["templates"].items()})
