"""The user's own dataset, as a trainer or a labelling tool stores it."""
