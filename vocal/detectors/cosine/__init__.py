"""What the two detectors on frozen networks share: a trained scorer of region embeddings."""
