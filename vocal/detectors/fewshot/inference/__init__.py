"""From a photo's features to its scored boxes. Start at `predict.py`."""
