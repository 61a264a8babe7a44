"""VOCAL: open-vocabulary object detection from words, example pictures, or both."""
