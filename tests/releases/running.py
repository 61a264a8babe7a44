"""Running VOCAL in the same way when a release's results are recorded and when they are checked."""

import json
import os
import runpy
import sys
from pathlib import Path

import pytest
import torch
from ruamel.yaml import YAML

from vocal import cli
from vocal.support import runtime


def force_float32(monkeypatch):
    """`Detector` has no option for it. Swapping the code reaches every module that imported the function."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(runtime.network_dtype, "__code__", (lambda *_: torch.float32).__code__)
    monkeypatch.setattr(runtime.uses_int8, "__code__", (lambda *_: False).__code__)
    # Without AVX2, torchvision would resize by a route that rounds pixels differently.
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX2")


def command(*arguments):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as ended:
        patch.setattr(sys, "argv", ["vocal", *map(str, arguments)])
        cli.main()
    assert not ended.value.code, ended.value.code


def read_yaml(path):
    return YAML(typ="safe", pure=True).load(Path(path))


def flat(values, prefix=""):
    """Nested keys as `section.key`."""
    found = {}
    for key, value in values.items():
        found |= flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return found


def rows(detections):
    return [[found.name, round(found.score, 6), *(round(c, 3) for c in found.box)] for found in detections]


def train(dvc_file, first="check", last="train_detector"):
    """Run the stages from `first` to `last` in this process, which saves DVC's start-up for each."""
    deterministic, stages = torch.are_deterministic_algorithms_enabled(), read_yaml(dvc_file)["stages"]
    names = list(stages)
    try:
        for name in names[names.index(first) : names.index(last) + 1]:
            if name != "code":  # it only tells DVC what to rerun
                runpy.run_module(stages[name]["cmd"].split()[2], run_name="__main__")
    finally:
        torch.use_deterministic_algorithms(deterministic)


def queued_by(monkeypatch, folder, *arguments):
    """The values of each experiment that `vocal study` gives to a stand-in for DVC, kept in `folder`."""
    folder.mkdir()
    (folder / "dvc").write_text('#!/bin/sh\nprintf "%s\\t" "$@" >> "$0.log"\necho >> "$0.log"\n')
    (folder / "dvc").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    command("study", *arguments)
    calls = [line.split("\t") for line in (folder / "dvc.log").read_text().splitlines()]
    queued = [[part.split("=", 1) for part in call if "=" in part] for call in calls if "--queue" in call]
    return [{key: json.loads(value) for key, value in values} for values in queued]
