"""Vocabulary files: text, CSV or YAML. docs/detect.md shows each."""
