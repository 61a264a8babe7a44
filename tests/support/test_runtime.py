"""Devices and number formats. The GPUs here are mocks."""

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import torch

import vocal
from tests.detectors.test_library import noise
from vocal.detectors.fewshot.model import FewShotModel
from vocal.support import runtime
from vocal.support.errors import VocalError
from vocal.support.loading import loaded_once
from vocal.support.runtime import Runtime

CUDA, MPS = (Runtime(device=torch.device(name)) for name in ("cuda", "mps"))


def network_for(most, error, sizes):
    def network(batch):
        sizes.append(len(batch))
        if len(batch) > most:
            raise error
        return [-number for number in batch]

    return network


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError("CUDA out of memory."), RuntimeError("MPS backend out of memory")]
)
def test_running_out_of_memory_halves_the_batch_and_loses_no_input(error):
    assert CUDA.in_batches(network_for(3, error, sizes := []), range(9)) == [-number for number in range(9)]
    assert sizes == [8, 4, 2, 2, 2, 2, 1]
    with pytest.raises(VocalError, match="cuda is out of memory; free it, or use the device cpu"):
        CUDA.in_batches(network_for(0, error, []), range(9))


def test_another_error_is_not_tried_again():
    with pytest.raises(RuntimeError, match="shapes differ"):
        CUDA.in_batches(network_for(0, RuntimeError("shapes differ"), sizes := []), range(9))
    assert sizes == [8]


def test_the_bfloat16_check_asks_the_chosen_card(monkeypatch):
    current = [0]

    @contextmanager
    def choose(device):
        current.append(device.index)
        yield
        current.pop()

    def supported(including_emulation=True):
        return including_emulation or current[-1] == 1

    monkeypatch.setattr(torch.cuda, "device", choose)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", supported)
    found = [Runtime(device=torch.device("cuda", index)).dtype for index in (0, 1)]
    assert found == [torch.float32, torch.bfloat16]


@pytest.fixture
def old_card(monkeypatch):
    ones = torch.ones

    def without_kernels(*size, device="cpu", **options):
        if torch.device(device).type == "cuda":
            warnings.warn("Found GPU0 which is of cuda capability 3.5.\nIt is too old.", stacklevel=1)
            raise RuntimeError("CUDA error: no kernel image is available\nFor debugging consider ...")
        return ones(*size, device=device, **options)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", without_kernels)
    runtime._usable.cache_clear()
    yield
    runtime._usable.cache_clear()


def test_a_card_that_is_too_old_gives_way_to_the_cpu_with_one_line(old_card, capsys, recwarn):
    assert (
        runtime.device_named(None) == runtime.device_named("cuda") == Runtime().device == torch.device("cpu")
    )
    (line,) = capsys.readouterr().err.splitlines()
    assert "cannot run on cuda (CUDA error: no kernel image is available), so the CPU is used" in line
    assert not recwarn


def in_another_thread(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


def mps_is_held():
    def acquired():
        if free := MPS.exclusive().acquire(blocking=False):
            MPS.exclusive().release()
        return free

    return not in_another_thread(acquired)


def test_on_mps_no_other_thread_gets_the_device_while_a_model_works(owl_checkpoint, monkeypatch):
    exclusive, held = Runtime.exclusive, set()
    monkeypatch.setattr(Runtime, "exclusive", lambda _: exclusive(MPS))

    def watched(name, member):
        return lambda *arguments: held.add((name, mps_is_held())) or member(*arguments)

    members = ["fit", "prepare", "extract_features", "predict"]
    for name in members:
        monkeypatch.setattr(FewShotModel, name, watched(name, getattr(FewShotModel, name)))
    detector = vocal.Detector(examples={"a": noise(1)}, checkpoint=owl_checkpoint)
    for _ in detector.detect_many([noise(2), noise(3)]):
        assert not mps_is_held()  # the caller's own work holds nobody up
    assert held == {(name, True) for name in members}


def test_a_thread_that_loads_for_mps_and_one_that_uses_it_do_not_deadlock():
    """Either takes the other's lock second, so the one that loads must already keep the other out."""

    class Lazy:
        @loaded_once
        def network(self):
            return mps_is_held()

    assert Lazy().network
    assert not isinstance(CUDA.exclusive(), type(threading.RLock()))
