"""Detecting the user's own classes, with no pipeline run."""
