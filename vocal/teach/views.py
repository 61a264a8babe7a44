"""What the page is told, as JSON."""

from collections import Counter
from typing import Any

from vocal.formats.drawing import colour_at
from vocal.teach.answers import Said
from vocal.teach.edits import scaled
from vocal.teach.photo_set import PhotoSet
from vocal.teach.rating import next_step
from vocal.teach.records import Change
from vocal.teach.session import Session
from vocal.teach.tally import STEPS

Json = dict[str, Any]
_MOST_SUGGESTIONS, _MOST_MARKED, _MOST_LISTED = 1000, 1000, 200


def stamp(session: Session) -> str:
    """Changes whenever `state` would, and costs nothing."""
    project, trainer, background = session.project, session.trainer, session.background
    parts = [project.answers.changes, len(project.photo_set.faults), bool(session.failure)]
    parts += [session.training.running]
    parts += [trainer.turn, background.steps] if trainer and background else []
    parts += [progress.photo, progress.seconds] if trainer and (progress := trainer.progress) else []
    return "-".join(map(str, map(int, parts)))


def state(session: Session) -> Json:
    project, trainer, background, now = session.project, session.trainer, session.background, stamp(session)
    answers, photo_set = project.answers, project.photo_set
    with answers.lock:
        said, steps = answers.said, {step: answers.next_to(step) for step in ("undo", "redo")}
    # Before the results, which could otherwise be older than the word that they are final.
    busy = {
        "loading": not trainer and not session.failure,
        "learning": bool(trainer and trainer.behind),
        "training": session.training.running,
        "backlog": trainer.backlog if trainer else 0,
        "counting": bool(background and background.counting),
        "estimating": bool(trainer and background and trainer.fit and background.judged is not trainer.fit),
    }
    fit, counts = trainer and trainer.fit, Counter((box.class_id, box.yes) for box in said.boxes.values())
    problems, progress = project.problems(), trainer.progress if trainer else None
    unreadable = {fit.id_of[name] for name in fit.unreadable} if fit else set()
    default = trainer.detector.threshold if trainer else 0.25
    common, own = default if answers.threshold is None else answers.threshold, answers.thresholds
    classes = []
    for class_id, entry in said.classes.items():
        rating = background.ratings.get(class_id) if background else None
        yes = counts[class_id, True] + len(entry.pictures)
        advice = next_step(rating, own.get(class_id, common), yes, entry.from_bank is not None)
        classes.append(
            {
                "id": class_id,
                "name": entry.name,
                "synonyms": entry.synonyms,
                "descriptions": entry.descriptions,
                "colour": "#{:02x}{:02x}{:02x}".format(*colour_at(class_id - 1)),  # ids outlast removals
                "yes": yes,
                "no": counts[class_id, False],
                "threshold": own.get(class_id),
                "suggested": trainer.tally.above(class_id) if trainer else [0] * STEPS,
                "estimate": rating and rating.figures,
                "ranges": rating and rating.ranges,
                "advice": advice and vars(advice),
                "unreadable": class_id in unreadable,
            }
        )
    doubts = [
        {"text": text, "box": box_id, "photo": photo_set.index_of.get(box.photo) if box else None}
        for text, box_id in (fit.doubts if fit else ())
        if (box := said.boxes.get(box_id or 0)) or not box_id
        if not (box.checked if box else text in answers.dismissed)
    ]
    return {
        **steps,
        **busy,
        "stamp": now,
        "changes": answers.changes,
        "turn": f"{answers.changes}-{trainer and trainer.turn}",
        "progress": progress
        and {key: getattr(progress, key) for key in ("photo", "photos", "tiles", "seconds")},
        "classes": classes,
        "offered": len(said.offered),
        "offerLacks": said.not_covered_by(said.offered.values()),
        "outdated": len(said.outdated),
        "outdatedLack": said.not_covered_by(said.outdated.values()),
        "threshold": common,
        "answered": {
            photo_set.index_of[name]: [
                sum(box.yes for box in answered.values()),
                said.is_complete(name),
                name in said.outdated,
            ]
            for name, answered in said.by_photo.items()
            if name in photo_set.index_of
        },
        "analysed": len(trainer.analysed | (photo_set.faults.keys() & photo_set.index_of.keys()))
        if trainer
        else 0,
        "older": background.outdated if background else 0,
        "tiles": trainer.detector.tiles if trainer else 1,
        "error": session.failure or (trainer and trainer.error),
        "doubts": doubts[:_MOST_LISTED],
        "unchecked": fit.detector.unchecked if fit else None,
        "notices": fit.notices[:_MOST_LISTED] if fit else [],
        "problems": sorted(problems.items())[:_MOST_LISTED],
        "setAside": {name: photo_set.index_of[name] for name in sorted(said.former_sizes)[:_MOST_LISTED]},
        "problemCount": len(problems),
    }


def boxes(said: Said, name: str) -> list[Json]:
    return [
        {"id": box_id, "class": box.class_id, "box": box.box, "yes": box.yes}
        for box_id, box in said.by_photo.get(name, {}).items()
    ]


def photo(session: Session, name: str) -> Json:
    photo_set, trainer = session.project.photo_set, session.trainer
    if not (size := photo_set.size(name)):
        return {"fault": photo_set.faults.get(name, "cannot be read"), "boxes": [], "suggestions": []}
    current = bool(trainer and not trainer.behind)
    found = trainer.suggestions(name) if trainer else None
    said = session.project.answers.said
    return {
        "size": size,
        "complete": said.is_complete(name),
        "boxes": boxes(said, name),
        "aside": {
            "size": said.former_sizes[name],
            "complete": name in said.complete_aside,
            "boxes": [
                {"class": box.class_id, "box": scaled(box, size), "yes": box.yes}
                for box in said.aside_in(name).values()
            ],
        }
        if name in said.former_sizes
        else None,
        "suggestions": found
        and [{"class": i, "box": d.box, "score": d.score} for i, d in found[:_MOST_SUGGESTIONS]],
        "current": current and found is not None,  # whether the suggestions know the latest answer
    }


def questions(session: Session, count: int) -> list[Json]:
    photo_set, asked = session.project.photo_set, session.current()[0].questions(count)
    return [
        {
            "photo": photo_set.index_of[name],
            "size": photo_set.stated_size(name),
            "class": i,
            "box": d.box,
            "score": d.score,
        }
        for name, i, d in asked
    ]


def step(photo_set: PhotoSet, change: Change, before: Change) -> Json:
    """What an undo or a redo has touched, so that the page can show it. A box may be `gone` now."""
    boxes = {i: box for i in change.boxes if (box := change.boxes[i] or before.boxes[i])}
    names = {*change.complete, *(box.photo for box in boxes.values())}
    rechecked = any(
        new and (old := before.boxes[i]) and new.checked != old.checked for i, new in change.boxes.items()
    )
    return {
        "photos": sorted(photo_set.index_of[name] for name in names if name in photo_set.index_of),
        "boxes": [
            {
                "id": box_id,
                "photo": photo_set.index_of.get(box.photo),
                "size": box.size,
                "class": box.class_id,
                "box": box.box,
                "yes": box.yes,
                "gone": change.boxes[box_id] is None,
            }
            for box_id, box in list(boxes.items())[:_MOST_MARKED]
        ],
        "complete": bool(change.complete),
        "threshold": bool(change.settings or change.thresholds),
        "thresholds": list(change.thresholds),
        "doubts": bool(change.dismissed) or rechecked,
    }
