"""`./run` in a copy, with a stand-in for micromamba."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MICROMAMBA = """#!/bin/sh
echo "build ${8##*/} ${CONDA_OVERRIDE_CUDA:-}" >>builds
while [ ! -e go ]; do sleep 0.02; done
mkdir -p "$6/bin" && echo '#!/bin/sh' >"$6/bin/python" && chmod +x "$6/bin/python"
"""


@pytest.fixture(params=["flock", "perl", "python3"])
def start(request, tmp_path):
    """Starts `./run` on a PATH that has one of the programs that can lock."""
    (tools := tmp_path / "bin").mkdir()
    locker = sys.executable if request.param == "python3" else shutil.which(request.param)
    if not locker:
        pytest.skip(f"needs {request.param}")
    (tools / request.param).symlink_to(locker)
    for name in ("bash", "cat", "chmod", "cksum", "dirname", "mkdir", "rm", "sleep", "uname"):
        (tools / name).symlink_to(shutil.which(name))
    (tools / "micromamba").write_text(MICROMAMBA)
    (tools / "micromamba").chmod(0o755)
    for name in ("run", "environment.yml", "constraints.txt", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    started = []

    def run(**variables):
        options = {"env": {"PATH": str(tools), **variables}, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(["./run", "python"], cwd=tmp_path, start_new_session=True, **options))
        deadline = time.monotonic() + 30
        while not (tmp_path / "builds").exists() and time.monotonic() < deadline:
            time.sleep(0.02)
        return started[-1]

    yield run
    (tmp_path / "go").touch()
    for process in started:
        process.communicate(timeout=30)


@pytest.mark.parametrize("killed", [False, True])
def test_a_second_run_waits_for_the_build_or_for_its_death(start, tmp_path, killed):
    first, second = start(), start()
    assert "Waiting" in second.stderr.readline()
    if killed:
        os.killpg(first.pid, signal.SIGKILL)
    (tmp_path / "go").touch()
    assert second.wait(30) == 0
    assert first.wait(30) == (-signal.SIGKILL if killed else 0)
    assert (tmp_path / "builds").read_text().count("build") == 1 + killed


@pytest.mark.skipif(sys.platform != "linux", reason="CUDA is for Linux")
@pytest.mark.parametrize("start", ["python3"], indirect=True)
def test_a_cuda_environment_serves_nodes_with_and_without_a_gpu(start, tmp_path):
    (tmp_path / "go").touch()
    (tmp_path / "bin/nvidia-smi").write_text('#!/bin/sh\n[ -n "$GPU" ]\n')
    (tmp_path / "bin/nvidia-smi").chmod(0o755)

    def built(**variables):
        (tmp_path / "builds").write_text("")
        assert start(**variables).wait(30) == 0
        return (tmp_path / "builds").read_text().split()[1:]

    assert built() == ["environment.yml"]
    assert built(GPU="1") == ["environment-cuda.yml"]
    assert built() == built(GPU="1") == []
    (tmp_path / "constraints.txt").write_text("changed")
    assert built() == ["environment-cuda.yml", "12.9"]
    assert built(GPU="1") == []
    assert built(GPU="1", VOCAL_CUDA="0") == ["environment.yml"]
    assert built(VOCAL_CUDA="1") == ["environment-cuda.yml", "12.9"]
