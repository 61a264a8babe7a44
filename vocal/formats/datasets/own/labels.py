"""What the reader of any format finds, in COCO's shape."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from vocal.classes import as_typed, name_keys, short_names
from vocal.formats.datasets.coco_format import Annotation, Category, Instances, Part, Photo
from vocal.formats.datasets.own.shapes import Shape, bbox_around, whole_objects
from vocal.formats.photos import MAX_PIXELS, upright_size
from vocal.support.errors import VocalError, abridge, warn


@dataclass(frozen=True)
class LabelledPhoto:
    path: Path
    size: Sequence[float]  # the width and height that its shapes refer to; 0 where the file does not say
    shapes: list[Shape]
    complete: bool | None = None  # whether all its objects are labelled, where the file says


def warn_of_model_labels(origin: Path, count: int) -> None:
    """For tools that do not record whether somebody has looked at what their model drew."""
    if count:
        warn(
            f"{origin}: {count} labels were made by a model, and count as any other; make sure they are right"
        )


@dataclass
class Labels:
    file_a_photo: bool = False
    parts: list[Part] = field(default_factory=list)
    name_lists: list[list[str]] = field(default_factory=list)  # the names that one file has side by side
    splits: dict[Path, str] = field(default_factory=dict)  # each photo's role, where a file states it
    file_of: dict[Path, Path] = field(default_factory=dict)  # where each photo is labelled
    unboxed: dict[Path, list[str]] = field(default_factory=dict)  # the names of its labels without a box

    def claim(self, photo: Path, file: Path) -> None:
        if photo in self.file_of and photo.is_file():
            files = " and ".join(map(str, dict.fromkeys([self.file_of[photo], file])))
            raise VocalError(
                f"{photo.name} is listed twice, in {files}; --annotations or data.annotations chooses one"
            )
        self.file_of[photo] = file

    def add(self, origin: Path, content: Instances) -> None:
        """Its photos' `file_name` are their paths."""
        self.parts.append(Part(origin, lambda photo: Path(photo.file_name), True, False, content=content))

    def add_photos(self, origin: Path, photos: Iterable[LabelledPhoto]) -> None:
        """The way from every format's shapes to COCO's boxes. `name_lists` must hold their names."""
        ids: dict[str, int] = {}
        content = Instances([], [], [])
        for name in (name for names in self.name_lists for name in names):
            ids.setdefault(name, len(ids))
        for image_id, photo in enumerate(photos):
            stated = all(1 <= side <= MAX_PIXELS for side in photo.size)
            width, height = map(round, photo.size) if stated else upright_size(photo.path)
            content.images.append(Photo(image_id, width, height, str(photo.path), complete=photo.complete))
            for shape in whole_objects(photo.shapes):
                if shape.points:
                    bbox = bbox_around(shape.points)
                    content.annotations.append(
                        Annotation(image_id, ids[shape.name], bbox, None, shape.difficult)
                    )
                else:
                    self.unboxed.setdefault(photo.path, []).append(shape.name)
        content.categories = [Category(id_, name) for name, id_ in ids.items()]
        if content.images:
            self.add(origin, content)

    def boxed_photos(self) -> list[Photo]:
        found = []
        for content in (part.content for part in self.parts if part.content):
            with_box = {annotation.image_id for annotation in content.annotations}
            found += [photo for photo in content.images if photo.id in with_box]
        return found

    def class_keys(self, origin: Path) -> Callable[[str], str]:
        """Names that differ in case alone stay apart if one file has both, or if they are short."""
        names = dict.fromkeys(as_typed(name) for listed in self.name_lists for name in listed)
        key_of = name_keys(*self.name_lists, short_names(names))
        counts = Counter(map(key_of, names))
        if alike := sorted((name for name in names if counts[key_of(name)] > 1), key=key_of):
            warn(f"{origin}: spellings of one name count as one class: {abridge(alike, 10)}")
        return key_of
