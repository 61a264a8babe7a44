"""What a project stores. docs/teach.md describes the file."""

from typing import Literal

from msgspec import Struct, field

Corners = tuple[float, float, float, float]  # (x1, y1, x2, y2) in the upright photo's pixels
Size = tuple[int, int]  # (width, height)
Split = Literal["train", "val", "test"]


class Picture(Struct, frozen=True, omit_defaults=True):
    """An example from a vocabulary file, which need not be among the project's photos."""

    path: str
    box: Corners | None = None


class Class(Struct, frozen=True, omit_defaults=True):
    name: str
    synonyms: tuple[str, ...] = ()
    descriptions: tuple[str, ...] = ()
    pictures: tuple[Picture, ...] = ()
    in_words: bool = True
    from_bank: int | None = None  # its place in the bank that the project started from


class Box(Struct, frozen=True, omit_defaults=True):
    photo: str
    size: Size  # of the photo then, so that a photo that was replaced is noticed
    class_id: int = field(name="class")
    box: Corners
    yes: bool  # whether it shows the class
    checked: bool = False  # the user has stood by it against the detector's doubt


class Complete(Struct, frozen=True):
    """A photo in which every object of these classes has its box. A later class may still hide in it."""

    size: Size
    classes: tuple[int, ...]


class Imported(Struct, frozen=True, omit_defaults=True):
    """A photo whose answers came from a dataset."""

    split: Split | None = None  # the dataset's own
    offered: Complete | None = None  # its mark, should the user say that the dataset leaves no object out


class Change(Struct, frozen=True, omit_defaults=True):
    """One line of the file: new values by id or by photo, and None for what goes."""

    what: str
    step: Literal["do", "undo", "redo"] = "do"
    classes: dict[int, Class | None] = {}
    boxes: dict[int, Box | None] = {}
    complete: dict[str, Complete | None] = {}
    imported: dict[str, Imported | None] = {}
    settings: dict[Literal["threshold"], float | None] = {}
    thresholds: dict[int, float | None] = {}  # of the classes that do not go by the common one
    dismissed: dict[str, bool | None] = {}  # doubts about examples that are not among `boxes`
    threshold: float | None = None  # as version 1 set it: no step to undo

    @property
    def teaches(self) -> bool:
        return bool(self.classes or self.boxes or self.complete or self.imported)

    @property
    def is_step(self) -> bool:
        """Whether there is anything in it to undo."""
        return self.teaches or bool(self.settings or self.thresholds or self.dismissed)
