"""Detectors from `vocal train`: their network, their file, and the average with a bank."""
