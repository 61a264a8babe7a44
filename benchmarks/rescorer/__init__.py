"""Trains the rescorer in episodes over many fields."""
