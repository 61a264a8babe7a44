"""What the page is told, as JSON."""

from collections import Counter
from typing import Any

from vocal.formats.drawing import colour_at
from vocal.teach.tally import STEPS
from vocal.teach.teacher import Teacher

Json = dict[str, Any]
_MOST_SUGGESTIONS, _MOST_LISTED = 1000, 200


def stamp(teacher: Teacher) -> str:
    """Changes whenever `state` would, and costs nothing."""
    project, pupil, sweep = teacher.project, teacher.pupil, teacher.sweep
    parts = [project.answers.changes, len(project.album.faults), bool(teacher.failure)]
    return "-".join(map(str, map(int, parts + ([pupil.turn, sweep.steps] if pupil and sweep else []))))


def state(teacher: Teacher) -> Json:
    project, pupil, sweep, now = teacher.project, teacher.pupil, teacher.sweep, stamp(teacher)
    answers, album = project.answers, project.album
    with answers.lock:
        said, steps = answers.said, {step: answers.next_to(step) for step in ("undo", "redo")}
    # Before the results, which could otherwise be older than the word that they are final.
    busy = {
        "loading": not pupil and not teacher.failure,
        "learning": bool(pupil and pupil.behind),
        "backlog": pupil.backlog if pupil else 0,
        "counting": bool(sweep and sweep.counting),
        "estimating": bool(pupil and sweep and pupil.fit and sweep.judged is not pupil.fit),
    }
    fit, counts = pupil and pupil.fit, Counter((box.class_id, box.yes) for box in said.boxes.values())
    problems = project.problems()
    classes = [
        {
            "id": class_id,
            "name": entry.name,
            "synonyms": entry.synonyms,
            "descriptions": entry.descriptions,
            "colour": "#{:02x}{:02x}{:02x}".format(*colour_at(place)),
            "yes": counts[class_id, True] + len(entry.pictures),
            "no": counts[class_id, False],
            "suggested": pupil.tally.above(class_id) if pupil else [0] * STEPS,
            "estimate": sweep.estimates.get(class_id) if sweep else None,
        }
        for place, (class_id, entry) in enumerate(said.classes.items())
    ]
    doubts = [
        {"text": text, "box": box_id, "photo": album.index_of.get(box.photo) if box else None}
        for text, box_id in (fit.doubts[:_MOST_LISTED] if fit else ())
        if (box := said.boxes.get(box_id or 0)) or not box_id
    ]
    default = pupil.engine.threshold if pupil else 0.25
    return {
        **steps,
        **busy,
        "stamp": now,
        "turn": f"{answers.changes}-{pupil and pupil.turn}",
        "classes": classes,
        "threshold": default if answers.threshold is None else answers.threshold,
        "answered": {
            album.index_of[name]: [sum(box.yes for box in boxes.values()), said.is_complete(name)]
            for name, boxes in said.by_photo.items()
            if name in album.index_of
        },
        "analysed": len(pupil.sights.looked_at(pupil.hints) | (album.faults.keys() & album.index_of.keys()))
        if pupil
        else 0,
        "tiles": pupil.hints.tiles if pupil else 1,
        "error": teacher.failure or (pupil and pupil.error),
        "doubts": doubts,
        "notices": fit.lesson.notices[:_MOST_LISTED] if fit else [],
        "problems": sorted(problems.items())[:_MOST_LISTED],
        "problemCount": len(problems),
    }


def photo(teacher: Teacher, name: str) -> Json:
    album, pupil = teacher.project.album, teacher.pupil
    if not (size := album.size(name)):
        return {"fault": album.faults.get(name, "cannot be read"), "boxes": [], "suggestions": []}
    current = bool(pupil and not pupil.behind)
    found = pupil.suggestions(name) if pupil else None
    said = teacher.project.answers.said
    return {
        "size": size,
        "complete": said.is_complete(name),
        "boxes": [
            {"id": box_id, "class": box.class_id, "box": box.box, "yes": box.yes}
            for box_id, box in said.by_photo.get(name, {}).items()
        ],
        "suggestions": found
        and [{"class": i, "box": d.box, "score": d.score} for i, d in found[:_MOST_SUGGESTIONS]],
        "current": current and found is not None,  # whether the suggestions know the latest answer
    }


def questions(teacher: Teacher, count: int) -> list[Json]:
    album, asked = teacher.project.album, teacher.current()[0].questions(count)
    return [
        {"photo": album.index_of[name], "class": i, "box": d.box, "score": d.score} for name, i, d in asked
    ]
