"""Store the pipeline's `frozen` detector, in half precision, as the shipped one on DETR."""

import torch

from stages import artifacts
from vocal.detectors.cosine.scorer import CALIBRATION, CosineScorer

if __name__ == "__main__":
    CosineScorer.load(artifacts.DETECTOR).save(CALIBRATION, torch.float16)
    print(f"Wrote {CALIBRATION}")
