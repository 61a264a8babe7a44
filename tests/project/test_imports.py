import subprocess
import sys

import pytest

from tests import ROOT


@pytest.mark.parametrize("stage", ["check", "evaluate", "report", "page"])
def test_a_stage_without_a_network_starts_without_pytorch(stage):
    program = f"import sys, stages.{stage}; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True)
