import os
from pathlib import Path

import pytest

from tests import tiny_models
from vocal.support import errors
from vocal.support.startup import limit_garbage_collection

SHARED = Path(__file__).parents[2] / "shared"


def pytest_configure():
    limit_garbage_collection()
    # A GPU would round float32 convolutions to ten bits, and differently in a batch.
    os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the reference data in ../shared, which is not part of the repository")
    return SHARED


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    """No test reads or fills the user's cache, or sees the user's key or datasets."""
    monkeypatch.setenv("VOCAL_CACHE", str(tmp_path_factory.mktemp("cache")))
    for name in [name for name in os.environ if name.startswith("OPENAI_")] + ["VOCAL_DATA"]:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(autouse=True)
def own_warnings(monkeypatch):
    """A warning that is given once would otherwise reach only the first test that earns it."""
    monkeypatch.setattr(errors, "_warned", set())


@pytest.fixture(scope="session")
def siglip(tmp_path_factory):
    return tiny_models.siglip(tmp_path_factory.mktemp("siglip"))


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    return tiny_models.clip(tmp_path_factory.mktemp("clip"))


@pytest.fixture(scope="session")
def transformers_clip(tmp_path_factory):
    return tiny_models.transformers_clip(tmp_path_factory.mktemp("transformers_clip"))


@pytest.fixture(scope="session")
def dino(tmp_path_factory):
    return tiny_models.dino(tmp_path_factory.mktemp("dino"))


@pytest.fixture(scope="session")
def detr(tmp_path_factory):
    return tiny_models.detr(tmp_path_factory.mktemp("detr"))


@pytest.fixture(scope="session")
def owl(tmp_path_factory):
    return tiny_models.owl(tmp_path_factory.mktemp("owl"))


@pytest.fixture(scope="session")
def owlv2(tmp_path_factory):
    return tiny_models.owl(tmp_path_factory.mktemp("owlv2"), "Owlv2")


@pytest.fixture(scope="session")
def instruct_model(tmp_path_factory):
    return tiny_models.instruct_model(tmp_path_factory.mktemp("instruct"))


@pytest.fixture(scope="session")
def wmt19_ports(tmp_path_factory):
    return tiny_models.wmt19_ports(tmp_path_factory.mktemp("wmt19"))


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory, siglip, dino, detr):
    return tiny_models.frozen_detector(tmp_path_factory.mktemp("frozen") / "detector.pt", siglip, dino, detr)


@pytest.fixture(scope="session")
def owl_checkpoint(tmp_path_factory, siglip, dino, owl):
    return tiny_models.owl_detector(tmp_path_factory.mktemp("on_owl") / "detector.pt", siglip, dino, owl)
