"""Translation by fairseq, in a process and an environment of its own."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from vocal.language import fairseq_worker
from vocal.language.backtranslate import model_for
from vocal.support.cache import cache_folder, cached_replies, code_digest, digest
from vocal.support.errors import VocalError
from vocal.support.pretrained import model_key
from vocal.support.progress import progress

_SPECIFICATION = Path(__file__).with_name("fairseq_environment.yml")


def require_fairseq_model(name: str) -> None:
    if not name.startswith("transformer.wmt19.") and not Path(name, "model.pt").is_file():
        raise VocalError(
            f"backtranslate.model cannot be {name!r} for fairseq; it accepts "
            "transformer.wmt19.{source}-{target}.single_model, or a folder with model.pt and bpecodes"
        )


def environment_builder() -> str | None:
    """The conda program that is to build the environment, or None if it is built."""
    if (_environment() / "finished").exists():
        return None
    conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if not conda or not shutil.which("g++"):
        raise VocalError(
            "backtranslate.backend is fairseq, whose environment needs g++ and one of micromamba, mamba and "
            "conda on the PATH. The same models run without: set the backend to transformers and the "
            "model to facebook/wmt19-{source}-{target}"
        )
    return conda


def fairseq_python() -> Path:
    """The environment's interpreter. The first call builds it."""
    folder = _environment()
    python = folder / "bin/python"
    if conda := environment_builder():
        print(f"Building fairseq's environment in {folder}; this happens once.", flush=True)
        shutil.rmtree(folder, ignore_errors=True)
        commands: list[list[str | Path]] = [
            [conda, "env", "create", "--yes", "--quiet", "--prefix", folder, "--file", _SPECIFICATION],
            [python, "-I", "-m", "pip", "install", "--no-build-isolation", "fastBPE==0.1.0"],
        ]
        for command in commands:
            result = subprocess.run(command, capture_output=True, text=True)
            if result.returncode:
                raise VocalError(f"cannot build fairseq's environment:\n{result.stderr[-1000:].strip()}")
        (folder / "finished").touch()
    return python


def translate_with_fairseq(model: str, texts: Sequence[str], source: str, target: str) -> list[str]:
    name = model_for(model, source, target)
    require_fairseq_model(name)

    def answer(missing: list[str], store: Callable[[str, str], None]) -> None:
        command: list[str | Path] = [fairseq_python(), "-I", fairseq_worker.__file__, name, source, target]
        environment = os.environ | {"TORCH_FORCE_WEIGHTS_ONLY_LOAD": "1"}
        with tempfile.TemporaryFile("w+") as request, tempfile.TemporaryFile("w+", errors="replace") as log:
            json.dump(missing, request)
            request.seek(0)
            with subprocess.Popen(
                command, stdin=request, stdout=subprocess.PIPE, stderr=log, env=environment
            ) as worker:
                for line in progress(worker.stdout or (), f"Translating {source} to {target}", len(missing)):
                    store(*json.loads(line))
            if worker.returncode:
                log.seek(0)
                cause = log.read().strip().splitlines()[-4:]
                raise VocalError(f"fairseq failed on {name}: " + "\n".join(cause))

    key = digest("fairseq", model_key(name), source, target, code_digest(fairseq_worker.__file__))
    return cached_replies(key, texts, answer)


def _environment() -> Path:
    return cache_folder() / "environments" / f"fairseq-{code_digest(str(_SPECIFICATION))[:8]}"
