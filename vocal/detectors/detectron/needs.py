"""What the kinds on detectron2 have in common."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from vocal.detectors.kinds import Kind
from vocal.params import Params
from vocal.support.checks import Check
from vocal.support.errors import VocalError
from vocal.support.extras import require_detectron2
from vocal.support.pretrained import require_model

_CPU_PHOTOS = 100_000  # more training photos than this take a CPU days


class DetectronKind(Kind):
    @abstractmethod
    def batches_per_step(self, params: Params) -> int: ...

    @abstractmethod
    def training_photos(self, params: Params) -> int:
        """How many it sees, counting repeats."""

    def faults(self, params: Params) -> Iterator[Check]:
        yield partial(require_detectron2, f"detector.kind is {params.detector.kind}, which")
        yield partial(_require_even_shares, params, self.batches_per_step(params))

    def lacks(self, params: Params) -> Iterator[Check]:
        yield partial(_require_gpu, self.training_photos(params))

    def launch(self, work: Callable[[], None], params: Params, training: bool) -> None:
        from vocal.detectors.detectron.launch import launch, machine_rank

        if training:
            launch(work, params.launch, machine_rank(params.launch))
        else:  # each machine's later stages need all the results in its own folder
            launch(work, params.launch.model_copy(update={"machines": 1, "url": None}))


def require_weights(key: str, source: str) -> None:
    if not source.startswith(("http://", "https://")) and not Path(source).expanduser().is_file():
        if source.endswith((".pt", ".pth", ".tar", ".safetensors")):
            raise VocalError(f"{key}: {source} is not a file")
        require_model(key, source)


def _gpus() -> int:
    import torch

    return torch.cuda.device_count()


def _require_even_shares(params: Params, batches: int) -> None:
    processes = (params.launch.processes or max(1, _gpus())) * params.launch.machines
    if batches % processes:
        raise VocalError(
            f"{params.detector.kind}.batches_per_step is {batches}, which {processes} processes cannot "
            "share; it accepts a multiple of launch.processes times launch.machines"
        )


def _require_gpu(photos: int) -> None:
    if photos > _CPU_PHOTOS and not _gpus():
        raise VocalError(f"there is no GPU, and the detector is to train on {photos:,} photos")
