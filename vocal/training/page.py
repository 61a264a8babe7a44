"""`vocal train` for the page of `vocal teach`: what a run would be, and the run itself.

The imports are late, since the page opens before torch has loaded.
"""

import dataclasses
import tempfile
from pathlib import Path

from msgspec.structs import replace

from vocal.support.errors import VocalError, recording_warnings
from vocal.teach.project import Networks, Project
from vocal.teach.runs import MODEL_FILE, Figures, Forecast, StoredRun
from vocal.teach.training import ModelTrainer


def forecast(project: Project, unlabelled: list[str], networks: Networks) -> Forecast:
    from vocal.formats.given import Given
    from vocal.support.runtime import Runtime, device_named
    from vocal.training.jobs import joined
    from vocal.training.plan import ARCHITECTURES, plan_for
    from vocal.training.project import labels_of
    from vocal.training.sources import Source

    said, photo_set = project.answers.said, project.photo_set
    photos = {
        name: (photo_set.path(name), min(said.sizes_answered(name)))
        for name in said.by_photo
        if name in photo_set.index_of and name not in photo_set.faults
    }
    stored = labels_of(said, photos, project.folder)
    with tempfile.TemporaryDirectory() as scratch:
        labels = joined(Given(stored.classes), stored, Path(scratch))
    more = [Source(photo_set.path(name)) for name in unlabelled]
    plan, runtime = plan_for("large", labels, more, True, None), Runtime(device=device_named(networks.device))
    seconds = {}
    for architecture, size in {one: size for size, one in ARCHITECTURES.items()}.items():
        steps = plan_for(size, labels, more, False, None).steps  # the held-out photos take long to choose
        seconds[architecture] = round(
            dataclasses.replace(plan, size=size, steps=steps).seconds(runtime, True)
        )
    by_size = {size: seconds[architecture] for size, architecture in ARCHITECTURES.items()}
    return Forecast(by_size, len(plan.held_out), str(runtime.device))


def train(run: StoredRun, photos: Path, networks: Networks) -> None:
    """On the run's own copy of the answers, so that it can be resumed whatever was answered since."""
    from vocal.formats.given import Given
    from vocal.training.jobs import bank_fitter, joined, workbench
    from vocal.training.plan import plan_for
    from vocal.training.project import project_labels
    from vocal.training.run import Run
    from vocal.training.sources import unlabelled_sources

    record, out = run.record, run.folder / MODEL_FILE
    with recording_warnings() as warnings, workbench(out, **vars(networks)) as (bench, keep):
        if not (stored := project_labels(run.folder, [photos])):
            raise VocalError(f"{run.folder} has lost its copy of the answers; train anew")
        labels = joined(Given(stored.classes), stored, bench.scratch)
        more = [path for name in record.unlabelled if (path := photos / name).is_file()]
        plan = plan_for(record.size, labels, unlabelled_sources(more, bench.scratch), True, None)
        result = Run(plan, bench, None)(bank_fitter(plan, labels, stored.start, bench), False, keep)
    own, quick = (Figures(**vars(one)) for one in result.accuracy) if result.accuracy else (None, None)
    warned = [
        one for one in dict.fromkeys(warnings) if one not in result.detector.doubts
    ]  # the page lists those
    run.save(replace(record, summary=result.detector.summary, trained=own, quick=quick, warnings=warned))


TRAINER = ModelTrainer(forecast, train)
