"""One run of `vocal distill`."""

import random
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations
from pathlib import Path

import torch

from vocal.detector import Detector
from vocal.detectors.student.model import student_bank
from vocal.distill.agreement import agreement, sheet
from vocal.distill.answers import answered_photos, under_names
from vocal.distill.mirroring import may_mirror
from vocal.distill.pool import MOST_PHOTOS, Labelled, Source, labelled
from vocal.distill.train import side_for, trained
from vocal.jobs.photo_list import list_inputs
from vocal.jobs.resume_file import resume_file
from vocal.jobs.search import Search
from vocal.support.cache import cache_folder, digest
from vocal.support.errors import VocalError, abridge, warn
from vocal.support.files import replacing
from vocal.support.outputs import keeping_earlier
from vocal.support.runtime import Runtime, device_named
from vocal.support.tensor_files import require_replaceable

_FEWEST_PHOTOS, _FEW_PHOTOS, _FEW_OBJECTS = 10, 100, 20
_HELD_OUT, _MOST_HELD_OUT = 0.08, 200


def distill(
    paths: Sequence[Path],
    bank: Path,
    checkpoint: Path | None,
    labels: Path | None,
    out: Path,
    steps: int,
    device: str | None,
) -> None:
    require_replaceable(out, "classifier bank")
    if out.exists() and out.samefile(bank):
        raise VocalError(f"{out} is the teacher's bank; choose another name for --out")
    sources, runtime = (
        _sources(paths, labels, Detector.names_in(bank), out),
        Runtime(device=device_named(device)),
    )
    _check_count(sum(source.count for source in sources))
    with keeping_earlier(out, "distill"):
        teacher = Detector(bank=bank, checkpoint=checkpoint, device=device)
        with resume_file(_labels_folder(out)) as done:
            photos = labelled(sources, Search(teacher), done)
        if len(photos) < _FEWEST_PHOTOS:
            _check_count(len(photos))
        training, held_out = _split(photos)
        _check_objects(training, teacher.names)
        names, side = teacher.names, side_for(training)
        network, state = trained(training, len(names), side, may_mirror(training, teacher), steps, runtime)
        usual = sorted(photo.size for photo in photos)[len(photos) // 2]
        pairs = combinations(enumerate(names), 2)
        overlaps = [
            (a, b, True) for (a, one), (b, other) in pairs if teacher.same_object_iou(one, other) == 1
        ]
        result = student_bank(network, names, side, usual, overlaps)
        with tempfile.TemporaryDirectory() as temporary:
            result.save(Path(temporary, "student.pt"))
            student = Detector(bank=Path(temporary, "student.pt"), device=device)
        figures = agreement(student, held_out)
        student.threshold = figures.threshold
        student.save(out)
        state.discard()
        with (
            keeping_earlier(drawn := out.with_name(f"{out.stem}-sheet.jpg"), "distill"),
            replacing(drawn) as scratch,
        ):
            scratch.write_bytes(sheet(student, held_out))
        agreed = "no figure" if figures.ap50 is None else f"AP50 {figures.ap50:.1f}, F1 {figures.f1:.1f}"
        print(
            f"Agreement with the teacher, which is not accuracy, on {len(held_out)} held-out photos with "
            f"{figures.objects} boxes: {agreed}\n"
            f"A photo of 640 x 480 takes {1000 * figures.seconds:.0f} ms on {runtime.device}\n"
            f"The student, with the threshold {figures.threshold}: {out}, drawn in {drawn}"
        )


def _sources(paths: Sequence[Path], labels: Path | None, names: list[str], out: Path) -> list[Source]:
    photos, videos = list_inputs(paths, out)
    sources = {path.resolve(): Source(path) for path in photos.values()}
    if labels:
        answered = under_names(
            answered_photos(labels, [path for path in paths if path.is_dir()]), names, labels
        )
        sources |= {one.path.resolve(): one for one in answered}
    return [*sources.values(), *map(Source.of_video, videos.values())]


def _labels_folder(out: Path) -> Path:
    folder = cache_folder() / "distill" / digest(str(out.absolute()))[:16]
    with suppress(OSError):  # `resume_file` reports it
        folder.mkdir(parents=True, exist_ok=True)
    return folder


def _check_count(count: int) -> None:
    if not _FEWEST_PHOTOS <= count <= MOST_PHOTOS:
        raise VocalError(
            f"there are {count:,} photos and frames; a student needs from {_FEWEST_PHOTOS} to {MOST_PHOTOS:,}"
        )
    if count < _FEW_PHOTOS:
        warn(f"{count} photos and frames are few, so the student may learn little; 300 are better")


def _split(photos: list[Labelled]) -> tuple[list[Labelled], list[Labelled]]:
    """Answered photos are held out last. Neighbouring frames are alike, so a video gives its last ones."""
    rng = random.Random(0)
    ranks = [
        (
            bool(one.source.answers.confirmed),
            rng.random() if one.source.every is None else 1 - place / len(photos),
        )
        for place, one in enumerate(photos)
    ]
    held = set(
        sorted(range(len(photos)), key=ranks.__getitem__)[
            : min(_MOST_HELD_OUT, max(2, round(_HELD_OUT * len(photos))))
        ]
    )
    return [one for i, one in enumerate(photos) if i not in held], [photos[i] for i in sorted(held)]


def _check_objects(photos: list[Labelled], names: list[str]) -> None:
    counts = torch.cat([one.sure[:, 4] for one in photos]).long().bincount(minlength=len(names)).tolist()
    if not any(counts):
        raise VocalError("the teacher finds no object in these photos; teach it more, or lower its threshold")
    if rare := [
        f"{name} ({count})" for name, count in zip(names, counts, strict=True) if count < _FEW_OBJECTS
    ]:
        warn(
            f"the teacher finds few objects of {abridge(rare, 20)}, so the student will learn little of them"
        )
