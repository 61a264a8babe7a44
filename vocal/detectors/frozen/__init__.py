"""A detector with no backbone to train: pretrained proposals, encoder features and a small head."""
