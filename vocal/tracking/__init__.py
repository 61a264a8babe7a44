"""Tracks, and counts at lines and in zones, from detections alone."""
