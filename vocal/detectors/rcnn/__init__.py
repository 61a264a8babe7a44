"""What the detectors on detectron2 share: their data, trainer and launcher."""
