"""ImageNet-style trees: one folder of pictures a class, named by its WordNet id or its name."""

import os
from collections.abc import Sequence
from pathlib import Path

import polars as pl
from PIL import Image

from vocal.classes import Vocabulary, name_key
from vocal.formats.photos import PHOTO_SUFFIXES, open_photo
from vocal.support.errors import VocalError, warn
from vocal.support.progress import progress


def class_folders(root: Path) -> list[Path]:
    """The folders that hold a picture. Each is read only as far as its first."""
    if not root.is_dir():
        raise VocalError(f"{root} is not a folder")
    folders = []
    for folder in sorted(root.iterdir()):
        if folder.is_dir() and not folder.name.startswith((".", "__")):
            with os.scandir(folder) as entries:
                if any(_is_picture(entry.name) for entry in entries):
                    folders.append(folder)
    if not folders:
        raise VocalError(f"{root} has no folder of pictures; unpack each class into a folder of its own")
    return folders


def picture_names(folder: Path) -> list[str]:
    with os.scandir(folder) as entries:
        return sorted(entry.name for entry in entries if _is_picture(entry.name))


def _is_picture(name: str) -> bool:
    return name.lower().endswith(PHOTO_SUFFIXES) and not name.startswith(".")


def classes_by_folder(folders: Sequence[Path], vocabulary: Vocabulary) -> dict[Path, list[int]]:
    """The folders that show a class of the vocabulary."""
    known: dict[str, list[int]] = {}
    for class_id, entry in enumerate(vocabulary):
        for label in filter(None, (name_key(entry.name), entry.wordnet_id)):
            known.setdefault(label, []).append(class_id)
    return {folder: known[name_key(folder.name)] for folder in folders if name_key(folder.name) in known}


def folders_of_classes(root: Path, vocabulary: Vocabulary) -> dict[Path, list[int]]:
    """At least one. Other folders are passed over."""
    folders = classes_by_folder(class_folders(root), vocabulary)
    if not folders:
        raise VocalError(f"{root}: no folder is named after a class, by WordNet id (n02084071) or by name")
    return folders


def labelled_pictures(root: Path, vocabulary: Vocabulary) -> pl.DataFrame:
    """(path, class_ids) of the pictures of the vocabulary's classes."""
    folders = folders_of_classes(root, vocabulary)
    return pl.concat(
        pl.DataFrame(
            {"path": [str(folder.absolute() / name) for name in picture_names(folder)]}
        ).with_columns(class_ids=pl.lit(ids, pl.List(pl.Int64)))
        for folder, ids in progress(folders.items(), "Listing labelled pictures")
    )


def readable_pictures(paths: Sequence[Path], count: int) -> dict[int, Image.Image]:
    """The first `count` that open, by position. Among millions of pictures, a few are always damaged."""
    opened: dict[int, Image.Image] = {}
    for index, path in enumerate(paths):
        if len(opened) == count:
            break
        try:
            opened[index] = open_photo(path)
        except VocalError as error:
            warn(f"skipped {error}")
    if not opened:
        raise VocalError(f"{paths[0].parent}: none of {len(paths)} pictures can be read")
    return opened
