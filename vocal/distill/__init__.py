"""Labelling photos with a bank, and training a student on them."""
