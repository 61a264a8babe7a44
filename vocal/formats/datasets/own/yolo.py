"""YOLO: one text file a photo, and a list of names."""

from contextlib import suppress
from pathlib import Path

from vocal.formats.datasets.own.labels import LabelledPhoto, Labels
from vocal.formats.datasets.own.photo_index import PhotoIndex, mirrors, parts_of, stem_key
from vocal.formats.datasets.own.roles import listed_photos, named_roles, role_named, split_lists
from vocal.formats.datasets.own.yolo_rows import plain_rows, read_rows, shape_of
from vocal.formats.datasets.own.yolo_settings import SettingsFiles, read_settings
from vocal.formats.photos import upright_size
from vocal.support.errors import VocalError, abridge, warn
from vocal.support.files import files_under, read_bytes, read_text


def read_yolo(scope: Path, photos: PhotoIndex) -> Labels:
    """`scope` is a folder of labels, or the data.yaml to follow."""
    folder, chosen = (photos.root, read_settings(scope)) if scope.is_file() else (scope, None)
    if chosen and not chosen.names:
        raise VocalError(f"{scope} has no list of class names under `names`")
    lists, texts = SettingsFiles(photos), files_under(folder, (".txt",))
    guesses = _suggestions(folder, texts)
    texts = [path for path in texts if path not in guesses and path not in lists.paths]
    if not (named := [path.parent for path in (*texts, *guesses) if photos.knows(path.name)]):
        return Labels()
    settings = {place: chosen or lists.of(place) for place in dict.fromkeys(named)}
    labels = Labels(file_a_photo=True)
    stated = {
        photo: role for one in dict.fromkeys(settings.values()) for photo, role in one.roles(photos).items()
    }
    partial = {photo for one in set(settings.values()) for photo in _partly_labelled(one.path.parent, photos)}
    stated = dict.fromkeys(partial, "train") | stated
    labels.splits, labels.file_of = stated, _pair(folder, texts, photos, stated=bool(stated))
    used = dict.fromkeys(settings[path.parent] for path in labels.file_of.values())
    labels.name_lists = [list(one.names.values()) for one in used]
    rows = {photo: list(read_rows(path, settings[path.parent])) for photo, path in labels.file_of.items()}
    guessed = {photos.paired(path) for path in guesses if read_text(path).strip()}
    rows |= {photo: [] for photo in _backgrounds(folder, labels, photos, guessed)}
    if guessed:
        if not any(rows.values()):
            raise VocalError(f"{folder}: none of its boxes is confirmed; suggested/ has a model's guesses")
        warn(f"{folder}: left out the guesses in suggested/, and the photos that have no confirmed box")
        rows = {photo: listed for photo, listed in rows.items() if listed or photo not in guessed}
    rows = plain_rows(rows)
    sizes = {photo: upright_size(photo) for photo in photos.paths if photo in rows}
    labels.add_photos(
        scope,
        (
            LabelledPhoto(p, size, [shape_of(row, size) for row in rows[p]], False if p in partial else None)
            for p, size in sizes.items()
        ),
    )
    return labels


def _partly_labelled(folder: Path, photos: PhotoIndex) -> list[Path]:
    """The photos that `vocal teach` keeps from trainers. Their boxes are examples all the same."""
    path = folder / "partial.txt"
    return list(filter(None, listed_photos(path, photos).values())) if path.is_file() else []


def _suggestions(folder: Path, texts: list[Path]) -> set[Path]:
    """The label files under the `suggested/` of `vocal teach`."""
    places = {above for place in {path.parent for path in texts} for above in (place, *place.parents)}
    tops = {
        place
        for place in places
        if place.name == "suggested" and folder in place.parents
        if (place.parent / "labels").is_dir() or (place.parent / "data.yaml").is_file()
    }
    return {path for path in texts if tops and not tops.isdisjoint(path.parents)}


def _pair(folder: Path, texts: list[Path], photos: PhotoIndex, stated: bool) -> dict[Path, Path]:
    """Each photo's label file: where trainers look for it, or else by name.

    If a data.yaml has `stated` the photos, labels anywhere else are another version.
    """
    paired = {path: photo for path in texts if (photo := photos.paired(path))}
    usual = {path.parent for path, photo in paired.items() if path.parent != photo.parent}
    beside = {path.parent for path in paired} - usual
    file_of: dict[Path, Path] = {}
    skipped = []
    for path in sorted(texts, key=lambda path: (path.parent not in usual, path not in paired)):
        photo = paired.get(path)
        if stated and usual and path.parent not in usual:
            photo = None if photo in file_of else photo
        elif not photo and path.parent in usual:  # its photo may be in a subfolder, but not in another's
            with suppress(VocalError):
                found = photos.find(path.name, path)
                homes = mirrors(parts_of(path.parent))
                if found not in file_of and any(parts_of(found or "")[: len(home)] == home for home in homes):
                    photo = found
        elif not photo:
            photo = photos.find(path.name, path)
        if (
            photo
            and (first := file_of.setdefault(photo, path)) != path
            and read_bytes(first) != read_bytes(path)
        ):
            raise VocalError(
                f"{first} and {path} label one photo; --annotations or data.annotations chooses one"
            )
        skipped += [path] * (not photo)
    homes_of_labels = beside | {path.parent for path in file_of.values()}
    if names := [
        str(path.relative_to(folder))
        for path in skipped
        if photos.knows(path.name)
        or (
            (path.parent in homes_of_labels or "labels" in parts_of(path.parent.relative_to(folder)))
            and not role_named(path.stem)
        )
    ]:
        warn(f"{folder}: skipped text files that are no photo's labels: {abridge(names)}")
    return file_of


def _backgrounds(folder: Path, labels: Labels, photos: PhotoIndex, guessed: set[Path | None]) -> set[Path]:
    """The photos without a label file that are part of the dataset, and so show nothing."""
    labelled = labels.file_of
    if not (rest := {photo for photo in photos.paths if photo not in labelled and photo not in guessed}):
        return rest
    roles = named_roles({photo: photo.parent for photo in photos.paths}, photos.root, ())
    members = dict(labels.splits)
    for role, path in () if members else split_lists(photos):
        with suppress(VocalError):
            members |= {photo: role for photo in listed_photos(path, photos).values() if photo}
    roles |= members
    folders = {photo.parent for photo in labelled}
    trees = {
        above
        for place in {photo.parent for photo, path in labelled.items() if photo.parent != path.parent}
        for above in (place, *place.parents)
        if above.name.lower() == "images" and above.is_relative_to(photos.root) and not labels.splits
    }
    if folder != photos.root:  # the labels that were not chosen show that their photos are no backgrounds
        others = map(photos.paired, files_under(photos.root, (".txt",)))
        rest -= {photo for photo in others if photo and photo.parent not in folders}
    # A split without any label file is unlabelled, as is a second format of a labelled photo.
    labelled_roles = {None, *map(roles.get, labelled)}
    taken = {(photo.parent, stem_key(photo.name)) for photo in labelled}
    kept = {
        photo
        for photo in rest
        if photo in members or photo.parent in folders or not trees.isdisjoint(photo.parents)
        if roles.get(photo) in labelled_roles and (photo.parent, stem_key(photo.name)) not in taken
    }
    left = [p for p in sorted(rest - kept) if folder in p.parents and (p in members or not labels.splits)]
    if left:
        names = abridge([str(photo.relative_to(folder)) for photo in left], 3)
        warn(f"{folder}: left out {names}, for lack of labels; an empty label file marks a background photo")
    return kept
