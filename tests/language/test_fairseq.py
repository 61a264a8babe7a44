"""The real fairseq, in the environment that VOCAL builds for it, with a tiny model trained by the test."""

import shutil
import subprocess

import pytest

from tests import ROOT
from vocal.language.fairseq_model import fairseq_python, translate_with_fairseq
from vocal.support.cache import cache_folder
from vocal.support.errors import VocalError

needs_conda = pytest.mark.skipif(
    not any(map(shutil.which, ("micromamba", "mamba", "conda"))) or not shutil.which("g++"),
    reason="fairseq's environment needs conda and g++",
)


@needs_conda
@pytest.mark.slow
def test_translates_through_moses_and_bpe(tmp_path):
    script = ROOT / "tests/tiny_fairseq.py"
    subprocess.run([fairseq_python(), "-I", script, tmp_path], check=True)
    model = f"{tmp_path}/{{source}}-{{target}}"
    # The model knows only BPE pieces and separate punctuation, so both steps must run, and be undone.
    german = translate_with_fairseq(model, ["a dog.", "a cat, a dog.", "a dog."], "en", "de")
    assert german == ["ein hund.", "eine katze, ein hund.", "ein hund."]
    assert translate_with_fairseq(model, german[:2], "de", "en") == ["a dog.", "a cat, a dog."]

    (tmp_path / "en-de/model.pt").write_bytes(b"not a checkpoint")
    with pytest.raises(VocalError, match="fairseq failed on"):
        translate_with_fairseq(model, ["a cat."], "en", "de")
    shutil.rmtree(cache_folder() / "environments")


def test_without_conda_the_error_names_the_other_route(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(VocalError, match="facebook/wmt19"):
        translate_with_fairseq("transformer.wmt19.{source}-{target}.single_model", ["a cat"], "en", "de")
