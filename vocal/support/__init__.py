"""Plumbing that every layer uses: files, caches, errors, progress and devices."""
