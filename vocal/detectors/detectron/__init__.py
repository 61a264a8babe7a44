"""The detectors on detectron2, and what they share."""
