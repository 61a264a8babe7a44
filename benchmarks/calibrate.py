"""Store the pipeline's `frozen` detector, in half precision, as the shipped one on DETR."""

import torch

from stages import artifacts
from vocal.detectors.frozen.head import CALIBRATION, Head

if __name__ == "__main__":
    Head.load(artifacts.DETECTOR).save(CALIBRATION, torch.float16)
    print(f"Wrote {CALIBRATION}")
