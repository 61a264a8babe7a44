"""What the tests have the training process of `vocal teach` do. It starts without torch."""

import os
import time
from pathlib import Path

from vocal.support.errors import VocalError
from vocal.support.progress import progress
from vocal.training import page as from_page


def briefly(run, photos, networks):
    """In the worker's process. While the run's folder has no `go`, it stands still before its third step."""
    import pytest

    from tests.teaching import until
    from tests.training.test_train import quickly
    from vocal.detectors.fewshot import model
    from vocal.detectors.fewshot.settings import CropSettings, Settings
    from vocal.training import loop, plan

    def held(items, title):
        for step in progress(items, title):
            with (run.folder / "steps").open("a") as steps:
                print(step, file=steps)
            until(lambda step=step: step != 2 or (run.folder / "go").exists(), 600)
            yield step

    quickly(patch := pytest.MonkeyPatch(), Path.cwd())
    patch.setattr(model, "Settings", lambda **stored: Settings(**stored or {"crops": CropSettings(most=4)}))
    patch.setattr(plan, "steps_for", lambda *_: 5)
    patch.setattr(loop, "_SAVE_SECONDS", 0)
    patch.setattr(loop, "progress", held)
    from_page.train(run, photos, networks)


def failing(run, *_):
    (run.folder / "pid").write_text(str(os.getpid()))
    if run.number == 1:
        raise VocalError("the disk is full")
    if run.number == 2:
        os._exit(3)
    for _ in progress(range(6000), "Training"):
        time.sleep(0.1)
