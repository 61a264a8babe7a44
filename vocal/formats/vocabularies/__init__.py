"""Vocabulary files: text, CSV or YAML. docs/datasets.md shows each."""
