"""`vocal detect --ray`, on a local Ray with two workers and stand-in networks."""

import os
import secrets
import socket
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.cli.test_commands import command  # noqa: F401
from tests.detectors.test_library import noise
from tests.projects import ROOT
from tests.releases import running
from vocal.detectors.trained.backbones import MOBILE
from vocal.detectors.trained.file import TrainedDetector
from vocal.detectors.trained.network import Network
from vocal.detectors.trained.rounding import packed_weights
from vocal.jobs import cluster

HEAD = """
import ray, sys
sizes = {"num_cpus": 2, "num_gpus": 0, "object_store_memory": 10**8}
started = ray.init("local", include_dashboard=False, log_to_driver=False, **sizes)
print(started.address_info["gcs_address"], flush=True)
sys.stdin.read()
"""


@pytest.fixture
def address(tmp_path, monkeypatch):
    """On loopback, in a process of its own, so that the command joins it as it would a real cluster."""
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # on any system, this means loopback alone
    monkeypatch.setattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)  # if it is imported already
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_worker_niceness", "0")  # or they starve beside other tests
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
    # Without this file, Ray asks the clouds' metadata addresses where it runs, even with usage stats off.
    (home := tmp_path / "home").mkdir()
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    environment = os.environ | {"HOME": str(home), "PYTHONPATH": str(ROOT)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HEAD], env=environment, text=True, **pipes) as head:
        found = head.stdout.readline().strip()
        assert found.startswith("127.0.0.1:")
        yield found


def test_a_killed_worker_loses_nothing_and_a_second_run_resumes(
    command,  # noqa: F811
    address,
    tmp_path,
    monkeypatch,
    capsys,
):
    for seed in range(3, 17):
        noise(seed).save(f"photos/{seed}.png")
    Path("photos/broken.jpg").write_text("no photo")
    (marks := tmp_path / "marks").mkdir()

    class Doomed(cluster._Worker):
        def __call__(self, task):
            done = super().__call__(task)
            (marks / str(os.getpid())).touch()
            if b"5.png" in task["name"].to_pylist() and not (marks / "killed").exists():
                (marks / "killed").touch()
                os.kill(os.getpid(), 9)
            return done

    job = "detect", "photos", "--classes", "mug, cup", "--format", "parquet", "--out"
    with monkeypatch.context() as patch:
        patch.setattr(cluster, "_Worker", Doomed)
        assert command(*job, "many", "--ray", address, "--workers", "2") == 0
    assert "broken.jpg: cannot read the photo" in capsys.readouterr().err
    assert (marks / "killed").exists() and len(list(marks.iterdir())) >= 3
    assert command(*job, "one") == 0
    expected = pl.read_parquet("one/detections.parquet")
    assert expected["file_name"].n_unique() == 16
    assert_frame_equal(
        pl.read_parquet("many/detections.parquet"), expected, check_row_order=False, abs_tol=1e-3
    )

    Path("photos/broken.jpg").unlink()
    monkeypatch.setenv("VOCAL_CACHE", str(tmp_path / "empty"))
    monkeypatch.setattr(cluster, "_run", None)
    assert command(*job, "many", "--ray", address) == 0
    assert len(pl.read_parquet("many/detections.parquet")) == len(expected)


@pytest.mark.slow
def test_a_trained_detector_serves_a_cluster(command, address):  # noqa: F811
    network = Network(MOBILE, 2, pretrained=True)
    TrainedDetector(MOBILE, ["a", "b"], packed_weights(network), 96, (96, 64), 0.0).save(Path("nano.pt"))
    job = "detect", "photos", "--bank", "nano.pt", "--threshold", "0", "--format", "parquet", "--out"
    running.command(*job, "many", "--ray", address)
    running.command(*job, "one")
    many, one = (pl.read_parquet(f"{name}/detections.parquet") for name in ("many", "one"))
    assert len(one)
    assert_frame_equal(many, one, check_row_order=False, abs_tol=1e-3)


@pytest.mark.parametrize(
    ("nodes", "workers", "gpus", "pool"),
    [
        ([{"CPU": 16}, {"CPU": 6}, {}], None, True, (5, {"num_cpus": 4})),
        ([{"CPU": 2}], None, True, (1, {"num_cpus": 2})),
        ([{"CPU": 8}, {"CPU": 8}], 1, True, (1, {"num_cpus": 8})),
        ([{"CPU": 8, "GPU": 2}, {"CPU": 8, "GPU": 1}], None, True, (3, {"num_gpus": 1})),
        ([{"CPU": 8, "GPU": 1}], None, False, (2, {"num_cpus": 4})),
    ],
)
def test_workers_ask_for_what_a_machine_has(nodes, workers, gpus, pool):
    assert cluster._pool(nodes, workers, gpus) == pool


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--ray", "local"], "a running cluster"),
        (["--ray", "local", "--format", "yolo"], "writes Parquet"),
        (["--workers", "2"], "needs --ray"),
    ],
)
def test_options_that_cannot_work_are_refused(command, options, cause):  # noqa: F811
    assert cause in command("detect", "photos", "--classes", "mug", *options)


def test_an_address_without_a_cluster_is_refused(command):  # noqa: F811
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        assert "cannot join" in command("detect", "photos", "--classes", "mug", "--ray", address)
