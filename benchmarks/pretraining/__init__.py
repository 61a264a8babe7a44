"""Pretrains the dense head in episodes over many fields."""
