"""Banks and checkpoints of format version 2 give what they gave when they were written."""

import json

import pytest
import torch

import vocal
from tests.projects import ROOT
from tests.releases.running import force_float32, rows
from tests.releases.test_c64dfe8 import assert_same

STORED = ROOT / "tests/releases/version2"
CASES = json.loads((STORED / "detections.json").read_text())


@pytest.mark.parametrize("bank", ["bank.pt", "built.pt"])
def test_a_stored_bank_and_checkpoint_give_their_detections(monkeypatch, bank):
    monkeypatch.chdir(STORED)  # they name their networks by relative paths
    force_float32(monkeypatch)
    assert torch.load(bank)["version"] == torch.load("detector.pt")["version"] == 2
    detector = vocal.Detector(bank=bank, checkpoint="detector.pt")
    for case in (case for case in CASES if case["bank"] == bank):
        assert detector.names == case["names"]
        assert_same(rows(detector.detect(**case["call"])), case["found"], rel=0.01)
