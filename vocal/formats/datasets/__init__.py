"""Datasets as their publishers ship them, read into one set of tables."""
