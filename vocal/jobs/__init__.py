"""A detector at work on many photos."""
